//! What the project's own `.gitignore` files ignored at the start. They are read as plain files, git or no git.

use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::survey::walk::Note;
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::sync::OnceLock;

/// A name that only a bare `*` would match.
const UNLIKELY_NAME: &[u8] = b"\x01";

pub(super) struct Ignored<'a> {
    scope: &'a [RelPath],
    /// Sorted by folder.
    files: Vec<IgnoreFile>,
}

struct IgnoreFile {
    folder: RelPath,
    text: String,
    /// Compiled at the first question about a path below `folder`.
    rules: OnceLock<IgnoreRules>,
}

struct IgnoreRules {
    matcher: Gitignore,
    /// The file has no say at or below these, because it ignores a scope there and the user's scope wins.
    overruled: Vec<RelPath>,
}

impl<'a> Ignored<'a> {
    pub fn read(scope: &'a [RelPath], notes: &[(RelPath, Note)], project: &mut Tree) -> Self {
        let mut files = Vec::new();
        for (path, note) in notes {
            if matches!(note, Note::IgnoreFile)
                && let Ok(bytes) = project.read(path, MAX_CONFIG_BYTES)
            {
                files.push(IgnoreFile {
                    folder: path.parent(),
                    text: String::from_utf8_lossy(&bytes).into_owned(),
                    rules: OnceLock::new(),
                });
            }
        }
        files.sort_by(|a, b| a.folder.cmp(&b.folder));
        Self { scope, files }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Whether a rule ignores `path` itself. The nearest file that has a say decides.
    pub fn names(&self, path: &RelPath, is_folder: bool) -> bool {
        let above = self.files.iter().filter(|file| path.is_below(&file.folder));
        for file in above.rev() {
            let rules = file.rules.get_or_init(|| file.compile(self.scope));
            if let Some(is_ignored) = file.ruling(&rules.matcher, path, is_folder)
                && !path.is_in_any(&rules.overruled)
            {
                return is_ignored;
            }
        }
        false
    }
}

impl IgnoreFile {
    fn compile(&self, scopes: &[RelPath]) -> IgnoreRules {
        let mut builder = GitignoreBuilder::new(".");
        // Git skips a byte-order mark, and a line that is no pattern.
        for line in self.text.trim_start_matches('\u{feff}').lines() {
            _ = builder.add_line(None, line);
        }
        let matcher = builder.build().unwrap_or_else(|_| Gitignore::empty());
        let overruled = scopes
            .iter()
            .filter(|scope| !scope.is_root())
            .filter_map(|scope| self.ignored_at_or_above(&matcher, scope))
            .collect();
        IgnoreRules { matcher, overruled }
    }

    /// The topmost path by which this file ignores all of `scope`.
    fn ignored_at_or_above(&self, matcher: &Gitignore, scope: &RelPath) -> Option<RelPath> {
        let ignores =
            |path: &RelPath, is_folder| self.ruling(matcher, path, is_folder) == Some(true);
        if let Some(folder) = scope.descent().find(|step| ignores(step, true)) {
            return Some(folder);
        }
        // `dir/*` does not name `dir`, and ignores all that it holds.
        ignores(&scope.join(UNLIKELY_NAME), false).then(|| scope.clone())
    }

    /// Whether this file ignores `path` or takes it back with a `!`. `None` if no rule names it.
    fn ruling(&self, matcher: &Gitignore, path: &RelPath, is_folder: bool) -> Option<bool> {
        let inside = path
            .strip(&self.folder)
            .filter(|inside| !inside.is_root())?;
        match matcher.matched(inside.as_path(), is_folder) {
            Match::Ignore(_) => Some(true),
            Match::Whitelist(_) => Some(false),
            Match::None => None,
        }
    }
}
