//! Works out how to hide files in the host's folders so that they stay hidden.
//!
//! A mount on a file is not enough: Linux detaches it when the host renames another file over that one. So each folder
//! on the way to a hidden file is frozen. A sandbox gets a folder of its own there, with the names of today.

use crate::base::path::RelPath;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Each entry of a frozen folder costs a mount.
const MAX_FROZEN_ENTRIES: usize = 2000;

/// What a frozen folder has under one name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shown {
    /// What the folder has there when the sandbox starts, if anything.
    AsItIs,
    File(String),
    EmptyFolder,
}

#[derive(Debug, Default)]
pub struct Covers {
    pub frozen: BTreeMap<PathBuf, BTreeMap<RelPath, Shown>>,
    /// The paths that get a plain mount instead, each with the text that a file is to read as.
    pub mounted: BTreeMap<PathBuf, String>,
    /// The folders that could not be frozen.
    pub crowded: Vec<PathBuf>,
}

impl Covers {
    /// Hides `path`, which lies in the shown folder `top` and need not exist yet. A file there reads as `text`.
    pub(super) fn add(&mut self, path: &Path, text: &str, top: Option<&Path>) {
        let on_the_way = path
            .ancestors()
            .skip(1)
            .take_while(|above| top.is_some_and(|top| above.starts_with(top)));
        for folder in on_the_way {
            self.freeze(folder);
        }
        let frozen_parent = path.parent().and_then(|parent| self.frozen.get_mut(parent));
        let name = path
            .file_name()
            .and_then(|name| RelPath::parse(name.as_encoded_bytes()));
        let (Some(entries), Some(name)) = (frozen_parent, name) else {
            self.mounted.insert(path.to_owned(), text.to_owned());
            return;
        };
        if let Some(shown) = entries.get_mut(&name) {
            *shown = if path.is_dir() {
                Shown::EmptyFolder
            } else {
                Shown::File(text.to_owned())
            };
        }
    }

    fn freeze(&mut self, folder: &Path) {
        if self.frozen.contains_key(folder) || self.crowded.iter().any(|crowded| crowded == folder)
        {
            return;
        }
        let Ok(listing) = folder.read_dir() else {
            return;
        };
        let names = listing
            .flatten()
            .filter_map(|entry| RelPath::parse(entry.file_name().as_encoded_bytes()));
        let entries: BTreeMap<_, _> = names
            .take(MAX_FROZEN_ENTRIES + 1)
            .map(|name| (name, Shown::AsItIs))
            .collect();
        if entries.len() > MAX_FROZEN_ENTRIES {
            self.crowded.push(folder.to_owned());
        } else {
            self.frozen.insert(folder.to_owned(), entries);
        }
    }
}
