//! What the processes of a traced sandbox asked the kernel for. They can lie about all of it.

use crate::base::path::AnyPath;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::net::SocketAddr;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Trace {
    /// Absolute paths, in the order of their first use. Their links are not followed.
    pub paths: Vec<(AnyPath, PathUse)>,
    /// The addresses that were connected to, but for ports that the sandbox opened itself.
    pub addresses: BTreeSet<SocketAddr>,
    pub refused_calls: BTreeSet<RefusedCall>,
    /// Whether something was done to the project that a read-only probe cannot do.
    pub wrote: bool,
    /// The entries that the overlay could not have renamed or changed without help.
    pub helped: BTreeSet<AnyPath>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PathUse {
    Missed,
    /// Opened, and empty, as a masked file is.
    ReadEmpty,
    Found,
    Executed,
}

/// What the calls that every sandbox refuses are for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RefusedCall {
    Namespace,
    Keyring,
    KernelTracing,
    Other,
}

impl Trace {
    pub fn paths_with(&self, wanted: PathUse) -> impl Iterator<Item = &AnyPath> {
        let matching = self.paths.iter().filter(move |(_, used)| *used == wanted);
        matching.map(|(path, _)| path)
    }
}
