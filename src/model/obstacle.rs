//! The sandbox's part in a failure: something that a command asked for, and would have got outside.

use super::HostRefusal;
use crate::base::path::{self, AnyPath, RelPath};
use crate::base::text;
use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// Git ignores it, so it is hidden.
    Ignored(RelPath),
    Secret(RelPath),
    Outside(AnyPath),
    /// No advice ever shows one.
    Login(AnyPath),
    Variable(String),
    /// A server listens there on the host's loopback.
    Port(u16),
    /// The agent or a setup command was refused this host.
    RefusedHost(String, HostRefusal),
    /// A probe tried the network: this host, if it said which.
    Network(Option<String>),
    /// What no flag can provide, in words.
    Unavailable(String),
}

impl Obstacle {
    /// The flag that removes it, for someone who stands in `cwd`.
    pub fn flag(&self, cwd: &RelPath) -> Option<String> {
        Some(match self {
            Self::Ignored(path) | Self::Secret(path) => format!("--reveal {}", path.word_from(cwd)),
            Self::Outside(path) => format!("--read {}", text::word(path::bytes(path))),
            Self::Variable(name) => format!("--env {}", text::word(name.as_bytes())),
            Self::Port(port) => format!("--forward {port}"),
            Self::RefusedHost(host, HostRefusal::NotAllowed) => {
                format!("--allow-host {}", text::word(host.as_bytes()))
            }
            Self::RefusedHost(host, HostRefusal::PrivateAddress) => {
                format!("--allow-private-host {}", text::word(host.as_bytes()))
            }
            Self::RefusedHost(..) | Self::Login(_) | Self::Network(_) | Self::Unavailable(_) => {
                return None;
            }
        })
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ignored(path) => write!(f, "{path}, which is hidden because git ignores it"),
            Self::Secret(path) => write!(f, "{path}, a hidden secret"),
            Self::Outside(path) => write!(f, "{path}, which is outside the project"),
            Self::Login(path) => write!(f, "{path}, which may hold a login, and stays hidden"),
            Self::Variable(name) => write!(f, "the variable {name}, which is not passed on"),
            Self::Port(port) => write!(f, "port {port}, which is not forwarded"),
            Self::RefusedHost(host, why) => write!(f, "{host}, but {why}"),
            Self::Network(Some(host)) => write!(f, "{host}, and probes have no network"),
            Self::Network(None) => f.write_str("the network, which probes do not have"),
            Self::Unavailable(what) => write!(f, "{what}, which cannot work in the sandbox"),
        }
    }
}
