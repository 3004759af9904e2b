//! What git tracked and ignored at the start. `.gitignore` files count even where there is no repository.

use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::survey::git::{Index, Repository, UserSettings};
use crate::survey::walk::Note;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use std::collections::HashMap;
use std::sync::Arc;

/// A name that only a bare `*` would match.
const UNLIKELY_NAME: &[u8] = b"\x01";

pub(in crate::survey) struct GitRules {
    /// The ignore files of each folder, the weightiest last.
    ignore_files: HashMap<RelPath, Vec<IgnoreFile>>,
    /// The index of each work tree.
    indexes: HashMap<RelPath, Arc<Index>>,
}

struct IgnoreFile {
    folder: RelPath,
    patterns: Vec<Pattern>,
    /// The file has no say at or below these, because it ignores a scope there and the user's scope wins.
    overruled: Vec<RelPath>,
}

impl GitRules {
    pub fn read(
        scope: &[RelPath],
        notes: &[(RelPath, Note)],
        repositories: &[Repository],
        settings: &UserSettings,
        project: &mut Tree,
    ) -> Self {
        let mut rules = Self {
            ignore_files: HashMap::new(),
            indexes: HashMap::new(),
        };
        for repository in repositories {
            let work_tree = &repository.work_tree;
            rules
                .indexes
                .insert(work_tree.clone(), repository.index.clone());
            for bytes in settings.excludes_of(repository) {
                rules.add(IgnoreFile::parse(work_tree.clone(), &bytes, scope));
            }
        }
        for (path, note) in notes {
            if matches!(note, Note::IgnoreFile)
                && let Ok(bytes) = project.read(path, MAX_CONFIG_BYTES)
            {
                rules.add(IgnoreFile::parse(path.parent(), &bytes, scope));
            }
        }
        rules
    }

    fn add(&mut self, file: IgnoreFile) {
        if !file.patterns.is_empty() {
            let files = self.ignore_files.entry(file.folder.clone()).or_default();
            files.push(file);
        }
    }

    pub fn ignores_nothing(&self) -> bool {
        self.ignore_files.is_empty()
    }

    /// Whether a rule ignores `path` itself. The nearest file that has a say decides.
    pub fn ignores(&self, path: &RelPath, is_folder: bool) -> bool {
        if self.ignores_nothing() {
            return false;
        }
        for folder in path.ancestors().skip(1) {
            let files = self.ignore_files.get(&folder).into_iter().flatten();
            for file in files.rev() {
                if let Some(is_ignored) = file.ruling(path, is_folder)
                    && !path.is_in_any(&file.overruled)
                {
                    return is_ignored;
                }
            }
            // The rules of one repository do not reach into another.
            if self.indexes.contains_key(&folder) {
                break;
            }
        }
        false
    }

    /// Whether `path` is tracked, or is a folder that holds something tracked.
    pub fn tracks(&self, path: &RelPath) -> bool {
        self.indexes.iter().any(|(work_tree, index)| {
            let inside = path.strip(work_tree);
            inside.is_some_and(|inside| index.covers(inside.bytes()))
        })
    }
}

impl IgnoreFile {
    fn parse(folder: RelPath, bytes: &[u8], scopes: &[RelPath]) -> Self {
        // Git itself has no precious files, which gix would mark with a `$`.
        let lines = gix_ignore::parse(bytes, false);
        let mut file = Self {
            folder,
            patterns: lines.map(|(pattern, _, _)| pattern).collect(),
            overruled: Vec::new(),
        };
        file.overruled = scopes
            .iter()
            .filter(|scope| !scope.is_root())
            .filter_map(|scope| file.ignored_at_or_above(scope))
            .collect();
        file
    }

    /// The topmost path by which this file ignores all of `scope`.
    fn ignored_at_or_above(&self, scope: &RelPath) -> Option<RelPath> {
        let ignores = |path: &RelPath, is_folder| self.ruling(path, is_folder) == Some(true);
        if let Some(folder) = scope.descent().find(|step| ignores(step, true)) {
            return Some(folder);
        }
        // `dir/*` does not name `dir`, and ignores all that it holds.
        ignores(&scope.join(UNLIKELY_NAME), false).then(|| scope.clone())
    }

    /// Whether this file ignores `path` or takes it back with a `!`. `None` if no rule names it.
    fn ruling(&self, path: &RelPath, is_folder: bool) -> Option<bool> {
        let inside = path
            .strip(&self.folder)
            .filter(|inside| !inside.is_root())?;
        let inside = inside.bytes();
        let name_start = memchr::memrchr(b'/', inside).map(|slash| slash + 1);
        let last_match = self.patterns.iter().rfind(|pattern| {
            pattern.matches_repo_relative_path(
                inside.into(),
                name_start,
                Some(is_folder),
                Case::Sensitive,
                wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
            )
        })?;
        Some(!last_match.is_negative())
    }
}
