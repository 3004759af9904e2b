//! Finds the filesystems that are mounted inside the project.

use crate::base::path::{self, RelPath};
use crate::base::text;
use anyhow::{Context, Result};
use procfs_core::process::MountInfo;
use std::path::{Path, PathBuf};

const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// The mount points below `root`, not counting `root` itself.
pub(super) fn below(root: &Path) -> Result<Vec<RelPath>> {
    let cannot_read = || format!("cannot read {MOUNT_TABLE}");
    let table = std::fs::read(MOUNT_TABLE).with_context(cannot_read)?;
    points_below(&table, root).with_context(cannot_read)
}

fn points_below(table: &[u8], root: &Path) -> Result<Vec<RelPath>> {
    let mut points = Vec::new();
    for line in escape_invalid_utf8(table).lines() {
        if let Some(point) = RelPath::within(root, &mount_point(line)?)
            && !point.is_root()
        {
            points.push(point);
        }
    }
    Ok(points)
}

/// procfs-core takes only UTF-8. Other bytes get the octal escapes that the kernel gives to spaces and backslashes.
fn escape_invalid_utf8(table: &[u8]) -> String {
    let mut escaped = String::with_capacity(table.len());
    for chunk in table.utf8_chunks() {
        escaped.push_str(chunk.valid());
        text::push_octal(&mut escaped, chunk.invalid());
    }
    escaped
}

fn mount_point(line: &str) -> Result<PathBuf> {
    let mount = MountInfo::from_line(line)?;
    // procfs-core leaves the escapes in the path.
    let bytes = text::c_unescape(&mount.mount_point.to_string_lossy())
        .context("a mount point has a malformed escape")?;
    Ok(path::from_bytes(&bytes).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_may_hold_any_bytes() {
        let points: [&[u8]; 7] = [
            b"/",
            br"/my\040project",
            br"/my\040project2/a",
            br"/my\040project/a\040b\011c\012d",
            br"/my\040project/back\134040slash",
            b"/my\\040project/\xff\xc3",
            "/my\\040project/\"\u{e9}\r".as_bytes(),
        ];
        let mut table = Vec::new();
        for point in points {
            table.extend(b"36 35 0:40 /\xfe ");
            table.extend(point);
            table.extend(b" rw shared:1 - tmpfs  rw,name=\xfe\n");
        }
        let found = points_below(&table, Path::new("/my project")).unwrap();
        let found: Vec<_> = found.iter().map(RelPath::bytes).collect();
        let expected: [&[u8]; 4] = [
            b"a b\tc\nd",
            br"back\040slash",
            b"\xff\xc3",
            "\"\u{e9}\r".as_bytes(),
        ];
        assert_eq!(found, expected);
    }
}
