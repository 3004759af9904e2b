//! Runs one probe, and if it fails, runs it again observed, to find the sandbox's part in that.
//!
//! The observed run never counts. Where it shows that the probe needs something which escrow can give, such as a
//! throwaway layer to write to, the probe runs a third time with that.

use super::command::{self, CommandRun, Needs, Role};
use super::confirm::MAX_SELECTED;
use super::plant::TestFinder;
use super::round::Round;
use crate::base::units::Span;
use crate::contract::Probe;
use crate::model::{Obstacle, ProbeOutcome, ProbeReason, ProbeStatus, TestStatus, short_name};
use crate::plan::Layers;
use crate::run::obstacles::ObstacleFinder;
use crate::run::test_edits::{CommandReader, Invocation};
use anyhow::Result;
use std::cell::LazyCell;
use std::time::Duration;

/// A probe that ran out of time has most likely been waiting for something since its start.
const PATIENCE_AFTER_TIMEOUT: Duration = Duration::from_secs(10);
/// How EROFS reads, less the first letter, whose case varies.
const READ_ONLY: &str = "ead-only file system";

impl Round<'_> {
    /// `layers` gets the slot of the sandbox whose outcome is returned.
    pub(super) fn run_with_second_look(
        &self,
        index: usize,
        layers: &mut Layers,
    ) -> Result<(ProbeOutcome, Needs)> {
        let probe = self.with_reporting_arguments(index);
        let mut needs = self.known_needs(index);
        // What is left out of a blind tree has to be built again, where no mount is ready for it.
        needs.writes |= self.context.contract.probe_writable || layers.blind.is_some();
        let mut outcome = self.run_counted(index, &probe, &needs, layers)?;
        if self.before.is_none() && self.objects_to_report(&outcome) {
            needs.is_plain = true;
            outcome = self.run_counted(index, &probe, &needs, layers)?;
        }

        let is_suspect = self.is_suspect(&probe, &outcome);
        let may_run_other_program =
            self.programs.any_differs() && outcome.status != ProbeStatus::Skipped;
        if !is_suspect && !may_run_other_program {
            return Ok((
                self.explained(&probe, outcome, &CommandRun::default()),
                needs,
            ));
        }
        let traced = self.run_traced(&probe, &outcome, &needs, layers)?;
        if let Some(skipped) = traced
            .trace
            .as_ref()
            .and_then(|trace| self.programs.skip_for_any_in(trace))
        {
            return Ok((skipped, needs));
        }
        let more = needs_shown_by(&traced, &needs);
        if is_suspect && more != needs && !matches!(outcome.reason, Some(ProbeReason::Stopped(_))) {
            needs = more;
            outcome = self.run_counted(index, &probe, &needs, layers)?;
        } else {
            let again = &traced.outcome.tests;
            outcome.flaky =
                again.changed(&outcome.tests, TestStatus::Failed, Some(TestStatus::Passed));
        }
        Ok((self.explained(&probe, outcome, &traced), needs))
    }

    fn with_reporting_arguments(&self, index: usize) -> Probe {
        let typed = &self.context.contract.probes[index];
        let argv = self
            .narrowed_argv(index)
            .unwrap_or_else(|| self.commands().reporting_argv(&typed.argv, &[]));
        Probe {
            argv,
            ..typed.clone()
        }
    }

    /// The probe for `only_files`. `None` if it runs whole.
    pub(super) fn narrowed_argv(&self, index: usize) -> Option<Vec<String>> {
        if !(1..=MAX_SELECTED).contains(&self.only_files.len()) {
            return None;
        }
        let contract = self.context.contract;
        let before = &self.before?[index].outcome;
        // A test that failed before may have been fixed too, whichever file it is in.
        if !before.passed() || !before.names_all_tests() {
            return None;
        }
        let invocation = Invocation::find(&self.commands(), &contract.probes[index].argv)?;
        invocation.narrowed_to_files(self.only_files, &contract.cwd)
    }

    fn commands(&self) -> CommandReader<'_> {
        let context = self.context;
        CommandReader::new(context.contract, context.profiles)
            .with_changes(self.changes, &context.blobs)
    }

    fn known_needs(&self, index: usize) -> Needs {
        match self.before.map(|before| &before[index]) {
            Some(before) if before.outcome.status != ProbeStatus::Skipped => before.needs.clone(),
            _ => Needs::default(),
        }
    }

    /// Whether the probe failed with a word about the report that escrow asked it for.
    fn objects_to_report(&self, outcome: &ProbeOutcome) -> bool {
        let toolchains = self.context.survey.toolchains.iter();
        let mut complaints = toolchains.flat_map(|profile| &profile.probe_env_complaints);
        outcome.status == ProbeStatus::Fail && complaints.any(|words| outcome.tail.contains(words))
    }

    /// Whether the sandbox may have had a part in this outcome.
    fn is_suspect(&self, probe: &Probe, outcome: &ProbeOutcome) -> bool {
        let commands = CommandReader::new(self.context.contract, self.context.profiles);
        if outcome.status == ProbeStatus::Skipped || commands.reader_settings(&probe.argv).is_some()
        {
            return false;
        }
        let has_failed = outcome.status == ProbeStatus::Fail || outcome.reports_failure();
        // A runner may pass although it could not write its report.
        let was_refused =
            outcome.tail.contains(READ_ONLY) && (has_failed || outcome.tests.is_empty());
        was_refused || (has_failed && !self.is_meant_to_fail)
    }

    fn run_counted(
        &self,
        index: usize,
        probe: &Probe,
        needs: &Needs,
        layers: &mut Layers,
    ) -> Result<ProbeOutcome> {
        layers.slot = self.context.layers.new_slot();
        let log = self.log(&format!("probe{}", index + 1));
        let before = self.before.filter(|_| self.is_meant_to_fail);
        let usual = before.map(|before| &before[index].outcome);
        let run = command::run(
            self.context,
            probe,
            Role::Counted { needs, usual },
            layers,
            log,
            self.stop,
        )?;
        Ok(run.outcome)
    }

    fn run_traced(
        &self,
        probe: &Probe,
        counted: &ProbeOutcome,
        needs: &Needs,
        layers: &Layers,
    ) -> Result<CommandRun> {
        let mut probe = probe.clone();
        if matches!(counted.reason, Some(ProbeReason::Stopped(_))) {
            probe.timeout = Span(probe.timeout.0.min(PATIENCE_AFTER_TIMEOUT));
        }
        let layers = Layers {
            slot: self.context.layers.new_slot(),
            ..layers.clone()
        };
        // The agent's code could spell out a holdout in the names of hosts.
        let names_hosts = self.before.is_none() && !self.context.contract.untrusted;
        let log = layers.slot.with_extension("log");
        command::run(
            self.context,
            &probe,
            Role::Traced { needs, names_hosts },
            &layers,
            log,
            self.stop,
        )
    }

    /// A test that skips itself for want of something that the host has would have run outside.
    pub(super) fn behind_skips(
        &self,
        index: usize,
        outcome: &ProbeOutcome,
        needs: &Needs,
        layers: &Layers,
    ) -> Result<Vec<Obstacle>> {
        let context = self.context;
        if context.contract.untrusted {
            return Ok(Vec::new());
        }
        let skipped: Vec<_> = outcome.tests.with_status(TestStatus::Skipped).collect();
        let mut probe = context.contract.probes[index].clone();
        let commands = CommandReader::new(context.contract, context.profiles);
        let names: Vec<_> = skipped.iter().map(|id| short_name(id)).collect();
        if (1..=MAX_SELECTED).contains(&names.len())
            && let Some(invocation) = Invocation::find(&commands, &probe.argv)
            && let Some(narrowed) = invocation.narrowed(&names, &[], &[])
        {
            probe.argv = narrowed;
        }
        let traced = self.run_traced(&probe, outcome, needs, layers)?;
        let reasons: Vec<_> = skipped
            .iter()
            .map(|&id| outcome.tests.by_id[id].reason.as_str())
            .collect();
        let tests = TestFinder::new(context, self.changes, &probe.argv);
        let texts = LazyCell::new(|| tests.all_texts());
        let tests_hold = |name: &str| texts.iter().any(|text| text.contains(name));
        Ok(ObstacleFinder::new(context, &reasons.join("\n")).of_skips(traced.trace, tests_hold))
    }

    fn explained(
        &self,
        probe: &Probe,
        mut outcome: ProbeOutcome,
        traced: &CommandRun,
    ) -> ProbeOutcome {
        if outcome.status == ProbeStatus::Fail {
            let finder = ObstacleFinder::new(self.context, &outcome.tail);
            outcome.obstacles =
                finder.of_probe(&probe.argv, traced.trace.as_ref(), &traced.refused_hosts);
        }
        outcome
    }
}

fn needs_shown_by(traced: &CommandRun, known: &Needs) -> Needs {
    let mut needs = known.clone();
    match &traced.trace {
        Some(trace) => {
            needs.writes |= trace.wrote || !trace.helped.is_empty();
            needs.movable.extend(trace.helped.iter().cloned());
        }
        // Where nothing could observe it, any failure may have come from a refused write.
        None => needs.writes = true,
    }
    needs
}
