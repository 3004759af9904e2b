//! Who a sandbox's processes are.

use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};

/// What root is called inside. Some agents refuse to run as uid 0.
const ORDINARY: u32 = 1000;

/// The ids that a sandbox's processes have, inside it and on the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub host_uid: u32,
    pub host_gid: u32,
    /// Whether root started escrow.
    pub privileged: bool,
}

impl Identity {
    /// The user's own ids. Root takes those of the project's owner, since it keeps no capability to write there.
    pub fn for_owner(owner: u32, group: u32) -> Self {
        let privileged = geteuid().is_root();
        let (host_uid, host_gid) = if privileged && owner != 0 {
            (owner, group)
        } else {
            (geteuid().as_raw(), getegid().as_raw())
        };
        let inside = |id: u32| if id == 0 { ORDINARY } else { id };
        Self {
            uid: inside(host_uid),
            gid: inside(host_gid),
            host_uid,
            host_gid,
            privileged,
        }
    }
}
