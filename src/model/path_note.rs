//! A path that a receipt lists.

use crate::base::path::RelPath;
use serde::{Deserialize, Serialize};

/// A path, and why it is listed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PathNote {
    pub path: RelPath,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl PathNote {
    pub fn new(path: RelPath, reason: impl ToString) -> Self {
        Self {
            path,
            reason: Some(reason.to_string()),
        }
    }
}

impl From<RelPath> for PathNote {
    fn from(path: RelPath) -> Self {
        Self { path, reason: None }
    }
}
