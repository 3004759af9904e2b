//! Performs each real step of a run in a temporary folder, and says what works on this host.

use crate::base::error::{Failure, FailureKind};
use crate::base::path::{AnyPath, RelPath, shown};
use crate::base::stop::Stop;
use crate::base::tree::{self, Tree};
use crate::contract::{Agent, Contract};
use crate::gateway::TokenBudget;
use crate::plan::{self, Command, Op, Overlay, Plan};
use crate::profile::Profiles;
use crate::run::agent::{self, Launch};
use crate::sandbox::{Ended, Input, Sandboxes, hosts, limits};
use crate::store::{Store, WorkFolder};
use crate::survey::System;
use anyhow::Result;
use rustix::fs::RenameFlags;
use serde::Serialize;
use std::fs;
use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Ok,
    Failed,
    /// An earlier step failed.
    NotTried,
    /// Worth knowing, and no obstacle to a sandbox.
    Note,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub status: Finding,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    fn new(name: &str, status: Finding, detail: impl ToString) -> Self {
        Self {
            name: name.into(),
            status,
            detail: detail.to_string(),
            fix: None,
        }
    }

    fn of(name: &str, result: Result<String, Failure>) -> Self {
        match result {
            Ok(detail) => Self::new(name, Finding::Ok, detail),
            Err(failure) => Self {
                fix: failure.hint,
                ..Self::new(name, Finding::Failed, failure.message)
            },
        }
    }
}

/// In the order in which a sandbox needs them: the name, a line of shell that tries it out inside, and what that shows.
const STEPS: [(&str, &str, &str); 7] = [
    (
        "namespaces",
        "[ $PPID = 1 ]",
        "user, mount, pid, net, ipc, uts and cgroup",
    ),
    (
        "id maps",
        "read -r inside rest < /proc/self/uid_map && [ $inside != 65534 ]",
        "the user is mapped",
    ),
    ("/proc", "[ -d /proc/$$ ]", "a private one"),
    (
        "mounts",
        "! echo > /usr/escrow-doctor",
        "the system is read-only",
    ),
    (
        "overlay",
        "rm -r allowed/old && mkdir allowed/old && [ ! -e allowed/old/file ] && mv allowed/file allowed/moved",
        "remove, remake and rename",
    ),
    (
        "landlock",
        "echo > allowed/new && ! echo > denied/new",
        "one write allowed and one denied",
    ),
    (
        "seccomp",
        "grep -q 'Seccomp:.2' /proc/self/status",
        "the filter is in force",
    ),
];

pub fn examine(store: &Store, root: Option<&Path>) -> Result<Vec<Check>> {
    let (profiles, work) = (
        Profiles::load()?,
        WorkFolder::new(store).map_err(Failure::from_error),
    );
    let state = work
        .as_ref()
        .map_err(Failure::clone)
        .and_then(|work| hosts::check_state(work.path(), store.path()));
    let mut checks = vec![Check::of(
        "state folder",
        state.map(|()| shown(store.path())),
    )];
    let Ok(work) = work else { return Ok(checks) };

    match try_sandbox(&profiles, store, work.path()).map_err(Failure::from_error) {
        Ok((ended, output)) => checks.extend(STEPS.iter().map(|&(name, _, shown)| {
            let more = match name {
                "landlock" => format!(" (ABI {})", ended.guards.landlock_abi),
                "seccomp" if !ended.guards.observed => {
                    ", but blocked writes cannot be observed".into()
                }
                _ => String::new(),
            };
            let failure = || {
                Failure::new(
                    FailureKind::Host,
                    format!("it was set up, but this did not hold: {shown}"),
                )
                .hint("try another kernel, or ESCROW_STATE_DIR on ext4")
            };
            Check::of(
                name,
                output
                    .lines()
                    .any(|line| line == name)
                    .then(|| format!("{shown}{more}"))
                    .ok_or_else(failure),
            )
        })),
        Err(failure) => {
            let failed = STEPS
                .iter()
                .position(|(name, ..)| Some(*name) == failure.check)
                .ok_or(failure.clone())?;
            checks.extend(
                STEPS[..failed]
                    .iter()
                    .map(|(name, ..)| Check::new(name, Finding::Ok, "set up")),
            );
            checks.push(Check::of(STEPS[failed].0, Err(failure)));
            checks.extend(
                STEPS[failed + 1..]
                    .iter()
                    .map(|(name, ..)| Check::new(name, Finding::NotTried, "")),
            );
        }
    }
    checks.push(Check::of(
        "merge",
        try_renames(root.unwrap_or(work.path()), work.path()),
    ));
    checks.push(match limits::delegated_cgroup() {
        Some(parent) => Check::new(
            "cgroups",
            Finding::Ok,
            format!("cgroup v2 under {}", shown(&parent)),
        ),
        None => Check {
            fix: Some("systemd-run --user --scope escrow ...".into()),
            ..Check::new(
                "cgroups",
                Finding::Note,
                "none is delegated to you, so rlimits and polling hold memory and processes",
            )
        },
    });
    checks.extend(agents(&profiles, work.path())?);
    Ok(checks)
}

fn try_sandbox(profiles: &Profiles, store: &Store, work: &Path) -> Result<(Ended, String)> {
    const PLACE: &str = "/escrow/doctor";
    ["lower/allowed/old", "lower/denied", "upper", "work"]
        .iter()
        .try_for_each(|folder| fs::create_dir_all(work.join(folder)))?;
    ["lower/allowed/file", "lower/allowed/old/file"]
        .iter()
        .try_for_each(|file| fs::write(work.join(file), ""))?;
    let (system, limits) = (
        System::find(profiles, work, store.path())?,
        Contract::default().limits(),
    );
    let sandboxes = Sandboxes::new(plan::base(&system, &limits), limits);
    let script: String = STEPS
        .iter()
        .map(|(name, test, _)| format!("({test}) && echo {name}\n"))
        .collect();
    let layer = |name: &str| AnyPath::from(work.join(name));
    let path = "/usr/bin:/bin:/run/current-system/sw/bin";
    let plan = Plan {
        overlays: vec![Overlay {
            lowers: vec![layer("lower")],
            upper: Some((layer("upper"), layer("work"))),
        }],
        // The whole mount is writable, so only Landlock can deny the write.
        mounts: vec![Op::Layer {
            overlay: 0,
            path: RelPath::ROOT,
            at: PLACE.into(),
            writable: true,
        }],
        writable: vec![Path::new(PLACE).join("allowed").into(), "/dev".into()],
        watch: Some(plan::Watch {
            root: PLACE.into(),
            mounts: [(RelPath::ROOT, true)].into(),
            ..plan::Watch::default()
        }),
        command: Command {
            program: None,
            argv: vec!["/bin/sh".into(), "-c".into(), script],
            env: [("PATH".into(), path.into())].into(),
            cwd: PLACE.into(),
            drops_errors: true,
        },
        ..Plan::default()
    };
    let mut output = Vec::new();
    let ended = sandboxes
        .start(plan, Input::Nothing)?
        .wait(&Stop::new()?, &mut |bytes| output.extend(bytes))?;
    Ok((ended, String::from_utf8_lossy(&output).into_owned()))
}

/// Tries the merge's two renames on the project's filesystem, in the project itself only where there is no other way.
fn try_renames(root: &Path, work: &Path) -> Result<String, Failure> {
    use std::os::unix::fs::MetadataExt;
    hosts::check_project(root)?;
    let device = |path: &Path| path.metadata().map(|meta| meta.dev()).ok();
    let try_out = || {
        let folder = tempfile::Builder::new()
            .prefix(".escrow-doctor-")
            .tempdir_in(if device(root) == device(work) {
                work
            } else {
                root
            })?;
        let tree = Tree::open(folder.path())?;
        [b"a", b"b"]
            .iter()
            .try_for_each(|name| tree::create_at(tree.root(), *name, 0o600).map(drop))?;
        rustix::fs::renameat_with(tree.root(), "a", tree.root(), "b", RenameFlags::EXCHANGE)?;
        std::io::Result::Ok(rustix::fs::renameat_with(
            tree.root(),
            "a",
            tree.root(),
            "c",
            RenameFlags::NOREPLACE,
        )?)
    };
    match try_out() {
        Err(error)
            if matches!(
                error.kind(),
                std::io::ErrorKind::PermissionDenied | std::io::ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            Ok("not tried: this folder is read-only".into())
        }
        Err(error) => Err(Failure::new(
            FailureKind::Host,
            format!("cannot exchange two files in {}: {error}", shown(root)),
        )
        .hint("move the project to a local filesystem")),
        Ok(()) => Ok("RENAME_EXCHANGE and RENAME_NOREPLACE".into()),
    }
}

fn agents(profiles: &Profiles, cwd: &Path) -> Result<Vec<Check>> {
    let (contract, budget) = (
        Contract {
            root: cwd.into(),
            ..Contract::default()
        },
        std::sync::Arc::new(TokenBudget::new(None, Stop::new()?)),
    );
    let check = |name: &str| {
        let (title, agent) = (format!("agent {name}"), Agent::Profile(name.into()));
        match Launch::new(&agent, &contract, profiles, &budget) {
            Ok(launch) => Check::new(
                &title,
                Finding::Ok,
                launch.model.map_or("installed".into(), |model| {
                    format!("installed, with the key in {}", model.access.origin)
                }),
            ),
            Err(cause) => Check::new(&title, Finding::Note, format!("installed, but {cause}")),
        }
    };
    let checks: Vec<_> = agent::installed(profiles, cwd)
        .into_iter()
        .map(|profile| check(&profile.name))
        .collect();
    let none = || {
        Check::new(
            "agents",
            Finding::Note,
            "none that has a profile is installed; any command after -- works",
        )
    };
    Ok(if checks.is_empty() {
        vec![none()]
    } else {
        checks
    })
}
