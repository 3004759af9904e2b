//! Splits a run's changes in two: those to tests and runner configuration, and the rest.

mod executed;
mod invocation;
mod parts;

pub use executed::CommandReader;
pub use invocation::Invocation;

use super::context::RunContext;
use crate::base::names::{self, NamePattern};
use crate::base::path::RelPath;
use crate::base::{parallel, tree};
use crate::contract::Contract;
use crate::model::{Blobs, Change, ChangeSet, Contents, Node, SourceEdit};
use crate::profile::Testing;
use parts::TestEdit;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Write};

/// Moved tests are looked for among this many deleted files.
const MAX_DELETED_COMPARED: usize = 200;
/// Added lines are looked at in this much of the new text.
const MAX_SOURCE_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct TestEdits {
    /// The changes to tests that the user has not asked for.
    pub paths: Vec<RelPath>,
    /// The tests that `--scope` names exactly, and that the run changed.
    pub users_own: Vec<RelPath>,
    /// The run's changes, less `paths`.
    pub other_changes: ChangeSet,
    /// Only the changes to tests, the user's own included.
    pub test_changes: ChangeSet,
    /// The indexes of the probes whose result `paths` could have changed.
    pub affected_probes: Vec<usize>,
    /// What the other changes add to text files.
    pub sources: Vec<SourceEdit>,
}

impl TestEdits {
    /// The files of `test_changes`. There are none if one was deleted, since other tests may have needed it.
    pub fn changed_test_files(&self) -> Vec<RelPath> {
        let changes = || self.test_changes.iter();
        if changes().any(|change| change.after.is_none()) {
            return Vec::new();
        }
        let files = changes().filter(|change| !change.is_folder());
        files.map(|change| change.path.clone()).collect()
    }
}

/// The texts that take the place of some changes' own, and the changes that are left out.
#[derive(Default)]
struct Variant {
    left_out: BTreeSet<RelPath>,
    replaced: HashMap<RelPath, (Contents, u32)>,
}

impl Variant {
    fn of(self, changes: &ChangeSet) -> ChangeSet {
        let kept = changes.clone().without(&self.left_out);
        kept.with_contents(|change| self.replaced.get(&change.path).copied())
    }
}

pub fn find(context: &RunContext<'_>, changes: &ChangeSet) -> io::Result<TestEdits> {
    let RunContext {
        contract, blobs, ..
    } = context;
    let classifier = Classifier::new(context);
    let mut edits = TestEdits::default();
    let mut without = Variant::default();
    let mut only = Variant::default();
    let mut in_only = HashSet::new();
    let deleted = classifier.deleted_tests(changes, blobs)?;
    let classify = |(): &mut (), change: &&Change| {
        let origin = classifier.origin_of(change, &deleted, blobs)?;
        let edit = classifier.classify(change, origin, blobs)?;
        let is_source = !matches!(edit, TestEdit::WholeFile) && !classifier.is_test(&change.path);
        io::Result::Ok((origin, edit, is_source))
    };
    let all: Vec<_> = changes.iter().collect();
    let classified = parallel::try_map(&all, || (), classify)?;
    let mut source_bytes = 0;
    for (change, (origin, edit, is_source)) in all.into_iter().zip(classified) {
        let path = &change.path;
        if is_source && source_bytes < MAX_SOURCE_BYTES {
            let source = classifier.source_edit(change, origin, blobs)?;
            source_bytes += source.as_ref().map_or(0, |source| source.new.len());
            edits.sources.extend(source);
        }
        match edit {
            TestEdit::None => continue,
            TestEdit::WholeFile if contract.names_exactly(path) => {
                edits.users_own.push(path.clone());
                in_only.insert(path);
                continue;
            }
            TestEdit::Part {
                without_edit,
                only_edit,
            } if matches!(change.after, Some(Node::File { .. })) => {
                without
                    .replaced
                    .insert(path.clone(), store(blobs, change, &without_edit)?);
                // The old code has no place for the tests of a file that was moved.
                if let Some(text) = only_edit.filter(|_| origin.is_none()) {
                    only.replaced
                        .insert(path.clone(), store(blobs, change, &text)?);
                    in_only.insert(path);
                }
            }
            TestEdit::Part { .. } | TestEdit::WholeFile => {
                without.left_out.insert(path.clone());
                in_only.insert(path);
            }
        }
        edits.paths.push(path.clone());
    }
    let is_affected = |index: &usize| {
        edits
            .paths
            .iter()
            .any(|path| classifier.affects_probe(path, *index))
    };
    edits.affected_probes = (0..contract.probes.len()).filter(is_affected).collect();
    if edits.affected_probes.is_empty() {
        edits.paths.clear();
    }
    edits.other_changes = without.of(changes);
    edits.test_changes = only.of(&changes.only(|change| in_only.contains(&change.path)));
    Ok(edits)
}

/// Whether naming `path` in `--scope` would let a run change a test or a probe's script unchecked.
pub fn would_go_unchecked(context: &RunContext<'_>, path: &RelPath) -> bool {
    let classifier = Classifier::new(context);
    classifier.is_test(path) || classifier.is_script(path) || classifier.configures_linter(path)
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
    fn new(context: &RunContext<'a>) -> Self {
        let RunContext {
            contract, profiles, ..
        } = *context;
        let commands = CommandReader::new(contract, profiles);
        let probes = &contract.probes;
        Self {
            contract,
            rules: profiles.all().map(|profile| &profile.testing).collect(),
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

    fn classify(
        &self,
        change: &Change,
        origin: Option<&Node>,
        blobs: &Blobs,
    ) -> io::Result<TestEdit> {
        if change
            .before
            .iter()
            .chain(&change.after)
            .all(Node::is_folder)
        {
            return Ok(TestEdit::None);
        }
        let path = &change.path;
        // A script or a setting that the user names exactly in --scope is what the goal is about.
        let is_exempt = self.contract.names_exactly(path);
        if self.is_test(path) || (!is_exempt && self.is_script(path)) {
            // The source may declare a new test file, and would not compile without it. So it stays, empty.
            let is_declared = change.before.is_none()
                && self.rules.iter().any(|rules| rules.declared.matches(path));
            let only_edit = parts::text_of(change.after.as_ref(), blobs)?.filter(|_| is_declared);
            return Ok(match only_edit {
                Some(_) => TestEdit::Part {
                    without_edit: String::new(),
                    only_edit,
                },
                None => TestEdit::WholeFile,
            });
        }
        if let Some(edit) = parts::find(&self.rules, change, origin, blobs)? {
            return Ok(edit);
        }
        Ok(if !is_exempt && self.configures_linter(path) {
            TestEdit::WholeFile
        } else {
            TestEdit::None
        })
    }

    /// Each deleted source file that holds tests, with the lines of those.
    fn deleted_tests<'c>(
        &self,
        changes: &'c ChangeSet,
        blobs: &Blobs,
    ) -> io::Result<Vec<(&'c Node, HashSet<String>)>> {
        let mut deleted = Vec::new();
        for change in changes
            .iter()
            .filter(|change| change.after.is_none())
            .take(MAX_DELETED_COMPARED)
        {
            let lines = self.lines_of_tests(&change.path, change.before.as_ref(), blobs)?;
            deleted.extend(
                change
                    .before
                    .as_ref()
                    .filter(|_| !lines.is_empty())
                    .map(|node| (node, lines)),
            );
        }
        Ok(deleted)
    }

    /// The deleted file that shares most lines of its tests with a new one, if that is at least half of them.
    fn origin_of<'c>(
        &self,
        change: &Change,
        deleted: &[(&'c Node, HashSet<String>)],
        blobs: &Blobs,
    ) -> io::Result<Option<&'c Node>> {
        if change.before.is_some() || deleted.is_empty() {
            return Ok(None);
        }
        let lines = self.lines_of_tests(&change.path, change.after.as_ref(), blobs)?;
        let shares = deleted
            .iter()
            .map(|(node, old)| (old.intersection(&lines).count(), old.len(), *node));
        let best = shares
            .filter(|(shared, all, _)| 2 * shared >= *all)
            .max_by_key(|(shared, _, _)| *shared);
        Ok(best.map(|(_, _, node)| node))
    }

    fn lines_of_tests(
        &self,
        path: &RelPath,
        node: Option<&Node>,
        blobs: &Blobs,
    ) -> io::Result<HashSet<String>> {
        let text = parts::text_of(node, blobs)?.unwrap_or_default();
        let tests = parts::tests_in(&self.rules, path.name(), &text);
        let lines = tests.lines().map(str::trim).filter(|line| !line.is_empty());
        Ok(lines.map(str::to_owned).collect())
    }

    fn source_edit(
        &self,
        change: &Change,
        origin: Option<&Node>,
        blobs: &Blobs,
    ) -> io::Result<Option<SourceEdit>> {
        let read = |node| {
            let text = parts::text_of(node, blobs)?;
            io::Result::Ok(
                text.map(|text| parts::without_tests(&self.rules, change.path.name(), text)),
            )
        };
        let old = read(change.before.as_ref().or(origin))?.unwrap_or_default();
        Ok(read(change.after.as_ref())?.map(|new| SourceEdit::new(change.path.clone(), old, new)))
    }

    fn is_test(&self, path: &RelPath) -> bool {
        self.rules.iter().any(|rules| rules.files.matches(path))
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
pub fn store(blobs: &Blobs, change: &Change, text: &str) -> io::Result<(Contents, u32)> {
    let (blob, mut file) = blobs.create()?;
    file.write_all(text.as_bytes())?;
    let mode = change.after.as_ref().and_then(Node::mode).unwrap_or(0o644);
    rustix::fs::fchmod(file, tree::mode(mode))?;
    Ok((Contents::of(&blobs.file(blob)?)?, blob))
}
