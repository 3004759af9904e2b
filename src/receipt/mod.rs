//! The receipt: the public document, and a renderer for each format.

mod build;
mod changes;
pub mod diff;
mod document;
pub mod html;
pub mod markdown;
mod read_back;
pub mod sections;
pub mod text;

pub use crate::model::{AttemptRow, ChangeKind, ChangeRow, Phase, ProbeView};
pub use changes::change_rows;
pub use document::{AgentReport, ObstacleRow, ProbeRow, Receipt, TestLists};
