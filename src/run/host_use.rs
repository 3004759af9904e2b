//! Finds a run's changes to the files that a tool on the host runs or obeys without being asked.

use super::context::RunContext;
use super::manifest;
use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::names;
use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::model::{Change, ChangeSet, Explained, HostUse, Node};
use crate::profile::Review;
use crate::survey;
use std::collections::BTreeMap;
use std::io;

/// A name that makes a glob for the contents of a folder match the folder.
const ANY_ENTRY: &[u8] = b"entry";

pub fn find(context: &RunContext<'_>, changes: &ChangeSet) -> io::Result<Vec<Explained<HostUse>>> {
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let finder = Finder::new(context);
    let mut project = Tree::open(&context.contract.root)?;
    let mut indirect = finder.link_targets();
    indirect.extend(finder.scripts_run(&mut project));

    let mut found = Vec::new();
    for change in changes.iter() {
        let is_only_a_folder = change
            .before
            .iter()
            .chain(&change.after)
            .all(Node::is_folder);
        if is_only_a_folder || finder.is_named_by_scope(&change.path) {
            continue;
        }
        let indirect_use = indirect
            .iter()
            .find(|(target, _)| change.path.starts_with(target));
        let host_use = finder
            .use_of(change)?
            .or(indirect_use.map(|(_, host_use)| host_use.clone()));
        found.extend(host_use.map(|host_use| Explained::new(change.path.clone(), host_use)));
    }
    Ok(found)
}

/// Whether a change to `path` could need review for this reason.
pub fn is_used_by_host(context: &RunContext<'_>, path: &RelPath) -> bool {
    let finder = Finder::new(context);
    finder.use_of_link(path).is_some() || !finder.keys_of(path).is_empty()
}

struct Finder<'a> {
    context: &'a RunContext<'a>,
    rules: Vec<&'a Review>,
}

impl<'a> Finder<'a> {
    fn new(context: &'a RunContext<'a>) -> Self {
        let rules = context.profiles.all().map(|profile| &profile.review);
        Self {
            context,
            rules: rules.collect(),
        }
    }

    /// With `--scope .vscode` or `--scope package.json`, the user has asked for the change.
    fn is_named_by_scope(&self, path: &RelPath) -> bool {
        let contract = self.context.contract;
        let is_named = |scope: &RelPath| {
            scope == path
                || (path.starts_with(scope) && self.use_by_name(&scope.join(ANY_ENTRY)).is_some())
        };
        !contract.untrusted && contract.scope.iter().any(is_named)
    }

    fn use_by_name(&self, path: &RelPath) -> Option<HostUse> {
        self.rules.iter().find_map(|rules| {
            let lists = [
                (&rules.settings, HostUse::Settings),
                (&rules.instructions, HostUse::Instructions),
                (&rules.install_scripts, HostUse::InstallScript),
            ];
            let (_, host_use) = lists.into_iter().find(|(globs, _)| globs.matches(path))?;
            Some(host_use)
        })
    }

    /// A link can stand for a folder too.
    fn use_of_link(&self, path: &RelPath) -> Option<HostUse> {
        self.use_by_name(path)
            .or_else(|| self.use_by_name(&path.join(ANY_ENTRY)))
    }

    fn use_of(&self, change: &Change) -> io::Result<Option<HostUse>> {
        let path = &change.path;
        let by_name = match change.after {
            Some(Node::Link { .. }) => self.use_of_link(path),
            _ => self.use_by_name(path),
        };
        let keys = self.keys_of(path);
        let is_ignore_file = path.name() == b".gitignore";
        if by_name.is_some() || (keys.is_empty() && !is_ignore_file) {
            return Ok(by_name);
        }
        let old = self.text_of(change.before.as_ref())?;
        let new = self.text_of(change.after.as_ref())?;
        if is_ignore_file {
            let hidden = self.context.survey.zones.hidden.paths();
            let unignored = survey::first_unignored(
                &path.parent(),
                &old.unwrap_or_default(),
                &new.unwrap_or_default(),
                hidden,
            );
            return Ok(unignored.cloned().map(HostUse::Unignores));
        }
        let parse = |text: Option<Vec<u8>>| {
            manifest::parse(
                &String::from_utf8_lossy(&text?),
                path.name().ends_with(b".json"),
            )
        };
        let old = parse(old).unwrap_or_default();
        // A manifest that cannot be read here may still be read by its own tool.
        let Some(new) = parse(new) else {
            return Ok(Some(HostUse::Settings));
        };
        let is_changed = |key: &&String| {
            manifest::value_of(&new, key)
                .is_some_and(|value| Some(value) != manifest::value_of(&old, key))
        };
        let changed: Vec<String> = keys.into_iter().filter(is_changed).cloned().collect();
        Ok((!changed.is_empty()).then_some(HostUse::Keys(changed)))
    }

    fn keys_of(&self, path: &RelPath) -> Vec<&String> {
        let name = String::from_utf8_lossy(path.name());
        self.rules
            .iter()
            .filter_map(|rules| rules.keys.get(&*name))
            .flatten()
            .collect()
    }

    /// `None` for a link, a binary file or a very large one.
    fn text_of(&self, node: Option<&Node>) -> io::Result<Option<Vec<u8>>> {
        match node {
            Some(Node::Link { .. }) => Ok(None),
            _ => self.context.blobs.text(node, MAX_CONFIG_BYTES),
        }
    }

    /// What the project's links with such names lead to, as `CLAUDE.md` often does.
    fn link_targets(&self) -> BTreeMap<RelPath, HostUse> {
        let mut targets = BTreeMap::new();
        for (path, folder) in &self.context.survey.baseline.folders {
            for (name, _) in folder.kinds().filter(|(_, kind)| kind.is_symlink()) {
                let link = path.join(name);
                if let Some(host_use) = self.use_of_link(&link) {
                    targets.extend(
                        self.real_inside(&RelPath::ROOT, link.bytes())
                            .map(|target| (target, host_use)),
                    );
                }
            }
        }
        targets
    }

    /// The files that the user's hooks and the manifests' install scripts run.
    fn scripts_run(&self, project: &mut Tree) -> BTreeMap<RelPath, HostUse> {
        let survey = self.context.survey;
        let mut commands: Vec<_> = survey
            .hook_scripts
            .iter()
            .map(|(folder, text)| (folder.clone(), text.clone(), HostUse::RunByHook))
            .collect();
        for (path, _) in &survey.manifests {
            let keys = self.keys_of(path);
            let near_scope =
                survey.zones.leads_to_scope(&path.parent()) || survey.zones.in_scope(path);
            if keys.is_empty() || !near_scope {
                continue;
            }
            let bytes = project.read(path, MAX_CONFIG_BYTES).unwrap_or_default();
            let parsed = manifest::parse(
                &String::from_utf8_lossy(&bytes),
                path.name().ends_with(b".json"),
            )
            .unwrap_or_default();
            for value in keys
                .iter()
                .filter_map(|key| manifest::value_of(&parsed, key)?.as_str())
            {
                commands.push((path.parent(), value.into(), HostUse::InstallScript));
            }
        }
        let mut scripts = BTreeMap::new();
        for (folder, text, host_use) in commands {
            for file in self.files_run_by(&folder, &text, project) {
                scripts.insert(file, host_use.clone());
            }
        }
        scripts
    }

    /// A command also names the files that it only reads. One that it runs comes first, or after its interpreter.
    fn files_run_by(&self, folder: &RelPath, script: &[u8], project: &mut Tree) -> Vec<RelPath> {
        let interpreters = || {
            self.context
                .profiles
                .every(|profile| &profile.testing.interpreters)
        };
        let is_launcher = |word: &[u8]| {
            let name = word.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            matches!(word, b"exec" | b"." | b"source")
                || word.starts_with(b"-")
                || names::any_matches(interpreters(), name)
        };
        let mut files = Vec::new();
        for command in script.split(|byte| b"\n;&|".contains(byte)) {
            let words = command.split(|byte| b" \t\r\"'".contains(byte));
            let first = words
                .filter(|word| !word.is_empty())
                .find(|word| !is_launcher(word));
            let file = first.and_then(|word| self.real_inside(folder, word));
            files.extend(file.filter(|file| project.kind(file).is_some_and(|kind| kind.is_file())));
        }
        files
    }

    fn real_inside(&self, folder: &RelPath, word: &[u8]) -> Option<RelPath> {
        let root = &self.context.contract.root;
        let real = path::real(&folder.under(root).join(path::from_bytes(word)))?;
        RelPath::within(root, &real).filter(|inside| !inside.is_root())
    }
}
