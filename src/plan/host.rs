//! The part of a sandbox's root that lies outside the project.

use super::{Base, Op};
use crate::base::path::AnyPath;
use crate::model::Limits;
use crate::model::{HOME, PRIVATE};
use crate::survey::{HostTools, System, Visible};
use std::collections::BTreeMap;
use std::path::Path;

pub const HOSTNAME: &str = "escrow";
const USER: &str = "agent";

pub fn base(system: &System, limits: &Limits) -> Base {
    let identity = system.identity;
    let tmpfs = |at: &str, mode| Op::Tmpfs {
        at: at.into(),
        mode,
    };
    let link = |at: &str, to: &str| Op::Link {
        at: at.into(),
        to: to.into(),
    };
    // /dev itself is a plain folder of the root: were it sticky and open to all, O_CREAT on /dev/null would be refused.
    let mut mounts = vec![
        tmpfs("/tmp", 0o1777),
        tmpfs("/var/tmp", 0o1777),
        tmpfs("/run", 0o755),
        tmpfs("/dev/shm", 0o1777),
    ];
    mounts.extend([
        tmpfs(HOME, 0o700),
        Op::Proc,
        Op::Terminals,
        link("/dev/ptmx", "pts/ptmx"),
        link("/dev/fd", "/proc/self/fd"),
    ]);
    mounts.extend(
        ["null", "zero", "full", "random", "urandom", "tty"].map(|name| Op::Device {
            at: Path::new("/dev").join(name).into(),
        }),
    );
    mounts.extend([
        link("/dev/stdin", "fd/0"),
        link("/dev/stdout", "fd/1"),
        link("/dev/stderr", "fd/2"),
    ]);
    mounts.extend(show(&system.visible, |_| false));
    // A home folder can lie in a system folder, as in /usr/home.
    if system.visible.covers(&system.home)
        && !system
            .visible
            .paths
            .iter()
            .any(|path| path.starts_with(&system.home))
        && system.home.is_dir()
    {
        mounts.push(Op::Tmpfs {
            at: (&system.home).into(),
            mode: 0o755,
        });
    }
    mounts.extend(system.hidden.iter().map(|path| cover(path, "")));
    let (uid, gid) = (identity.uid, identity.gid);
    for (name, text) in [
        (
            "passwd",
            format!(
                "{USER}:x:{uid}:{gid}::{HOME}:/bin/sh\nroot:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
            ),
        ),
        (
            "group",
            format!("{USER}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n"),
        ),
        (
            "hosts",
            format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n"),
        ),
    ] {
        mounts.extend(system.etc.get(name).map(|at| cover(at, &text)));
    }
    Base {
        identity,
        tmpfs_bytes: limits.memory.0 / 2,
        mounts,
    }
}

pub(super) fn cover(at: &Path, text: &str) -> Op {
    Op::Cover {
        at: at.into(),
        text: text.to_owned(),
    }
}

/// The toolchains, and the links that lead to them, to the stores and to the project.
pub(super) fn toolchains(tools: &HostTools, system: &System, root: &Path) -> Vec<Op> {
    let is_there = |path: &Path| {
        path.starts_with(root)
            || system.visible.covers(path)
            || system.visible.links.contains_key(path)
    };
    show(&tools.visible, |path| {
        is_there(path)
            || tools
                .stores
                .iter()
                .any(|store| path.starts_with(&store.path))
    })
}

/// What takes credentials out of sight. It goes over everything else.
pub(super) fn settings(tools: &HostTools, system: &System, root: &Path) -> Vec<Op> {
    let copies = tools
        .settings
        .iter()
        .map(|(at, text)| match tools.sees(at, system, root) {
            true => cover(at, text),
            false => Op::File {
                at: at.into(),
                text: text.clone(),
            },
        });
    copies
        .chain(tools.hidden.iter().map(|path| cover(path, "")))
        .collect()
}

fn show(visible: &Visible, is_there: impl Fn(&Path) -> bool) -> Vec<Op> {
    let is_needed = |path: &Path| {
        !is_there(path) && !path.parent().is_some_and(|parent| visible.covers(parent))
    };
    let is_own = |link: &Path| {
        link.starts_with("/proc")
            || PRIVATE
                .iter()
                .any(|private| Path::new(private).starts_with(link))
    };
    let binds = visible
        .paths
        .iter()
        .filter(|path| is_needed(path))
        .map(|at| Op::Bind { at: at.into() });
    let links = visible
        .links
        .iter()
        .filter(|(at, _)| is_needed(at) && !is_own(at))
        .map(|(at, to)| Op::Link {
            at: at.into(),
            to: to.into(),
        });
    binds.chain(links).collect()
}

pub(super) fn environment(cwd: &AnyPath) -> BTreeMap<String, String> {
    let own = [
        ("HOME", HOME),
        ("USER", USER),
        ("LOGNAME", USER),
        ("TMPDIR", "/tmp"),
    ]
    .into_iter()
    .chain(cwd.to_str().map(|cwd| ("PWD", cwd)));
    own.map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
