//! Paths as bytes: any name that Linux allows can be compared, stored and shown.

use super::text;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use std::cmp::Ordering;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

/// A path inside the project: relative, with no empty, `.` or `..` component. The root is the empty path.
///
/// Paths sort by component, so a folder is followed directly by everything below it.
#[derive(Clone, Default, PartialEq, Eq, Hash, schemars::JsonSchema)]
#[schemars(with = "String")]
pub struct RelPath(Vec<u8>);

impl RelPath {
    pub const ROOT: Self = Self(Vec::new());

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes == b"." {
            return Some(Self::ROOT);
        }
        let plain = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
        bytes
            .split(|&byte| byte == b'/')
            .all(plain)
            .then(|| Self(bytes.to_vec()))
    }

    /// Where `path` lies below `root`, if it does. Neither may hold a `..`.
    pub fn within(root: &Path, path: &Path) -> Option<Self> {
        let name = |part| {
            if let Component::Normal(name) = part {
                Some(name.as_bytes())
            } else {
                None
            }
        };
        Some(Self(
            path.strip_prefix(root)
                .ok()?
                .components()
                .map(name)
                .collect::<Option<Vec<_>>>()?
                .join(&b'/'),
        ))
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

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The bytes of the parent's path and of the name.
    pub fn split(&self) -> (&[u8], &[u8]) {
        memchr::memrchr(b'/', &self.0).map_or((&[], &self.0), |slash| {
            (&self.0[..slash], &self.0[slash + 1..])
        })
    }

    pub fn name(&self) -> &[u8] {
        self.split().1
    }

    /// The root is its own parent.
    #[must_use]
    pub fn parent(&self) -> Self {
        Self(self.split().0.to_vec())
    }

    pub fn components(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty())
    }

    /// Every path from the root's child down to this one.
    pub fn descent(&self) -> impl DoubleEndedIterator<Item = Self> {
        let whole = (!self.is_root()).then_some(self.0.len());
        memchr::memchr_iter(b'/', &self.0)
            .chain(whole)
            .map(|end| Self(self.0[..end].to_vec()))
    }

    /// This path, then each folder above it, the root last.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.descent().rev().chain([Self::ROOT])
    }

    /// Whether this is `other` or lies below it.
    pub fn starts_with(&self, other: &Self) -> bool {
        other.is_root()
            || self
                .0
                .strip_prefix(&other.0[..])
                .is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
    }

    pub fn is_below(&self, other: &Self) -> bool {
        self.0.len() > other.0.len() && self.starts_with(other)
    }

    pub fn is_in_any<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> bool {
        others.into_iter().any(|other| self.starts_with(other))
    }

    /// Whether the last components are those of `tail`.
    pub fn ends_with(&self, tail: &[u8]) -> bool {
        self.0
            .strip_suffix(tail)
            .is_some_and(|rest| matches!(rest.last(), None | Some(b'/')))
    }

    pub fn strip(&self, ancestor: &Self) -> Option<Self> {
        let rest = self
            .starts_with(ancestor)
            .then(|| &self.0[ancestor.0.len()..])?;
        Some(Self(rest.strip_prefix(b"/").unwrap_or(rest).to_vec()))
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.spelled()))
    }

    pub fn under(&self, root: &Path) -> PathBuf {
        if self.is_root() {
            root.to_owned()
        } else {
            root.join(self.as_path())
        }
    }

    /// This path for someone who stands in `folder`. No program takes it for a flag.
    fn seen_from(&self, folder: &Self) -> Vec<u8> {
        let (ups, rest) = folder
            .ancestors()
            .enumerate()
            .find_map(|(ups, above)| Some((ups, self.strip(&above)?)))
            .unwrap_or_default();
        let prefix = if ups == 0 && matches!(rest.0.first(), Some(b'-' | b'~')) {
            "./".to_owned()
        } else {
            "../".repeat(ups)
        };
        [prefix.as_bytes(), rest.spelled()].concat()
    }

    pub fn spelled_from(&self, folder: &Self) -> String {
        String::from_utf8_lossy(&self.seen_from(folder)).into_owned()
    }

    /// As one word of a shell's.
    pub fn word_from(&self, folder: &Self) -> String {
        text::word(&self.seen_from(folder))
    }

    fn spelled(&self) -> &[u8] {
        if self.is_root() { b"." } else { &self.0 }
    }
}

impl Ord for RelPath {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |byte: &u8| if *byte == b'/' { 0 } else { *byte };
        match self.0.iter().zip(&other.0).find(|(a, b)| a != b) {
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

/// A path on the host or in a sandbox, or the target of a link.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema)]
#[schemars(with = "String")]
pub struct AnyPath(PathBuf);

impl AnyPath {
    fn parse(bytes: &[u8]) -> Option<Self> {
        (!bytes.contains(&0)).then(|| Self(OsString::from_vec(bytes.to_vec()).into()))
    }

    fn spelled(&self) -> &[u8] {
        bytes(&self.0)
    }
}

impl<P: AsRef<OsStr> + ?Sized> From<&P> for AnyPath {
    fn from(path: &P) -> Self {
        Self(path.into())
    }
}

impl From<PathBuf> for AnyPath {
    fn from(path: PathBuf) -> Self {
        Self(path)
    }
}

impl std::ops::Deref for AnyPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<OsStr> for AnyPath {
    fn as_ref(&self) -> &OsStr {
        self.0.as_ref()
    }
}

macro_rules! as_text {
    ($($path:ty),*) => {$(
        impl fmt::Display for $path {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&text::name(self.spelled()))
            }
        }

        impl fmt::Debug for $path {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $path {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&text::encode(self.spelled()))
            }
        }

        impl<'de> Deserialize<'de> for $path {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let bytes = text::decode(String::deserialize(deserializer)?).unwrap_or(vec![0]);
                let odd = || D::Error::custom(format!("{} is not a plain path", text::quote(&bytes)));
                Self::parse(&bytes).ok_or_else(odd)
            }
        }
    )*};
}
as_text!(RelPath, AnyPath);

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `path` for a message.
pub fn shown(path: &Path) -> String {
    text::name(bytes(path))
}

/// Follows an absolute `path` as the kernel would, asking `read_link` about each component. What does not exist is
/// taken as written. `None` is a loop of links.
pub fn follow(path: &Path, read_link: impl FnMut(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    follow_from("/".into(), path, read_link)
}

/// Like `follow`, from a folder whose own path holds no link.
pub fn follow_from(
    mut here: PathBuf,
    path: &Path,
    mut read_link: impl FnMut(&Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    const MAX_LINKS: usize = 40;
    let parts = |path: &Path| {
        path.components()
            .rev()
            .map(|part| part.as_os_str().to_owned())
            .collect::<Vec<_>>()
    };
    let (mut ahead, mut links) = (parts(path), 0);
    while let Some(part) = ahead.pop() {
        match part.as_bytes() {
            b"." => {}
            b"/" => here = "/".into(),
            b".." => _ = here.pop(),
            _ => {
                here.push(part);
                if let Some(target) = read_link(&here) {
                    links += 1;
                    if links > MAX_LINKS {
                        return None;
                    }
                    here.pop();
                    ahead.extend(parts(&target));
                }
            }
        }
    }
    Some(here)
}

/// Where an absolute `path` really leads, whether or not it exists.
pub fn real(path: &Path) -> Option<PathBuf> {
    follow(path, |step| step.read_link().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
