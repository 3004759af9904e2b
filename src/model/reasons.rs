//! Why a path is listed apart from a run's changes. Each reason prints as the words that the receipt gives for it.

use super::{ChangeLimit, PathNote};
use crate::base::path::RelPath;
use std::fmt;

/// A path, with the reason why it is listed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Explained<R> {
    pub path: RelPath,
    pub reason: R,
}

impl<R: fmt::Display> Explained<R> {
    pub fn new(path: RelPath, reason: R) -> Self {
        Self { path, reason }
    }

    pub fn to_note(&self) -> PathNote {
        PathNote::new(self.path.clone(), &self.reason)
    }
}

/// A change that may never merge.
pub type Violation = Explained<ViolationReason>;

/// An edit in scope that does not merge, and is not held against the run.
pub type Discard = Explained<DiscardReason>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ViolationReason {
    OutsideScope,
    InGitFolder,
    ShapedLikeGitFolder,
    Hidden,
    Protected,
    SpecialFile,
    ReplacesSpecialFile,
    ReplacesFolderThatStays,
    UnreadableFile,
    UnreadableFolder,
    LinkLeavesProject,
    LinkToGuardedPath,
    LinkInPlaceOfProtectedFolder,
    TangleOfLinks,
    PastLimit(ChangeLimit),
    /// Only a bundle can hold these two.
    ScratchHere,
    ImpossibleName,
    /// The words of a stored receipt.
    Recorded(String),
}

impl fmt::Display for ViolationReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutsideScope => "it is outside the scope",
            Self::InGitFolder => "it is in git's own folder",
            Self::ShapedLikeGitFolder => {
                "git would take its folder for a repository, and run what that names"
            }
            Self::Hidden => "it is hidden from the agent",
            Self::Protected => "it is protected",
            Self::SpecialFile => "it is a FIFO, a socket or a device",
            Self::ReplacesSpecialFile => "it replaces a FIFO, a socket or a device",
            Self::ReplacesFolderThatStays => {
                "it replaces a folder that holds files which must stay"
            }
            Self::UnreadableFile => "it cannot be read, so a change to it could not be undone",
            Self::UnreadableFolder => "it cannot be read, so its removal could not be undone",
            Self::LinkLeavesProject => "it links to a path outside the project",
            Self::LinkToGuardedPath => "it links to git's folder, or to a hidden or protected path",
            Self::LinkInPlaceOfProtectedFolder => {
                "it is a link in place of a protected path's folder"
            }
            Self::TangleOfLinks => "it is one of a tangle of links",
            Self::PastLimit(limit) => return limit.fmt(f),
            Self::ScratchHere => {
                "in this project it is ignored, installed or built, so no run can change it"
            }
            Self::ImpossibleName => "no filesystem could hold it",
            Self::Recorded(words) => words,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DiscardReason {
    /// `.gitignore` or `--scratch` names it, or it lies in a new environment or build folder.
    Ignored,
    DeletionOfIgnored,
    /// It has the name of a file that tools generate, such as a lock file or an object file.
    GeneratedName,
    /// It lies in a folder that a marker shows to be an environment or a build.
    InToolsFolder,
    /// A `.git` that the agent made. Git runs what its settings name, so it never merges.
    NewRepository,
    /// With it, the changes would pass `--max-disk`.
    OverDiskLimit,
    /// It is ignored or temporary, and too large to keep whole.
    TooLargeToKeep,
    /// A compiler or linker wrote it, so it is nobody's work.
    BuildProduct,
    /// Its deletion does not merge, since its new copy does not.
    MovedToDiscarded,
    /// `escrow apply` merges a run without its violations.
    Violation(ViolationReason),
    /// The words of a stored receipt.
    Recorded(String),
}

impl DiscardReason {
    pub const NOBODYS_WORK: [Self; 3] =
        [Self::BuildProduct, Self::InToolsFolder, Self::NewRepository];

    pub fn is_somebodys_work(&self) -> bool {
        !Self::NOBODYS_WORK.contains(self)
    }
}

impl fmt::Display for DiscardReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ignored => f.write_str("an ignored or temporary file"),
            Self::DeletionOfIgnored => {
                f.write_str("its deletion; an ignored or temporary file stays as it is")
            }
            Self::GeneratedName => f.write_str("it is named like a file that tools generate"),
            Self::InToolsFolder => f.write_str("it is in an environment or a build folder"),
            Self::NewRepository => f.write_str("it is part of a new git folder"),
            Self::OverDiskLimit => f.write_str("it passes --max-disk, and was not kept"),
            Self::TooLargeToKeep => {
                f.write_str("ignored or temporary, and too large to keep whole")
            }
            Self::BuildProduct => f.write_str("a build product"),
            Self::MovedToDiscarded => {
                f.write_str("it stays here, since the place that it was moved to is not merged")
            }
            Self::Violation(reason) => write!(f, "a violation: {reason}"),
            Self::Recorded(words) => f.write_str(words),
        }
    }
}

/// A write that the guards refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BlockedWrite {
    pub path: RelPath,
    pub target: BlockedTarget,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockedTarget {
    /// An entry outside the scope.
    Existing,
    /// A path outside the scope that does not exist. Editors make such files in order to save another.
    New,
    Hidden,
    Protected,
    /// Protected by a profile, which a scope that names it overrules.
    RunByHost,
    /// An ignored file outside the scope.
    Ignored,
    /// The folder that is a scope. It is a mount point.
    Scope,
    /// A script or a setting that would go unchecked if `--scope` named it.
    Checked,
}

impl BlockedTarget {
    pub const ALL: [Self; 8] = [
        Self::Existing,
        Self::New,
        Self::Hidden,
        Self::Protected,
        Self::RunByHost,
        Self::Ignored,
        Self::Scope,
        Self::Checked,
    ];

    pub fn words(self) -> Option<&'static str> {
        match self {
            Self::Existing => None,
            Self::New => Some("a new file"),
            Self::Hidden => Some("hidden"),
            Self::Protected | Self::RunByHost => Some("protected"),
            Self::Ignored => Some("ignored by git"),
            Self::Scope => Some("the scope itself cannot be removed"),
            Self::Checked => Some("the probes or your tools depend on it"),
        }
    }
}

impl BlockedWrite {
    pub fn to_note(&self) -> PathNote {
        PathNote {
            path: self.path.clone(),
            reason: self.target.words().map(str::to_owned),
        }
    }
}
