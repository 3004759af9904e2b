//! Why a host cannot sandbox, and the fix. `escrow fix` and `escrow doctor` both use these words.

mod advice;
mod filesystems;

pub use advice::explain;
pub use filesystems::{check_project, check_state};

use crate::base::error::{Failure, FailureKind};

const STATE_FOLDER_FIX: &str =
    "set ESCROW_STATE_DIR to a folder on ext4, xfs or btrfs (in a container, on a volume)";

/// An error for a host that fails this check of `escrow doctor`.
fn unfit_host(check: &'static str, message: String, fix: impl std::fmt::Display) -> Failure {
    let failure = Failure::new(FailureKind::Host, message).hint(fix);
    Failure {
        check: Some(check),
        ..failure
    }
}
