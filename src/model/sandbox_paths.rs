//! The places that are the same in every sandbox.

/// The private home. No project lies below it, so Landlock's grant on it covers none.
pub const HOME: &str = "/escrow/home";
pub const BRIEF: &str = "/escrow/brief.md";

/// A folder whose files escrow reads when the sandbox has ended. The profiles name it for the runners' reports.
pub const OUTPUT: &str = "/escrow/output";
/// The name of the file there in which an agent can say why it gives up.
pub const GIVE_UP: &str = "give-up";
/// The folders that each sandbox has to itself, and may write to.
pub const PRIVATE: [&str; 6] = ["/tmp", "/var/tmp", "/run", "/dev/shm", HOME, "/dev"];
