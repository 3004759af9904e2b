//! Matches paths in the user's home folder with those in a sandbox's, where a tool that goes by `$HOME` looks.

use crate::model::HOME;
use std::path::{Path, PathBuf};

/// The variables that move a part of the home folder elsewhere. A sandbox does not get them.
const MOVED_FOLDERS: [(&str, &str); 4] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

/// Pairs of a folder on the host and its counterpart in a sandbox, the most specific first.
#[derive(Debug, Default)]
pub struct HomeMap(Vec<(PathBuf, PathBuf)>);

impl HomeMap {
    pub(super) fn new(real_home: &Path) -> Self {
        let mut pairs = Vec::new();
        for (variable, usual) in MOVED_FOLDERS {
            let moved = std::env::var_os(variable).map(PathBuf::from);
            if let Some(folder) = moved.filter(|folder| folder.is_absolute()) {
                pairs.push((folder, Path::new(HOME).join(usual)));
            }
        }
        pairs.push((real_home.to_owned(), HOME.into()));
        // The variable may name the home folder through a link.
        pairs.extend(etcetera::home_dir().ok().map(|named| (named, HOME.into())));
        Self(pairs)
    }

    /// Where a sandbox's programs would look for the host's `path`, if that is in the home folder.
    pub fn inside(&self, path: &Path) -> Option<PathBuf> {
        let mut pairs = self.0.iter();
        pairs.find_map(|(host, inside)| Some(inside.join(path.strip_prefix(host).ok()?)))
    }

    /// What a program that looks for `path` in a sandbox would have looked for outside.
    pub fn outside(&self, path: &Path) -> PathBuf {
        let mut pairs = self.0.iter();
        let in_home =
            pairs.find_map(|(host, inside)| Some(host.join(path.strip_prefix(inside).ok()?)));
        in_home.unwrap_or_else(|| path.to_owned())
    }
}
