//! Keeps the values of `--env` out of what a run stores and shares.

use super::context::RunContext;
use crate::base::file;
use crate::base::path::{self, RelPath};
use crate::base::redact::Redactors;
use crate::model::{Blobs, ChangeSet, Explained, Facts, Finding, Node};
use crate::survey::Survey;
use std::io;
use std::path::Path;

/// A shorter value would blank ordinary words.
const MIN_SECRET_BYTES: usize = 8;

/// Every text that gives away one of the values.
pub fn to_redact(survey: &Survey) -> Vec<String> {
    let values = survey.tools.own_env.values();
    values.flat_map(|value| spellings(value)).collect()
}

fn spellings(value: &str) -> Vec<String> {
    // Advice has to be able to name a folder of the host's.
    let is_place = |part: &str| part.starts_with('/') && Path::new(part).exists();
    if value.split(':').any(is_place) && value.starts_with('/') {
        return Vec::new();
    }
    let in_json = serde_json::Value::from(value).to_string();
    let mut texts = vec![in_json[1..in_json.len() - 1].to_owned()];
    // A runner indents the lines that it quotes, and a terminal changes their ends.
    texts.extend(value.lines().map(|line| line.trim().to_owned()));
    texts.extend(password_in_url(value).map(str::to_owned));
    texts.retain(|text| text.len() >= MIN_SECRET_BYTES);
    texts.dedup();
    texts
}

fn password_in_url(url: &str) -> Option<&str> {
    let (login, _host) = url.split_once("://")?.1.rsplit_once('@')?;
    Some(login.split_once(':')?.1)
}

/// The changes that put a credential from `--env` into the project, each with the variable's name.
pub fn leaks(context: &RunContext<'_>, changes: &ChangeSet) -> io::Result<Vec<Explained<String>>> {
    let mut leaks = Vec::new();
    for (name, texts) in credentials(context.survey) {
        for change in changes.iter().filter(|change| change.after.is_some()) {
            let holds = |node: &Option<Node>| holds_any(node.as_ref(), &texts, &context.blobs);
            let is_in_name = change.before.is_none()
                && Redactors::new(&texts).find_secret_in(change.path.bytes());
            if is_in_name || (holds(&change.after)? && !holds(&change.before)?) {
                leaks.push(Explained::new(redacted(&change.path, &texts), name.clone()));
            }
        }
    }
    Ok(leaks)
}

fn holds_any(node: Option<&Node>, texts: &[String], blobs: &Blobs) -> io::Result<bool> {
    let mut redactors = Redactors::new(texts);
    match node {
        Some(Node::File { blob, contents, .. }) => {
            let mut redacted = blake3::Hasher::new();
            file::hash_with(&blobs.file(*blob)?, |piece| {
                redacted.update(&redactors.redact(piece));
                Ok(())
            })?;
            Ok(redacted.update(&redactors.finish()).finalize() != contents.hash.0)
        }
        Some(Node::Link { target }) => Ok(redactors.find_secret_in(path::bytes(target))),
        Some(Node::Folder { .. }) | None => Ok(false),
    }
}

/// The agent chooses the names that a receipt lists, so it could spell a credential with them.
pub fn redact_names(context: &RunContext<'_>, facts: &mut Facts) {
    let texts: Vec<_> = credentials(context.survey)
        .flat_map(|(_, texts)| texts)
        .collect();
    if texts.is_empty() {
        return;
    }
    let changes = facts
        .changes
        .iter_mut()
        .flat_map(|row| [Some(&mut row.path), row.renamed_to.as_mut()])
        .flatten();
    let paths = changes
        .chain(facts.blocked.iter_mut().map(|write| &mut write.path))
        .chain(
            facts
                .violations
                .iter_mut()
                .map(|violation| &mut violation.path),
        )
        .chain(facts.discarded.iter_mut().map(|discard| &mut discard.path));
    for path in paths {
        *path = redacted(path, &texts);
    }
    for finding in &mut facts.findings {
        if let Finding::SuspectLines(lines) = finding {
            for line in lines
                .iter_mut()
                .filter(|line| facts.leaks.iter().any(|leak| leak.path == line.path))
            {
                line.text.clear();
            }
        }
    }
}

fn redacted(path: &RelPath, texts: &[String]) -> RelPath {
    let bytes = Redactors::new(texts).redact_whole(path.bytes());
    RelPath::parse(&bytes).unwrap_or_else(|| path.clone())
}

/// The name and the spellings of each variable that is a credential. A fix may well spell out the value of `NODE_ENV`.
fn credentials<'s>(survey: &'s Survey) -> impl Iterator<Item = (&'s String, Vec<String>)> {
    let variables = survey.tools.own_env.iter();
    let spelled = variables.map(|(name, value)| (name, value, spellings(value)));
    spelled
        .filter(|(name, value, texts)| {
            !texts.is_empty() && survey.zones.judge.scanner.is_credential(name, value)
        })
        .map(|(name, _, texts)| (name, texts))
}
