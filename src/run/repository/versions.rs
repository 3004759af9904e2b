//! The versions of files that git lists, and which of them are secrets or stand for a file in Git LFS.

use super::source::Source;
use crate::base::path::RelPath;
use crate::survey::{MAX_SCANNED_BYTES, Standing};
use gix_hash::ObjectId;
use std::collections::{BTreeMap, BTreeSet};

const SUBMODULE_MODE: &[u8] = b"160000";
const MAX_LFS_POINTER_BYTES: usize = 1024;
const LFS_ID_PREFIX: &[u8] = b"oid sha256:";

/// For each path, the ids of its contents. A submodule has none.
#[derive(Default)]
pub struct Versions {
    pub by_path: BTreeMap<RelPath, Vec<ObjectId>>,
    /// Whether any path is in the middle of a merge. Git then lists no id for it.
    pub has_unmerged: bool,
    unfinished: Vec<u8>,
    /// The fields that came before the next path.
    header: Option<Vec<u8>>,
}

impl Versions {
    /// Reads the next piece of what a diff prints with `--raw -z`.
    pub fn read_diff(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == 0) {
            self.unfinished.extend(piece);
            if self.unfinished.pop_if(|last| *last == 0).is_none() {
                continue;
            }
            let record = std::mem::take(&mut self.unfinished);
            match self.header.take() {
                Some(header) => self.add_change(&header, &record),
                // Anything else is a commit's id.
                None if record.starts_with(b":") => self.header = Some(record),
                None => {}
            }
        }
    }

    /// The header has a colon for each parent, then the parents' modes and the new one, and the ids in the same order.
    fn add_change(&mut self, header: &[u8], path: &[u8]) {
        let parents = header.iter().take_while(|&&byte| byte == b':').count();
        let fields: Vec<_> = header.split(|&byte| byte == b' ').collect();
        self.has_unmerged |= header.ends_with(b" U");
        if let (Some(mode), Some(id)) = (fields.get(parents), fields.get(2 * parents + 1)) {
            self.add(mode, id, path);
        }
    }

    /// Reads what `git ls-tree -z` or `git ls-files --stage -z` prints.
    pub fn read_listing(&mut self, listing: &[u8]) {
        for (header, path) in listed_entries(listing) {
            let mut fields = header.split(|&byte| byte == b' ');
            let mode = fields.next().unwrap_or_default();
            let id = fields.find(|field| ObjectId::from_hex(field).is_ok());
            self.add(mode, id.unwrap_or_default(), path);
        }
    }

    fn add(&mut self, mode: &[u8], id: &[u8], path: &[u8]) {
        let id = ObjectId::from_hex(id).ok().filter(|id| !id.is_null());
        if let (Some(id), Some(path)) = (id, RelPath::parse(path)) {
            let ids = self.by_path.entry(path).or_default();
            ids.extend((mode != SUBMODULE_MODE).then_some(id));
        }
    }

    pub fn ids(&self) -> Vec<ObjectId> {
        let distinct: BTreeSet<_> = self.by_path.values().flatten().copied().collect();
        distinct.into_iter().collect()
    }

    /// The paths of which some version would be masked if it lay in the work tree.
    pub fn secrets(&self, source: &Source<'_>) -> Option<Vec<RelPath>> {
        let judge = &source.context.survey.zones.judge;
        let mut secrets = Vec::new();
        let mut suspects = Vec::new();
        for (path, ids) in &self.by_path {
            if path
                .parent()
                .descent()
                .any(|folder| judge.is_secret_folder(&folder))
            {
                secrets.push(path.clone());
            } else if judge.has_alarming_name(path) {
                suspects.push((path, ids));
            }
        }
        if suspects.is_empty() {
            return Some(secrets);
        }
        let ids: Vec<_> = suspects
            .iter()
            .flat_map(|(_, ids)| ids.iter().copied())
            .collect();
        let contents = source.git.blobs(
            &source.repository.work_tree,
            &ids,
            MAX_SCANNED_BYTES as usize,
        )?;
        for (path, ids) in suspects {
            let is_secret = |id| {
                let bytes = contents.get(id).map(Vec::as_slice);
                // What Git LFS keeps elsewhere is not judged by its pointer.
                let bytes = bytes.filter(|bytes| lfs_id(bytes).is_none());
                judge.mask_for(path, Standing::Tracked, bytes).is_some()
            };
            if ids.iter().any(is_secret) {
                secrets.push(path.clone());
            }
        }
        Some(secrets)
    }

    /// The ids that Git LFS has for those of the versions that are its pointers.
    pub fn lfs_objects(&self, source: &Source<'_>) -> Option<Vec<String>> {
        if !source.repository.uses_lfs() || self.by_path.is_empty() {
            return Some(Vec::new());
        }
        let small = source.git.blobs(
            &source.repository.work_tree,
            &self.ids(),
            MAX_LFS_POINTER_BYTES,
        )?;
        Some(small.values().filter_map(|bytes| lfs_id(bytes)).collect())
    }
}

/// The fields and the path of each record of a listing.
pub fn listed_entries(listing: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    listing.split(|&byte| byte == 0).filter_map(|record| {
        let tab = memchr::memchr(b'\t', record)?;
        Some((&record[..tab], &record[tab + 1..]))
    })
}

fn lfs_id(pointer: &[u8]) -> Option<String> {
    let mut lines = pointer.split(|&byte| byte == b'\n');
    let hex = lines.find_map(|line| line.strip_prefix(LFS_ID_PREFIX))?;
    Some(ObjectId::from_hex(hex).ok()?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_gives_the_new_versions_however_it_is_cut() {
        let [zero, a, b, c] = ["0", "a", "b", "c"].map(|digit| digit.repeat(40));
        let diff = format!(
            "{c}\0:000000 100644 {zero} {a} A\0:odd name\0:100644 000000 {a} {zero} D\0gone\0\
             ::100644 100644 100644 {a} {b} {c} MM\0merged\0:000000 160000 {zero} {b} A\0sub\0"
        );
        for piece_bytes in [1, 7, diff.len()] {
            let mut versions = Versions::default();
            for piece in diff.as_bytes().chunks(piece_bytes) {
                versions.read_diff(piece);
            }
            let paths: Vec<_> = versions.by_path.keys().map(RelPath::bytes).collect();
            assert_eq!(paths, [&b":odd name"[..], b"merged", b"sub"]);
            let ids: Vec<_> = versions.ids().iter().map(ToString::to_string).collect();
            assert_eq!(ids, [a.clone(), c.clone()]);
        }
    }
}
