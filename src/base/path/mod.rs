//! Paths as bytes: any name that Linux allows can be compared, stored and shown.

mod any;
mod links;
mod relative;

pub use any::AnyPath;
pub use links::{follow, follow_from, real};
pub use relative::RelPath;

use super::text;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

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

/// Shows a path type with `text::name`, and stores it with `text::encode`.
macro_rules! impl_text_forms {
    ($path:ty) => {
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
                let encoded = String::deserialize(deserializer)?;
                // Text that does not decode is refused like a path with a NUL in it.
                let bytes = text::decode(encoded).unwrap_or(vec![0]);
                Self::parse(&bytes).ok_or_else(|| {
                    D::Error::custom(format!("{} is not a plain path", text::quote(&bytes)))
                })
            }
        }
    };
}
impl_text_forms!(RelPath);
impl_text_forms!(AnyPath);
