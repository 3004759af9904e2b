//! Runs a plan in a sandbox, with a gateway if it has a network, and adds up what all the sandboxes of a run did.

use crate::base::progress::Progress;
use crate::base::redact::Redactors;
use crate::base::stop::Stop;
use crate::base::{lock, text};
use crate::gateway::{Gateway, LaterGrants, Rules};
use crate::model::Traffic;
use crate::plan::Plan;
use crate::sandbox::{Ended, Enforced, Input, Sandboxes};
use anyhow::Result;
use std::sync::{Arc, Mutex};

pub struct Executor<'a> {
    pub sandboxes: &'a Sandboxes,
    pub later: Arc<LaterGrants>,
    progress: &'a dyn Progress,
    weakest_guards: Mutex<Option<Enforced>>,
    traffic: Mutex<Traffic>,
    /// The texts that are blanked in all output.
    secrets: Vec<String>,
}

impl<'a> Executor<'a> {
    pub fn new(sandboxes: &'a Sandboxes, progress: &'a dyn Progress, secrets: Vec<String>) -> Self {
        Self {
            sandboxes,
            progress,
            later: Arc::default(),
            weakest_guards: Mutex::default(),
            traffic: Mutex::default(),
            secrets,
        }
    }

    /// Runs a plan whose upper layers have been made. `sink` gets the command's output as it comes.
    pub fn run(
        &self,
        mut plan: Plan,
        mut network: Rules,
        input: Input,
        stop: &Stop,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(Ended, Traffic)> {
        network.forward.extend(self.later.ports());
        network.wire(&mut plan);
        plan.is_idle = stop.is_unhurried();
        let needs_gateway = network.needs_gateway(&plan);
        let program = text::command(&plan.command.argv[..1]);
        let is_watched = plan.watch.is_some();
        let mut running = self.sandboxes.start(plan, input)?;
        self.progress.detail(&format!("started {program}"));
        let listeners = std::mem::take(&mut running.listeners);
        let gateway = needs_gateway
            .then(|| Gateway::start(listeners, running.network(), network, stop.clone()))
            .transpose()?;
        let mut redactors = self.redactors();
        let mut pass_on = |bytes: Vec<u8>| {
            if !bytes.is_empty() {
                sink(&bytes);
            }
        };
        let ended = running.wait(stop, &mut |bytes| pass_on(redactors.redact(bytes)))?;
        pass_on(redactors.finish());
        let traffic = gateway.map(Gateway::finish).unwrap_or_default();
        self.progress.detail(&format!("ended {program}"));

        lock(&self.traffic).add(&traffic);
        let mut weakest = lock(&self.weakest_guards);
        let weakest = weakest.get_or_insert(Enforced {
            observed: true,
            ..ended.guards
        });
        weakest.observed &= ended.guards.observed || !is_watched;
        weakest.cgroup &= ended.guards.cgroup;
        Ok((ended, traffic))
    }

    pub fn redactors(&self) -> Redactors {
        Redactors::new(&self.secrets)
    }

    /// What held in every sandbox so far. `None` if none has run.
    pub fn weakest_guards(&self) -> Option<Enforced> {
        *lock(&self.weakest_guards)
    }

    /// Puts a flag of `escrow allow` on the record.
    pub fn record_grant(&self, flag: String) {
        lock(&self.traffic).allowed_later.insert(flag);
    }

    pub fn traffic(&self) -> Traffic {
        lock(&self.traffic).clone()
    }
}
