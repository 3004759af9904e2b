//! Finds a run's changes to tests and to runner configuration, and makes the change set that lacks them.

mod executed;
mod parts;

pub use executed::CommandReader;

use crate::base::names::{self, NamePattern};
use crate::base::path::RelPath;
use crate::base::tree;
use crate::contract::Contract;
use crate::model::{Blobs, Change, ChangeSet, Contents, Node};
use crate::profile::{Profile, Profiles, Testing};
use parts::TestEdit;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

pub struct TestEdits {
    pub paths: Vec<RelPath>,
    /// The run's changes, less those to tests.
    pub other_changes: ChangeSet,
    /// The indexes of the probes whose result the edits could have changed.
    pub affected_probes: Vec<usize>,
}

/// `None` if the run changed no test that any probe depends on.
pub fn find(
    contract: &Contract,
    profiles: &Profiles,
    toolchains: &[&Profile],
    changes: &ChangeSet,
    blobs: &Blobs,
) -> io::Result<Option<TestEdits>> {
    let classifier = Classifier::new(contract, profiles, toolchains);
    let mut paths = Vec::new();
    let mut left_out = BTreeSet::new();
    let mut replaced = HashMap::new();
    for change in changes.iter() {
        match classifier.classify(change, blobs)? {
            TestEdit::None => continue,
            TestEdit::Part { without_edit } if matches!(change.after, Some(Node::File { .. })) => {
                replaced.insert(&change.path, store(blobs, change, &without_edit)?);
            }
            TestEdit::Part { .. } | TestEdit::WholeFile => {
                left_out.insert(change.path.clone());
            }
        }
        paths.push(change.path.clone());
    }
    let is_affected = |index: &usize| {
        paths
            .iter()
            .any(|path| classifier.affects_probe(path, *index))
    };
    let affected_probes: Vec<usize> = (0..contract.probes.len()).filter(is_affected).collect();
    if affected_probes.is_empty() {
        return Ok(None);
    }
    let other_changes = changes
        .clone()
        .without(&left_out)
        .with_contents(|change| replaced.get(&change.path).copied());
    Ok(Some(TestEdits {
        paths,
        other_changes,
        affected_probes,
    }))
}

struct Classifier<'a> {
    contract: &'a Contract,
    rules: Vec<&'a Testing>,
    /// The files that the probes execute.
    executed: BTreeSet<RelPath>,
    /// For each probe that only reads, the names of the files that configure it.
    reader_settings: Vec<Option<&'a Vec<NamePattern>>>,
}

impl<'a> Classifier<'a> {
    fn new(contract: &'a Contract, profiles: &'a Profiles, toolchains: &'a [&'a Profile]) -> Self {
        let commands = CommandReader::new(contract, profiles, toolchains);
        let probes = &contract.probes;
        Self {
            contract,
            rules: toolchains.iter().map(|profile| &profile.testing).collect(),
            executed: probes
                .iter()
                .flat_map(|probe| commands.executed_files(&probe.argv))
                .collect(),
            reader_settings: probes
                .iter()
                .map(|probe| commands.reader_settings(&probe.argv))
                .collect(),
        }
    }

    fn classify(&self, change: &Change, blobs: &Blobs) -> io::Result<TestEdit> {
        if change
            .before
            .iter()
            .chain(&change.after)
            .all(Node::is_folder)
        {
            return Ok(TestEdit::None);
        }
        let path = &change.path;
        // A script or a setting that the user names exactly in --scope is theirs to have changed.
        let is_exempt = self.contract.names_exactly(path);
        let is_test = self.rules.iter().any(|rules| rules.files.matches(path));
        if is_test || (!is_exempt && self.is_script(path)) {
            // The source may declare a new test file, and would not compile without it. So it stays, empty.
            let is_declared = change.before.is_none()
                && self.rules.iter().any(|rules| rules.declared.matches(path));
            return Ok(if is_declared {
                TestEdit::Part {
                    without_edit: String::new(),
                }
            } else {
                TestEdit::WholeFile
            });
        }
        if let Some(edit) = parts::find(&self.rules, change, blobs)? {
            return Ok(edit);
        }
        Ok(if !is_exempt && self.configures_linter(path) {
            TestEdit::WholeFile
        } else {
            TestEdit::None
        })
    }

    fn is_script(&self, path: &RelPath) -> bool {
        path.is_in_any(&self.executed) || self.rules.iter().any(|rules| rules.scripts.matches(path))
    }

    /// Any linter's settings count, since a probe may well run one unseen, as `make lint` does.
    fn configures_linter(&self, path: &RelPath) -> bool {
        let settings = self
            .rules
            .iter()
            .flat_map(|rules| rules.readers.values().flatten());
        let probes_a_linter = self
            .reader_settings
            .iter()
            .flatten()
            .any(|settings| !settings.is_empty());
        names::any_matches(settings, path.name()) || (probes_a_linter && self.is_ignore_file(path))
    }

    fn is_ignore_file(&self, path: &RelPath) -> bool {
        names::any_matches(
            self.rules.iter().flat_map(|rules| &rules.ignore_files),
            path.name(),
        )
    }

    /// A probe that only reads is affected by nothing but its own settings.
    fn affects_probe(&self, path: &RelPath, index: usize) -> bool {
        match self.reader_settings[index] {
            None => true,
            Some(settings) if settings.is_empty() => false,
            Some(settings) => {
                names::any_matches(settings, path.name()) || self.is_ignore_file(path)
            }
        }
    }
}

/// Stores another version of a changed file, and returns its contents and blob.
fn store(blobs: &Blobs, change: &Change, text: &str) -> io::Result<(Contents, u32)> {
    let (blob, mut file) = blobs.create()?;
    file.write_all(text.as_bytes())?;
    let mode = change.after.as_ref().and_then(Node::mode).unwrap_or(0o644);
    rustix::fs::fchmod(file, tree::mode(mode))?;
    Ok((Contents::of(&blobs.file(blob)?)?, blob))
}
