//! The part of a baseline that is stored, so that conflicts can still be told after a crash.

use super::{Baseline, Folder, Moment};
use crate::base::path::RelPath;
use crate::base::text;
use crate::base::tree::{self, Tree};
use crate::model::FORMAT;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io;

#[derive(Serialize, Deserialize)]
pub struct SavedBaseline {
    format: u32,
    start: Moment,
    folders: Vec<SavedFolder>,
}

/// It has no device number, since that can change when the machine starts again.
#[derive(Serialize, Deserialize)]
struct SavedFolder {
    path: RelPath,
    mode: u32,
    inode: u64,
    /// The names in it, with a slash between them.
    names: String,
}

impl SavedBaseline {
    /// Takes the folders in `scope` and above it. No change elsewhere can merge.
    pub fn of(baseline: &Baseline, scope: &[RelPath]) -> Self {
        let mut folders = Vec::new();
        for (path, folder) in &baseline.folders {
            if !path.is_in_any(scope) && !scope.iter().any(|scope| scope.starts_with(path)) {
                continue;
            }
            let names: Vec<_> = folder.entries().map(|(name, _)| name).collect();
            folders.push(SavedFolder {
                path: path.clone(),
                mode: folder.mode,
                inode: folder.inode,
                names: text::encode(&names.join(&b'/')).into_owned(),
            });
        }
        Self {
            format: FORMAT,
            start: baseline.start,
            folders,
        }
    }

    /// A baseline that is good for telling changes. It knows neither owners nor the kinds of entries.
    pub fn restore(self, project: &mut Tree) -> io::Result<Baseline> {
        let mut folders = HashMap::new();
        for saved in self.folders {
            let names = text::decode(saved.names).ok_or(io::ErrorKind::InvalidData)?;
            let names = names.split(|&byte| byte == b'/');
            let now = project.stat(&saved.path)?;
            let now = now.filter(|stat| tree::kind(stat).is_dir());
            let folder = Folder {
                mode: saved.mode,
                uid: 0,
                gid: 0,
                device: now.map_or(0, |stat| stat.st_dev),
                inode: saved.inode,
                entries: names
                    .map(|name| (name.to_vec(), FileType::Unknown))
                    .collect(),
            };
            folders.insert(saved.path, folder);
        }
        Ok(Baseline {
            start: self.start,
            folders,
        })
    }
}
