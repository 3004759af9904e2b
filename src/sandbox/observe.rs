//! Watches the calls that write to a path, to record those that the guards will refuse.
//!
//! Watching enforces nothing: a process can change a path after it was read here, and the kernel decides all the same.

use super::{Ended, assist};
use crate::base::lock;
use crate::base::path::{self, RelPath};
use crate::model::Identity;
use crate::plan::Watch;
use crate::sys::seccomp::{Answer, Call, Listener};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Enough to be left with real paths once the supervisor has dropped the caches.
const MAX_RECORDED: usize = 2000;

pub const WRITING_FLAGS: u32 =
    (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;

/// Which arguments hold a folder's descriptor and a path.
#[derive(Clone, Copy)]
pub struct Place(Option<usize>, usize);

#[derive(Clone, Copy)]
pub enum Does {
    /// Opens, with the flags in this argument.
    Open {
        flags: usize,
    },
    /// Opens, with the flags in a structure that argument 2 points to.
    OpenHow,
    Overwrite,
    Alter,
    Make,
    MakeFolder,
    Remove,
    RemoveFolder,
    /// Removes a file or a folder, by the flags in argument 2.
    RemoveEither,
    Rename {
        to: Place,
        flags: Option<usize>,
    },
}

const AT: Place = Place(Some(0), 1);

pub const WRITING_CALLS: &[(i64, Does, Place)] = &[
    (libc::SYS_openat, Does::Open { flags: 2 }, AT),
    (libc::SYS_openat2, Does::OpenHow, AT),
    (libc::SYS_mkdirat, Does::MakeFolder, AT),
    (libc::SYS_mknodat, Does::Make, AT),
    (libc::SYS_symlinkat, Does::Make, Place(Some(1), 2)),
    (libc::SYS_linkat, Does::Make, Place(Some(2), 3)),
    (libc::SYS_unlinkat, Does::RemoveEither, AT),
    (
        libc::SYS_renameat2,
        Does::Rename {
            to: Place(Some(2), 3),
            flags: Some(4),
        },
        AT,
    ),
    (libc::SYS_truncate, Does::Alter, Place(None, 0)),
    (libc::SYS_fchmodat, Does::Alter, AT),
    (libc::SYS_utimensat, Does::Alter, AT),
    #[cfg(not(target_arch = "riscv64"))]
    (
        libc::SYS_renameat,
        Does::Rename {
            to: Place(Some(2), 3),
            flags: None,
        },
        AT,
    ),
    // Newer architectures have only the calls above.
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Does::Open { flags: 1 }, Place(None, 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, Does::Overwrite, Place(None, 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, Does::MakeFolder, Place(None, 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, Does::Make, Place(None, 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Does::Make, Place(None, 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Does::Remove, Place(None, 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, Does::RemoveFolder, Place(None, 0)),
    #[cfg(target_arch = "x86_64")]
    (
        libc::SYS_rename,
        Does::Rename {
            to: Place(None, 1),
            flags: None,
        },
        Place(None, 0),
    ),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Does::Alter, Place(None, 0)),
];

/// Held while a call is being seen to.
static BUSY: Mutex<()> = Mutex::new(());

/// Waits for what is being done for a caller, which may be dead by now, and lets nothing more be done.
pub fn stop() {
    std::mem::forget(lock(&BUSY));
}

pub struct Observer {
    watch: Watch,
    identity: Identity,
    ended: Arc<Mutex<Ended>>,
}

impl Observer {
    pub fn new(watch: Watch, identity: Identity, ended: Arc<Mutex<Ended>>) -> Self {
        Self {
            watch,
            identity,
            ended,
        }
    }

    pub fn serve(&self, listener: &Listener) {
        loop {
            match listener.receive() {
                Ok(call) => {
                    let _busy = lock(&BUSY);
                    let done = self.see(&call).map(Answer::Done);
                    listener.answer(&call, done.unwrap_or(Answer::GoOn));
                }
                // The caller died, or took a signal, before its call was received.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
                Err(_) => return,
            }
        }
    }

    /// Returns the call's result where it was done for the caller.
    fn see(&self, call: &Call) -> Option<io::Result<()>> {
        let &(_, does, place) = WRITING_CALLS
            .iter()
            .find(|(number, ..)| *number == call.number)?;
        let opens = |flags: u32| match flags as i32 {
            _ if flags & WRITING_FLAGS == 0 => None,
            flags if flags & libc::O_CREAT == 0 => Some(Does::Alter),
            flags if flags & libc::O_EXCL == 0 => Some(Does::Overwrite),
            _ => Some(Does::Make),
        };
        let does = match does {
            Does::Open { flags } => opens(call.args[flags] as u32)?,
            Does::OpenHow => {
                let mut flags = [0; 4];
                call.read(call.args[2], &mut flags)?;
                opens(u32::from_ne_bytes(flags))?
            }
            Does::RemoveEither if call.args[2] as i32 & libc::AT_REMOVEDIR == 0 => Does::Remove,
            Does::RemoveEither => Does::RemoveFolder,
            does => does,
        };
        if let Does::Rename { to, flags } = does {
            let flags = flags.map_or(0, |index| call.args[index] as u32);
            let [from, to] = [place, to].map(|place| self.inside(self.locate(call, place)?));
            return self.rename(from, to, flags);
        }
        let in_place = matches!(does, Does::Alter | Does::Overwrite);
        let (mut path, mut inside) = self.inside(self.locate(call, place)?)?;
        let mut meta = in_place.then(|| path.symlink_metadata().ok()).flatten();
        if meta.as_ref().is_some_and(|meta| meta.is_symlink()) {
            (path, inside) = self.inside(path::follow(&path, |step| self.read_link(step))?)?;
            meta = path.symlink_metadata().ok();
        }
        if in_place && self.is_writable(&inside) {
            assist::adopt(&path, &meta?, self.identity);
        } else if matches!(does, Does::MakeFolder | Does::RemoveFolder)
            && self.watch.scratch.contains(&inside)
        {
            // Node's recursive removal empties a folder only after this very error.
            let errno = if matches!(does, Does::MakeFolder) {
                libc::EEXIST
            } else {
                libc::ENOTEMPTY
            };
            return Some(if assist::is_empty(&path) {
                Ok(())
            } else {
                Err(io::Error::from_raw_os_error(errno))
            });
        } else if in_place || !self.can_replace(&inside) {
            // A call that would have failed anyway, as `mkdir -p` does on what exists, was not refused.
            let needs_entry = !matches!(does, Does::Make | Does::MakeFolder);
            let could_work =
                matches!(does, Does::Overwrite) || path.symlink_metadata().is_ok() == needs_entry;
            if could_work && path.parent().is_some_and(Path::is_dir) {
                self.record(inside);
            }
        }
        None
    }

    fn rename(
        &self,
        from: Option<(PathBuf, RelPath)>,
        to: Option<(PathBuf, RelPath)>,
        flags: u32,
    ) -> Option<io::Result<()>> {
        let refused: Vec<_> = [&from, &to]
            .into_iter()
            .flatten()
            .filter(|(_, inside)| !self.can_replace(inside))
            .collect();
        if !refused.is_empty() {
            refused
                .into_iter()
                .for_each(|(_, inside)| self.record(inside.clone()));
            return None;
        }
        let ((from, from_inside), (to, to_inside)) = from.zip(to)?;
        if let Some((mount, _)) = self
            .watch
            .mounts
            .range(&from_inside..)
            .next()
            .filter(|(mount, _)| mount.starts_with(&from_inside))
        {
            // On the kernel's EXDEV, `mv` would copy the folder, with an empty file in place of each masked one.
            self.record(mount.clone());
            return Some(Err(rustix::io::Errno::BUSY.into()));
        }
        let crosses = self.mount_of(&from_inside) != self.mount_of(&to_inside);
        let meta = from.symlink_metadata().ok()?;
        if !(crosses || meta.is_dir()) {
            assist::adopt(&from, &meta, self.identity);
            return None;
        }
        Some(assist::rename(&from, &to, flags))
    }

    fn mount_of(&self, path: &RelPath) -> Option<(&RelPath, &bool)> {
        self.watch
            .mounts
            .range(..=path)
            .rfind(|(mount, _)| path.starts_with(mount))
    }

    fn is_writable(&self, path: &RelPath) -> bool {
        self.mount_of(path).is_some_and(|(_, writable)| *writable)
    }

    fn can_replace(&self, path: &RelPath) -> bool {
        !self.watch.mounts.contains_key(path) && self.is_writable(path)
    }

    fn record(&self, path: RelPath) {
        let blocked = &mut lock(&self.ended).blocked;
        if blocked.len() < MAX_RECORDED {
            blocked.insert(path);
        }
    }

    /// The entry that a call names, with the links on the way to it resolved.
    fn locate(&self, call: &Call, Place(folder, name): Place) -> Option<PathBuf> {
        let named = call
            .path(call.args[name])
            .filter(|named| !named.is_empty())?;
        let named = path::from_bytes(&named);
        let start = match folder.map_or(libc::AT_FDCWD, |index| call.args[index] as i32) {
            _ if named.is_absolute() => PathBuf::new(),
            descriptor => std::fs::read_link(call.folder(descriptor)).ok()?,
        };
        let (parent, name) = named
            .parent()
            .zip(named.file_name())
            .unwrap_or((named, "".as_ref()));
        let real = path::follow_from(start, parent, |step| self.read_link(step))?;
        Some(if name.is_empty() {
            real
        } else {
            real.join(name)
        })
    }

    fn read_link(&self, step: &Path) -> Option<PathBuf> {
        // The way to the project holds no link. Under /proc, "self" would mean pid 1.
        if self.watch.root.starts_with(step) || step.starts_with("/proc") {
            None
        } else {
            step.read_link().ok()
        }
    }

    fn inside(&self, real: PathBuf) -> Option<(PathBuf, RelPath)> {
        RelPath::within(&self.watch.root, &real).map(|inside| (real, inside))
    }
}
