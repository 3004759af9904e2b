//! What git tracked and ignored at the start. `.gitignore` files count even where there is no repository.

use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::survey::git::{Enclosing, Index, Repository, UserSettings};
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
    /// The index of a repository whose top lies above the project, and the way from there down to the root.
    enclosing: Option<(Arc<Index>, RelPath)>,
}

struct IgnoreFile {
    folder: RelPath,
    /// For a file above the project, the way from its folder down to the root.
    way_down: RelPath,
    patterns: Vec<Pattern>,
    /// The file has no say at or below these, because it ignores a scope there and the user's scope wins.
    overruled: Vec<RelPath>,
}

impl GitRules {
    pub fn read(
        scope: &[RelPath],
        notes: &[(RelPath, Note)],
        repositories: &[Repository],
        enclosing: Option<&Enclosing>,
        settings: &UserSettings,
        project: &mut Tree,
    ) -> Self {
        let mut rules = Self::none();
        if !repositories
            .iter()
            .any(|repository| repository.work_tree.is_root())
        {
            rules.add_from_above(enclosing, settings, scope);
        }
        for repository in repositories {
            let work_tree = &repository.work_tree;
            rules
                .indexes
                .insert(work_tree.clone(), repository.index.clone());
            for bytes in settings.excludes_of(repository) {
                rules.add(IgnoreFile::parse(
                    work_tree.clone(),
                    RelPath::ROOT,
                    &bytes,
                    scope,
                ));
            }
        }
        for (path, note) in notes {
            if matches!(note, Note::IgnoreFile)
                && let Ok(bytes) = project.read(path, MAX_CONFIG_BYTES)
            {
                rules.add(IgnoreFile::parse(
                    path.parent(),
                    RelPath::ROOT,
                    &bytes,
                    scope,
                ));
            }
        }
        rules
    }

    /// Adds the rules that hold for a root which is not the top of a repository.
    fn add_from_above(
        &mut self,
        enclosing: Option<&Enclosing>,
        settings: &UserSettings,
        scope: &[RelPath],
    ) {
        let Some(Enclosing {
            repository,
            root,
            ignore_files,
        }) = enclosing
        else {
            self.add(IgnoreFile::parse(
                RelPath::ROOT,
                RelPath::ROOT,
                &settings.ignore,
                scope,
            ));
            return;
        };
        self.enclosing = Some((repository.index.clone(), root.clone()));
        for bytes in settings.excludes_of(repository) {
            self.add(IgnoreFile::parse(
                RelPath::ROOT,
                root.clone(),
                &bytes,
                scope,
            ));
        }
        for (way_down, bytes) in ignore_files {
            self.add(IgnoreFile::parse(
                RelPath::ROOT,
                way_down.clone(),
                bytes,
                scope,
            ));
        }
    }

    /// For a folder outside the project, whose `.gitignore` files are added as a walk comes to them.
    pub fn none() -> Self {
        Self {
            ignore_files: HashMap::new(),
            indexes: HashMap::new(),
            enclosing: None,
        }
    }

    pub fn add_file_in(&mut self, folder: &RelPath, tree: &mut Tree) {
        if let Ok(bytes) = tree.read(&folder.join(b".gitignore"), MAX_CONFIG_BYTES) {
            self.add(IgnoreFile::parse(
                folder.clone(),
                RelPath::ROOT,
                &bytes,
                &[],
            ));
        }
    }

    /// Whether a rule ignores `path`, or a folder above it.
    pub fn ignores_at_or_above(&self, path: &RelPath, is_folder: bool) -> bool {
        !self.ignores_nothing()
            && path
                .descent()
                .any(|step| self.ignores(&step, is_folder || step != *path))
    }

    fn add(&mut self, file: IgnoreFile) {
        // A file above the project that ignores all of it, as a `*` does, says nothing about any one part.
        let ignores_project = !file.way_down.is_root()
            && file.ruling(&RelPath::ROOT.join(UNLIKELY_NAME), false) == Some(true);
        if !file.patterns.is_empty() && !ignores_project {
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
        if let Some((index, root)) = &self.enclosing
            && index.covers(root.join(path.bytes()).bytes())
        {
            return true;
        }
        self.indexes.iter().any(|(work_tree, index)| {
            let inside = path.strip(work_tree);
            inside.is_some_and(|inside| index.covers(inside.bytes()))
        })
    }
}

impl IgnoreFile {
    fn parse(folder: RelPath, way_down: RelPath, bytes: &[u8], scopes: &[RelPath]) -> Self {
        // Git itself has no precious files, which gix would mark with a `$`.
        let lines = gix_ignore::parse(bytes, false);
        let mut file = Self {
            folder,
            way_down,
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
        let inside = self.way_down.join(inside.bytes());
        let mut patterns = self.patterns.iter();
        let last_match = patterns.rfind(|pattern| matches_pattern(pattern, &inside, is_folder))?;
        Some(!last_match.is_negative())
    }
}

/// The first of `paths` that an ignore file in `folder` lets go of when its text changes from `old` to `new`.
pub fn first_unignored<'p>(
    folder: &RelPath,
    old: &[u8],
    new: &[u8],
    mut paths: impl Iterator<Item = &'p RelPath>,
) -> Option<&'p RelPath> {
    let [old, new] =
        [old, new].map(|bytes| IgnoreFile::parse(folder.clone(), RelPath::ROOT, bytes, &[]));
    // A rule for folders alone is taken to apply to a file too, in both versions alike.
    let ignores = |file: &IgnoreFile, path: &RelPath| {
        path.descent()
            .any(|step| file.ruling(&step, true) == Some(true))
    };
    let takes_back = |file: &IgnoreFile, path: &RelPath| file.ruling(path, true) == Some(false);
    paths.find(|path| {
        (ignores(&old, path) && !ignores(&new, path))
            || (takes_back(&new, path) && !takes_back(&old, path))
    })
}

/// `inside` is relative to the folder of the file that has the pattern.
pub(super) fn matches_pattern(pattern: &Pattern, inside: &RelPath, is_folder: bool) -> bool {
    let inside = inside.bytes();
    let name_start = memchr::memrchr(b'/', inside).map(|slash| slash + 1);
    pattern.matches_repo_relative_path(
        inside.into(),
        name_start,
        Some(is_folder),
        Case::Sensitive,
        wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
    )
}
