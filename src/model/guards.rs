//! The guards and limits that were in force in a run.

use crate::base::path::RelPath;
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
