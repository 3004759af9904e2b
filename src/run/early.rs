//! Starts the rounds of probes while the agent still works, whenever its changes have been still for a moment.
//!
//! An early result counts only if the final seal gives the very same changes, on a project that nobody has changed
//! since. A failure counts as a pass does, so no change set is probed twice.

use super::probes::Probed;
use super::race::Race;
use super::snapshot::{self, SourceFilter};
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::stop::{Reason, Stop};
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Locked, Step};
use crate::model::{ChangeSet, ProbeReason, ProbeStatus};
use crate::survey::{Moment, changes};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

const MIN_PAUSE: Duration = Duration::from_millis(100);
/// The pause is also this many times as long as a look at the layer.
const PAUSE_PER_LOOK: u32 = 20;
// Larger or deeper changes are not copied.
const MAX_ENTRIES: usize = 2000;
const MAX_DEPTH: usize = 32;
const MAX_BYTES: u64 = 32 << 20;
const MAX_FAILURES_KEPT: usize = 50;
/// A round at idle priority starves on a busy machine. It is waited for this many times as long as the round before took.
const PATIENCE_PER_ROUND: u32 = 4;
const MIN_PATIENCE: Duration = Duration::from_secs(30);

/// Watches one attempt.
pub struct EarlyRounds<'a> {
    race: &'a Race<'a>,
    /// The start of the names of the attempt's logs.
    name: &'a str,
    upper: OnceLock<PathBuf>,
    agent_ended: Stop,
    /// Ends every round.
    stop: Stop,
}

/// All that a result depends on.
struct Subject {
    changes: ChangeSet,
    users_changes: BTreeMap<RelPath, Moment>,
    hosts_allowed: usize,
    taken: Moment,
}

struct Round<'scope> {
    subject: Subject,
    name: String,
    first_slot: usize,
    stop: Stop,
    finished: Stop,
    thread: ScopedJoinHandle<'scope, Option<Probed>>,
}

/// The rounds that may still count.
#[derive(Default)]
pub struct Started<'scope> {
    count: usize,
    latest: Option<Round<'scope>>,
    failures: Vec<(Subject, String, Probed)>,
}

impl<'a> EarlyRounds<'a> {
    pub fn new(race: &'a Race<'a>, name: &'a str) -> Result<Self> {
        let stop = race.stop.child(None)?;
        stop.set_unhurried(true);
        Ok(Self {
            race,
            name,
            upper: OnceLock::new(),
            agent_ended: stop.child(None)?,
            stop,
        })
    }

    /// From now until `agent_ends`, every new slot is an early round's.
    pub fn agent_starts(&self, upper: &Path) {
        _ = self.upper.set(upper.to_owned());
        self.race.agent_starts.fire(Reason::Outrun);
    }

    pub fn agent_ends(&self) {
        self.stop.set_unhurried(false);
        self.agent_ended.fire(Reason::Outrun);
    }

    pub fn cancel(&self) {
        self.stop.fire(Reason::Outrun);
    }

    /// Returns once the agent has ended.
    pub fn watch<'scope>(&'scope self, threads: &'scope Scope<'scope, '_>) -> Started<'scope> {
        let context = self.race.context;
        let mut started = Started::default();
        // The lanes of a race leave no time idle.
        if context.contract.probes.is_empty() || context.contract.lanes().len() > 1 {
            return started;
        }
        let (mut seen, mut taken) = (None, None);
        let mut pause = MIN_PAUSE;
        while self.agent_ended.sleep(pause) {
            // The probes would disturb a service that the agent uses too.
            let is_ready = self.race.prober.time_before().is_some() && !context.forwards_ports();
            let Some(upper) = self.upper.get().filter(|_| is_ready) else {
                continue;
            };
            let look = Instant::now();
            let state = self.fingerprint(upper).ok();
            pause = MIN_PAUSE.max(look.elapsed() * PAUSE_PER_LOOK);
            let is_still = state == std::mem::replace(&mut seen, state);
            if state == taken || (!is_still && started.latest.is_none()) {
                continue;
            }
            let snapshot = state.and_then(|_| {
                snapshot::take(context, &self.race.originals, 1, upper, &self.agent_ended).ok()
            });
            let changes = snapshot
                .map(|candidate| candidate.changes)
                .unwrap_or_default();
            if self.agent_ended.reason().is_some() {
                break;
            }
            let is_probed = started
                .latest
                .as_ref()
                .is_some_and(|round| round.subject.changes.is_like(&changes));
            if !is_probed {
                self.retire(&mut started);
            }
            if is_still || is_probed {
                taken = state;
            }
            if is_still && !is_probed && !changes.is_empty() {
                _ = self.start(changes, &mut started, threads);
            } else {
                self.forget(&changes);
            }
        }
        started
    }

    /// It changes whenever the agent writes what could merge. Past a limit it is an error.
    fn fingerprint(&self, upper: &Path) -> Result<u64> {
        let mut filter = SourceFilter::new(self.race.context, upper)?;
        let mut hasher = DefaultHasher::new();
        let (mut entries, mut bytes) = (0, 0);
        walk::entries(&Tree::open(upper)?, &RelPath::ROOT, Locked::Skip, |entry| {
            if entry.path.components().count() > MAX_DEPTH {
                return Err(std::io::ErrorKind::InvalidFilename.into());
            }
            let Some(stat) =
                tree::stat_at(entry.parent, entry.path.name())?.filter(|_| filter.admits(entry))
            else {
                return Ok(Step::Skip);
            };
            (entry.path.bytes(), stat.st_mode).hash(&mut hasher);
            if !entry.kind.is_dir() {
                (stat.st_ino, stat.st_size, stat.st_ctime, stat.st_ctime_nsec).hash(&mut hasher);
                bytes = (stat.st_size as u64).saturating_add(bytes);
            }
            entries += 1;
            Ok(if entries > MAX_ENTRIES {
                Step::Stop
            } else {
                Step::Enter
            })
        })?;
        ensure!(
            entries <= MAX_ENTRIES && bytes <= MAX_BYTES,
            "the changes are too large to copy"
        );
        Ok(hasher.finish())
    }

    fn subject(&self, changes: ChangeSet) -> Result<Subject> {
        let context = self.race.context;
        let taken = Moment::now();
        taken.wait_out(File::open(context.work.path())?)?;
        Ok(Subject {
            taken,
            changes,
            users_changes: changes::in_sight(context.survey, &Tree::open(&context.contract.root)?),
            hosts_allowed: context.executor.later.hosts().len(),
        })
    }

    /// Whether a result for `early` is one for `now` too.
    fn still_holds(&self, early: &Subject, now: &Subject) -> bool {
        let context = self.race.context;
        let is_rest_the_same =
            |project: Tree| !changes::is_unlisted_newer(context.survey, &project, early.taken);
        early.changes.is_like(&now.changes)
            && early.users_changes == now.users_changes
            && early.hosts_allowed == now.hosts_allowed
            && Tree::open(&context.contract.root).is_ok_and(is_rest_the_same)
    }

    fn start<'scope>(
        &'scope self,
        changes: ChangeSet,
        started: &mut Started<'scope>,
        threads: &'scope Scope<'scope, '_>,
    ) -> Result<()> {
        let subject = self.subject(changes.clone())?;
        if started.failures.len() >= MAX_FAILURES_KEPT
            || started
                .failures
                .iter()
                .any(|(failed, ..)| self.still_holds(failed, &subject))
        {
            self.forget(&changes);
            return Ok(());
        }
        started.count += 1;
        let name = format!("early{}-{}", started.count, self.name);
        let (stop, finished) = (self.stop.child(None)?, Stop::new()?);
        let first_slot = self.race.context.layers.slots_used();
        self.race
            .context
            .progress
            .detail("started the probes early");
        let thread = threads.spawn({
            let (name, stop, finished) = (name.clone(), stop.clone(), finished.clone());
            move || {
                let probed = self.race.prober.probe(&name, &changes, &stop).ok();
                let probed =
                    probed.filter(|probed| stop.reason().is_none() && !ran_out_of_time(probed));
                self.race.context.progress.detail("ended the early probes");
                finished.fire(Reason::Outrun);
                probed
            }
        });
        started.latest = Some(Round {
            subject,
            name,
            first_slot,
            stop,
            finished,
            thread,
        });
        Ok(())
    }

    /// Ends the latest round, and deletes all of it but a failure.
    fn retire(&self, started: &mut Started<'_>) {
        let context = self.race.context;
        let Some(round) = started.latest.take() else {
            return;
        };
        round.stop.fire(Reason::Outrun);
        let probed = parallel::join(round.thread);
        let slots = round.first_slot..context.layers.slots_used();
        if self.agent_ended.reason().is_none() {
            context.executor.sandboxes.unmount_finished();
            _ = context.layers.remove_slots(slots);
        }
        self.forget(&round.subject.changes);
        match probed.filter(|probed| !is_plain_pass(probed)) {
            Some(failure) => started.failures.push((round.subject, round.name, failure)),
            None => _ = context.run.rename_logs(&round.name, None),
        }
    }

    fn forget(&self, changes: &ChangeSet) {
        self.race
            .context
            .blobs
            .remove(changes.files().map(|(blob, _)| blob));
    }

    /// The result for the final `changes`, if a round has one or is on its way to one.
    pub fn result_for(
        &self,
        changes: &ChangeSet,
        mut started: Started<'_>,
    ) -> Result<Option<Probed>> {
        let context = self.race.context;
        if started.count == 0 {
            return Ok(None);
        }
        let subject = self.subject(changes.clone())?;
        let counts =
            |early: &Subject| self.still_holds(early, &subject) && !context.forwards_ports();
        let mut result = None;
        if let Some(round) = started.latest.take_if(|round| counts(&round.subject)) {
            round.finished.sleep(
                MIN_PATIENCE
                    .max(self.race.prober.time_before().unwrap_or_default() * PATIENCE_PER_ROUND),
            );
            round.stop.fire(Reason::Outrun);
            result = parallel::join(round.thread);
            context
                .run
                .rename_logs(&round.name, result.as_ref().map(|_| self.name))?;
        }
        self.retire(&mut started);
        for (failed, name, probed) in started.failures {
            let is_it = result.is_none() && counts(&failed);
            context.run.rename_logs(&name, is_it.then_some(self.name))?;
            if is_it {
                result = Some(probed);
            }
        }
        Ok(result)
    }
}

/// At idle priority, that says nothing about the changes.
fn ran_out_of_time(probed: &Probed) -> bool {
    let rounds = probed.results.iter().flat_map(|result| {
        [
            Some(&result.after),
            result.without_test_changes.as_ref(),
            result.only_test_changes.as_ref(),
        ]
    });
    rounds.flatten().any(|outcome| {
        matches!(
            outcome.reason,
            Some(ProbeReason::Stopped(Reason::TimedOut(_)))
        )
    })
}

fn is_plain_pass(probed: &Probed) -> bool {
    probed.results.iter().all(|result| {
        let passes_old_tests = result
            .without_test_changes
            .as_ref()
            .is_none_or(|old| old.status != ProbeStatus::Fail);
        result.after.is_accepted()
            && passes_old_tests
            && result.confirmation.flaky.is_empty()
            && !result.confirmation.is_probe_flaky
    })
}
