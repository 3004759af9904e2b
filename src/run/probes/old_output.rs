//! Finds what was built in the user's tree, and that a run's changes put out of date.

use crate::base::names;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::model::{ChangeSet, ProbeOutcome, ProbeStatus, TestStatus};
use crate::run::context::RunContext;
use crate::run::test_edits::{CommandReader, Invocation};
use crate::survey::Scratch;

/// Whether a probe shows, by doing better with the ignored output than without, that it needs it.
pub fn did_better(with: &ProbeOutcome, without: &ProbeOutcome) -> bool {
    let passes = |outcome: &ProbeOutcome| outcome.tests.with_status(TestStatus::Passed).count();
    let loads_at_last = without.was_cut_short() && !with.was_cut_short();
    let starts_at_last =
        without.status == ProbeStatus::Skipped && with.status != ProbeStatus::Skipped;
    with.passed() || passes(with) > passes(without) || loads_at_last || starts_at_last
}

/// Whether make could keep an object although `changes` bear on it. Many Makefiles name no headers, and none can name
/// a source that is gone.
pub fn could_mislead_make(context: &RunContext<'_>, changes: &ChangeSet) -> bool {
    let RunContext {
        contract,
        profiles,
        survey,
        ..
    } = context;
    let is_unnoticed = |path: &RelPath, is_deleted: bool| {
        let included = profiles.every(|profile| &profile.testing.included);
        names::any_matches(included, path.name()) || (is_deleted && is_compiled(context, path))
    };
    let commands = CommandReader::new(contract, profiles);
    // A test runner builds no objects, and would only miss its extension modules.
    let may_run_make = |argv: &Vec<String>| {
        Invocation::find(&commands, argv).is_none() && commands.reader_settings(argv).is_none()
    };
    !survey.zones.products.is_empty()
        && changes.iter().any(|change| {
            change.before.is_some() && is_unnoticed(&change.path, change.after.is_none())
        })
        && contract
            .probes
            .iter()
            .any(|probe| may_run_make(&probe.argv))
}

fn is_compiled(context: &RunContext<'_>, path: &RelPath) -> bool {
    names::any_matches(
        context.profiles.every(|profile| &profile.testing.compiled),
        path.name(),
    )
}

/// The output in the probes' sight that was made from something which `changes` change.
pub fn outdated_by(context: &RunContext<'_>, changes: &ChangeSet) -> Vec<RelPath> {
    let zones = &context.survey.zones;
    let is_made_from_a_change = |output: &&RelPath| {
        let folder = output.parent();
        let start = changes.partition_point(|change| change.path <= folder);
        let beside = changes[start..]
            .iter()
            .take_while(|change| change.path.starts_with(&folder));
        beside
            .filter(|change| change.before.is_some() && change.path.parent() == folder)
            .any(|change| is_made_from(output.name(), change.path.name()))
    };
    let mut outdated: Vec<_> = zones
        .generated()
        .filter(is_made_from_a_change)
        .cloned()
        .collect();
    if changes
        .iter()
        .any(|change| is_compiled(context, &change.path))
    {
        let is_marked_build = |(path, kind): &(&RelPath, &Scratch)| {
            **kind == Scratch::Build
                && !zones.is_well_known(path.name())
                && !zones.missing.contains_key(path)
        };
        outdated.extend(
            zones
                .scratch
                .iter()
                .filter(is_marked_build)
                .map(|(path, _)| path.clone()),
        );
        outdated.extend(compiled_probes(context));
    }
    outdated.sort();
    outdated.dedup();
    outdated
}

/// `a.js` is made from `a.ts`, `a` from `a.c`, and `a_pb2.py` from `a.proto`.
fn is_made_from(output: &[u8], source: &[u8]) -> bool {
    let Some(dot) = memchr::memrchr(b'.', source).filter(|&dot| dot > 0) else {
        return false;
    };
    let (stem, ending) = source.split_at(dot);
    let rest = output.strip_prefix(stem);
    !output.ends_with(ending)
        && rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'.' | b'_')))
}

/// The compiled programs in the project that a probe starts by their path.
fn compiled_probes(context: &RunContext<'_>) -> Vec<RelPath> {
    let RunContext {
        contract,
        profiles,
        survey,
        ..
    } = context;
    let commands = CommandReader::new(contract, profiles);
    let mut programs: Vec<_> = contract
        .probes
        .iter()
        .flat_map(|probe| commands.executed_files(&probe.argv))
        .collect();
    let is_compiled = |path: &RelPath| {
        let file = Tree::open(&contract.root).and_then(|mut project| project.file(path));
        file.is_ok_and(|file| survey.zones.is_build_product(&file))
    };
    programs.retain(|path| {
        survey.zones.scratch_over(path, false) != Some(Scratch::Dependency) && is_compiled(path)
    });
    programs
}
