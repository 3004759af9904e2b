//! The copies of git's objects that the runs on one repository share. All of it can be made again.

use super::Store;
use crate::base::stop::Stop;
use crate::base::tree;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const FOLDER: &str = "git";
const PAUSE: Duration = Duration::from_millis(5);

/// One repository's folder, which no other run changes while this is held.
pub struct GitCache {
    path: PathBuf,
    _lock: File,
}

impl GitCache {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names of its entries, sorted.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let names = tree::names(File::open(&self.path)?)?.into_iter();
        Ok(names
            .filter_map(|(name, _)| String::from_utf8(name).ok())
            .collect())
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        tree::found(tree::remove(File::open(&self.path)?, name.as_bytes())).map(drop)
    }
}

impl Store {
    /// Waits for any other run that is filling the same cache.
    pub fn git_cache(&self, key: &str, stop: &Stop) -> io::Result<GitCache> {
        let path = self.path.join(FOLDER).join(key);
        while stop.reason().is_none() {
            fs::create_dir_all(&path)?;
            let Some(lock) = tree::found(File::open(&path))? else {
                continue;
            };
            // `remove_git_caches` may have taken the folder away just before it was locked.
            if lock.try_lock().is_ok() && rustix::fs::fstat(&lock)?.st_nlink > 0 {
                lock.set_modified(SystemTime::now())?;
                return Ok(GitCache { path, _lock: lock });
            }
            std::thread::sleep(PAUSE);
        }
        Err(io::ErrorKind::Interrupted.into())
    }

    /// Deletes the caches that no run has used for `unused_for`.
    pub fn remove_git_caches(&self, unused_for: Duration) -> io::Result<()> {
        let Some(caches) = tree::found(self.path.join(FOLDER).read_dir())? else {
            return Ok(());
        };
        for entry in caches {
            let entry = entry?;
            let Some(folder) = tree::found(File::open(entry.path()))? else {
                continue;
            };
            let age = folder.metadata()?.modified()?.elapsed().unwrap_or_default();
            if age >= unused_for && folder.try_lock().is_ok() {
                tree::remove(
                    File::open(self.path.join(FOLDER))?,
                    entry.file_name().as_bytes(),
                )?;
            }
        }
        Ok(())
    }
}
