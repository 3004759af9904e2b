//! The places that are the same in every sandbox.

/// The private home. No project lies below it, so Landlock's grant on it covers none.
pub const HOME: &str = "/escrow/home";
pub const BRIEF: &str = "/escrow/brief.md";

/// The folders that each sandbox has to itself, and may write to.
pub const PRIVATE: [&str; 6] = ["/tmp", "/var/tmp", "/run", "/dev/shm", HOME, "/dev"];
