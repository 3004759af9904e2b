//! The record of a merge in progress: one line of JSON, which holds all that is needed to finish it or roll it back.

use super::folder_modes::FolderModes;
use super::unit::Unit;
use super::{Merge, owner};
use crate::base::durable::Durable;
use crate::base::error::Failure;
use crate::base::names::NamePattern;
use crate::base::path::{AnyPath, RelPath};
use crate::base::random_id;
use crate::base::tree::{self, Tree};
use crate::model::{ChangeSet, FORMAT, Owners};
use crate::store::{self, Store};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const ID_LENGTH: usize = 8;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Journal<'a> {
    format: u32,
    /// It is part of the merge's temporary names, and of the line that commits it.
    pub id: String,
    pub root: AnyPath,
    /// The name of the run's folder.
    pub run: String,
    pub changes: Cow<'a, ChangeSet>,
    pub caches: Vec<NamePattern>,
    pub modes: FolderModes,
    /// Of the entries that are replaced or removed.
    #[serde(default)]
    pub owners: Owners,
    /// By this the project is known again if it is moved.
    #[serde(default)]
    root_inode: Option<u64>,
}

/// A journal is written under this extension, and renamed once it is whole and on disk.
pub const DRAFT_EXTENSION: &str = "new";

/// Where a project's journal is. A project has at most one, since its merges take turns.
pub fn file_of(store: &Store, root: &Path) -> PathBuf {
    store.journals().join(store::project_key(root))
}

impl<'a> Journal<'a> {
    pub fn new(merge: &Merge<'a>, project: &mut Tree) -> io::Result<Self> {
        let mut journal = Self {
            format: FORMAT,
            id: random_id(ID_LENGTH),
            root: merge.root.into(),
            run: merge.run.name().to_owned(),
            changes: Cow::Borrowed(merge.changes),
            caches: super::caches(merge.profiles),
            modes: FolderModes::default(),
            owners: owner::read_replaced(merge.changes, project)?,
            root_inode: Some(rustix::fs::fstat(project.root())?.st_ino),
        };
        journal.modes = FolderModes::read(project, journal.parents(), merge.changes)?;
        Ok(journal)
    }

    /// Reads the bytes of the journal `file`.
    pub fn parse(bytes: &[u8], file: &Path) -> Result<Self, Failure> {
        store::parse(bytes, file).map_err(|failure| match failure.hint {
            Some(_) => failure,
            None => failure.hint(
                "it records a merge that was cut off. Check the project for a half-made change and for files named \
                 .escrow-*, then delete the journal",
            ),
        })
    }

    /// Returns once both the journal's contents and its name are on disk.
    pub fn write(&self, store: &Store) -> Result<()> {
        let path = file_of(store, &self.root);
        let draft = path.with_extension(DRAFT_EXTENSION);
        let mut file = File::create(&draft)?;
        file.write_all(&store::line(self)?)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        Ok(File::open(store.journals())?.sync_all()?)
    }

    pub fn remove(&self, store: &Store) -> io::Result<()> {
        let path = file_of(store, &self.root);
        tree::found(fs::remove_file(path.with_extension(DRAFT_EXTENSION)))?;
        tree::found(fs::remove_file(path))?;
        Ok(())
    }

    /// Whether `folder` is the project that the merge began in, under its old path or another.
    pub fn is_about(&self, folder: &Path) -> io::Result<bool> {
        let Some(mut project) = tree::found(Tree::open(folder))? else {
            return Ok(false);
        };
        let is_same_folder = match self.root_inode {
            Some(inode) => rustix::fs::fstat(project.root())?.st_ino == inode,
            None => folder == &*self.root,
        };
        // A move to another filesystem changes the inode. The temporary names are this merge's alone.
        Ok(is_same_folder
            || self
                .units()
                .iter()
                .any(|unit| unit.has_temporary_entry(&mut project)))
    }

    pub fn units(&self) -> Vec<Unit<'_>> {
        Unit::group(&self.changes, &self.id, &self.caches)
    }

    /// The folders in which the merge renames entries.
    fn parents(&self) -> BTreeSet<RelPath> {
        let units = self.units();
        units.iter().map(|unit| unit.path().parent()).collect()
    }

    /// Makes the renames, removals and changes of mode so far durable.
    pub fn sync_folders(&self, project: &Tree) -> io::Result<()> {
        let mut paths = self.parents();
        paths.extend(self.modes.folders().cloned());
        let mut durable = Durable::for_entries(paths.len());
        for path in paths {
            if let Some(folder) = tree::found(project.folder(&path))? {
                durable.add(folder)?;
            }
        }
        durable.sync()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{path, property};
    use crate::model::{Change, Contents, Hash, Node};
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    /// Any bytes but zero, and often those that JSON or escrow's own quoting must escape.
    fn odd_bytes() -> impl Strategy<Value = Vec<u8>> {
        let special = select(&b"\n\r\"\\%\x7f\xc3\xff"[..]);
        vec(prop_oneof![1..=u8::MAX, special], 1..8)
    }

    /// A single name, so that any changes to such paths fit into one change set.
    fn name() -> impl Strategy<Value = RelPath> {
        odd_bytes().prop_filter_map("not a name", |bytes| {
            RelPath::parse(&bytes).filter(|path| path.components().count() == 1)
        })
    }

    fn any_path() -> impl Strategy<Value = AnyPath> {
        odd_bytes().prop_map(|bytes| path::from_bytes(&bytes).into())
    }

    fn node() -> impl Strategy<Value = Node> {
        let file = any::<(u32, [u8; 32], u64, Option<u64>, u32)>();
        let file = file.prop_map(|(mode, hash, size, lines, blob)| Node::File {
            mode,
            contents: Contents {
                hash: Hash(hash.into()),
                size,
                lines,
                invisible: 0,
            },
            blob,
        });
        let folder = any::<u32>().prop_map(|mode| Node::Folder { mode });
        let link = any_path().prop_map(|target| Node::Link { target });
        prop_oneof![file, folder, link]
    }

    fn changes() -> impl Strategy<Value = ChangeSet> {
        let side = || proptest::option::of(node());
        btree_map(name(), (side(), side()), 0..4).prop_map(|sides| {
            let changes = sides
                .into_iter()
                .filter(|(_, (before, after))| before != after)
                .map(|(path, (before, after))| Change {
                    path,
                    before,
                    after,
                });
            ChangeSet::new(changes.collect()).unwrap()
        })
    }

    prop_compose! {
        fn journal()(
            id in any::<String>(),
            root in any_path(),
            run in any::<String>(),
            changes in changes(),
            caches in vec(any::<String>().prop_map(NamePattern::new), 0..3),
            modes in btree_map(name(), any::<(u32, u32)>(), 0..3),
        ) -> Journal<'static> {
            let changes = Cow::Owned(changes);
            let modes = FolderModes(modes);
            Journal { format: FORMAT, id, root, run, changes, caches, modes, owners: Owners::new(), root_inode: None }
        }
    }

    fn parse(bytes: &[u8]) -> Result<Journal<'static>, Failure> {
        Journal::parse(bytes, Path::new("journal"))
    }

    proptest! {
        #![proptest_config(property::config(128))]

        #[test]
        fn a_journal_reads_back_equal(journal in journal()) {
            let bytes = store::line(&journal).unwrap();
            prop_assert_eq!(parse(&bytes).unwrap(), journal);
        }

        #[test]
        fn only_the_last_line_feed_can_be_spared(journal in journal()) {
            let bytes = store::line(&journal).unwrap();
            let end = bytes.len() - 1;
            prop_assert_eq!(parse(&bytes[..end]).unwrap(), journal);
            for length in 0..end {
                prop_assert!(parse(&bytes[..length]).is_err());
            }
        }

        #[test]
        fn a_zeroed_range_is_an_error(journal in journal(), start: Index, length: Index) {
            let mut bytes = store::line(&journal).unwrap();
            let start = start.index(bytes.len());
            let last = start + length.index(bytes.len() - start);
            bytes[start..=last].fill(0);
            prop_assert!(parse(&bytes).is_err());
        }

        #[test]
        fn arbitrary_bytes_are_never_a_journal(bytes: Vec<u8>) {
            prop_assert!(parse(&bytes).is_err());
        }

        #[test]
        fn a_changed_byte_causes_no_panic(journal in journal(), place: Index, byte: u8) {
            let mut bytes = store::line(&journal).unwrap();
            *place.get_mut(&mut bytes) = byte;
            _ = parse(&bytes);
        }
    }
}
