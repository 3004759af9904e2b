//! The user's uncommitted work, where a run's changes touch it.

use super::Explained;
use crate::base::path::RelPath;
use std::collections::HashSet;
use std::fmt;

#[derive(Debug, Default, Clone)]
pub struct UncommittedWork {
    pub files: Vec<UncommittedFile>,
    /// The paths that the run would take something from, and of which git could not say whether that is committed.
    pub unknown: Vec<RelPath>,
    /// The lines that the run added to any file, without white space at their ends. Work may have moved there.
    pub added_lines: HashSet<Vec<u8>>,
}

/// A path that may differ from the last commit, and that the run changes.
#[derive(Debug, Clone)]
pub struct UncommittedFile {
    pub path: RelPath,
    /// `None` if the last commit lacks the path, or its version is no text.
    pub committed_text: Option<Vec<u8>>,
    /// The user's version, if they have a file or a link there.
    pub users: Option<Version>,
    /// The run's.
    pub runs: Option<Version>,
    /// Whether the run has the user's very bytes at another path.
    pub was_moved: bool,
}

#[derive(Debug, Default, Clone)]
pub struct Version {
    /// `None` if it is binary or very large.
    pub text: Option<Vec<u8>>,
    /// Whether the last commit has these contents at this path.
    pub is_committed: bool,
}

/// Uncommitted work that a merge would remove.
pub type Loss = Explained<LossReason>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LossReason {
    Deleted,
    Overwritten,
    TakenBack,
    Unknown,
}

impl fmt::Display for LossReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Deleted => "deleted, and this version was never committed",
            Self::Overwritten => "never committed, and nothing of it is left",
            Self::TakenBack => "your edits were taken back",
            Self::Unknown => "git could not say whether it is committed",
        })
    }
}
