//! Turns a failed set-up step into its likely cause on this host, and the fix.

use super::{STATE_FOLDER_FIX, unfit_host};
use crate::base::error::{Failure, FailureKind};
use crate::sandbox::fault::{Fault, SetupStep};
use std::path::Path;

const APPARMOR_PROFILE: &str = include_str!("../../../../scripts/packaging/apparmor");

pub fn explain(fault: &Fault) -> Failure {
    // Running out of something says nothing about the host's fitness.
    let is_disk_full = fault.errno == Some(libc::ENOSPC)
        && matches!(fault.step, SetupStep::Overlay | SetupStep::Mount);
    if is_disk_full
        || matches!(
            fault.errno,
            Some(libc::EDQUOT | libc::EIO | libc::EMFILE | libc::ENFILE | libc::ENOMEM)
        )
    {
        return Failure::new(FailureKind::Io, fault);
    }
    let advice = Host::read().advise(fault);
    let message = match advice.cause {
        Some(cause) => format!("{fault}; {cause}"),
        None => fault.to_string(),
    };
    unfit_host(doctors_check(fault.step), message, advice.fix)
}

fn doctors_check(step: SetupStep) -> &'static str {
    match step {
        SetupStep::UserNamespace | SetupStep::Namespaces | SetupStep::Command => "namespaces",
        SetupStep::IdMaps => "id maps",
        SetupStep::Proc => "/proc",
        SetupStep::Mount | SetupStep::Network | SetupStep::Terminal | SetupStep::Privileges => {
            "mounts"
        }
        SetupStep::Overlay => "overlay",
        SetupStep::Landlock => "landlock",
        SetupStep::Seccomp => "seccomp",
    }
}

struct Advice {
    /// The likely cause, where the errno does not tell it.
    cause: Option<&'static str>,
    fix: String,
}

impl Advice {
    fn new(cause: &'static str, fix: impl Into<String>) -> Self {
        Self {
            cause: Some(cause),
            fix: fix.into(),
        }
    }

    fn only_fix(fix: impl Into<String>) -> Self {
        Self {
            cause: None,
            fix: fix.into(),
        }
    }
}

#[derive(Clone, Copy)]
enum Container {
    Docker,
    Podman,
}

/// What a host says about itself, as far as that explains a failure.
#[derive(Default)]
struct Host {
    apparmor_restricts: bool,
    clone_is_off: bool,
    /// The sysctl of a kind of namespace of which none is allowed.
    exhausted: Option<String>,
    container: Option<Container>,
    security_modules: Option<String>,
    binary: String,
}

fn read_line(path: &str) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn sysctl_is(name: &str, value: &str) -> bool {
    let path = format!("/proc/sys/{}", name.replace('.', "/"));
    read_line(&path).is_some_and(|set| set == value)
}

fn set_sysctl(setting: &str) -> String {
    format!(
        "sudo sysctl -w {setting}, and add that line to /etc/sysctl.d/60-escrow.conf to keep it"
    )
}

impl Host {
    fn read() -> Self {
        let kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"];
        let mut namespace_limits = kinds
            .into_iter()
            .map(|kind| format!("user.max_{kind}_namespaces"));
        let container = if Path::new("/run/.containerenv").exists() {
            Some(Container::Podman)
        } else {
            Path::new("/.dockerenv")
                .exists()
                .then_some(Container::Docker)
        };
        let modules_at_boot = || {
            let parameters = read_line("/proc/cmdline")?;
            parameters
                .split(' ')
                .find_map(|word| word.strip_prefix("lsm="))
                .map(str::to_owned)
        };
        Self {
            apparmor_restricts: sysctl_is("kernel.apparmor_restrict_unprivileged_userns", "1"),
            clone_is_off: sysctl_is("kernel.unprivileged_userns_clone", "0"),
            exhausted: namespace_limits.find(|name| sysctl_is(name, "0")),
            container,
            security_modules: read_line("/sys/kernel/security/lsm").or_else(modules_at_boot),
            binary: std::env::current_exe()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        }
    }

    fn advise(&self, fault: &Fault) -> Advice {
        if let Some(advice) = self.advise_on_namespaces(fault) {
            return advice;
        }
        if fault.step == SetupStep::Landlock {
            return self.advise_on_landlock();
        }
        if matches!(fault.errno, Some(libc::EPERM | libc::EACCES)) {
            if let Some(container) = self.container {
                return advise_on_container(container);
            }
            if self.apparmor_restricts {
                return self.advise_on_apparmor();
            }
        }
        match fault.step {
            SetupStep::Proc => Advice::new(
                "part of the host's /proc is covered",
                "run escrow where nothing is mounted over /proc's files",
            ),
            SetupStep::Overlay if fault.errno == Some(libc::ENODEV) => Advice::new(
                "the kernel has not loaded overlayfs",
                "sudo modprobe overlay",
            ),
            SetupStep::Overlay => Advice::only_fix(format!(
                "{STATE_FOLDER_FIX}; dmesg has the kernel's reason, and overlays stack at most two deep"
            )),
            SetupStep::Seccomp => Advice::only_fix("use a kernel built with CONFIG_SECCOMP_FILTER"),
            _ => Advice::only_fix(
                "use Linux 5.19 or later, outside any chroot or sandbox that forbids namespaces and mounts",
            ),
        }
    }

    fn advise_on_namespaces(&self, fault: &Fault) -> Option<Advice> {
        if !matches!(
            fault.step,
            SetupStep::UserNamespace | SetupStep::IdMaps | SetupStep::Namespaces
        ) {
            return None;
        }
        if let Some(limit) = &self.exhausted {
            Some(Advice::new(
                "this host allows none",
                set_sysctl(&format!("{limit}=15000")),
            ))
        } else if fault.step == SetupStep::UserNamespace && self.clone_is_off {
            Some(Advice::new(
                "only root may, on this host",
                set_sysctl("kernel.unprivileged_userns_clone=1"),
            ))
        } else if fault.errno == Some(libc::ENOSPC) {
            Some(Advice::new(
                "too many are in use",
                "race fewer lanes, or raise the user.max_*_namespaces sysctls",
            ))
        } else {
            None
        }
    }

    fn advise_on_landlock(&self) -> Advice {
        let modules = self
            .security_modules
            .as_deref()
            .unwrap_or("lockdown,yama,integrity,apparmor");
        if modules.contains("landlock") {
            return Advice::only_fix(
                "use Linux 5.19 or later, and let any outer sandbox pass the landlock_* system calls",
            );
        }
        let modules = modules.replace("capability,", "");
        Advice::only_fix(format!(
            "boot Linux 5.19 or later with the kernel parameter lsm=landlock,{modules}"
        ))
    }

    fn advise_on_apparmor(&self) -> Advice {
        let escaped = self.binary.replace('\\', r"\\").replace('"', "\\\"");
        let profile = APPARMOR_PROFILE.replace("/usr/bin/escrow", &format!("\"{escaped}\""));
        let steps = "to allow them for this program alone, save this as /etc/apparmor.d/escrow \
                     and run sudo apparmor_parser -r /etc/apparmor.d/escrow";
        Advice::new(
            "AppArmor restricts user namespaces on this host",
            format!("{steps}\n\n{profile}"),
        )
    }
}

fn advise_on_container(container: Container) -> Advice {
    let (engine, options) = match container {
        Container::Docker => (
            "docker",
            "apparmor=unconfined --security-opt systempaths=unconfined",
        ),
        Container::Podman => ("podman", "label=disable --security-opt unmask=ALL"),
    };
    let command =
        format!("{engine} run --security-opt seccomp=unconfined --security-opt {options}");
    Advice::new(
        "the container's defaults forbid it",
        format!("start the container with {command}"),
    )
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
                SetupStep::IdMaps,
                libc::EPERM,
                "profile escrow \"/opt/my tools/escrow\"",
            ),
            (
                Host {
                    apparmor_restricts: true,
                    ..plain()
                },
                SetupStep::Namespaces,
                libc::EACCES,
                "userns,",
            ),
            (
                Host {
                    clone_is_off: true,
                    ..plain()
                },
                SetupStep::UserNamespace,
                libc::EPERM,
                "kernel.unprivileged_userns_clone=1",
            ),
            (
                Host {
                    exhausted: Some("user.max_net_namespaces".into()),
                    ..plain()
                },
                SetupStep::Namespaces,
                libc::ENOSPC,
                "user.max_net_namespaces=15000",
            ),
            (
                Host {
                    container: Some(Container::Docker),
                    apparmor_restricts: true,
                    ..plain()
                },
                SetupStep::UserNamespace,
                libc::EPERM,
                "docker run --security-opt seccomp=unconfined",
            ),
            (
                Host {
                    container: Some(Container::Podman),
                    ..plain()
                },
                SetupStep::Proc,
                libc::EPERM,
                "unmask=ALL",
            ),
            (
                Host {
                    security_modules: Some("capability,yama,bpf".into()),
                    ..plain()
                },
                SetupStep::Landlock,
                0,
                "lsm=landlock,yama,bpf",
            ),
            (
                plain(),
                SetupStep::Overlay,
                libc::ENODEV,
                "modprobe overlay",
            ),
            (
                plain(),
                SetupStep::Overlay,
                libc::EINVAL,
                "ESCROW_STATE_DIR",
            ),
        ] {
            let advice = host.advise(&Fault {
                step,
                path: None,
                errno: Some(errno),
                cause: String::new(),
            });
            assert!(advice.fix.contains(fix), "{}", advice.fix);
        }
    }
}
