//! The guards and limits that were in force in a run.

use super::PathNote;
use crate::base::path::{AnyPath, RelPath};
use crate::base::units::{Size, Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Guards {
    pub landlock_abi: u32,
    /// False for a project under a folder such as /tmp, which Landlock has to grant whole.
    pub landlock_enforces_scope: bool,
    /// Folders around a file in scope that had too many entries to bind read-only.
    pub crowded_folders: Vec<RelPath>,
    pub writes_observed: bool,
    pub masked: Vec<RelPath>,
    /// The git-ignored paths that were hidden: the first 1,000.
    #[serde(default)]
    pub ignored: Vec<RelPath>,
    /// Each `.git` that the sandboxes had without its history, and why.
    #[serde(default)]
    pub without_history: Vec<PathNote>,
    /// Folders outside the project that were too large to search for secrets and sockets.
    #[serde(default)]
    pub unsearched: Vec<AnyPath>,
    /// Folders outside the project that had too many entries for their masks to outlast a rename.
    #[serde(default)]
    pub unfrozen: Vec<AnyPath>,
    pub limits: LimitsInForce,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LimitsInForce {
    /// What held memory and processes.
    pub enforced_by: LimitEnforcer,
    pub time: Span,
    pub memory: Size,
    pub processes: u64,
    pub disk: Size,
    pub log: Size,
    pub tokens: Option<u64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LimitEnforcer {
    Cgroup,
    Rlimits,
}
