//! Runs an untrusted agent on a project, and holds its changes until probes prove them.
//!
//! This library is the inside of the `escrow` command, and no stable interface. `docs/architecture.md` is its map, and
//! [`run::pipeline`] is the place to start reading.

pub mod base;
pub mod checks;
pub mod cli;
pub mod commands;
pub mod contract;
pub mod gateway;
pub mod layers;
pub mod mcp;
pub mod merge;
pub mod model;
pub mod plan;
pub mod profile;
pub mod receipt;
pub mod run;
pub mod sandbox;
pub mod seal;
pub mod store;
pub mod survey;
pub mod sys;
pub mod verdict;
