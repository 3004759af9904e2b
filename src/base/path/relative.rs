//! Paths that are known to stay inside the project.

use crate::base::text;
use std::cmp::Ordering;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// A path inside the project: relative, with no empty, `.` or `..` component. The root is the empty path.
///
/// Paths sort by component, so a folder is followed directly by everything below it.
#[derive(Clone, Default, PartialEq, Eq, Hash, schemars::JsonSchema)]
#[schemars(with = "String")]
pub struct RelPath(Vec<u8>);

impl RelPath {
    pub const ROOT: Self = Self(Vec::new());

    /// Accepts `.` for the root, and plain names joined by single slashes.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes == b"." {
            return Some(Self::ROOT);
        }
        let is_plain = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
        let mut names = bytes.split(|&byte| byte == b'/');
        names.all(is_plain).then(|| Self(bytes.to_vec()))
    }

    /// Where `path` lies below `root`, if it does. Neither may hold a `..`.
    pub fn within(root: &Path, path: &Path) -> Option<Self> {
        let mut names = Vec::new();
        for component in path.strip_prefix(root).ok()?.components() {
            let Component::Normal(name) = component else {
                return None;
            };
            names.push(name.as_bytes());
        }
        Some(Self(names.join(&b'/')))
    }

    /// `name` is a folder entry's name, or a path that `parse` accepts.
    #[must_use]
    pub fn join(&self, name: &[u8]) -> Self {
        debug_assert!(name.is_empty() || Self::parse(name).is_some());
        if self.is_root() || name.is_empty() {
            Self([&self.0, name].concat())
        } else {
            Self([&self.0, &b"/"[..], name].concat())
        }
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The path's bytes, of which the root has none.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The bytes of the parent's path and of the name.
    pub fn split(&self) -> (&[u8], &[u8]) {
        match memchr::memrchr(b'/', &self.0) {
            Some(slash) => (&self.0[..slash], &self.0[slash + 1..]),
            None => (&[], &self.0),
        }
    }

    /// The last component.
    pub fn name(&self) -> &[u8] {
        let (_, name) = self.split();
        name
    }

    /// The root is its own parent.
    #[must_use]
    pub fn parent(&self) -> Self {
        let (parent, _) = self.split();
        Self(parent.to_vec())
    }

    pub fn components(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty())
    }

    /// Every path from the root's child down to this one: `a`, `a/b`, `a/b/c`.
    pub fn descent(&self) -> impl DoubleEndedIterator<Item = Self> {
        let slashes = memchr::memchr_iter(b'/', &self.0);
        let own_end = (!self.is_root()).then_some(self.0.len());
        let ends = slashes.chain(own_end);
        ends.map(|end| Self(self.0[..end].to_vec()))
    }

    /// This path, then each folder above it, the root last.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.descent().rev().chain([Self::ROOT])
    }

    /// Whether this is `other` or lies below it.
    pub fn starts_with(&self, other: &Self) -> bool {
        if other.is_root() {
            return true;
        }
        let rest = self.0.strip_prefix(other.bytes());
        rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
    }

    /// Whether this lies below `other`, and is not `other` itself.
    pub fn is_below(&self, other: &Self) -> bool {
        self.0.len() > other.0.len() && self.starts_with(other)
    }

    /// Whether this is one of `others` or lies below one.
    pub fn is_in_any<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> bool {
        others.into_iter().any(|other| self.starts_with(other))
    }

    /// Whether the last components are those of `tail`.
    pub fn ends_with(&self, tail: &[u8]) -> bool {
        let rest = self.0.strip_suffix(tail);
        rest.is_some_and(|rest| matches!(rest.last(), None | Some(b'/')))
    }

    /// The way from `ancestor` down to this path, if it is one.
    pub fn strip(&self, ancestor: &Self) -> Option<Self> {
        if !self.starts_with(ancestor) {
            return None;
        }
        let rest = &self.0[ancestor.0.len()..];
        let rest = rest.strip_prefix(b"/").unwrap_or(rest);
        Some(Self(rest.to_vec()))
    }

    /// As a relative `Path`, in which the root is `.`.
    pub fn as_path(&self) -> &Path {
        super::from_bytes(self.spelled())
    }

    /// This path in the tree whose root is `root`.
    pub fn under(&self, root: &Path) -> PathBuf {
        if self.is_root() {
            root.to_owned()
        } else {
            root.join(self.as_path())
        }
    }

    /// This path as an argument for a program that runs in `folder`.
    pub fn spelled_from(&self, folder: &Self) -> String {
        String::from_utf8_lossy(&self.seen_from(folder)).into_owned()
    }

    /// This path as one word for a shell that runs in `folder`.
    pub fn word_from(&self, folder: &Self) -> String {
        text::word(&self.seen_from(folder))
    }

    fn seen_from(&self, folder: &Self) -> Vec<u8> {
        let (levels_up, way_down) = folder
            .ancestors()
            .enumerate()
            .find_map(|(levels_up, above)| Some((levels_up, self.strip(&above)?)))
            .unwrap_or_default();
        // Without `./`, such a name would be taken for a flag or a home folder.
        let is_ambiguous = levels_up == 0 && matches!(way_down.0.first(), Some(b'-' | b'~'));
        let prefix = if is_ambiguous {
            "./".to_owned()
        } else {
            "../".repeat(levels_up)
        };
        [prefix.as_bytes(), way_down.spelled()].concat()
    }

    pub(super) fn spelled(&self) -> &[u8] {
        if self.is_root() { b"." } else { &self.0 }
    }
}

impl Ord for RelPath {
    fn cmp(&self, other: &Self) -> Ordering {
        // No name holds a NUL, so a slash that ranks as one sorts before every byte of a name.
        let rank = |byte: &u8| if *byte == b'/' { 0 } else { *byte };
        let first_difference = self.0.iter().zip(&other.0).find(|(a, b)| a != b);
        match first_difference {
            Some((a, b)) => rank(a).cmp(&rank(b)),
            None => self.0.len().cmp(&other.0.len()),
        }
    }
}

impl PartialOrd for RelPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::property;
    use proptest::prelude::*;

    fn path(text: &str) -> RelPath {
        RelPath::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn paths_compare_by_component() {
        assert!(path("src/a").starts_with(&path("src")));
        assert!(!path("src2/a").starts_with(&path("src")));
        assert!(path("a") < path("a/z") && path("a/z") < path("a-b"));
    }

    #[test]
    fn nothing_that_could_leave_the_project_parses() {
        for bad in ["", "/a", "a/", "a//b", "../a", "a/../b", "a/./b", "a\0"] {
            assert_eq!(RelPath::parse(bad.as_bytes()), None, "{bad:?}");
        }
    }

    #[test]
    fn a_path_is_spelled_from_the_current_folder() {
        assert_eq!(path("a/b").word_from(&path("a")), "b");
        assert_eq!(path("c d").word_from(&path("a/b")), "'../../c d'");
        assert_eq!(path("-rf").word_from(&RelPath::ROOT), "./-rf");
    }

    /// Names that share their starts, and go on with bytes from either side of the slash.
    fn any_path() -> impl Strategy<Value = RelPath> {
        let names: Vec<&[u8]> = vec![b"a", b"a\x01", b"a-", b"a.", b"a0", b"a\xff"];
        prop::collection::vec(prop::sample::select(names), 0..4)
            .prop_map(|names| RelPath(names.join(&b'/')))
    }

    proptest! {
        #![proptest_config(property::config(1000))]

        #[test]
        fn paths_sort_as_their_lists_of_names_do(a in any_path(), b in any_path()) {
            prop_assert_eq!(a.cmp(&b), a.components().cmp(b.components()));
        }

        #[test]
        fn a_folder_is_followed_directly_by_what_lies_below_it(
            paths in prop::collection::btree_set(any_path(), 0..20),
        ) {
            for folder in &paths {
                let next = paths.range(folder..).take_while(|path| path.starts_with(folder));
                let below = paths.iter().filter(|path| path.starts_with(folder));
                prop_assert!(next.eq(below));
            }
        }
    }
}
