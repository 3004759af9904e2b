//! The part of a patch for one file or link, in git's format.

use super::base85::Base85Lines;
use super::lines::{self, TextPair};
use super::{BinaryFiles, LineKind, PatchForm, Sink};
use crate::base::path::RelPath;
use crate::base::text;
use crate::model::{Blobs, Node};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_hash::Kind as HashKind;
use similar::ChangeTag;
use similar::udiff::UnifiedHunkHeader;
use std::io;

const CONTEXT_LINES: usize = 3;
const SHORT_ID_LENGTH: usize = 7;

/// A file or a link, before or after a change.
#[derive(Clone, Copy)]
pub struct FileVersion<'a> {
    path: &'a RelPath,
    node: &'a Node,
}

impl<'a> FileVersion<'a> {
    /// `None` for a folder too, which git does not track.
    pub fn of(path: &'a RelPath, node: Option<&'a Node>) -> Option<Self> {
        let node = node.filter(|node| !node.is_folder())?;
        Some(Self { path, node })
    }

    pub fn is_link(self) -> bool {
        matches!(self.node, Node::Link { .. })
    }

    pub fn is_same_to_git(self, other: Self) -> bool {
        self.path == other.path
            && git_mode(self.node) == git_mode(other.node)
            && self.node.hash() == other.node.hash()
    }
}

pub struct PatchWriter<'a, 'b> {
    pub blobs: &'a Blobs,
    pub form: &'a PatchForm,
    pub sink: &'a mut Sink<'b>,
}

impl PatchWriter<'_, '_> {
    pub fn write_file(
        &mut self,
        old: Option<FileVersion>,
        new: Option<FileVersion>,
    ) -> io::Result<()> {
        // The first line names both sides, even for a file that is added or deleted.
        let (from, to) = match (old, new) {
            (Some(old), Some(new)) => (old.path, new.path),
            (Some(only), None) | (None, Some(only)) => (only.path, only.path),
            (None, None) => return Ok(()),
        };
        let [from, to] = &[from, to].map(|path| self.form.top_to_root.join(path.bytes()));
        let from_name = git_name("a/", from);
        let to_name = git_name("b/", to);
        self.header(&format!("diff --git {from_name} {to_name}"))?;

        let old = old.map(|version| version.node);
        let new = new.map(|version| version.node);
        self.write_modes(old, new)?;
        if from != to {
            self.header(&format!("rename from {}", git_name("", from)))?;
            self.header(&format!("rename to {}", git_name("", to)))?;
        }
        if old.and_then(Node::hash) == new.and_then(Node::hash) {
            return Ok(());
        }

        let old_label = if old.is_some() {
            &from_name
        } else {
            "/dev/null"
        };
        let new_label = if new.is_some() { &to_name } else { "/dev/null" };
        if let Some(texts) = TextPair::read(self.blobs, old, new)? {
            self.write_index(old, new, SHORT_ID_LENGTH)?;
            self.write_text(&texts, old_label, new_label)
        } else if self.form.binary_files == BinaryFiles::WithContents {
            // `git apply` takes a binary patch only with whole ids.
            self.write_index(old, new, self.form.hash.len_in_hex())?;
            self.write_binary(new)
        } else {
            self.header(&format!("Binary files {old_label} and {new_label} differ"))
        }
    }

    fn header(&mut self, line: &str) -> io::Result<()> {
        (self.sink)(LineKind::Header, line.as_bytes())
    }

    fn write_modes(&mut self, old: Option<&Node>, new: Option<&Node>) -> io::Result<()> {
        match (old.map(git_mode), new.map(git_mode)) {
            (None, Some(mode)) => self.header(&format!("new file mode {mode}")),
            (Some(mode), None) => self.header(&format!("deleted file mode {mode}")),
            (Some(old), Some(new)) if old != new => {
                self.header(&format!("old mode {old}"))?;
                self.header(&format!("new mode {new}"))
            }
            _ => Ok(()),
        }
    }

    fn write_index(
        &mut self,
        old: Option<&Node>,
        new: Option<&Node>,
        id_length: usize,
    ) -> io::Result<()> {
        let old_id = git_id(self.blobs, old, self.form.hash)?;
        let new_id = git_id(self.blobs, new, self.form.hash)?;
        let mut line = format!("index {old_id:.id_length$}..{new_id:.id_length$}");
        if let (Some(old), Some(new)) = (old, new)
            && git_mode(old) == git_mode(new)
        {
            line += &format!(" {}", git_mode(new));
        }
        self.header(&line)
    }

    fn write_text(&mut self, texts: &TextPair, old_label: &str, new_label: &str) -> io::Result<()> {
        // An empty file that comes or goes has no hunk.
        if texts.old.is_empty() && texts.new.is_empty() {
            return Ok(());
        }
        self.header(&format!("--- {old_label}"))?;
        self.header(&format!("+++ {new_label}"))?;
        let old = lines::split(&texts.old);
        let new = lines::split(&texts.new);
        let diff = lines::compare(&old, &new);
        for hunk in diff.grouped_ops(CONTEXT_LINES) {
            let header = UnifiedHunkHeader::new(&hunk).to_string();
            (self.sink)(LineKind::Hunk, header.as_bytes())?;
            for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
                self.write_hunk_line(change.tag(), change.value())?;
            }
        }
        Ok(())
    }

    fn write_hunk_line(&mut self, tag: ChangeTag, line: &[u8]) -> io::Result<()> {
        let (kind, sign) = match tag {
            ChangeTag::Equal => (LineKind::Context, b" "),
            ChangeTag::Insert => (LineKind::Added, b"+"),
            ChangeTag::Delete => (LineKind::Removed, b"-"),
        };
        let without_end = line.strip_suffix(b"\n").unwrap_or(line);
        (self.sink)(kind, &[sign, without_end].concat())?;
        if !line.ends_with(b"\n") {
            (self.sink)(LineKind::Context, b"\\ No newline at end of file")?;
        }
        Ok(())
    }

    /// Writes the whole new file, deflated and in git's base 85.
    fn write_binary(&mut self, new: Option<&Node>) -> io::Result<()> {
        let contents = new.and_then(Node::contents);
        let size = contents.map_or(0, |contents| contents.size);
        self.header("GIT binary patch")?;
        self.header(&format!("literal {size}"))?;
        let mut deflater = ZlibEncoder::new(Base85Lines::new(self.sink), Compression::fast());
        if let Some(Node::File { blob, .. }) = new {
            io::copy(&mut self.blobs.file(*blob)?, &mut deflater)?;
        }
        deflater.finish()?.end_line()?;
        (self.sink)(LineKind::Context, b"")
    }
}

/// Git knows only links, executable files and other files.
fn git_mode(node: &Node) -> &'static str {
    match node.mode() {
        None => "120000",
        Some(mode) if mode & libc::S_IXUSR != 0 => "100755",
        Some(_) => "100644",
    }
}

/// A path for a header, in quotes only if it needs them.
fn git_name(prefix: &str, path: &RelPath) -> String {
    let bytes = [prefix.as_bytes(), path.bytes()].concat();
    let quoted = text::quote(&bytes);
    let has_escapes = quoted.len() != bytes.len() + "\"\"".len();
    // A bare space would leave git to guess where the first name of a header ends.
    if has_escapes || bytes.contains(&b' ') {
        quoted
    } else {
        quoted.trim_matches('"').to_owned()
    }
}

/// The id that git gives to these contents, or zeroes for none.
fn git_id(blobs: &Blobs, node: Option<&Node>, hash: HashKind) -> io::Result<String> {
    let id = match node {
        Some(node) => blobs.git_id(node, hash)?,
        None => hash.null(),
    };
    Ok(id.to_string())
}
