//! What the project's own `.gitignore` files ignored at the start. They are read as plain files, git or no git.

use crate::base::path::RelPath;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::sync::OnceLock;

pub struct Ignored<'a> {
    scope: &'a [RelPath],
    /// Sorted by folder.
    files: Vec<File>,
}

struct File {
    folder: RelPath,
    text: String,
    /// Its matcher, and the paths below which it has no say because it ignores a scope there.
    compiled: OnceLock<(Gitignore, Vec<RelPath>)>,
}

impl<'a> Ignored<'a> {
    pub fn new(scope: &'a [RelPath], files: impl Iterator<Item = (RelPath, String)>) -> Self {
        let mut files: Vec<_> = files
            .map(|(folder, text)| File {
                folder,
                text,
                compiled: OnceLock::new(),
            })
            .collect();
        files.sort_by(|a, b| a.folder.cmp(&b.folder));
        Self { scope, files }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Whether a rule names `path` itself. The nearest file that has a say decides.
    pub fn names(&self, path: &RelPath, is_folder: bool) -> bool {
        let mut above = self
            .files
            .iter()
            .rev()
            .filter(|file| path.is_below(&file.folder));
        let decision = above.find_map(|file| {
            let (matcher, overruled) = file.compiled.get_or_init(|| file.compile(self.scope));
            file.says(matcher, path, is_folder)
                .filter(|_| !path.is_in_any(overruled))
        });
        decision.unwrap_or(false)
    }
}

impl File {
    fn compile(&self, scope: &[RelPath]) -> (Gitignore, Vec<RelPath>) {
        let mut builder = GitignoreBuilder::new(".");
        // Git skips a byte-order mark, and a line that is no pattern.
        self.text
            .trim_start_matches('\u{feff}')
            .lines()
            .for_each(|line| _ = builder.add_line(None, line));
        let matcher = builder.build().unwrap_or_else(|_| Gitignore::empty());
        let ignores =
            |path: &RelPath, is_folder| self.says(&matcher, path, is_folder) == Some(true);
        let overruled = scope
            .iter()
            .filter(|scope| !scope.is_root())
            .filter_map(|scope| {
                // `dir/*` does not name `dir`, and ignores it all the same.
                scope
                    .descent()
                    .find(|step| ignores(step, true))
                    .or_else(|| ignores(&scope.join(b"\x01"), false).then(|| scope.clone()))
            });
        let overruled = overruled.collect();
        (matcher, overruled)
    }

    fn says(&self, matcher: &Gitignore, path: &RelPath, is_folder: bool) -> Option<bool> {
        let inside = path
            .strip(&self.folder)
            .filter(|inside| !inside.is_root())?;
        let matched = matcher.matched(inside.as_path(), is_folder);
        (!matched.is_none()).then(|| matched.is_ignore())
    }
}
