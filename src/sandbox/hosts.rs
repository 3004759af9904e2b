//! Why a host cannot sandbox, and the fix. `escrow fix` and `escrow doctor` both speak with these words.

use super::{Fault, Step};
use crate::base::error::{Failure, FailureKind};
use crate::base::path::shown;
use crate::base::tree;
use rustix::fs::{self, RenameFlags, XattrFlags};
use std::path::Path;

/// What a host says about itself, as far as that explains a failure.
#[derive(Default)]
struct Host {
    apparmor_restricts: bool,
    clone_is_off: bool,
    /// The sysctl of a kind of namespace of which none is allowed.
    exhausted: Option<String>,
    /// "docker" or "podman".
    container: Option<&'static str>,
    security_modules: Option<String>,
    binary: String,
}

impl Host {
    fn read() -> Self {
        let read = |path: &str| Some(std::fs::read_to_string(path).ok()?.trim().to_owned());
        let is = |name: &str, value: &str| {
            read(&format!("/proc/sys/{}", name.replace('.', "/"))).is_some_and(|set| set == value)
        };
        let mut limits = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
            .into_iter()
            .map(|kind| format!("user.max_{kind}_namespaces"));
        let engines = [("/run/.containerenv", "podman"), ("/.dockerenv", "docker")];
        let asked_for = || {
            read("/proc/cmdline")?
                .split(' ')
                .find_map(|word| word.strip_prefix("lsm="))
                .map(str::to_owned)
        };
        Self {
            apparmor_restricts: is("kernel.apparmor_restrict_unprivileged_userns", "1"),
            clone_is_off: is("kernel.unprivileged_userns_clone", "0"),
            exhausted: limits.find(|name| is(name, "0")),
            container: engines
                .into_iter()
                .find(|(file, _)| Path::new(file).exists())
                .map(|(_, engine)| engine),
            security_modules: read("/sys/kernel/security/lsm").or_else(asked_for),
            binary: std::env::current_exe()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        }
    }

    /// The likely cause, where the errno does not tell it, and the fix.
    fn advise(&self, fault: &Fault) -> (&'static str, String) {
        let is_early = matches!(
            fault.step,
            Step::UserNamespace | Step::IdMaps | Step::Namespaces
        );
        let is_denied = matches!(fault.errno, Some(libc::EPERM | libc::EACCES));
        let sysctl = |setting: &str| {
            format!(
                "sudo sysctl -w {setting}, and add that line to /etc/sysctl.d/60-escrow.conf to keep it"
            )
        };
        match (fault.step, self.container, &self.exhausted) {
            (_, _, Some(limit)) if is_early => ("this host allows none", sysctl(&format!("{limit}=15000"))),
            (Step::UserNamespace, ..) if self.clone_is_off => {
                ("only root may, on this host", sysctl("kernel.unprivileged_userns_clone=1"))
            }
            _ if is_early && fault.errno == Some(libc::ENOSPC) => {
                ("too many are in use", "race fewer lanes, or raise the user.max_*_namespaces sysctls".into())
            }
            (Step::Landlock, ..) => {
                let modules = self
                    .security_modules
                    .as_deref()
                    .unwrap_or("lockdown,yama,integrity,apparmor")
                    .replace("capability,", "");
                match modules.contains("landlock") {
                    true => (
                        "",
                        "use Linux 5.19 or later, and let any outer sandbox pass the landlock_* system calls".into(),
                    ),
                    false => ("", format!("boot Linux 5.19 or later with the kernel parameter lsm=landlock,{modules}")),
                }
            }
            (_, Some(engine), _) if is_denied => {
                let flags = if engine == "podman" {
                    "label=disable --security-opt unmask=ALL"
                } else {
                    "apparmor=unconfined --security-opt systempaths=unconfined"
                };
                (
                    "the container's defaults forbid it",
                    format!(
                        "start the container with {engine} run --security-opt seccomp=unconfined --security-opt {flags}"
                    ),
                )
            }
            _ if self.apparmor_restricts && is_denied => {
                let path = self.binary.replace('\\', r"\\").replace('"', "\\\"");
                let profile =
                    include_str!("../../scripts/packaging/apparmor").replace("/usr/bin/escrow", &format!("\"{path}\""));
                let steps = "to allow them for this program alone, save this as /etc/apparmor.d/escrow and run sudo apparmor_parser -r /etc/apparmor.d/escrow";
                ("AppArmor restricts user namespaces on this host", format!("{steps}\n\n{profile}"))
            }
            (Step::Proc, ..) => {
                ("part of the host's /proc is covered", "run escrow where nothing is mounted over /proc's files".into())
            }
            (Step::Overlay, ..) if fault.errno == Some(libc::ENODEV) => {
                ("the kernel has not loaded overlayfs", "sudo modprobe overlay".into())
            }
            (Step::Overlay, ..) => {
                ("", format!("{STATE_FIX}; dmesg has the kernel's reason, and overlays stack at most two deep"))
            }
            (Step::Seccomp, ..) => ("", "use a kernel built with CONFIG_SECCOMP_FILTER".into()),
            _ => {
                ("", "use Linux 5.19 or later, outside any chroot or sandbox that forbids namespaces and mounts".into())
            }
        }
    }
}

const STATE_FIX: &str =
    "set ESCROW_STATE_DIR to a folder on ext4, xfs or btrfs (in a container, on a volume)";

fn unfit(check: &'static str, message: String, hint: impl std::fmt::Display) -> Failure {
    Failure {
        check: Some(check),
        ..Failure::new(FailureKind::Host, message).hint(hint)
    }
}

pub fn explain(fault: &Fault) -> Failure {
    let is_full =
        fault.errno == Some(libc::ENOSPC) && matches!(fault.step, Step::Overlay | Step::Mount);
    if is_full
        || matches!(
            fault.errno,
            Some(libc::EDQUOT | libc::EIO | libc::EMFILE | libc::ENOMEM)
        )
    {
        return Failure::new(FailureKind::Io, fault);
    }
    let (cause, fix) = Host::read().advise(fault);
    let check = match fault.step {
        Step::UserNamespace | Step::Namespaces => "namespaces",
        Step::IdMaps => "id maps",
        Step::Proc => "/proc",
        Step::Mount | Step::Network | Step::Terminal | Step::Privileges => "mounts",
        Step::Overlay => "overlay",
        Step::Landlock => "landlock",
        Step::Seccomp => "seccomp",
    };
    unfit(
        check,
        if cause.is_empty() {
            fault.to_string()
        } else {
            format!("{fault}; {cause}")
        },
        fix,
    )
}

fn filesystem(path: &Path) -> Option<&'static str> {
    Some(match fs::statfs(path).ok()?.f_type as u32 {
        0xef53 => "ext4",
        0x5846_5342 => "xfs",
        0x9123_683e => "btrfs",
        0x794c_7630 => "overlayfs",
        0x6969 => "NFS",
        0x0102_1997 => "9p",
        0xf15f => "eCryptfs",
        0xff53_4d42 | 0xfe53_4d42 => "SMB",
        _ => return None,
    })
}

/// Refuses a state folder that cannot hold an upper layer. Some would mount, and fail at the first removal.
pub fn check_state(work: &Path, state: &Path) -> Result<(), Failure> {
    let try_out = || {
        let folder = tempfile::tempdir_in(work)?;
        let open = tree::Tree::open(folder.path())?;
        fs::fsetxattr(
            open.root(),
            crate::layers::OPAQUE,
            b"y",
            XattrFlags::empty(),
        )?;
        tree::create_at(open.root(), b"a", 0o600)?;
        std::io::Result::Ok(fs::renameat_with(
            open.root(),
            "a",
            open.root(),
            "b",
            RenameFlags::WHITEOUT,
        )?)
    };
    let cause = match filesystem(work) {
        Some("ext4" | "xfs" | "btrfs") => return Ok(()),
        Some(name) => format!("it is on {name}"),
        None => match try_out() {
            Ok(()) => return Ok(()),
            Err(error) => format!("its filesystem lacks extended attributes or whiteouts: {error}"),
        },
    };
    Err(unfit(
        "state folder",
        format!(
            "the state folder {} cannot hold an overlay's upper layer: {cause}",
            shown(state)
        ),
        STATE_FIX,
    ))
}

/// Refuses a project that could not be guarded or merged into.
pub fn check_project(root: &Path) -> Result<(), Failure> {
    let Some(name @ ("NFS" | "9p" | "eCryptfs" | "SMB")) = filesystem(root) else {
        return Ok(());
    };
    let wsl = if name == "9p" {
        "; under WSL2, that is your Linux home folder and not /mnt/c"
    } else {
        ""
    };
    let message = format!(
        "the project {} is on {name}, which cannot exchange two files in one step",
        shown(root)
    );
    Err(unfit(
        "merge",
        message,
        format!("move the project to a local filesystem{wsl}"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_host_gets_its_own_fix() {
        let plain = Host::default;
        for (host, step, errno, fix) in [
            (
                Host {
                    apparmor_restricts: true,
                    binary: "/opt/my tools/escrow".into(),
                    ..plain()
                },
                Step::IdMaps,
                libc::EPERM,
                "profile escrow \"/opt/my tools/escrow\"",
            ),
            (
                Host {
                    apparmor_restricts: true,
                    ..plain()
                },
                Step::Namespaces,
                libc::EACCES,
                "userns,",
            ),
            (
                Host {
                    clone_is_off: true,
                    ..plain()
                },
                Step::UserNamespace,
                libc::EPERM,
                "kernel.unprivileged_userns_clone=1",
            ),
            (
                Host {
                    exhausted: Some("user.max_net_namespaces".into()),
                    ..plain()
                },
                Step::Namespaces,
                libc::ENOSPC,
                "user.max_net_namespaces=15000",
            ),
            (
                Host {
                    container: Some("docker"),
                    apparmor_restricts: true,
                    ..plain()
                },
                Step::UserNamespace,
                libc::EPERM,
                "docker run --security-opt seccomp=unconfined",
            ),
            (
                Host {
                    container: Some("podman"),
                    ..plain()
                },
                Step::Proc,
                libc::EPERM,
                "unmask=ALL",
            ),
            (
                Host {
                    security_modules: Some("capability,yama,bpf".into()),
                    ..plain()
                },
                Step::Landlock,
                0,
                "lsm=landlock,yama,bpf",
            ),
            (plain(), Step::Overlay, libc::ENODEV, "modprobe overlay"),
            (plain(), Step::Overlay, libc::EINVAL, "ESCROW_STATE_DIR"),
        ] {
            let (_, advice) = host.advise(&Fault {
                step,
                path: None,
                errno: Some(errno),
                cause: String::new(),
            });
            assert!(advice.contains(fix), "{advice}");
        }
    }
}
