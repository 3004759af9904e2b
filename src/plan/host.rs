//! The part of a sandbox's root that lies outside the project.

use super::{Base, Op};
use crate::model::{HOME, Identity, Limits, PRIVATE};
use crate::survey::{HostFacts, HostTools, System, Visible};
use std::collections::BTreeMap;
use std::path::Path;

/// The name that every sandbox has for itself.
pub const HOSTNAME: &str = "escrow";

/// The folders in memory, and their modes.
///
/// `/dev` is a plain folder of the root instead. Were it sticky and open to all, the kernel would refuse `O_CREAT` on
/// `/dev/null`.
const MEMORY_FOLDERS: [(&str, u32); 5] = [
    ("/tmp", 0o1777),
    ("/var/tmp", 0o1777),
    ("/run", 0o755),
    ("/dev/shm", 0o1777),
    (HOME, 0o700),
];
const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

/// What every sandbox of a run has: its own `/tmp`, `/proc` and `/dev`, and the system's folders.
pub fn base(system: &System, limits: &Limits) -> Base {
    let mut mounts = own_folders();
    mounts.extend(show(&system.visible, |_| false));
    if shows_home_by_accident(system) {
        mounts.push(Op::Tmpfs {
            at: (&system.home).into(),
            mode: 0o755,
        });
    }
    let mut files = system.copies.clone();
    for (name, text) in etc_files(system) {
        files.extend(system.etc.get(name).map(|at| (at.clone(), text)));
    }
    for (at, text) in files {
        if system.visible.covers(&at) {
            mounts.push(cover(&at, &text));
        } else {
            mounts.push(Op::File {
                at: at.into(),
                text,
            });
        }
    }
    Base {
        identity: system.identity,
        tmpfs_bytes: limits.memory.0 / 2,
        mounts,
    }
}

fn own_folders() -> Vec<Op> {
    let mut mounts = Vec::new();
    for (at, mode) in MEMORY_FOLDERS {
        mounts.push(Op::Tmpfs {
            at: at.into(),
            mode,
        });
    }
    mounts.push(Op::Proc);
    mounts.push(Op::Terminals);
    mounts.push(Op::Interfaces);
    for at in DEVICES {
        mounts.push(Op::Device { at: at.into() });
    }
    for (at, to) in DEVICE_LINKS {
        mounts.push(Op::Link {
            at: at.into(),
            to: to.into(),
        });
    }
    mounts
}

/// A home folder can lie in a system folder, as in `/usr/home`.
fn shows_home_by_accident(system: &System) -> bool {
    let home = &system.home;
    let holds_system_folder = system
        .visible
        .paths
        .iter()
        .any(|path| path.starts_with(home));
    system.visible.covers(home) && !holds_system_folder && home.is_dir()
}

/// The sandbox's own users, groups and host names.
fn etc_files(system: &System) -> [(&'static str, String); 3] {
    let Identity { uid, gid, .. } = system.identity;
    let HostFacts {
        user,
        group,
        loopback_lines,
    } = &system.facts;
    let passwd = format!(
        "{user}:x:{uid}:{gid}::{HOME}:/bin/sh\n\
         root:x:0:0::/root:/bin/sh\n\
         nobody:x:65534:65534::/:/bin/false\n"
    );
    let group = format!("{group}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n");
    let hosts = format!("{loopback_lines}127.0.0.1 {HOSTNAME}\n");
    [("passwd", passwd), ("group", group), ("hosts", hosts)]
}

pub(super) fn cover(at: &Path, text: &str) -> Op {
    Op::Cover {
        at: at.into(),
        text: text.to_owned(),
    }
}

/// The toolchains, and the links that lead to them, to the stores and to the project.
pub(super) fn toolchains(tools: &HostTools, system: &System, root: &Path) -> Vec<Op> {
    show(&tools.visible, |path| {
        path.starts_with(root)
            || system.visible.covers(path)
            || system.visible.links.contains_key(path)
            || tools.is_in_store(path)
    })
}

/// The copies of settings files, and what hides the host's files that hold credentials.
pub(super) fn credential_covers(tools: &HostTools, system: &System, root: &Path) -> Vec<Op> {
    let mut mounts = Vec::new();
    for (at, entries) in &tools.covers.frozen {
        mounts.push(Op::Freeze {
            at: at.into(),
            entries: entries.clone(),
        });
    }
    for (at, text) in &tools.covers.mounted {
        mounts.push(cover(at, text));
    }
    for (at, text) in &tools.settings {
        if !tools.sees(at, system, root) {
            mounts.push(Op::File {
                at: at.into(),
                text: text.clone(),
            });
        }
    }
    mounts
}

/// The git folders outside the project.
pub(super) fn git_folders(tools: &HostTools, system: &System, root: &Path) -> Vec<Op> {
    let is_link = |path: &Path| tools.git_folders.links.contains_key(path);
    let has_link = |path: &Path| {
        tools.sees(path, system, root)
            || tools.visible.links.contains_key(path)
            || system.visible.links.contains_key(path)
    };
    show(&tools.git_folders, |path| is_link(path) && has_link(path))
}

/// All of `visible` that the base does not have.
pub(super) fn beyond_system(visible: &Visible, system: &System) -> Vec<Op> {
    show(visible, |path| {
        system.visible.paths.contains(path)
            || system.visible.links.contains_key(path)
            || (visible.links.contains_key(path) && system.visible.covers(path))
    })
}

/// The binds and links for `visible`, but for what another mount already provides.
fn show(visible: &Visible, is_provided: impl Fn(&Path) -> bool) -> Vec<Op> {
    let is_needed = |path: &Path| {
        let comes_with_parent = path.parent().is_some_and(|parent| visible.covers(parent));
        !comes_with_parent && !is_provided(path)
    };
    let mut mounts = Vec::new();
    for at in &visible.paths {
        if is_needed(at) {
            mounts.push(Op::Bind { at: at.into() });
        }
    }
    for (at, to) in &visible.links {
        if is_needed(at) && !clashes_with_own_folder(at) {
            mounts.push(Op::Link {
                at: at.into(),
                to: to.into(),
            });
        }
    }
    mounts
}

fn clashes_with_own_folder(link: &Path) -> bool {
    link.starts_with("/proc")
        || PRIVATE
            .iter()
            .any(|private| Path::new(private).starts_with(link))
}

/// The variables that say who and where a sandbox's processes are.
pub(super) fn environment(system: &System, cwd: &Path) -> BTreeMap<String, String> {
    let mut env = BTreeMap::new();
    for (name, value) in [
        ("HOME", HOME),
        ("USER", &system.facts.user),
        ("LOGNAME", &system.facts.user),
        ("TMPDIR", "/tmp"),
        // The project is made of several mounts, and git would look for its folder only in the nearest.
        ("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"),
    ] {
        env.insert(name.to_owned(), value.to_owned());
    }
    if let Some(cwd) = cwd.to_str() {
        env.insert("PWD".to_owned(), cwd.to_owned());
    }
    env
}
