//! What an entry has besides its bytes and its mode: owner, group, ACL and other extended attributes.

use crate::base::path::RelPath;
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Only the entries that are not plainly the user's own are listed.
pub type Owners = BTreeMap<RelPath, Owner>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    pub attributes: BTreeMap<String, String>,
}

impl Default for Owner {
    fn default() -> Self {
        Self {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            attributes: BTreeMap::new(),
        }
    }
}
