//! Who a sandbox's processes are, and the id maps that say so.

use crate::model::Identity;
use rustix::process::Pid;
use std::{fs, io};

pub fn write_maps(init: Pid, identity: Identity) -> io::Result<()> {
    let write =
        |name: &str, text: &str| fs::write(format!("/proc/{}/{name}", init.as_raw_nonzero()), text);
    for (name, inside, host) in [
        ("uid_map", identity.uid, identity.host_uid),
        ("gid_map", identity.gid, identity.host_gid),
    ] {
        // Root maps every id that it has, so that the overlay can copy up anyone's files. In a container it may not.
        if identity.privileged
            && write(
                name,
                &all_ids(
                    &fs::read_to_string(format!("/proc/self/{name}"))?,
                    inside,
                    host,
                ),
            )
            .is_ok()
        {
            continue;
        }
        if name == "gid_map" {
            write("setgroups", "deny")?;
        }
        write(name, &format!("{inside} {host} 1"))?;
    }
    Ok(())
}

/// Maps each id of `own_map` to itself, but that `inside` and `host` change places.
fn all_ids(own_map: &str, inside: u32, host: u32) -> String {
    let (inside, host) = (u64::from(inside), u64::from(host));
    let mut map = String::new();
    for line in own_map.lines() {
        let numbers: Vec<u64> = line
            .split_whitespace()
            .filter_map(|number| number.parse().ok())
            .collect();
        let [first, _, count] = numbers[..] else {
            continue;
        };
        let mut cuts = vec![first, first + count, inside, inside + 1, host, host + 1];
        cuts.retain(|cut| (first..=first + count).contains(cut));
        cuts.sort_unstable();
        cuts.dedup();
        for pair in cuts.windows(2) {
            let seen = [(host, inside), (inside, host)]
                .into_iter()
                .find(|(id, _)| *id == pair[0])
                .map_or(pair[0], |(_, seen)| seen);
            map += &format!("{seen} {} {}\n", pair[0], pair[1] - pair[0]);
        }
    }
    map
}

#[cfg(test)]
mod tests {
    #[test]
    fn root_changes_places_with_an_ordinary_id() {
        assert_eq!(
            super::all_ids("0 100000 65536\n", 1000, 0),
            "1000 0 1\n1 1 999\n0 1000 1\n1001 1001 64535\n"
        );
        assert_eq!(super::all_ids("0 1000 1\n", 1000, 0), "1000 0 1\n");
    }
}
