//! The pipeline of a run: the agent's turns, the rounds of probes, and the user's own changes beside them.

pub mod agent;
mod blind;
pub mod context;
pub mod git;
mod lane;
pub mod pipeline;
pub mod probes;
pub mod record;
mod test_edits;
pub mod user_changes;
