//! The ordinary facts of the host that programs expect: who the user is, and what `localhost` means.

use crate::base::file::{self, MAX_CONFIG_BYTES};
use crate::model::Identity;
use nix::unistd::{Gid, Group, Uid, User};
use std::net::IpAddr;
use std::path::Path;

/// For a user or a group that the host has no name for.
const NAMELESS: &str = "agent";
/// A list that blocks advertisers can send thousands of names to the loopback.
const MAX_LOOPBACK_LINES: usize = 200;

#[derive(Debug, Default)]
pub struct HostFacts {
    pub user: String,
    pub group: String,
    /// The lines of `/etc/hosts` that name the loopback.
    pub loopback_lines: String,
}

impl HostFacts {
    pub(super) fn find(identity: Identity) -> Self {
        let user = User::from_uid(Uid::from_raw(identity.host_uid)).unwrap_or_default();
        let user = user.map(|user| user.name);
        let group = Group::from_gid(Gid::from_raw(identity.host_gid)).unwrap_or_default();
        let user = usable_name(user.or_else(|| std::env::var("USER").ok()), NAMELESS);
        Self {
            group: usable_name(group.map(|group| group.name), &user),
            user,
            loopback_lines: loopback_lines(&text_of(Path::new("/etc/hosts"))),
        }
    }
}

/// A file of the host's. One that cannot be read counts as empty.
pub(super) fn text_of(file: &Path) -> String {
    let real = file.canonicalize().unwrap_or_default();
    let bytes = file::head_of_regular(&real, MAX_CONFIG_BYTES).unwrap_or_default();
    String::from_utf8_lossy_owned(bytes)
}

/// `name`, unless it would break a line of `/etc/passwd`.
fn usable_name(name: Option<String>, otherwise: &str) -> String {
    let name = name.filter(|name| !name.is_empty() && !name.contains([':', '\n']));
    name.unwrap_or_else(|| otherwise.to_owned())
}

fn loopback_lines(hosts: &str) -> String {
    let is_loopback = |line: &&str| {
        let address = line.split_whitespace().next().unwrap_or_default();
        address
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
    };
    let without_comments = hosts.lines().filter_map(|line| line.split('#').next());
    let lines = without_comments
        .filter(is_loopback)
        .take(MAX_LOOPBACK_LINES);
    let mut text: String = lines.map(|line| format!("{line}\n")).collect();
    if !text.split_whitespace().any(|name| name == "localhost") {
        text.push_str("127.0.0.1 localhost\n::1 localhost\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_loopback_is_taken_from_the_hosts_file() {
        let ubuntu = "127.0.0.1 localhost\n10.0.0.7 vault # work\n# 127.0.0.1 old\n::1 ip6-localhost\nff02::1 all\n";
        assert_eq!(
            loopback_lines(ubuntu),
            "127.0.0.1 localhost\n::1 ip6-localhost\n"
        );
        assert_eq!(loopback_lines(""), "127.0.0.1 localhost\n::1 localhost\n");
    }
}
