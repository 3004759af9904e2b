//! Carries a `Plan` out. It knows nothing of agents, probes or receipts.
//!
//! A sandbox has two sides. The `supervisor` is escrow's own process, outside. `init` is pid 1, inside. They share
//! only the files beside this one, which say what they tell each other.

mod channel;
mod fault;
pub mod init;
mod messages;
mod supervisor;

pub use messages::Exit;
pub use supervisor::{
    Ended, Enforced, InnerNetwork, Input, Launcher, Running, Sandboxes, cgroup, hosts,
};
