//! Decides, without touching the system, what a sandbox holds. The agent and the probes differ only in their `Plan`.
//!
//! `base` gives the part that all sandboxes of a run share. `Layout::plan` gives the rest, for one of them.

mod assemble;
mod guarded;
mod host;
mod layers;
mod layout;
mod overlays;
mod sources;
#[cfg(test)]
mod tests;
mod traced;
mod watch;

pub use host::{HOSTNAME, base};
pub use layers::{Arrived, Layers};
pub use layout::Layout;
pub use watch::{Tracing, Watch};

use crate::base::path::{AnyPath, RelPath};
use crate::model::{Identity, OUTPUT};
use crate::survey::Shown;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// What a sandbox is for, which decides what it may read and write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// The scope and scratch are writable.
    Agent,
    /// Scratch is writable.
    Probe,
    /// Everything is writable, and thrown away.
    WritableProbe,
    /// As a writable probe, but without the holdouts, since it has the network.
    Setup,
    /// Nothing is writable, and only what is unsafe is masked. Only for escrow's own questions to git.
    Inspect,
}

/// One step in building a sandbox's root. `at` is a path inside it that passes through no link.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// An empty folder in memory.
    Tmpfs { at: AnyPath, mode: u32 },
    /// The sandbox's own `/proc`.
    Proc,
    /// The sandbox's own `/dev/pts`.
    Terminals,
    /// The part of `/sys` that lists the sandbox's own network interfaces. It is left out where the kernel refuses it.
    Interfaces,
    /// One of the host's devices, in the same place.
    Device { at: AnyPath },
    /// A symbolic link.
    Link { at: AnyPath, to: AnyPath },
    /// A file in a `Tmpfs` or in the root.
    File { at: AnyPath, text: String },
    /// A copy of one of the host's files, in a `Tmpfs`. A missing one is left out.
    Copy { from: AnyPath, at: AnyPath },
    /// A path of the host, read-only, in the same place. A missing one is left out.
    Bind { at: AnyPath },
    /// An entry of the project, read-only, over the overlay's. One that is gone is left out.
    Pin { at: AnyPath },
    /// A path of an overlay. One that the overlay lacks is left out.
    Layer {
        /// An index into `Plan::overlays`.
        overlay: usize,
        path: RelPath,
        at: AnyPath,
        writable: bool,
    },
    /// Hides what is at `at` behind an empty folder, or a file that holds `text`.
    Cover { at: AnyPath, text: String },
    /// Replaces the folder at `at` by a read-only one with just these entries. No name that the host adds to the real
    /// folder comes into sight, and none of the host's renames can detach a mount in it.
    Freeze {
        at: AnyPath,
        entries: BTreeMap<RelPath, Shown>,
    },
}

/// One overlayfs mount. A sandbox sees only the parts of it that an `Op::Layer` names.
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
    /// The most that an `Op::Tmpfs` may hold.
    pub tmpfs_bytes: u64,
    pub mounts: Vec<Op>,
}

/// The program that a sandbox runs.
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

/// What one sandbox has on top of its `Base`, and what it runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub overlays: Vec<Overlay>,
    /// In order: a later mount goes over an earlier one.
    pub mounts: Vec<Op>,
    /// Links from the private home to what is shown of the user's. They come after `mounts`, and give way to those.
    pub home_links: Vec<(AnyPath, AnyPath)>,
    /// Landlock denies every write that is not at or below one of these.
    pub writable: Vec<AnyPath>,
    /// With none, no call of the command's waits for pid 1.
    pub watch: Option<Watch>,
    pub tracing: Option<Tracing>,
    /// Entries to bring into the upper layer before the command starts, so that it can rename or change them unhelped.
    pub movable: Vec<AnyPath>,
    /// Loopback ports whose listeners are handed to the gateway.
    pub ports: Vec<u16>,
    /// Whether the command gets a terminal of its own.
    pub terminal: bool,
    /// Whether it gets only the processor time that nothing else wants.
    pub is_idle: bool,
    pub command: Command,
}

impl Plan {
    /// Lets the command write to `OUTPUT`, which is this folder of the host's.
    pub fn add_output(&mut self, folder: &Path) {
        self.add_writable(folder, Path::new(OUTPUT));
    }

    /// Shows a folder of the host's at `at`, for the command to write to.
    pub fn add_writable(&mut self, folder: &Path, at: &Path) {
        self.mounts.push(Op::Layer {
            overlay: self.overlays.len(),
            path: RelPath::ROOT,
            at: at.into(),
            writable: true,
        });
        self.overlays.push(Overlay {
            lowers: Vec::new(),
            upper: Some((folder.into(), folder.into())),
        });
        self.writable.push(at.into());
    }
}
