//! The record of a merge in progress, and what to do with one that is found.

use super::unit::Unit;
use crate::base::durable::Durable;
use crate::base::names::NamePattern;
use crate::base::parallel;
use crate::base::path::{self, AnyPath, RelPath};
use crate::base::tree::{self, Tree};
use crate::model::{ChangeSet, Node};
use crate::store::{self, Run, Store};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Journal<'a> {
    format: u32,
    pub id: String,
    root: AnyPath,
    /// The name of the run's folder.
    run: String,
    pub changes: Cow<'a, ChangeSet>,
    pub caches: Vec<NamePattern>,
    /// Folders whose mode the merge changes, for good or to be able to write there: the old mode, and the new.
    modes: BTreeMap<RelPath, (u32, u32)>,
}

fn file_of(store: &Store, root: &Path) -> PathBuf {
    store.journals().join(store::project_key(root))
}

/// Waits for the project's lock, and settles a merge that its last holder left.
pub fn take_turn(store: &Store, root: &Path) -> Result<File> {
    let lock = store.lock_file(&store::project_key(root))?;
    lock.lock()?;
    settle_file(store, &file_of(store, root))?;
    Ok(lock)
}

/// Settles every merge that was cut off. One that fails stops only the commands for its own project.
pub fn recover(store: &Store, root: Option<&Path>) -> Result<()> {
    for entry in store.journals().read_dir().into_iter().flatten() {
        let file = entry?.path();
        let is_own = root.is_some_and(|root| file == file_of(store, root));
        let lock = store.lock_file(&file.file_name().unwrap_or_default().to_string_lossy())?;
        let has_turn = if is_own {
            lock.lock().is_ok()
        } else {
            lock.try_lock().is_ok()
        };
        match has_turn.then(|| settle_file(store, &file)) {
            Some(Err(error)) if is_own => return Err(error),
            Some(Err(error)) => crate::base::progress::note(&format!("note: {error:#}")),
            _ => {}
        }
    }
    Ok(())
}

fn settle_file(store: &Store, file: &Path) -> Result<()> {
    let Some(bytes) = tree::found(fs::read(file))? else {
        return Ok(());
    };
    // Nothing is staged until the journal is whole and synced, so one that was cut off has nothing to take back.
    if !bytes.ends_with(b"\n") || bytes.contains(&0) {
        return Ok(fs::remove_file(file)?);
    }
    let journal: Journal = store::parse(&bytes, file)?;
    let settled = Tree::open(&journal.root)
        .map_err(Into::into)
        .and_then(|mut project| journal.settle(store, &mut project));
    let is_committed = settled.with_context(|| {
        format!(
            "cannot settle the interrupted merge in {} that {} records",
            journal.root,
            path::shown(file)
        )
    })?;
    crate::base::progress::note(&format!(
        "note: an interrupted merge in {} was {}",
        journal.root,
        if is_committed {
            "finished"
        } else {
            "rolled back"
        }
    ));
    Ok(())
}

impl<'a> Journal<'a> {
    pub fn new(
        root: &Path,
        run: &Run,
        changes: &'a ChangeSet,
        caches: Vec<NamePattern>,
        project: &mut Tree,
    ) -> io::Result<Self> {
        let mut journal = Self {
            format: crate::model::FORMAT,
            id: crate::base::random_id(8),
            caches,
            root: root.into(),
            run: run.name().to_owned(),
            changes: Cow::Borrowed(changes),
            modes: BTreeMap::new(),
        };
        let me = rustix::process::geteuid().as_raw();
        for parent in journal.parents() {
            let is_closed = |stat: &rustix::fs::Stat| {
                stat.st_uid == me && stat.st_mode & 0o700 != 0o700 && tree::kind(stat).is_dir()
            };
            let mode = project
                .stat(&parent)?
                .filter(is_closed)
                .map(|stat| stat.st_mode & 0o7777);
            journal
                .modes
                .extend(mode.map(|mode| (parent, (mode, mode))));
        }
        for change in changes.iter() {
            if let (Some(Node::Folder { .. }), Some(Node::Folder { mode }), Some(stat)) = (
                &change.before,
                &change.after,
                change
                    .was_folder()
                    .then(|| project.stat(&change.path))
                    .transpose()?
                    .flatten(),
            ) {
                journal.modes.insert(
                    change.path.clone(),
                    (stat.st_mode & 0o7777, stat.st_mode & 0o7000 | mode & 0o777),
                );
            }
        }
        Ok(journal)
    }

    pub fn units(&self) -> Vec<Unit<'_>> {
        Unit::group(&self.changes, &self.id, &self.caches)
    }

    fn parents(&self) -> BTreeSet<RelPath> {
        self.units()
            .iter()
            .map(|unit| unit.path().parent())
            .collect()
    }

    pub fn write(&self, store: &Store) -> Result<()> {
        let mut file = File::create_new(file_of(store, &self.root))?;
        file.write_all(&store::line(self)?)?;
        Ok(
            parallel::on_own_threads([file, File::open(store.journals())?], |file| {
                file.sync_all()
            })
            .into_iter()
            .collect::<io::Result<()>>()?,
        )
    }

    /// Sets the mode of each listed folder, unless the user has given it one of their own since.
    fn set_modes(&self, project: &Tree, pick: impl Fn(u32, u32) -> u32) -> io::Result<()> {
        for (path, &(old, new)) in &self.modes {
            let Some(folder) = tree::found(project.folder(path))? else {
                continue;
            };
            let (now, wanted) = (rustix::fs::fstat(&folder)?.st_mode, pick(old, new));
            if (now ^ wanted) & 0o777 != 0
                && [old, new, new | 0o700]
                    .iter()
                    .any(|known| (known ^ now) & 0o777 == 0)
            {
                rustix::fs::fchmod(folder, tree::mode(wanted))?;
            }
        }
        Ok(())
    }

    /// Gives the folders their new modes, but writable until the merge is settled.
    pub fn open_folders(&self, project: &Tree) -> io::Result<()> {
        self.set_modes(project, |_, new| new | 0o700)
    }

    pub fn sync_folders(&self, project: &Tree) -> io::Result<()> {
        let mut folders = self.parents();
        folders.extend(self.modes.keys().cloned());
        let mut durable = Durable::for_entries(folders.len());
        for folder in folders {
            tree::found(project.folder(&folder))?
                .map(|folder| durable.add(folder))
                .transpose()?;
        }
        durable.sync()
    }

    /// Finishes the merge if it was committed, and takes it back if not. Returns which. It may be cut off and run
    /// again.
    pub fn settle(&self, store: &Store, project: &mut Tree) -> Result<bool> {
        let is_committed = store.has_committed(&self.run, &self.id)?;
        project.refresh();
        if is_committed {
            self.open_folders(project)?;
            self.units()
                .iter()
                .try_for_each(|unit| unit.clear_away(project))?;
            self.set_modes(project, |_, new| new)?;
        } else {
            // A folder that is not the user's own cannot be opened, and then nothing was staged in it either.
            _ = self.open_folders(project);
            self.units()
                .iter()
                .rev()
                .try_for_each(|unit| unit.roll_back(project))?;
            self.set_modes(project, |old, _| old)?;
        }
        if !is_committed
            || !self.modes.is_empty()
            || self.changes.iter().any(|change| change.before.is_some())
        {
            self.sync_folders(project)?;
        }
        tree::found(fs::remove_file(file_of(store, &self.root)))?;
        Ok(is_committed)
    }
}
