//! Finds a run's changes to tests and to runner configuration, and makes the change set that lacks them.

mod commands;
mod parts;

use crate::base::names;
use crate::base::path::RelPath;
use crate::base::tree;
use crate::contract::Contract;
use crate::profile::{Globs, Profile, Testing};
use crate::model::{Blobs, Change, ChangeSet, Contents, Node};
use commands::Commands;
use parts::Parts;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

pub struct TestEdits {
    pub paths: Vec<RelPath>,
    pub without: ChangeSet,
    /// The indexes of the probes that the edits could have swayed.
    pub probes: Vec<usize>,
}

pub fn find(
    contract: &Contract,
    toolchains: &[&Profile],
    changes: &ChangeSet,
    blobs: &Blobs,
) -> io::Result<Option<TestEdits>> {
    let (commands, rules) = (
        Commands { contract, toolchains, cwd: contract.cwd.clone() },
        Vec::from_iter(toolchains.iter().map(|profile| &profile.testing)),
    );
    let executed: BTreeSet<_> = contract.probes.iter().flat_map(|probe| commands.executed(&probe.argv, 0)).collect();
    let readers: Vec<_> = contract.probes.iter().map(|probe| commands.reader_settings(&probe.argv)).collect();
    let is = |globs: fn(&Testing) -> &Globs, path: &RelPath| {
        rules.iter().any(|rules| globs(rules).matches(path))
    };
    let ignore_files = || rules.iter().flat_map(|rules| &rules.ignore_files);
    // A probe that is no reader may well run one, as `make lint` does.
    let settings = || rules.iter().flat_map(|rules| rules.readers.values().flatten());
    let has_linter = readers.iter().flatten().any(|settings| !settings.is_empty());

    let (mut paths, mut whole, mut replaced) = (BTreeSet::new(), BTreeSet::new(), HashMap::new());
    for change in changes
        .iter()
        .filter(|change| [&change.before, &change.after].into_iter().flatten().any(|node| !node.is_folder()))
    {
        let (path, is_exempt) = (&change.path, contract.scope.contains(&change.path));
        let is_test = is(|rules| &rules.files, path)
            || (!is_exempt && (path.is_in_any(&executed) || is(|rules| &rules.scripts, path)));
        let is_setting = || names::any_matches(settings().chain(ignore_files().filter(|_| has_linter)), path.name());
        let parts = match is_test {
            // The source may declare the new file, and not compile without it.
            true if change.before.is_none() && is(|rules| &rules.declared, path) => Parts::Restored(String::new()),
            true => Parts::Inseparable,
            false => parts::restore(&rules, change, blobs)?.unwrap_or(if !is_exempt && is_setting() {
                Parts::Inseparable
            } else {
                Parts::Same
            }),
        };
        match parts {
            Parts::Same => continue,
            Parts::Restored(text) if matches!(change.after, Some(Node::File { .. })) => {
                _ = replaced.insert(path, store(blobs, change, &text)?)
            }
            _ => _ = whole.insert(path.clone()),
        }
        paths.insert(path.clone());
    }
    let sways = |settings: Option<&Vec<names::NamePattern>>, path: &RelPath| {
        settings.is_none_or(|settings| {
            !settings.is_empty()
                && (names::any_matches(settings, path.name()) || names::any_matches(ignore_files(), path.name()))
        })
    };
    let probes: Vec<_> =
        (0..readers.len()).filter(|&index| paths.iter().any(|path| sways(readers[index], path))).collect();
    if probes.is_empty() {
        return Ok(None);
    }
    let without = changes.clone().without(&whole).with_contents(|change| replaced.get(&change.path).copied());
    Ok(Some(TestEdits { paths: paths.into_iter().collect(), without, probes }))
}

/// Whether a probe's words name a test runner.
pub fn names_runner(contract: &Contract, toolchains: &[&Profile], argv: &[String]) -> bool {
    let commands = Commands { contract, toolchains, cwd: contract.cwd.clone() };
    argv.iter().skip(1).any(|word| word == "test") || argv.iter().any(|word| commands.is(|rules| &rules.runners, word))
}

fn store(blobs: &Blobs, change: &Change, text: &str) -> io::Result<(Contents, u32)> {
    let (blob, mut file) = blobs.create()?;
    file.write_all(text.as_bytes())?;
    rustix::fs::fchmod(file, tree::mode(change.after.as_ref().and_then(Node::mode).unwrap_or(0o644)))?;
    Ok((Contents::of(&blobs.file(blob)?)?, blob))
}
