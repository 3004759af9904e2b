//! How an agent's turn ended.

use super::{Obstacle, RouteReport};
use crate::base::stop::Reason;
use std::fmt;

#[derive(Debug, Default, Clone)]
pub struct AgentOutcome {
    pub name: String,
    /// 128 plus the signal, if one killed it. `None` if it never started.
    pub exit: Option<i32>,
    pub duration_ms: u64,
    pub stopped: Option<AgentStop>,
    /// The provider's last answer, if that was an error.
    /// Whether a person sat at its terminal. They end such a session as they like, so its exit code means nothing.
    pub had_terminal: bool,
    pub provider_error: Option<String>,
    pub route: Option<RouteReport>,
    pub left_in_git: Vec<GitLeftover>,
    /// What the sandbox kept from it.
    pub obstacles: Vec<Obstacle>,
}

/// Why an agent did not end by itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AgentStop {
    CannotStart(String),
    /// It was not started, since its work could not have been checked.
    Spared,
    /// It was asked to resume its conversation, and failed before it had asked its model anything.
    CannotResume,
    Stopped(Reason),
    /// It wrote this to the file that `$ESCROW_GIVE_UP` names.
    GaveUp(String),
    /// escrow itself was killed, or failed with this message.
    CutOff(Option<String>),
    /// The words of a stored receipt.
    Recorded(String),
}

impl fmt::Display for AgentStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotStart(cause) => write!(f, "it could not start: {cause}"),
            Self::Spared => f.write_str("it was not started, since a probe cannot run"),
            Self::CannotResume => f.write_str("it could not resume its conversation"),
            Self::Stopped(reason) => reason.fmt(f),
            Self::GaveUp(reason) => write!(f, "it gave up: {reason}"),
            Self::CutOff(None) => f.write_str("escrow was ended before the run was over"),
            Self::CutOff(Some(error)) => write!(f, "escrow itself failed: {error}"),
            Self::Recorded(words) => f.write_str(words),
        }
    }
}

/// Work in the agent's copy of `.git`, which is thrown away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitLeftover {
    Commit,
    Stash,
}

impl GitLeftover {
    pub const ALL: [Self; 2] = [Self::Commit, Self::Stash];

    pub fn name(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Stash => "stash",
        }
    }
}
