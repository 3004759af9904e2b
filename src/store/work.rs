//! The layers of a live run. Its process holds a lock on the folder; whatever folder is not locked awaits deletion.

use super::Store;
use crate::base::path::{self, shown};
use crate::base::{exit, random_id, tree};
use crate::sandbox::launcher::Launcher;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub struct Work {
    path: PathBuf,
    lock: Option<File>,
    slots: AtomicUsize,
    heir: OnceLock<Launcher>,
    slow_to_close: OnceLock<OwnedFd>,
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
                let (slots, heir, slow_to_close) = Default::default();
                return Ok(Self { path, lock: Some(lock), slots, heir, slow_to_close });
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

    /// Leaves the deletion of the folder to a process that is there already, so that nothing waits for it.
    pub fn leave_to(&self, launcher: Launcher) {
        _ = self.heir.set(launcher);
    }

    /// Leaves that process the last closing of a descriptor too.
    pub fn close_later(&self, descriptor: OwnedFd) {
        _ = self.slow_to_close.set(descriptor);
    }
}

impl Drop for Work {
    /// Deletes the folder, or leaves that to another process if there is one or it takes long.
    fn drop(&mut self) {
        const PATIENCE: Duration = Duration::from_millis(5);
        drop(self.lock.take());
        let (Some(parent), started) = (self.path.parent(), Instant::now()) else { return };
        if self.heir.take().is_some_and(|heir| heir.bequeath(parent, self.slow_to_close.take()).is_ok())
            || sweep_while(parent, || started.elapsed() < PATIENCE || !exit::may_leave_children())
                .is_ok_and(|is_clear| is_clear)
        {
            return;
        }
        let mut sweeper = Command::new("/proc/self/exe");
        sweeper
            .arg0("escrow")
            .args(["gc", "--leftovers"])
            .env_clear()
            .env("ESCROW_STATE_DIR", parent.join(".."))
            .current_dir("/")
            .process_group(0);
        let sweeper = sweeper.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        // A server that goes on running must not collect zombies.
        _ = sweeper.map(|mut sweeper| std::thread::spawn(move || sweeper.wait()));
    }
}

/// Deletes the folders in `work` that no live run holds. It waits for any other process that is doing so.
pub fn sweep(work: &Path) -> std::io::Result<()> {
    let Some(turn) = tree::found(File::open(work))? else { return Ok(()) };
    turn.lock()?;
    tree::found(sweep_while(work, || true)).map(drop)
}

fn sweep_while(folder: &Path, go_on: impl Fn() -> bool) -> std::io::Result<bool> {
    let parent = File::open(folder)?;
    for (name, _) in tree::names(&parent)? {
        let lock = File::open(folder.join(path::from_bytes(&name))).ok().filter(|lock| lock.try_lock().is_ok());
        if lock.is_some() && !tree::remove_while(&parent, &name, &go_on)? {
            return Ok(false);
        }
    }
    Ok(true)
}
