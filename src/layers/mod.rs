//! Builds the folders that a sandbox's overlays are made of.

mod builder;
mod marks;

pub use builder::{Files, Layer};
pub use marks::{OPAQUE, is_opaque, is_whiteout};
