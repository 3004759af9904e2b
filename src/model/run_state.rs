//! What has become of a stored run.

use serde::{Deserialize, Serialize};

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    /// It has changes, and none is in the project.
    #[default]
    Held,
    /// It changed nothing.
    Empty,
    Merged,
    PartlyMerged,
    Undone,
    /// Its changes are on a branch, and not in the working tree.
    Branched,
    /// It is live. Only `show` gives this.
    Running,
}

impl std::fmt::Display for RunState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Held => "held",
            Self::Empty => "empty",
            Self::Merged => "merged",
            Self::PartlyMerged => "partly merged",
            Self::Undone => "undone",
            Self::Branched => "branched",
            Self::Running => "running",
        })
    }
}

impl RunState {
    /// Whether some or all of the run's changes are in the project.
    pub fn is_merged(self) -> bool {
        matches!(self, Self::Merged | Self::PartlyMerged)
    }
}
