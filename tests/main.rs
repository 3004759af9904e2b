//! Drives the real binary on the real kernel, as an unprivileged user.

mod common;

mod compose;
mod contract;
mod example;
mod format_1;
mod git;
mod guards;
mod hosts;
mod lanes;
mod layout;
mod limits;
mod mcp;
mod sharing;
mod stored;

// One module, or a few, for each promise.
mod attribution;
mod branch;
mod cheats;
mod confinement;
mod conflicts;
mod crash;
mod discards;
mod early;
mod environment;
mod every_call;
mod evidence;
mod fail_closed;
mod fresh_clone;
mod full_disk;
mod gateway;
mod history;
mod host_use;
mod ignored;
mod live;
mod masks;
mod obstacles;
mod probed;
mod providers;
mod queue;
mod recovery;
mod rename;
mod round_trip;
mod routes;
mod scope;
mod secrets;
mod set_up;
mod signals;
mod three_way;
mod turns;
mod uncommitted;
mod unfinished;
mod untouched;
mod variables;
mod verdicts;
