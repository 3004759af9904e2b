//! Runs an untrusted agent on a project, and holds its changes until probes prove them.
//!
//! This library is the inside of the `escrow` command, and no stable interface. Start reading at [`pipeline`].

pub mod agent;
pub mod base;
pub mod blind;
pub mod bundle;
pub mod bystanders;
pub mod cli;
pub mod contract;
pub mod doctor;
pub mod gateway;
pub mod git;
pub mod lane;
pub mod mcp;
pub mod merge;
pub mod pipeline;
pub mod plan;
pub mod probe;
pub mod profile;
pub mod progress;
pub mod ready;
pub mod receipt;
pub mod review;
pub mod sandbox;
pub mod seal;
pub mod stage;
pub mod store;
pub mod suggest;
pub mod survey;
pub mod sys;
pub mod verdict;
