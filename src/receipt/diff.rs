//! A change set as a patch that `git apply` accepts.

use super::changes::renames;
use crate::base::path::RelPath;
use crate::base::{file, text};
use crate::model::{Blobs, ChangeSet, Node};
use sha1::{Digest, Sha1};
use similar::{ChangeTag, TextDiff};
use std::collections::HashSet;
use std::io::{self, Write};
use std::time::Duration;

/// A larger file is treated as binary, which keeps the memory for a diff bounded.
const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_LINES: u64 = 200_000;

/// What a line of a patch is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Line {
    Header,
    Hunk,
    Context,
    Added,
    Removed,
}

/// Takes each line of a patch, without its end.
pub type Sink<'a> = dyn FnMut(Line, &[u8]) -> io::Result<()> + 'a;

type Side<'a> = Option<(&'a RelPath, &'a Node)>;

fn texts(
    blobs: &Blobs,
    old: Option<&Node>,
    new: Option<&Node>,
) -> io::Result<Option<(Vec<u8>, Vec<u8>)>> {
    if [old, new]
        .into_iter()
        .flatten()
        .filter_map(Node::contents)
        .any(|contents| contents.lines > Some(MAX_LINES))
    {
        return Ok(None);
    }
    Ok(blobs
        .text(old, MAX_TEXT_BYTES)?
        .zip(blobs.text(new, MAX_TEXT_BYTES)?))
}

/// Only a line feed ends a line, as for git.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

fn compare<'a>(old: &[&'a [u8]], new: &[&'a [u8]]) -> TextDiff<'a, 'a, [u8]> {
    // Past the deadline the diff is still right, only longer.
    TextDiff::configure()
        .timeout(Duration::from_millis(500))
        .diff_slices(old, new)
}

/// Lines added and removed.
pub fn count(blobs: &Blobs, old: Option<&Node>, new: Option<&Node>) -> io::Result<(u64, u64)> {
    let (old_file, new_file) = (old.and_then(Node::contents), new.and_then(Node::contents));
    if old_file == new_file {
        return Ok((0, 0));
    }
    let Some((old, new)) = (if old_file.and(new_file).is_some() {
        texts(blobs, old, new)?
    } else {
        None
    }) else {
        return Ok((
            new_file.and_then(|file| file.lines).unwrap_or(0),
            old_file.and_then(|file| file.lines).unwrap_or(0),
        ));
    };
    let (old, new) = (lines(&old), lines(&new));
    let same: usize = compare(&old, &new)
        .ops()
        .iter()
        .filter(|op| op.tag() == similar::DiffTag::Equal)
        .map(|op| op.old_range().len())
        .sum();
    Ok(((new.len() - same) as u64, (old.len() - same) as u64))
}

/// Writes the patch. Returns the changes that a patch cannot hold: empty folders, and modes but for the executable bit.
pub fn write(
    changes: &ChangeSet,
    blobs: &Blobs,
    binary: bool,
    sink: &mut Sink,
) -> io::Result<Vec<RelPath>> {
    let renames = renames(changes, blobs)?;
    let moved: HashSet<_> = renames.values().map(|old| &old.path).collect();
    let (mut patch, mut left_out) = (
        Patch {
            blobs,
            binary,
            sink,
        },
        Vec::new(),
    );
    for (index, change) in changes
        .iter()
        .enumerate()
        .filter(|(_, change)| !moved.contains(&change.path))
    {
        let source = renames.get(&change.path).copied().unwrap_or(change);
        let old = source
            .before
            .as_ref()
            .filter(|node| !node.is_folder())
            .map(|node| (&source.path, node));
        let new = change
            .after
            .as_ref()
            .filter(|node| !node.is_folder())
            .map(|node| (&change.path, node));
        let essence =
            |side: Side<'_>| side.map(|(path, node)| (path.clone(), git_mode(node), node.hash()));
        match (old, new) {
            (None, None)
                if changes.has_below(index) && change.was_folder() != change.is_folder() => {}
            _ if essence(old) == essence(new) => left_out.push(change.path.clone()),
            (Some((_, a)), Some((_, b))) if a.contents().is_some() != b.contents().is_some() => {
                patch.file(old, None).and_then(|()| patch.file(None, new))?
            }
            _ => patch.file(old, new)?,
        }
    }
    Ok(left_out)
}

fn git_mode(node: &Node) -> &'static str {
    match node.mode() {
        None => "120000",
        Some(mode) if mode & 0o100 != 0 => "100755",
        Some(_) => "100644",
    }
}

fn git_name(prefix: &str, path: &RelPath) -> String {
    let bytes = [prefix.as_bytes(), path.bytes()].concat();
    let quoted = text::quote(&bytes);
    // A space would leave git to guess where the first name of a header ends.
    if quoted.len() == bytes.len() + 2 && !bytes.contains(&b' ') {
        quoted.trim_matches('"').to_owned()
    } else {
        quoted
    }
}

struct Patch<'a, 'b> {
    blobs: &'a Blobs,
    binary: bool,
    sink: &'a mut Sink<'b>,
}

impl Patch<'_, '_> {
    fn header(&mut self, line: String) -> io::Result<()> {
        (self.sink)(Line::Header, line.as_bytes())
    }

    fn file(&mut self, old: Side, new: Side) -> io::Result<()> {
        let Some(((from, _), (to, _))) = old.or(new).zip(new.or(old)) else {
            return Ok(());
        };
        let (old, new) = (old.map(|(_, node)| node), new.map(|(_, node)| node));
        self.header(format!(
            "diff --git {} {}",
            git_name("a/", from),
            git_name("b/", to)
        ))?;
        match (old.map(git_mode), new.map(git_mode)) {
            (None, Some(mode)) => self.header(format!("new file mode {mode}"))?,
            (Some(mode), None) => self.header(format!("deleted file mode {mode}"))?,
            (Some(old), Some(new)) if old != new => self
                .header(format!("old mode {old}"))
                .and_then(|()| self.header(format!("new mode {new}")))?,
            _ => {}
        }
        if from != to {
            self.header(format!("rename from {}", git_name("", from)))?;
            self.header(format!("rename to {}", git_name("", to)))?;
        }
        if old.and_then(Node::hash) == new.and_then(Node::hash) {
            return Ok(());
        }
        let name = |prefix, path, node: Option<&Node>| {
            node.map_or("/dev/null".to_owned(), |_| git_name(prefix, path))
        };
        let (from, to) = (name("a/", from, old), name("b/", to, new));
        let texts = texts(self.blobs, old, new)?;
        if texts.is_some() || self.binary {
            let unchanged_mode = old
                .map(git_mode)
                .filter(|mode| Some(*mode) == new.map(git_mode))
                .map(|mode| format!(" {mode}"));
            let length = if texts.is_some() { 7 } else { 40 };
            self.header(format!(
                "index {:.length$}..{:.length$}{}",
                self.git_id(old)?,
                self.git_id(new)?,
                unchanged_mode.unwrap_or_default()
            ))?;
        }
        match texts {
            Some((old, new)) if old.is_empty() && new.is_empty() => Ok(()),
            Some((old, new)) => {
                self.header(format!("--- {from}"))?;
                self.header(format!("+++ {to}"))?;
                self.hunks(&lines(&old), &lines(&new))
            }
            None if self.binary => self
                .header("GIT binary patch".into())
                .and_then(|()| self.literal(new)),
            None => self.header(format!("Binary files {from} and {to} differ")),
        }
    }

    fn hunks(&mut self, old: &[&[u8]], new: &[&[u8]]) -> io::Result<()> {
        let diff = compare(old, new);
        for ops in diff.grouped_ops(3) {
            (self.sink)(
                Line::Hunk,
                similar::udiff::UnifiedHunkHeader::new(&ops)
                    .to_string()
                    .as_bytes(),
            )?;
            for change in ops.iter().flat_map(|op| diff.iter_changes(op)) {
                let (kind, sign) = match change.tag() {
                    ChangeTag::Equal => (Line::Context, b" "),
                    ChangeTag::Insert => (Line::Added, b"+"),
                    ChangeTag::Delete => (Line::Removed, b"-"),
                };
                let whole = change.value().strip_suffix(b"\n");
                (self.sink)(kind, &[sign, whole.unwrap_or(change.value())].concat())?;
                if whole.is_none() {
                    (self.sink)(Line::Context, b"\\ No newline at end of file")?;
                }
            }
        }
        Ok(())
    }

    fn git_id(&self, node: Option<&Node>) -> io::Result<String> {
        let mut hasher = Sha1::new();
        match node {
            Some(Node::File { contents, blob, .. }) => {
                hasher.update(format!("blob {}\0", contents.size));
                file::hash_with(&self.blobs.file(*blob)?, |piece| hasher.update(piece))?;
            }
            Some(Node::Link { target }) => hasher.update(
                [
                    format!("blob {}\0", target.as_os_str().len()).as_bytes(),
                    crate::base::path::bytes(target),
                ]
                .concat(),
            ),
            _ => return Ok("0".repeat(40)),
        }
        Ok(hasher
            .finalize()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect())
    }

    /// The whole new file, deflated and in git's base 85.
    fn literal(&mut self, node: Option<&Node>) -> io::Result<()> {
        self.header(format!(
            "literal {}",
            node.and_then(Node::contents)
                .map_or(0, |contents| contents.size)
        ))?;
        let mut deflate = flate2::write::ZlibEncoder::new(
            Base85 {
                sink: self.sink,
                pending: Vec::new(),
            },
            flate2::Compression::fast(),
        );
        if let Some(Node::File { blob, .. }) = node {
            io::copy(&mut self.blobs.file(*blob)?, &mut deflate)?;
        }
        deflate.finish()?.line()?;
        (self.sink)(Line::Context, b"")
    }
}

struct Base85<'a, 'b> {
    sink: &'a mut Sink<'b>,
    pending: Vec<u8>,
}

impl Base85<'_, '_> {
    const BYTES_IN_A_LINE: usize = 52;

    fn line(&mut self) -> io::Result<()> {
        const DIGITS: &[u8; 85] =
            b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
        if self.pending.is_empty() {
            return Ok(());
        }
        // The first character gives the length: A for 1 byte, on to z for 52.
        let mut line = vec![DIGITS[9 + self.pending.len()]];
        self.pending
            .resize(self.pending.len().next_multiple_of(4), 0);
        for group in std::mem::take(&mut self.pending).as_chunks().0 {
            line.extend((0..5).rev().map(|place| {
                DIGITS[(u32::from_be_bytes(*group) / 85u32.pow(place) % 85) as usize]
            }));
        }
        (self.sink)(Line::Context, &line)
    }
}

impl Write for Base85<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() == Self::BYTES_IN_A_LINE {
            self.line()?;
        }
        let taken = bytes.len().min(Self::BYTES_IN_A_LINE - self.pending.len());
        self.pending.extend(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
