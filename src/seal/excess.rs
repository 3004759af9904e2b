//! Picks what to refuse when a layer passes a limit, so that the rest can still merge.

use super::scan::{EntryKind, LayerEntry, Scan};
use crate::base::file::allocated_bytes;
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::model::{
    ChangeLimit, Discard, DiscardReason, MAX_CONTENT_BYTES, Violation, ViolationReason,
};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;

/// The folder that took a scan past `limit`. `scan` holds what was found until then.
pub fn folder_to_blame(limit: ChangeLimit, scan: &Scan, project: &mut Tree) -> RelPath {
    let entries = scan.entries.iter().map(|entry| &entry.path);
    let paths: Vec<_> = entries
        .chain(scan.violations.iter().map(|found| &found.path))
        .collect();
    if limit == ChangeLimit::Entries {
        return deepest_folder_with_most(paths);
    }
    // The other limits are passed by nesting, so the top of the deepest tree is refused.
    let longest = paths.into_iter().max_by_key(|path| path.bytes().len());
    let mut steps = longest.into_iter().flat_map(RelPath::descent);
    steps
        .find(|step| project.kind(step).is_none())
        .unwrap_or(RelPath::ROOT)
}

/// The deepest folder that holds more than half of `paths`.
fn deepest_folder_with_most(mut paths: Vec<&RelPath>) -> RelPath {
    let half = paths.len() / 2;
    let mut folder = RelPath::ROOT;
    for depth in 0.. {
        let mut by_name = HashMap::<&[u8], Vec<&RelPath>>::new();
        for path in paths {
            if let Some(name) = path.components().nth(depth) {
                by_name.entry(name).or_default().push(path);
            }
        }
        let Some((name, below)) = by_name.into_iter().find(|(_, below)| below.len() > half) else {
            break;
        };
        folder = folder.join(name);
        paths = below;
    }
    folder
}

/// The entries that were taken out for their size, and the room that the others leave.
#[derive(Default)]
pub struct Oversized {
    pub violations: Vec<Violation>,
    pub over_disk_limit: Vec<Discard>,
    pub disk_left: u64,
}

struct Sizes {
    /// Of the old file and the new one together.
    contents: u64,
    /// What the new file takes on the disk.
    allocated: u64,
}

/// Takes the largest files out of `entries`, until the rest fit into a change set and into `disk_limit`.
pub fn take_oversized(
    entries: &mut Vec<LayerEntry>,
    upper: &Tree,
    project: &Tree,
    disk_limit: u64,
) -> io::Result<Oversized> {
    let sizes = parallel::try_map(
        entries,
        || (upper.clone(), project.clone()),
        |(upper, project), entry| measure(entry, upper, project),
    )?;
    let mut sized: Vec<_> = sizes.into_iter().zip(entries.drain(..)).collect();
    let mut oversized = Oversized::default();
    for path in take_largest(&mut sized, |sizes| sizes.allocated, disk_limit) {
        let discard = Discard::new(path, DiscardReason::OverDiskLimit);
        oversized.over_disk_limit.push(discard);
    }
    for path in take_largest(&mut sized, |sizes| sizes.contents, MAX_CONTENT_BYTES) {
        let reason = ViolationReason::PastLimit(ChangeLimit::ContentBytes);
        oversized.violations.push(Violation::new(path, reason));
    }
    let used: u64 = sized.iter().map(|(sizes, _)| sizes.allocated).sum();
    oversized.disk_left = disk_limit - used;
    entries.extend(sized.into_iter().map(|(_, entry)| entry));
    Ok(oversized)
}

fn measure(entry: &LayerEntry, upper: &mut Tree, project: &mut Tree) -> io::Result<Sizes> {
    let new = match entry.kind {
        EntryKind::File => upper.stat(&entry.path)?,
        _ => None,
    };
    let old = project.stat(&entry.path)?;
    let files = new
        .iter()
        .chain(&old)
        .filter(|stat| tree::kind(stat).is_file());
    Ok(Sizes {
        contents: files.map(|stat| stat.st_size as u64).sum(),
        allocated: new.as_ref().map_or(0, allocated_bytes),
    })
}

fn take_largest(
    sized: &mut Vec<(Sizes, LayerEntry)>,
    size_of: fn(&Sizes) -> u64,
    limit: u64,
) -> Vec<RelPath> {
    // A few files with holes can add up to more than 64 bits hold.
    let mut total: u128 = sized
        .iter()
        .map(|(sizes, _)| u128::from(size_of(sizes)))
        .sum();
    if total <= limit.into() {
        return Vec::new();
    }
    sized.sort_by_key(|(sizes, _)| Reverse(size_of(sizes)));
    let mut count = 0;
    while total > limit.into() {
        total -= u128::from(size_of(&sized[count].0));
        count += 1;
    }
    sized.drain(..count).map(|(_, entry)| entry.path).collect()
}
