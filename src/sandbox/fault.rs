//! A step in building a sandbox that failed.

use serde::{Deserialize, Serialize};
use std::{fmt, io};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fault {
    pub step: SetupStep,
    /// What the step was applied to.
    pub path: Option<String>,
    pub errno: Option<i32>,
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SetupStep {
    UserNamespace,
    IdMaps,
    Namespaces,
    Proc,
    Mount,
    Overlay,
    Network,
    Terminal,
    Privileges,
    Landlock,
    Seccomp,
    Command,
}

impl SetupStep {
    fn describe(self) -> &'static str {
        match self {
            Self::UserNamespace => "create a user namespace",
            Self::IdMaps => "map the user into the namespace",
            Self::Namespaces => "create the mount and network namespaces",
            Self::Proc => "mount a private /proc",
            Self::Mount => "mount",
            Self::Overlay => "mount the overlay",
            Self::Network => "set up the loopback network",
            Self::Terminal => "open a terminal",
            Self::Privileges => "drop privileges",
            Self::Landlock => "enforce Landlock",
            Self::Seccomp => "install the seccomp filter",
            Self::Command => "start a command",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}", self.step.describe())?;
        if let Some(path) = &self.path {
            write!(f, " {path}")?;
        }
        write!(f, ": {}", self.cause)
    }
}

/// Names the step that a system call belongs to.
pub trait During<T> {
    fn during(self, step: SetupStep) -> Result<T, Fault>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: SetupStep) -> Result<T, Fault> {
        self.map_err(|error| {
            let error: io::Error = error.into();
            Fault {
                step,
                path: None,
                errno: error.raw_os_error(),
                cause: error.to_string(),
            }
        })
    }
}
