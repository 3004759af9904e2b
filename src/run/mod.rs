//! A run from start to end: the agent's turns, the rounds of probes, and the user's own changes beside them.
//!
//! `pipeline` is the whole of it on one page. `race` runs the lanes, `lane` a lane's attempts, and each attempt calls
//! `agent`, the seal, `probes` and the checks.

pub mod agent;
mod bases;
pub mod candidate;
mod commits;
pub mod context;
pub mod earlier;
mod early;
mod executor;
pub mod git;
mod host_use;
pub mod landing;
mod lane;
pub mod live;
mod manifest;
mod obstacles;
mod originals;
mod packages;
pub mod pipeline;
pub mod probes;
mod race;
pub mod record;
mod repository;
mod reveal;
pub mod shell;
mod sight;
mod snapshot;
mod test_edits;
mod uncommitted;
pub mod unfinished;
pub mod user_changes;
mod variables;
