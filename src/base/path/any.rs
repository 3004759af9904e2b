//! A `PathBuf` that can be stored and shown whatever its bytes are.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// A path on the host or in a sandbox, or the target of a link.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema)]
#[schemars(with = "String")]
pub struct AnyPath(PathBuf);

impl AnyPath {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes.contains(&0) {
            return None;
        }
        Some(Self(super::from_bytes(bytes).to_owned()))
    }

    pub(super) fn spelled(&self) -> &[u8] {
        super::bytes(&self.0)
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
