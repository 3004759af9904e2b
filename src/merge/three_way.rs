//! Merges two versions of a text, line by line. Bytes stay as they are, so line ends and encodings do too.

use similar::TextMerge;

/// A larger file is not merged by lines.
pub const MAX_MERGED_BYTES: u64 = 8 << 20;

/// `base` with the edits of both sides. `None` if they overlap or touch, and differ.
pub fn merge_lines(base: &[u8], users: &[u8], runs: &[u8]) -> Option<Vec<u8>> {
    let merge = TextMerge::from_lines(base, users, runs);
    if merge.is_conflicted() {
        return None;
    }
    let mut merged = Vec::new();
    merge.to_writer(&mut merged).ok()?;
    Some(merged)
}
