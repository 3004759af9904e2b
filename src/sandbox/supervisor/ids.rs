//! Writes the id maps of a sandbox's user namespace.

use crate::model::Identity;
use nix::unistd::Pid;
use std::{fs, io};

pub fn write_maps(init: Pid, identity: Identity) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{init}/{file}"), text);
    let maps = [
        ("uid_map", identity.uid, identity.host_uid),
        ("gid_map", identity.gid, identity.host_gid),
    ];
    for (file, inside, host) in maps {
        // Root maps every id that it has, so that the overlay can copy up anyone's files. In a container it may not.
        if identity.privileged {
            let own_map = fs::read_to_string(format!("/proc/self/{file}"))?;
            if write(file, &map_of_all_ids(&own_map, inside.into(), host.into())).is_ok() {
                continue;
            }
        }
        if file == "gid_map" {
            // The kernel lets an unprivileged user map a group only after this.
            write("setgroups", "deny")?;
        }
        write(file, &format!("{inside} {host} 1"))?;
    }
    Ok(())
}

/// Maps each id of `own_map` to itself, except that `inside` and `host` change places.
fn map_of_all_ids(own_map: &str, inside: u64, host: u64) -> String {
    let mut map = String::new();
    for line in own_map.lines() {
        let numbers: Vec<u64> = line
            .split_whitespace()
            .filter_map(|number| number.parse().ok())
            .collect();
        let [first, _, count] = numbers[..] else {
            continue;
        };
        // The range is cut so that each of the two ids is a range of its own.
        let mut cuts = vec![first, first + count, inside, inside + 1, host, host + 1];
        cuts.retain(|cut| (first..=first + count).contains(cut));
        cuts.sort_unstable();
        cuts.dedup();
        for range in cuts.windows(2) {
            let start = range[0];
            let start_inside = match start {
                _ if start == host => inside,
                _ if start == inside => host,
                _ => start,
            };
            map += &format!("{start_inside} {start} {}\n", range[1] - start);
        }
    }
    map
}

#[cfg(test)]
mod tests {
    use super::map_of_all_ids;

    #[test]
    fn root_changes_places_with_an_ordinary_id() {
        assert_eq!(
            map_of_all_ids("0 100000 65536\n", 1000, 0),
            "1000 0 1\n1 1 999\n0 1000 1\n1001 1001 64535\n"
        );
        assert_eq!(map_of_all_ids("0 1000 1\n", 1000, 0), "1000 0 1\n");
    }
}
