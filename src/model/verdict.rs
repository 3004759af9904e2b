//! How a run ended.

use serde::{Deserialize, Serialize};

/// Ordered from the best to the worst, which is how a race picks among its lanes.
#[derive(
    Debug,
    Default,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Verified,
    AlreadySatisfied,
    NeedsReview,
    Conflict,
    #[default]
    Unverified,
    Failed,
    Violation,
    AgentFailed,
    Interrupted,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Verified => "verified",
            Self::AlreadySatisfied => "already-satisfied",
            Self::NeedsReview => "needs-review",
            Self::Conflict => "conflict",
            Self::Unverified => "unverified",
            Self::Failed => "failed",
            Self::Violation => "violation",
            Self::AgentFailed => "agent-failed",
            Self::Interrupted => "interrupted",
        })
    }
}
