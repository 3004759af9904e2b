//! From the facts of a run to its verdict, what stays uncertain, and the safest thing to do next. All of it is pure.

mod advice;
mod decide;
pub mod evidence;
pub mod obstacles;
#[cfg(test)]
mod tests;
mod uncertainty;

pub use advice::{next_action, next_action_after_merge};
pub use decide::{Decision, decide};
pub use uncertainty::uncertainty;
