//! What each command does. The command line and the MCP server both call these, and only parse and print themselves.

pub mod amendment;
pub mod apply;
pub mod bundle;
pub mod carry_on;
pub mod defaults;
pub mod diff;
pub mod discard;
pub mod doctor;
pub mod fix;
pub mod gc;
pub mod list;
pub mod live;
pub mod logs;
pub mod preview;
pub mod shell;
pub mod show;
pub mod stored;
pub mod suggest;
pub mod undo;
