//! Compares two versions of a file line by line, in bounded time and memory.

use crate::model::{Blobs, Contents, Node};
use similar::{DiffTag, TextDiff};
use std::io;
use std::time::Duration;

/// A file with more bytes or more lines is treated as binary.
const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_LINES: u64 = 200_000;
/// After this long the diff is still right, only longer than it need be.
const MAX_SEARCH_TIME: Duration = Duration::from_millis(500);

pub struct TextPair {
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl TextPair {
    /// `None` if either version is binary or too large. A version that does not exist is an empty text.
    pub fn read(blobs: &Blobs, old: Option<&Node>, new: Option<&Node>) -> io::Result<Option<Self>> {
        if line_count(old) > MAX_LINES || line_count(new) > MAX_LINES {
            return Ok(None);
        }
        let old = blobs.text(old, MAX_TEXT_BYTES)?;
        let new = blobs.text(new, MAX_TEXT_BYTES)?;
        Ok(old.zip(new).map(|(old, new)| Self { old, new }))
    }
}

/// It is 0 for anything but a text file.
fn line_count(node: Option<&Node>) -> u64 {
    let lines = contents(node).and_then(|contents| contents.lines);
    lines.unwrap_or(0)
}

fn contents(node: Option<&Node>) -> Option<&Contents> {
    node?.contents()
}

/// Only a line feed ends a line, as for git.
pub fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

pub fn compare<'a>(old: &[&'a [u8]], new: &[&'a [u8]]) -> TextDiff<'a, 'a, [u8]> {
    TextDiff::configure()
        .timeout(MAX_SEARCH_TIME)
        .diff_slices(old, new)
}

/// The numbers of lines added and removed.
pub fn count(blobs: &Blobs, old: Option<&Node>, new: Option<&Node>) -> io::Result<(u64, u64)> {
    if contents(old) == contents(new) {
        return Ok((0, 0));
    }
    let are_both_files = contents(old).is_some() && contents(new).is_some();
    if are_both_files && let Some(texts) = TextPair::read(blobs, old, new)? {
        return Ok(count_changed(&texts));
    }
    Ok((line_count(new), line_count(old)))
}

fn count_changed(texts: &TextPair) -> (u64, u64) {
    let old = split(&texts.old);
    let new = split(&texts.new);
    let unchanged: usize = compare(&old, &new)
        .ops()
        .iter()
        .filter(|op| op.tag() == DiffTag::Equal)
        .map(|op| op.old_range().len())
        .sum();
    let added = new.len() - unchanged;
    let removed = old.len() - unchanged;
    (added as u64, removed as u64)
}
