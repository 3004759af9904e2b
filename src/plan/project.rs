//! Which parts of the project a sandbox gets from the real tree, and which from an overlay.
//!
//! The real tree is bound read-only. Only what is written to, or has changed, comes from an overlay.

use super::{Command, Op, Overlay, Plan, Watch, host};
use crate::base::path::{AnyPath, RelPath};
use crate::contract::Contract;
use crate::model::{HOME, PRIVATE};
use crate::survey::{Mask, Program, Scratch, Survey, System};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The most entries of one folder that are each given a mount.
const MAX_PINS: usize = 400;
const MAX_CACHES: usize = 64;
const MAX_SCRATCH: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// The scope and scratch are writable.
    Agent,
    /// Scratch is writable.
    Probe,
    /// Everything is writable, and thrown away.
    WritableProbe,
    /// As a writable probe, but without the holdouts, since it has the network.
    Setup,
    /// Nothing is writable and nothing in the project is masked. Only for escrow's own questions to git.
    Inspect,
}

/// The layers of one sandbox, as folders in the run's work folder.
#[derive(Debug, Clone, Default)]
pub struct Layers {
    /// What this sandbox's own folders are named after.
    pub slot: PathBuf,
    /// The candidate, for a probe.
    pub over: Option<PathBuf>,
    /// What hides the project's build products.
    pub blind: Option<PathBuf>,
    /// The slots of earlier sandboxes whose scratch lies below that, the latest first.
    pub earlier: Vec<PathBuf>,
    /// Scratch that those made, which the survey did not see.
    pub made: Vec<RelPath>,
    /// Mount points that do not exist in the project, and the user's own copies of folders.
    pub scaffold: PathBuf,
}

impl Layers {
    /// A slot's upper layer over the project.
    pub fn upper(slot: &Path) -> PathBuf {
        slot.with_extension("upper")
    }

    /// A slot's upper layer over one store.
    pub fn store(slot: &Path, index: usize) -> PathBuf {
        slot.with_extension(format!("store{index}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Real,
    Overlay,
    Writable,
}

pub struct Layout<'a> {
    contract: &'a Contract,
    survey: &'a Survey<'a>,
    system: &'a System,
    /// The folders that are overlaid each by itself, and whether the real one can be a layer. It cannot where a mount
    /// lies below it; then the scaffold has a copy of its files, and each folder in it is overlaid in turn.
    pub roots: BTreeMap<RelPath, bool>,
    /// The scratch folders that get a mount where they are not writable already.
    scratch: Vec<RelPath>,
}

impl<'a> Layout<'a> {
    pub fn new(contract: &'a Contract, survey: &'a Survey<'a>, system: &'a System) -> Self {
        let (zones, folders) = (&survey.zones, &survey.baseline.folders);
        let (mut roots, mut ahead) = (BTreeMap::new(), vec![RelPath::ROOT]);
        while let Some(path) = ahead.pop() {
            let below: Vec<_> = survey
                .mounts
                .iter()
                .filter(|mount| mount.is_below(&path))
                .collect();
            if !below.is_empty() {
                let listed = folders
                    .get(&path)
                    .into_iter()
                    .flat_map(|folder| folder.entries())
                    .filter(|(_, is_folder)| *is_folder);
                ahead.extend(listed.map(|(name, _)| path.join(name)));
            }
            roots.insert(path, below.is_empty());
        }

        let (caches, mut scratch): (Vec<_>, Vec<_>) =
            zones.scratch.iter().partition(|(path, scratch)| {
                **scratch == Scratch::Cache && !zones.missing.contains_key(path)
            });
        scratch.extend(caches.into_iter().take(MAX_CACHES));
        let mut scratch: Vec<RelPath> = scratch.into_iter().map(|(path, _)| path.clone()).collect();
        if zones.has_ignore_files() {
            scratch.extend(
                folders
                    .keys()
                    .filter(|path| zones.scratch_at(path, true).is_some())
                    .cloned(),
            );
        }
        scratch.sort();
        scratch.dedup_by(|later, earlier| later.starts_with(earlier));
        scratch.truncate(MAX_SCRATCH);
        Self {
            contract,
            survey,
            system,
            roots,
            scratch,
        }
    }

    /// The nearest folder that exists, at or above `path`.
    fn nearest_folder(&self, path: &RelPath) -> RelPath {
        path.ancestors()
            .find(|above| self.survey.baseline.folders.contains_key(above))
            .unwrap_or_default()
    }

    /// The folders that are writable for the sake of a file or a new path in them.
    fn opened(&self) -> BTreeSet<RelPath> {
        let folders = self
            .contract
            .scope
            .iter()
            .map(|scope| self.nearest_folder(scope));
        folders
            .filter(|folder| !self.survey.zones.in_scope(folder))
            .collect()
    }

    fn is_crowded(&self, folder: &RelPath) -> bool {
        self.survey
            .baseline
            .folders
            .get(folder)
            .is_some_and(|folder| folder.entries().nth(MAX_PINS).is_some())
    }

    /// Opened folders with too many entries to bind. There only the seal holds the agent to its scope.
    pub fn crowded(&self) -> Vec<RelPath> {
        self.opened()
            .into_iter()
            .filter(|folder| self.is_crowded(folder))
            .collect()
    }

    pub fn is_repository(&self) -> bool {
        self.survey
            .repositories
            .iter()
            .any(|repository| repository.work_tree.is_root())
    }

    /// Whether the project lies outside every folder that Landlock grants for the sandbox's own use.
    pub fn is_under_landlock(&self) -> bool {
        !PRIVATE
            .iter()
            .any(|private| self.contract.root.starts_with(private))
    }

    /// Whether the agent could write at or below `path`, or has to pass through it to write.
    pub fn is_on_the_way(&self, path: &RelPath) -> bool {
        self.contract
            .scope
            .iter()
            .chain(&self.scratch)
            .any(|area| area.starts_with(path) || path.starts_with(area))
    }

    fn sources(&self, view: View, layers: &Layers) -> BTreeMap<RelPath, Source> {
        let zones = &self.survey.zones;
        let is_agent = view == View::Agent;
        // What an earlier sandbox made, or a blind hides, can be anywhere.
        let is_scattered = !layers.made.is_empty() || layers.blind.is_some();
        let whole = match view {
            View::Inspect => return [(RelPath::ROOT, Source::Real)].into(),
            View::WritableProbe | View::Setup => Source::Writable,
            _ if is_scattered => Source::Overlay,
            _ => Source::Real,
        };
        let mut sources = BTreeMap::from([(RelPath::ROOT, whole)]);
        let mut raise = |path: RelPath, source: Source| {
            let slot = sources.entry(path).or_insert(source);
            *slot = source.max(*slot);
        };
        if whole != Source::Writable {
            let scope = if is_agent {
                Source::Writable
            } else {
                Source::Overlay
            };
            let has_scope = is_agent || layers.over.is_some();
            let mut opened: BTreeMap<_, _> = zones
                .missing
                .keys()
                .map(|path| (self.nearest_folder(path), Source::Overlay))
                .collect();
            opened.retain(|folder, _| !(has_scope && zones.in_scope(folder)));
            if has_scope {
                opened.extend(self.opened().into_iter().map(|folder| (folder, scope)));
                let folders = self
                    .contract
                    .scope
                    .iter()
                    .filter(|path| self.survey.baseline.folders.contains_key(path));
                folders.for_each(|folder| raise(folder.clone(), scope));
            }
            for (path, source) in opened {
                // Where the folder is read-only, only its folders are worth a mount, for speed.
                let entries = self
                    .survey
                    .baseline
                    .folders
                    .get(&path)
                    .filter(|_| !self.is_crowded(&path))
                    .into_iter()
                    .flat_map(|folder| folder.entries());
                for (entry, is_folder) in
                    entries.map(|(name, is_folder)| (path.join(name), is_folder))
                {
                    if (is_folder || source == Source::Writable)
                        && !(has_scope && zones.in_scope(&entry))
                        && (is_folder || zones.scratch_at(&entry, false).is_none())
                    {
                        raise(entry, whole);
                    }
                }
                raise(path, source);
            }
            self.scratch
                .iter()
                .chain(&layers.made)
                .for_each(|path| raise(path.clone(), Source::Writable));
        }
        if is_agent {
            sources.extend(zones.protected.iter().map(|path| (path.clone(), whole)));
        }
        self.simplify(sources)
    }

    /// Drops the mounts that change nothing, and adds one wherever another overlay takes over.
    fn simplify(&self, sources: BTreeMap<RelPath, Source>) -> BTreeMap<RelPath, Source> {
        let paths: BTreeSet<&RelPath> = sources.keys().chain(self.roots.keys()).collect();
        let (mut kept, mut above) = (BTreeMap::new(), Vec::<(&RelPath, Source)>::new());
        for path in paths {
            above.retain(|(folder, _)| path.starts_with(folder));
            let inherited = above.last().map(|(_, source)| *source);
            let Some(source) = sources.get(path).copied().or(inherited) else {
                continue;
            };
            if Some(source) != inherited
                || (source != Source::Real && self.roots.contains_key(path))
            {
                kept.insert(path.clone(), source);
                above.push((path, source));
            }
        }
        kept
    }

    pub fn plan(&self, view: View, layers: &Layers, argv: &[String]) -> Plan {
        let (root, tools) = (&self.contract.root, &self.survey.tools);
        let mut plan = Plan {
            mounts: host::toolchains(tools, self.system, root),
            command: self.command(view, argv),
            ..Plan::default()
        };
        plan.writable = PRIVATE.iter().map(AnyPath::from).collect();
        self.add_stores(&mut plan, view, layers);
        let sources = self.sources(view, layers);
        self.add_project(&mut plan, &sources, layers);

        let is_masked = |mask: &Mask| match view {
            View::Agent | View::Setup => true,
            View::Probe | View::WritableProbe => !mask.spares_probes(),
            View::Inspect => *mask == Mask::Unsafe,
        };
        let masks: Vec<_> = self
            .survey
            .zones
            .masks
            .iter()
            .filter(|(_, mask)| is_masked(mask))
            .map(|(path, _)| path)
            .collect();
        plan.mounts.extend(host::settings(tools, self.system, root));
        plan.mounts
            .extend(masks.iter().map(|path| host::cover(&path.under(root), "")));
        let seeds = self
            .survey
            .toolchains
            .iter()
            .flat_map(|profile| &profile.home)
            .collect::<BTreeMap<_, _>>();
        plan.mounts
            .extend(seeds.into_iter().map(|(path, text)| Op::File {
                at: path.under(Path::new(HOME)).into(),
                text: text.clone(),
            }));

        let scratch = self
            .scratch
            .iter()
            .chain(&layers.made)
            .filter(|path| sources.get(path) == Some(&Source::Writable))
            .cloned()
            .collect();
        let mounts = sources
            .into_iter()
            .map(|(path, source)| (path, source == Source::Writable))
            .chain(masks.into_iter().map(|path| (path.clone(), false)));
        let watch = Watch {
            root: root.clone(),
            mounts: mounts.collect(),
            scratch,
        };
        plan.watch = (view != View::Inspect).then_some(watch);
        plan
    }

    fn command(&self, view: View, argv: &[String]) -> Command {
        let (tools, cwd) = (
            &self.survey.tools,
            if view == View::Inspect {
                &RelPath::ROOT
            } else {
                &self.contract.cwd
            },
        );
        let cwd = AnyPath::from(cwd.under(&self.contract.root));
        let mut env = host::environment(&cwd);
        let is_probe = matches!(view, View::Probe | View::WritableProbe);
        let is_offline =
            is_probe || (self.contract.allow_hosts.is_empty() && self.contract.forward.is_empty());
        let layers = [
            (&tools.env, true),
            (&tools.probe_env, is_probe),
            (&tools.offline_env, is_offline),
            (&tools.own_env, true),
        ];
        env.extend(
            layers
                .into_iter()
                .filter(|(_, applies)| *applies)
                .flat_map(|(variables, _)| variables.clone()),
        );
        let program = argv
            .first()
            .and_then(|name| tools.programs.get(name))
            .and_then(|program| match program {
                Program::At(path) => Some(path.into()),
                Program::Unknown | Program::OutOfSight(_) => None,
            });
        Command {
            program,
            argv: argv.to_vec(),
            env,
            cwd,
            drops_errors: view == View::Inspect,
        }
    }

    fn add_stores(&self, plan: &mut Plan, view: View, layers: &Layers) {
        for (index, store) in self.survey.tools.stores.iter().enumerate() {
            let at = AnyPath::from(&store.path);
            if view == View::Inspect {
                plan.mounts.push(Op::Bind { at });
                continue;
            }
            let is_cold = !store.exists || (store.is_build && layers.blind.is_some());
            let mut lowers: Vec<AnyPath> = layers
                .earlier
                .iter()
                .map(|slot| Layers::store(slot, index).into())
                .collect();
            lowers.extend((!is_cold).then(|| at.clone()));
            // Naming a layer, though none is there, asks for an overlay.
            lowers.extend(
                (!self.system.state_is_plain).then(|| layers.slot.with_extension("none").into()),
            );
            let upper = (
                Layers::store(&layers.slot, index).into(),
                layers
                    .slot
                    .with_extension(format!("work{}", plan.overlays.len()))
                    .into(),
            );
            plan.mounts.push(Op::Layer {
                overlay: plan.overlays.len(),
                path: RelPath::ROOT,
                at: at.clone(),
                writable: true,
            });
            plan.overlays.push(Overlay {
                lowers,
                upper: Some(upper),
            });
            plan.writable.push(at);
        }
    }

    fn add_project(&self, plan: &mut Plan, sources: &BTreeMap<RelPath, Source>, layers: &Layers) {
        let root = &self.contract.root;
        let overlay_of = |path: &RelPath| {
            path.ancestors()
                .find(|above| self.roots.contains_key(above))
                .unwrap_or_default()
        };
        let mut used = BTreeMap::<RelPath, bool>::new();
        for (path, source) in sources
            .iter()
            .filter(|(_, source)| **source != Source::Real)
        {
            *used.entry(overlay_of(path)).or_default() |= *source == Source::Writable;
        }
        let mut indexes = BTreeMap::new();
        // The uppers nest as the folders do, and overlayfs objects to an upper inside one that is already mounted.
        for (folder, is_written) in used.into_iter().rev() {
            let trees = layers
                .over
                .iter()
                .cloned()
                .chain(layers.earlier.iter().map(|slot| Layers::upper(slot)))
                .chain(layers.blind.clone())
                .chain([layers.scaffold.clone()]);
            let lowers = trees
                .chain(self.roots[&folder].then(|| root.to_path_buf()))
                .map(|tree| folder.under(&tree).into())
                .collect();
            let work = layers
                .slot
                .with_extension(format!("work{}", plan.overlays.len()));
            let upper = is_written.then(|| {
                (
                    folder.under(&Layers::upper(&layers.slot)).into(),
                    work.into(),
                )
            });
            indexes.insert(folder, plan.overlays.len());
            plan.overlays.push(Overlay { lowers, upper });
        }
        for (path, &source) in sources {
            let (at, folder, writable) = (
                AnyPath::from(path.under(root)),
                overlay_of(path),
                source == Source::Writable,
            );
            plan.writable.extend(writable.then(|| at.clone()));
            plan.mounts.push(match source {
                Source::Real if path.is_root() => Op::Bind { at },
                Source::Real => Op::Pin { at },
                _ => Op::Layer {
                    overlay: indexes[&folder],
                    path: path.strip(&folder).unwrap_or_default(),
                    at,
                    writable,
                },
            });
        }
    }
}
