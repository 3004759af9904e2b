//! Decides, without touching the system, what a sandbox holds. The agent and the probes differ only in their `Plan`.

mod host;
mod project;
#[cfg(test)]
mod tests;

pub use host::{HOSTNAME, base};
pub use project::{Layers, Layout, View};

use crate::base::path::{AnyPath, RelPath};
use crate::model::Identity;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One step in building a sandbox's root. `at` is a path inside it that passes through no link.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// An empty folder in memory.
    Tmpfs {
        at: AnyPath,
        mode: u32,
    },
    Proc,
    Terminals,
    Device {
        at: AnyPath,
    },
    Link {
        at: AnyPath,
        to: AnyPath,
    },
    /// A file in a `Tmpfs` or in the root.
    File {
        at: AnyPath,
        text: String,
    },
    /// A path of the host, read-only, in the same place. A missing one is left out.
    Bind {
        at: AnyPath,
    },
    /// An entry of the project, read-only, over the overlay's. One that is gone is left out.
    Pin {
        at: AnyPath,
    },
    /// A path of an overlay. One that the overlay lacks is left out.
    Layer {
        overlay: usize,
        path: RelPath,
        at: AnyPath,
        writable: bool,
    },
    /// Hides what is at `at` behind an empty folder, or a file that holds `text`.
    Cover {
        at: AnyPath,
        text: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    /// Topmost first. A missing one is left out. If none is named, the upper layer is mounted as it is.
    pub lowers: Vec<AnyPath>,
    /// The upper layer and its work folder.
    pub upper: Option<(AnyPath, AnyPath)>,
}

/// What every sandbox of a run has in common. It is built ahead, before the `Plan` is known.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub identity: Identity,
    pub tmpfs_bytes: u64,
    pub mounts: Vec<Op>,
}

/// What pid 1 needs in order to tell which writes in the project the guards will refuse.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub root: AnyPath,
    /// The mounts in the project, and whether each is writable. The nearest one above a path counts.
    pub mounts: BTreeMap<RelPath, bool>,
    /// Scratch folders that are mount points, which tools expect to be able to remove and make again.
    pub scratch: Vec<RelPath>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// What to execute, where that is not to be looked up by `argv[0]`.
    pub program: Option<AnyPath>,
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: AnyPath,
    /// Whether standard error goes nowhere, instead of with the output.
    pub drops_errors: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub overlays: Vec<Overlay>,
    pub mounts: Vec<Op>,
    /// Landlock denies every write that is not at or below one of these.
    pub writable: Vec<AnyPath>,
    pub watch: Option<Watch>,
    /// Loopback ports whose listeners are handed to the gateway.
    pub ports: Vec<u16>,
    pub terminal: bool,
    pub command: Command,
}
