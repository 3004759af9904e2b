//! What each command does. The command line and the MCP server both call these, and only parse and print themselves.

pub mod apply;
pub mod bundle;
pub mod doctor;
pub mod fix;
pub mod preview;
pub mod suggest;
pub mod undo;
