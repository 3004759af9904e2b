//! One change as people read it.

use crate::base::path::RelPath;
use serde::{Deserialize, Serialize};

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Added,
    #[default]
    Modified,
    Deleted,
}

/// A rename is two rows, a deletion and an addition, that name each other.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ChangeRow {
    pub path: RelPath,
    pub kind: ChangeKind,
    /// The BLAKE3 hash of a file's contents or a link's target.
    pub before: Option<String>,
    pub after: Option<String>,
    /// "file 644", "folder 755" or "link".
    pub was: Option<String>,
    pub is: Option<String>,
    pub lines_added: u64,
    pub lines_removed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<RelPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<RelPath>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub binary: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub new_executable: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub invisible_unicode: bool,
}

/// The lines that some changes add, and those that they remove.
pub fn count_lines(rows: &[ChangeRow]) -> (u64, u64) {
    let added = rows.iter().map(|row| row.lines_added).sum();
    let removed = rows.iter().map(|row| row.lines_removed).sum();
    (added, removed)
}
