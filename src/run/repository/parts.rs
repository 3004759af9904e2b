//! A part of the cache: some of a repository's objects, and what is known of the files among them.

use crate::base::path::{self, RelPath};
use crate::base::tree::{self, Tree};
use crate::model::FORMAT;
use crate::store::{self, GitCache};
use gix_hash::ObjectId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

const RECORD: &str = "part.json";
const PATHS: &str = "paths";
const PACKS: &str = "packs";

#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    format: u32,
    /// Its folder.
    #[serde(skip)]
    pub folder: PathBuf,
    /// It holds what these reach, less what the earlier parts hold.
    tips: Vec<String>,
    /// In a part of the history, every path that a commit has a version of, sorted. In a snapshot, those left out.
    ///
    /// They have a file of their own, with a NUL after each, since so many take long to read from JSON.
    #[serde(skip)]
    pub paths: Vec<RelPath>,
    path_count: usize,
    pub secrets: Vec<RelPath>,
    pub lfs_objects: Vec<String>,
}

impl Part {
    pub fn new(cache: &GitCache, name: &str, tips: &BTreeSet<ObjectId>) -> Self {
        Self {
            format: FORMAT,
            folder: cache.path().join(name),
            tips: tips.iter().map(ToString::to_string).collect(),
            ..Self::default()
        }
    }

    /// `None` if it is missing or damaged.
    pub fn load(cache: &GitCache, name: &str) -> Option<Self> {
        let folder = cache.path().join(name);
        let file = folder.join(RECORD);
        let part: Self = store::parse(&fs::read(&file).ok()?, &file).ok()?;
        let listed = fs::read(folder.join(PATHS)).ok()?;
        let records = listed.split_inclusive(|&byte| byte == 0);
        let paths = records.map(|record| RelPath::parse(record.strip_suffix(b"\0")?));
        let paths: Vec<_> = paths.collect::<Option<_>>()?;
        // A list that was cut short could let a hidden file's history through.
        (paths.len() == part.path_count).then_some(Self {
            folder,
            paths,
            ..part
        })
    }

    pub fn save(&mut self) -> Option<()> {
        fs::create_dir_all(&self.folder).ok()?;
        let records = self.paths.iter().flat_map(|path| [path.bytes(), b"\0"]);
        fs::write(
            self.folder.join(PATHS),
            records.collect::<Vec<_>>().concat(),
        )
        .ok()?;
        self.path_count = self.paths.len();
        fs::write(self.folder.join(RECORD), store::line(self).ok()?).ok()
    }

    pub fn tips(&self) -> impl Iterator<Item = ObjectId> {
        self.tips
            .iter()
            .filter_map(|hex| ObjectId::from_hex(hex.as_bytes()).ok())
    }

    /// Whether it has a version of `path`, or of anything below it.
    pub fn holds(&self, path: &RelPath) -> bool {
        let first = self.paths.partition_point(|held| held < path);
        self.paths
            .get(first)
            .is_some_and(|held| held.starts_with(path))
    }

    /// The folder with its objects. It exists only once they have all been copied.
    pub fn packs(&self) -> PathBuf {
        self.folder.join(PACKS)
    }

    pub fn take_packs(&self, output: &Path) -> Option<()> {
        fs::create_dir_all(&self.folder).ok()?;
        fs::rename(packs_in(output).ok()?, self.packs()).ok()
    }
}

/// The folder of packs that a sandbox has left in `output`. It is refused unless it is a folder of plain files.
pub fn packs_in(output: &Path) -> io::Result<PathBuf> {
    let folder = RelPath::ROOT.join(b"objects/pack");
    let mut entries = Tree::open(output)?.names(&folder)?.into_iter();
    if !entries.all(|(_, kind)| kind.is_file()) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(folder.under(output))
}

/// The files in a folder of packs.
pub fn pack_files(packs: &Path) -> io::Result<Vec<PathBuf>> {
    let names = tree::names(fs::File::open(packs)?)?;
    Ok(names
        .iter()
        .map(|(name, _)| packs.join(path::from_bytes(name)))
        .collect())
}
