//! Plain values that the steps of a run hand each other.

mod blobs;
mod change;
mod change_budget;
mod change_set;
mod identity;
mod limits;
mod owner;
mod path_note;
mod probe;
mod run_state;
mod sandbox_paths;
mod traffic;
mod verdict;

pub use blobs::Blobs;
pub use change::{Change, Contents, Hash, Node};
pub use change_budget::ChangeBudget;
pub use change_set::ChangeSet;
pub use identity::Identity;
pub use limits::Limits;
pub use owner::{Owner, Owners};
pub use path_note::PathNote;
pub use probe::{ProbeStatus, TestCount};
pub use run_state::RunState;
pub use sandbox_paths::{BRIEF, HOME, PRIVATE};
pub use traffic::{Tokens, Traffic};
pub use verdict::Verdict;

/// The version of receipts, stored runs, journals and bundles.
pub const FORMAT: u32 = 1;
