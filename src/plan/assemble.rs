//! Puts together the `Plan` of one sandbox.

use super::sources::{Source, Sources};
use super::{Command, Layers, Layout, Op, Plan, View, Watch, host};
use crate::base::path::{AnyPath, RelPath};
use crate::model::{HOME, PRIVATE};
use crate::survey::{Mask, Program};
use std::collections::BTreeMap;
use std::path::Path;

impl Layout<'_> {
    /// The plan of a sandbox that runs `argv`.
    pub fn plan(&self, view: View, layers: &Layers, argv: &[String]) -> Plan {
        let root = &self.contract.root;
        let tools = &self.survey.tools;
        let sources = self.sources(view, layers);
        let masked = self.masked_paths(view, layers);
        let mut plan = Plan {
            mounts: host::toolchains(tools, self.system, root),
            writable: PRIVATE.iter().map(AnyPath::from).collect(),
            command: self.command(view, argv),
            ..Plan::default()
        };
        self.add_stores(&mut plan, view, layers);
        self.add_project(&mut plan, &sources, layers);
        // What hides things comes after what shows them, so that it lies on top.
        plan.mounts
            .extend(host::credential_covers(tools, self.system, root));
        for (path, mask) in &masked {
            plan.mounts
                .push(host::cover(&path.under(root), mask.text()));
        }
        match view {
            View::Agent => plan
                .mounts
                .extend(self.frozen().iter().map(|folder| self.freeze(folder))),
            View::Inspect => plan
                .mounts
                .extend(host::git_folders(tools, self.system, root)),
            View::Probe | View::WritableProbe | View::Setup => {}
        }
        plan.mounts.extend(self.home_files());
        let links = tools.home_links.iter();
        plan.home_links = links.map(|(at, to)| (at.into(), to.into())).collect();
        // A signal can interrupt a call that waits for pid 1, so a probe whose result counts is not watched.
        if matches!(view, View::Agent | View::Setup) {
            plan.watch = Some(self.watch(&sources, &masked, layers));
        }
        plan
    }

    pub(super) fn watch_of(&self, view: View, layers: &Layers) -> Watch {
        self.watch(
            &self.sources(view, layers),
            &self.masked_paths(view, layers),
            layers,
        )
    }

    /// The variables of a probe, without those that are only there to get a report of its tests.
    pub fn plain_probe_environment(&self, cwd: &Path) -> BTreeMap<String, String> {
        let tools = &self.survey.tools;
        let mut env = host::environment(self.system, cwd);
        for more in [&tools.env, &tools.offline_env, &tools.own_env] {
            env.extend(more.clone());
        }
        env
    }

    fn masked_paths<'m>(&'m self, view: View, layers: &'m Layers) -> Vec<(&'m RelPath, &'m Mask)> {
        let arrived = layers
            .arrived
            .iter()
            .flat_map(|arrived| &arrived.hidden.masks);
        let mut paths = Vec::new();
        for (path, mask) in self.survey.zones.hidden.masks.iter().chain(arrived) {
            let applies = match view {
                View::Agent | View::Setup => true,
                View::Probe | View::WritableProbe => !mask.spares_probes(),
                View::Inspect => *mask == Mask::Unsafe,
            };
            if applies {
                paths.push((path, mask));
            }
        }
        paths
    }

    /// The files that the toolchains and the user's git settings put in the private home. Of two with one path, the later profile's counts.
    fn home_files(&self) -> Vec<Op> {
        let toolchains = self.survey.toolchains.iter();
        let of_profiles = toolchains.flat_map(|profile| &profile.home);
        let files: BTreeMap<_, _> = self
            .survey
            .tools
            .home_settings
            .iter()
            .chain(of_profiles)
            .collect();
        let mut mounts = Vec::new();
        for (path, text) in files {
            mounts.push(Op::File {
                at: path.under(Path::new(HOME)).into(),
                text: text.clone(),
            });
        }
        for (path, text) in self.survey.git_settings.home_files() {
            let at = Path::new(HOME).join(path).into();
            mounts.push(Op::File { at, text });
        }
        mounts
    }

    fn watch(&self, sources: &Sources, masked: &[(&RelPath, &Mask)], layers: &Layers) -> Watch {
        let mut mounts = BTreeMap::new();
        for (path, &source) in sources {
            mounts.insert(path.clone(), source == Source::Writable);
        }
        for &(path, _) in masked {
            mounts.insert(path.clone(), false);
        }
        let scratch = self.scratch.iter().chain(&layers.made);
        let mounted_scratch = scratch.filter(|path| sources.get(path) == Some(&Source::Writable));
        Watch {
            root: self.contract.root.clone(),
            mounts,
            scratch: mounted_scratch.cloned().collect(),
        }
    }

    fn command(&self, view: View, argv: &[String]) -> Command {
        let cwd = match view {
            View::Inspect => self.contract.root.clone(),
            _ => self.contract.cwd.under(&self.contract.root).into(),
        };
        let found = argv
            .first()
            .and_then(|name| self.survey.tools.programs.get(name));
        let program = match found {
            Some(Program::At(path)) => Some(path.into()),
            Some(Program::Unknown | Program::Missing(_) | Program::OutOfSight(_)) | None => None,
        };
        Command {
            program,
            argv: argv.to_vec(),
            env: self.environment(view, &cwd),
            cwd,
            drops_errors: view == View::Inspect,
        }
    }

    /// Each set of variables overrides those before it.
    fn environment(&self, view: View, cwd: &Path) -> BTreeMap<String, String> {
        let tools = &self.survey.tools;
        let is_probe = matches!(view, View::Probe | View::WritableProbe);
        let has_network = !self.contract.allow_hosts.is_empty()
            || !self.contract.allow_private_hosts.is_empty()
            || !self.contract.forward.is_empty();
        let mut env = host::environment(self.system, cwd);
        env.extend(tools.env.clone());
        if is_probe {
            env.extend(tools.probe_env.clone());
        }
        if is_probe || !has_network {
            env.extend(tools.offline_env.clone());
        }
        env.extend(tools.own_env.clone());
        env
    }
}
