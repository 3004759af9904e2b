//! Plain values that the steps of a run hand each other.

mod agent;
mod blobs;
mod change;
mod change_budget;
mod change_row;
mod change_set;
mod evidence;
mod facts;
mod finding;
mod guards;
mod identity;
mod limits;
mod obstacle;
mod owner;
mod path_note;
mod probe;
mod reasons;
mod run_state;
mod sandbox_paths;
mod sight;
mod source_edit;
mod test_results;
mod test_totals;
mod trace;
mod traffic;
mod uncommitted;
mod verdict;

pub use agent::{AgentOutcome, AgentStop, GitLeftover};
pub use blobs::Blobs;
pub use change::{Change, Contents, Hash, Node};
pub use change_budget::{ChangeBudget, ChangeLimit, MAX_CONTENT_BYTES};
pub use change_row::{ChangeKind, ChangeRow, count_lines};
pub use change_set::ChangeSet;
pub use evidence::{Confirmation, Evidence, Planted};
pub use facts::{Applied, AttemptRow, BranchReport, Facts, Phase, UserChanges};
pub use finding::{Finding, Shortfall};
pub use guards::{Guards, LimitEnforcer, LimitsInForce};
pub use identity::Identity;
pub use limits::Limits;
pub use obstacle::Obstacle;
pub use owner::{Owner, Owners};
pub use path_note::PathNote;
pub use probe::{ProbeOutcome, ProbeReason, ProbeResult, ProbeStatus, ProbeView};
pub use reasons::{
    BlockedTarget, BlockedWrite, Discard, DiscardReason, Explained, Violation, ViolationReason,
};
pub use run_state::RunState;
pub use sandbox_paths::{BRIEF, GIVE_UP, HOME, OUTPUT, PRIVATE};
pub use sight::{Exposure, HistoryGap, HostUse};
pub use source_edit::{QuotedLine, SourceEdit};
pub use test_results::{TestResult, TestResults, TestStatus, function_name, short_name};
pub use test_totals::{TestCount, TestTotals};
pub use trace::{PathUse, RefusedCall, Trace};
pub use traffic::{HostRefusal, RouteReport, Tokens, Traffic};
pub use uncommitted::{Loss, LossReason, UncommittedFile, UncommittedWork, Version};
pub use verdict::Verdict;

/// The version of receipts, stored runs, journals and bundles.
pub const FORMAT: u32 = 1;
