//! The limits on one sandbox.

use crate::base::units::Size;
use serde::{Deserialize, Serialize};

/// What one sandbox may use.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub memory: Size,
    /// Whether to hold each process's data segment to `memory` too. JavaScript engines and sanitizers reserve far
    /// more than they use, so this is only for a limit that the user chose.
    pub strict_memory: bool,
    pub processes: u64,
    pub disk: Size,
}
