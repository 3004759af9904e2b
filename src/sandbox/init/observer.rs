//! Sees each call that writes to a path: to record those that the guards will refuse, and to help where the overlay
//! would refuse what works outside.
//!
//! It enforces nothing by a path. A process can change a path after it was read here, and the kernel decides all the same.

use super::caller::{self, NamedEntry, Request};
use super::calls::WriteKind;
use super::tracer::Tracer;
use super::{copy, filter, rename};
use crate::base::path::{self, RelPath};
use crate::base::{lock, tree};
use crate::model::{Identity, Trace};
use crate::plan::{Tracing, Watch};
use crate::sys::seccomp::{Answer, Call, Listener};
use nix::sys::signal::{SigSet, Signal};
use rustix::fs::RenameFlags;
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};

/// Enough to be left with real paths once the supervisor has dropped those in caches.
const MAX_RECORDED: usize = 2000;

pub struct ObserverThread {
    /// Locked while a call is being handled, and empty once the sandbox has ended.
    observer: Arc<Mutex<Option<Observer>>>,
    hand_over: mpsc::Sender<Listener>,
}

impl ObserverThread {
    pub fn start(watch: Watch, tracing: Option<Tracing>, identity: Identity) -> io::Result<Self> {
        let observer = Observer {
            watch,
            identity,
            blocked: BTreeSet::new(),
            tracer: tracing.map(Tracer::new),
            has_nested_landlock: false,
        };
        let observer = Arc::new(Mutex::new(Some(observer)));
        let (hand_over, listeners) = mpsc::channel::<Listener>();
        // The new thread inherits this, and so cannot take the signal that the main thread waits for.
        SigSet::from(Signal::SIGCHLD).thread_block()?;
        let shared = observer.clone();
        std::thread::Builder::new().spawn(move || {
            if let Ok(listener) = listeners.recv() {
                listener.wake_on_callers_core();
                answer_calls(&listener, &shared);
            }
        })?;
        Ok(Self {
            observer,
            hand_over,
        })
    }

    pub fn serve(&self, listener: Listener) -> io::Result<()> {
        self.hand_over
            .send(listener)
            .map_err(|_| io::Error::other("the observer has ended"))
    }

    /// Returns the paths at which a write was refused, and the trace if one was asked for.
    ///
    /// It first waits for the call being handled, whose caller may be dead by now: the layers have to be still when
    /// the supervisor reads them.
    pub fn finish(self) -> (BTreeSet<RelPath>, Option<Trace>) {
        match lock(&self.observer).take() {
            Some(observer) => (observer.blocked, observer.tracer.map(Tracer::finish)),
            None => Default::default(),
        }
    }
}

fn answer_calls(listener: &Listener, observer: &Mutex<Option<Observer>>) {
    loop {
        let call = match listener.receive() {
            Ok(call) => call,
            // The caller died, or took a signal, before its call was received.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {
                continue;
            }
            Err(_) => return,
        };
        let mut observer = lock(observer);
        let Some(observer) = observer.as_mut() else {
            return;
        };
        let answer = observer.handle(listener, &call);
        listener.answer(&call, answer);
    }
}

fn refuse(errno: Errno) -> Answer {
    Answer::Done(Err(errno.into()))
}

struct Observer {
    watch: Watch,
    identity: Identity,
    blocked: BTreeSet<RelPath>,
    tracer: Option<Tracer>,
    /// Whether some process has put itself under Landlock rules of its own, which would not bind pid 1.
    has_nested_landlock: bool,
}

impl Observer {
    fn handle(&mut self, listener: &Listener, call: &Call) -> Answer {
        if let Some(refused) = filter::refusal_of(call.number) {
            if let Some(tracer) = &mut self.tracer {
                tracer.see_refused(refused);
            }
            return refuse(Errno::PERM);
        }
        if call.number == libc::SYS_landlock_restrict_self {
            self.has_nested_landlock = true;
        }
        let request = caller::read_request(call);
        if !listener.is_waiting(call) {
            return Answer::GoOn;
        }
        if let Some(tracer) = &mut self.tracer {
            tracer.see(call, request.as_ref());
        }
        match request {
            Some(Request::Write(kind, entry)) if kind.is_in_place() => self.alter(kind, &entry),
            Some(Request::Write(kind, entry)) => return self.add_or_remove(call, kind, &entry),
            Some(Request::Rename { from, to, flags }) => return self.rename(&from, &to, flags),
            None => {}
        }
        Answer::GoOn
    }

    /// Sees a write to an entry's contents or attributes.
    fn alter(&mut self, kind: WriteKind, entry: &NamedEntry) {
        let Some(named) = self.watch.in_project(&entry.path) else {
            return;
        };
        // Most such calls make a new file where that is allowed.
        if self.watch.is_writable(&named)
            && matches!(tree::stat_at(&entry.folder, &entry.name), Ok(None))
        {
            return;
        }
        let Some(target) = follow_last_link(&entry.path) else {
            return;
        };
        let Some(inside) = self.watch.in_project(&target) else {
            return;
        };
        if self.watch.is_writable(&inside) {
            if let Some((parent, name)) = caller::open_parent(&target)
                && copy::take_ownership(parent.as_fd(), name, self.identity)
            {
                self.note_help(&target);
            }
        } else {
            self.record_if_refused(kind, &target, inside);
        }
    }

    fn add_or_remove(&mut self, call: &Call, kind: WriteKind, entry: &NamedEntry) -> Answer {
        let Some(inside) = self
            .watch
            .in_project(&entry.path)
            .filter(|_| !entry.is_dot())
        else {
            return Answer::GoOn;
        };
        // Tools remove a build folder and make it again, which a mount point does not allow. An empty one will do.
        let is_on_folder = matches!(kind, WriteKind::MakeFolder | WriteKind::RemoveFolder);
        if is_on_folder && self.watch.scratch.contains(&inside) {
            let is_empty = entry
                .path
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none());
            return match kind {
                _ if is_empty => Answer::Done(Ok(())),
                WriteKind::MakeFolder => refuse(Errno::EXIST),
                // Node's recursive removal empties a folder only after this very error.
                _ => refuse(Errno::NOTEMPTY),
            };
        }
        if self.watch.can_replace(&inside) {
            return Answer::GoOn;
        }
        let edited = (kind == WriteKind::Make)
            .then(|| caller::file_being_edited(call, entry))
            .flatten();
        match edited.and_then(|file| self.watch.in_project(&file)) {
            Some(edited) if !self.watch.is_writable(&edited) => self.record(edited),
            _ => self.record_if_refused(kind, &entry.path, inside),
        }
        Answer::GoOn
    }

    fn rename(&mut self, from: &NamedEntry, to: &NamedEntry, flags: RenameFlags) -> Answer {
        let source = self.watch.in_project(&from.path);
        let target = self.watch.in_project(&to.path);
        if from.is_dot() || to.is_dot() {
            // No such rename is valid. Between two mounts the kernel would say EXDEV, on which `mv` copies instead.
            return match (source, target) {
                (Some(_), Some(_)) if !from.is_dot() && flags.contains(RenameFlags::NOREPLACE) => {
                    refuse(Errno::EXIST)
                }
                (Some(_), Some(_)) => refuse(Errno::BUSY),
                _ => Answer::GoOn,
            };
        }
        let mut is_refused = false;
        for path in source.iter().chain(&target) {
            if !self.watch.can_replace(path) {
                self.record(path.clone());
                is_refused = true;
            }
        }
        let (Some(source), Some(target), false) = (source, target, is_refused) else {
            return Answer::GoOn;
        };
        if let Some(mount) = self.watch.mount_below(&source) {
            // On the kernel's EXDEV, `mv` would copy the folder, with an empty file in place of each masked one.
            self.record(mount);
            return refuse(Errno::BUSY);
        }

        self.make_movable(from);
        if self.watch.mount_over(&source) == self.watch.mount_over(&target) {
            if flags.contains(RenameFlags::EXCHANGE) && self.watch.mount_below(&target).is_none() {
                self.make_movable(to);
            }
            Answer::GoOn
        } else if self.has_nested_landlock || !(flags - RenameFlags::NOREPLACE).is_empty() {
            Answer::GoOn
        } else {
            Answer::Done(rename::between_mounts(from, to, flags))
        }
    }

    fn make_movable(&mut self, entry: &NamedEntry) {
        if rename::make_movable(entry.folder.as_fd(), &entry.name, self.identity) {
            self.note_help(&entry.path);
        }
    }

    fn note_help(&mut self, real: &Path) {
        if let Some(tracer) = &mut self.tracer {
            tracer.see_helped(real);
        }
    }

    /// A call that would have failed anyway, as `mkdir -p` does on what exists, was not refused.
    fn record_if_refused(&mut self, kind: WriteKind, real: &Path, inside: RelPath) {
        let exists = real.symlink_metadata().is_ok();
        if kind.could_succeed(exists) && real.parent().is_some_and(Path::is_dir) {
            self.record(inside);
        }
    }

    fn record(&mut self, path: RelPath) {
        if self.blocked.len() < MAX_RECORDED {
            self.blocked.insert(path);
        }
    }
}

fn follow_last_link(named: &Path) -> Option<PathBuf> {
    if !named.is_symlink() {
        return Some(named.to_owned());
    }
    // Under /proc, "self" would mean pid 1.
    path::follow(named, |step| {
        if step.starts_with("/proc") {
            None
        } else {
            step.read_link().ok()
        }
    })
}
