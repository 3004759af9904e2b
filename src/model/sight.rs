//! Where what a sandbox saw differs from what the user would expect.

use crate::base::path::RelPath;
use std::fmt;

/// Why a repository made for the run lacks the user's history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HistoryGap {
    /// The history has a version of this hidden path.
    Holds(RelPath),
    Unreadable,
    GitFailed,
}

impl fmt::Display for HistoryGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Holds(path) => write!(
                f,
                "it had one commit of what is visible, since its history holds {path}"
            ),
            Self::Unreadable => f.write_str(
                "it had one commit of what is visible, since git could not copy its history",
            ),
            Self::GitFailed => f.write_str("it was empty, since git could not read it"),
        }
    }
}

/// How a secret may have come into the agent's sight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    Appeared,
    Saved,
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Appeared => "it appeared during the run, and the agent could read it",
            Self::Saved => "it stayed hidden, but it was saved during the run, and a temporary copy beside it may not have",
        })
    }
}

/// What a tool on the host does with a file, without being asked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HostUse {
    Settings,
    Instructions,
    InstallScript,
    /// These keys of a manifest name install scripts or hooks.
    Keys(Vec<String>),
    RunByHook,
    Unignores(RelPath),
}

impl fmt::Display for HostUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings => f.write_str("a tool's configuration"),
            Self::Instructions => f.write_str("instructions for agents"),
            Self::InstallScript => f.write_str("it runs when the project is installed or built"),
            Self::Keys(keys) => write!(f, "it changes {}", keys.join(", ")),
            Self::RunByHook => f.write_str("one of your git hooks runs it"),
            Self::Unignores(path) => {
                write!(f, "git would no longer ignore {path}, which is hidden")
            }
        }
    }
}
