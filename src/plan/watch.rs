//! What pid 1 is told when it is to observe a command's calls.

use crate::base::path::{AnyPath, RelPath};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// What pid 1 needs in order to tell which writes in the project the guards will refuse.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub root: AnyPath,
    /// The mounts in the project, and whether each is writable. The nearest one above a path counts.
    pub mounts: BTreeMap<RelPath, bool>,
    /// Scratch folders that are mount points, which tools expect to be able to remove and make again.
    pub scratch: Vec<RelPath>,
}

/// Asks for a `Trace` as well.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tracing {
    /// The mounts that a read-only probe has, by which a write is judged.
    pub read_only: Watch,
    /// Below these, only the programs that are executed are noted.
    pub unnoted: Vec<AnyPath>,
    /// Whether the sandbox sees the whole host. Then it can open no socket, and the paths that it finds are noted.
    pub is_wide: bool,
}

impl Watch {
    pub fn in_project(&self, real: &Path) -> Option<RelPath> {
        RelPath::within(&self.root, real)
    }

    /// The nearest mount at or above `path`, and whether it is writable.
    pub fn mount_over(&self, path: &RelPath) -> Option<(&RelPath, &bool)> {
        self.mounts
            .range(..=path)
            .rfind(|(mount, _)| path.starts_with(mount))
    }

    pub fn mount_below(&self, path: &RelPath) -> Option<RelPath> {
        let (next, _) = self.mounts.range(path..).next()?;
        next.starts_with(path).then(|| next.clone())
    }

    pub fn is_writable(&self, path: &RelPath) -> bool {
        self.mount_over(path)
            .is_some_and(|(_, is_writable)| *is_writable)
    }

    /// Whether an entry can be made or removed at `path`. A mount point cannot.
    pub fn can_replace(&self, path: &RelPath) -> bool {
        !self.mounts.contains_key(path) && self.is_writable(path)
    }
}
