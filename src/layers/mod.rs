//! Builds the folders that a sandbox's overlays are made of.

mod blind;
mod builder;
mod copy;
mod factory;
mod marks;
mod masks;
mod scaffold;

pub use blind::Blindness;
pub use builder::{Files, Layer};
pub use copy::copy_tree;
pub use factory::LayerFactory;
pub use marks::{OPAQUE, is_opaque, is_whiteout, open_upper};
