//! What all the sandboxes of a run stand on: the survey, the layout, the scaffold and the work folder.

use crate::base::path::RelPath;
use crate::base::progress::Progress;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::base::{lock, text};
use crate::contract::Contract;
use crate::gateway::{Gateway, Rules};
use crate::layers::Layer;
use crate::model::Blobs;
use crate::model::Traffic;
use crate::plan::{self, Layers, Layout, Plan};
use crate::profile::Profiles;
use crate::receipt::{Guards, Limits};
use crate::sandbox::{self, Ended, Input, Sandboxes, hosts};
use crate::store::{Run, Store, WorkFolder};
use crate::survey::{Scratch, Survey, System};
use anyhow::{Context, Result};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

/// What a run starts from.
#[derive(Clone, Copy)]
pub struct RunInputs<'a> {
    pub contract: &'a Contract,
    pub profiles: &'a Profiles,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

/// What is in no hurry waits for these. Each is also set when it can no longer come.
#[derive(Default)]
pub struct Phases {
    /// The agents have started.
    pub underway: OnceLock<()>,
    /// A probe of a candidate has started.
    pub probing: OnceLock<()>,
    /// The last probe has ended.
    pub decided: OnceLock<()>,
}

impl Phases {
    pub fn end(&self) {
        [&self.decided, &self.probing, &self.underway]
            .iter()
            .for_each(|phase| _ = phase.set(()));
    }
}

pub struct RunContext<'a> {
    pub contract: &'a Contract,
    pub profiles: &'a Profiles,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
    pub system: &'a System,
    pub survey: &'a Survey<'a>,
    pub layout: Layout<'a>,
    pub sandboxes: &'a Sandboxes,
    pub work: &'a WorkFolder,
    pub run: &'a Run,
    pub blobs: Blobs,
    pub started: Instant,
    /// Held by the round of probes that is using the forwarded ports.
    pub forwarded: Mutex<()>,
    pub phases: Phases,
    agents_started: AtomicUsize,
    pub holdouts_blind: Mutex<Option<PathBuf>>,
    scaffold: PathBuf,
    /// Of every sandbox so far.
    seen: Mutex<(Option<sandbox::Enforced>, Traffic)>,
}

impl RunContext<'_> {
    /// Surveys the project and calls `body`. When this returns, nothing runs in any sandbox.
    pub fn with<T>(
        setting: RunInputs,
        work: &WorkFolder,
        run: &Run,
        body: impl FnOnce(&RunContext) -> Result<T>,
    ) -> Result<T> {
        let RunInputs {
            contract,
            profiles,
            store,
            progress,
        } = setting;
        let (started, limits) = (Instant::now(), contract.limits());
        hosts::check_state(work.path(), store.path())?;
        hosts::check_project(&contract.root)?;
        let system = &System::find(profiles, &contract.root, store.path())?;
        let sandboxes = &Sandboxes::new(plan::base(system, &limits), limits);
        std::thread::scope(|threads| {
            sandboxes.prepare(contract.lanes().len().max(1), threads);
            let survey = &Survey::take(contract, profiles, system)?;
            progress.detail("surveyed");
            let (layout, blobs, scaffold) = (
                Layout::new(contract, survey, system),
                run.blobs()?,
                work.slot(),
            );
            let (forwarded, phases, agents_started, holdouts_blind, seen) = Default::default();
            let stage = RunContext {
                contract,
                profiles,
                store,
                progress,
                system,
                survey,
                layout,
                sandboxes,
                work,
                run,
                blobs,
                started,
                forwarded,
                phases,
                agents_started,
                holdouts_blind,
                scaffold,
                seen,
            };
            stage
                .build_scaffold()
                .context("cannot prepare the project's layers")?;
            survey
                .baseline
                .start
                .wait_out(std::fs::File::open(work.path())?)?;
            body(&stage)
        })
    }

    pub fn note_agent_started(&self) {
        if self.agents_started.fetch_add(1, Ordering::Relaxed) + 1 == self.contract.lanes().len() {
            _ = self.phases.underway.set(());
        }
    }

    /// What can be done while the agent works.
    pub fn meanwhile(&self) {
        self.phases.underway.wait();
        _ = self.store.prune(Some(&self.contract.root));
    }

    pub fn layers(&self) -> Layers {
        Layers {
            scaffold: self.scaffold.clone(),
            ..Layers::default()
        }
    }

    /// Makes a layer at `path` with what `fill` puts in it.
    pub fn layer(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut Layer) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut layer = Layer::new(path, &self.contract.root, self.system.identity)?;
        fill(&mut layer)?;
        layer.finish()
    }

    fn build_scaffold(&self) -> io::Result<()> {
        let (survey, root) = (self.survey, &self.contract.root);
        let project = Tree::open(root)?;
        let mut copies = self.foreign_folders();
        for (folder, _) in self.layout.roots.iter().filter(|(_, is_layer)| !**is_layer) {
            copies.extend(
                project
                    .names(folder)?
                    .into_iter()
                    .map(|(name, _)| folder.join(&name)),
            );
        }
        if copies.is_empty() && survey.zones.missing.is_empty() && survey.zones.copies.is_empty() {
            return Ok(());
        }
        self.layer(&self.scaffold, |layer| {
            // Unlike a mask, a whiteout leaves the build free to write the file again.
            survey
                .zones
                .copies
                .iter()
                .try_for_each(|path| layer.whiteout(path))?;
            copies
                .iter()
                .filter(|path| !survey.zones.copies.contains(path))
                .try_for_each(|path| layer.copy(path))?;
            survey
                .zones
                .missing
                .iter()
                .try_for_each(|(path, &is_folder)| {
                    if is_folder {
                        layer.folder(path)
                    } else {
                        layer.empty_file(path).map(drop)
                    }
                })
        })
    }

    /// The folders that the overlay could not copy up, or the agent not write to, because of their owner or group.
    fn foreign_folders(&self) -> Vec<RelPath> {
        let (identity, root) = (self.system.identity, &self.contract.root);
        let is_foreign = |uid: u32, gid: u32| {
            uid != identity.host_uid || (gid != identity.host_gid && !identity.privileged)
        };
        let surveyed = self
            .survey
            .baseline
            .folders
            .iter()
            .filter(|(_, folder)| is_foreign(folder.uid, folder.gid))
            .map(|(path, _)| path.clone());
        let mut folders: Vec<_> = surveyed
            .filter(|path| !path.is_root() && self.layout.is_on_the_way(path))
            .collect();
        let unsurveyed = self
            .survey
            .zones
            .scratch
            .iter()
            .filter(|(_, scratch)| **scratch != Scratch::Cache)
            .map(|(path, _)| path.under(root));
        for top in unsurveyed.filter(|top| {
            top.symlink_metadata()
                .is_ok_and(|meta| is_foreign(meta.uid(), meta.gid()))
        }) {
            let entries = walkdir::WalkDir::new(top)
                .follow_root_links(false)
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_dir());
            folders.extend(entries.filter_map(|entry| RelPath::within(root, entry.path())));
        }
        folders.retain(|path| {
            identity.privileged
                || rustix::fs::access(path.under(root), rustix::fs::Access::READ_OK).is_ok()
        });
        folders
    }

    /// Makes the upper layers that a plan needs and that are not there yet. `fill` adds to the project's.
    pub fn make_uppers(
        &self,
        plan: &Plan,
        layers: &Layers,
        fill: impl FnOnce(&mut Layer) -> io::Result<()>,
    ) -> io::Result<()> {
        let (own, identity) = (Layers::upper(&layers.slot), self.system.identity);
        let mut folders = Vec::new();
        for overlay in &plan.overlays {
            let Some((upper, work)) = &overlay.upper else {
                continue;
            };
            if !overlay.lowers.is_empty() {
                std::fs::create_dir(&**work)?;
            }
            match RelPath::within(&own, upper) {
                Some(folder) => folders.push(folder),
                None => {
                    std::fs::create_dir(&**upper)?;
                    std::os::unix::fs::chown(
                        &**upper,
                        identity.privileged.then_some(identity.host_uid),
                        None,
                    )?;
                }
            }
        }
        if folders.is_empty() {
            return Ok(());
        }
        self.layer(&own, |layer| {
            folders
                .iter()
                .try_for_each(|folder| layer.folder(folder))
                .and_then(|()| fill(layer))
        })
    }

    /// Runs a plan whose uppers are made, with a gateway if `rules` allow anything.
    pub fn execute(
        &self,
        mut plan: Plan,
        rules: Rules,
        input: Input,
        stop: &Stop,
        started: impl FnOnce(),
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(Ended, Traffic)> {
        rules.wire(&mut plan);
        let name = text::command(&plan.command.argv[..1]);
        let mut running = self.sandboxes.start(plan, input)?;
        self.progress.detail(&format!("started {name}"));
        started();
        let listeners = std::mem::take(&mut running.listeners);
        let gateway = (!listeners.is_empty())
            .then(|| Gateway::start(listeners, rules, stop.clone()))
            .transpose()?;
        let ended = running.wait(stop, sink);
        let (ended, traffic) = (ended?, gateway.map(Gateway::finish).unwrap_or_default());
        self.progress.detail(&format!("ended {name}"));
        let (guards, all) = &mut *lock(&self.seen);
        let weakest = guards.get_or_insert(ended.guards);
        weakest.observed &= ended.guards.observed;
        weakest.cgroup &= ended.guards.cgroup;
        all.add(&traffic);
        Ok((ended, traffic))
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    pub fn traffic(&self) -> Traffic {
        lock(&self.seen).1.clone()
    }

    /// What was in force, if any sandbox ran.
    pub fn guards(&self) -> Option<Guards> {
        let (seen, limits) = (lock(&self.seen).0?, self.contract.limits());
        Some(Guards {
            landlock_abi: seen.landlock_abi,
            landlock_enforces_scope: self.layout.is_under_landlock(),
            crowded_folders: self.layout.crowded(),
            writes_observed: seen.observed,
            masked: self.survey.zones.masks.keys().cloned().collect(),
            limits: Limits {
                enforced_by: if seen.cgroup { "cgroup" } else { "rlimits" }.into(),
                time: self.contract.timeout(),
                memory: limits.memory,
                processes: limits.processes,
                disk: limits.disk,
                log: self.contract.max_log(),
                tokens: self.contract.max_tokens,
            },
        })
    }
}
