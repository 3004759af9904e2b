//! The layers of a live run. Its process holds a lock on the folder; whatever folder is not locked awaits deletion.

use super::Store;
use crate::base::path::{self, shown};
use crate::base::{random_id, tree};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub struct Work {
    path: PathBuf,
    lock: Option<File>,
    slots: AtomicUsize,
    /// The input of a process that waits to be told to delete the folder.
    sweeper: OnceLock<ChildStdin>,
}

impl Work {
    pub fn new(store: &Store) -> Result<Self> {
        store.prepare()?;
        loop {
            let path = store.work_folder().join(random_id(8));
            fs::create_dir(&path)
                .with_context(|| format!("cannot write to the state folder {}", shown(store.path())))?;
            // A sweep may have taken the folder in the instant before the lock.
            let Some(lock) = tree::found(File::open(&path))? else { continue };
            lock.lock()?;
            if lock.metadata()?.nlink() > 0 && path.exists() {
                return Ok(Self { path, lock: Some(lock), slots: AtomicUsize::new(0), sweeper: OnceLock::new() });
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// A name in the folder that nothing has yet.
    pub fn slot(&self) -> PathBuf {
        self.path.join(self.slots.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// Calls `body`, and deletes the layers for as long as that takes. No sandbox may be using them, and the run must
    /// be published.
    pub fn clear_beside<T>(&self, body: impl FnOnce() -> T) -> T {
        if self.sweeper.get().is_some() {
            // That process will do it, and `body` has the disk to itself.
            return body();
        }
        let is_done = AtomicBool::new(false);
        let clear = || {
            let folder = File::open(&self.path)?;
            tree::names(&folder)?.into_iter().try_for_each(|(name, _)| {
                tree::remove_while(&folder, &name, || !is_done.load(Ordering::Relaxed)).map(drop)
            })
        };
        std::thread::scope(|threads| {
            threads.spawn(clear);
            let result = body();
            is_done.store(true, Ordering::Relaxed);
            result
        })
    }

    /// Leaves the last closing of a descriptor, where that is slow, to the process that deletes the folder.
    pub fn close_later(&self, descriptor: BorrowedFd<'_>) {
        _ = descriptor.try_clone_to_owned().and_then(|copy| self.start_sweeper(copy.into()));
    }

    fn start_sweeper(&self, held: Stdio) -> io::Result<()> {
        let mut sweeper = Command::new("/proc/self/exe");
        sweeper.arg0("escrow").args(["gc", "--leftovers", "--when-told"]).current_dir("/").process_group(0);
        sweeper.env_clear().env("ESCROW_STATE_DIR", self.path.ancestors().nth(2).unwrap_or(&self.path));
        let mut sweeper = sweeper.stdin(Stdio::piped()).stdout(held).stderr(Stdio::null()).spawn()?;
        _ = sweeper.stdin.take().map(|input| self.sweeper.set(input));
        // A server that goes on running must not collect zombies.
        std::thread::Builder::new().spawn(move || sweeper.wait()).map(drop)
    }
}

impl Drop for Work {
    /// Deletes the folder, or leaves that to another process if it takes long.
    fn drop(&mut self) {
        const PATIENCE: Duration = Duration::from_millis(5);
        let Some((lock, parent)) = self.lock.take().zip(self.path.parent()) else { return };
        let (started, is_alone) = (Instant::now(), self.sweeper.get().is_none());
        let is_clear = sweep_while(parent, Some((self.id(), lock)), || is_alone && started.elapsed() < PATIENCE);
        if is_alone && !is_clear.is_ok_and(|is_clear| is_clear) {
            _ = self.start_sweeper(Stdio::null());
        }
        _ = self.sweeper.get().map(|mut sweeper| sweeper.write_all(b"\n"));
    }
}

/// Deletes the work folders that no live run holds.
pub fn sweep(store: &Store) -> io::Result<()> {
    tree::found(sweep_while(&store.work_folder(), None, || true)).map(drop)
}

fn sweep_while(folder: &Path, own: Option<(&str, File)>, go_on: impl Fn() -> bool) -> io::Result<bool> {
    let parent = File::open(folder)?;
    if let Some((name, _lock)) = own
        && !tree::remove_while(&parent, name.as_bytes(), &go_on)?
    {
        return Ok(false);
    }
    for (name, _) in tree::names(&parent)? {
        let lock = File::open(folder.join(path::from_bytes(&name))).ok().filter(|lock| lock.try_lock().is_ok());
        if lock.is_some() && !tree::remove_while(&parent, &name, &go_on)? {
            return Ok(false);
        }
    }
    Ok(true)
}
