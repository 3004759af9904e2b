//! Builds a sandbox's root from a list of operations. Whatever is not on the list is not there.

use super::freeze::freeze;
use super::mount::{
    INERT, READ_ONLY, attach, attach_overlay, make_folder, new_bind, new_filesystem, open_entry,
    open_folder,
};
use crate::base::path::{self, AnyPath, RelPath};
use crate::base::tree::{self, found};
use crate::model::{HOME, Identity};
use crate::plan::{Base, Op, Overlay, Plan};
use crate::sandbox::fault::{During, Fault, SetupStep};
use crate::sys::restrict_mount;
use rustix::fs::{self, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, MoveMountFlags, UnmountFlags};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

/// Where the new root and the overlays are put together. Every kernel has this folder, and nothing in it is needed.
const STAGING: &str = "/proc/fs";

pub struct Root {
    /// The host's root, which is let go of in `enter`.
    host: OwnedFd,
    staging: OwnedFd,
    root: OwnedFd,
    /// In the order of `Plan::overlays`.
    overlays: Vec<OwnedFd>,
    covers_made: usize,
    identity: Identity,
    tmpfs_bytes: u64,
}

impl Root {
    /// A root with what every sandbox of the run has.
    pub fn new(base: &Base) -> Result<Self, Fault> {
        let mut root = Self::empty(base).during(SetupStep::Namespaces)?;
        root.apply_all(&base.mounts)?;
        Ok(root)
    }

    fn empty(base: &Base) -> io::Result<Self> {
        // Nothing that is mounted from here on may reach the host.
        rustix::mount::mount_change(
            "/",
            MountPropagationFlags::REC | MountPropagationFlags::PRIVATE,
        )?;
        let host = fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let staging = new_filesystem("tmpfs", &[], INERT)?;
        attach(&staging, &open_entry(&host, Path::new(STAGING))?)?;
        let root = new_filesystem("tmpfs", &[("mode", "755")], INERT)?;
        attach(&root, &make_folder(&staging, b"root")?)?;
        Ok(Self {
            host,
            staging,
            root,
            overlays: Vec::new(),
            covers_made: 0,
            identity: base.identity,
            tmpfs_bytes: base.tmpfs_bytes,
        })
    }

    pub fn mount_plan(&mut self, plan: &Plan) -> Result<(), Fault> {
        for overlay in &plan.overlays {
            let path = overlay.lowers.last().map(|lower| format!("of {lower}"));
            let mounted = self.mount_overlay(overlay).during(SetupStep::Overlay);
            self.overlays
                .push(mounted.map_err(|fault| Fault { path, ..fault })?);
        }
        self.apply_all(&plan.mounts)?;
        for (at, to) in &plan.home_links {
            // This fails where the name is taken, or lies below another link.
            if let Ok((folder, name)) = self.make_parent(at, true) {
                _ = fs::symlinkat(&**to, folder, name);
            }
        }
        Ok(())
    }

    /// Makes this the root, and lets go of the host's.
    pub fn enter(self) -> Result<(), Fault> {
        let path = Some("the new root".to_owned());
        self.pivot()
            .during(SetupStep::Mount)
            .map_err(|fault| Fault { path, ..fault })
    }

    fn pivot(&self) -> io::Result<()> {
        restrict_mount(self.root.as_fd(), READ_ONLY, false)?;
        rustix::process::fchdir(&self.root)?;
        // This stacks the old root on top of the new one, from where it is unmounted.
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")
    }

    fn apply_all(&mut self, ops: &[Op]) -> Result<(), Fault> {
        // The user's umask is for the command, not for the folders that lead to its mounts.
        let umask = rustix::process::umask(tree::mode(0o022));
        for op in ops {
            let step = if *op == Op::Proc {
                SetupStep::Proc
            } else {
                SetupStep::Mount
            };
            if let Err(fault) = self.apply(op).during(step) {
                return Err(Fault {
                    path: target_of(op).map(AnyPath::to_string),
                    ..fault
                });
            }
        }
        rustix::process::umask(umask);
        Ok(())
    }

    fn apply(&mut self, op: &Op) -> io::Result<()> {
        match op {
            Op::Tmpfs { at, mode } => self.mount_tmpfs(at, *mode),
            Op::Proc => {
                // It is read-only, because the host's root can write to /proc/sys without any capability.
                let proc = new_filesystem("proc", &[], READ_ONLY | libc::MOUNT_ATTR_NOEXEC)?;
                self.attach_at(&proc, Path::new("/proc"))
            }
            Op::Terminals => {
                let options = [("ptmxmode", "666"), ("mode", "620")];
                let terminals = new_filesystem("devpts", &options, libc::MOUNT_ATTR_NOSUID)?;
                self.attach_at(&terminals, Path::new("/dev/pts"))
            }
            Op::Interfaces => {
                // A container that hides a part of its own /sys allows no other.
                _ = self.mount_interfaces();
                Ok(())
            }
            // A read-only mount leaves a device usable, and keeps its owner from changing the host's node.
            Op::Device { at } => self.bind_from_host(at, READ_ONLY & !libc::MOUNT_ATTR_NODEV),
            Op::Bind { at } => self.bind_from_host(at, READ_ONLY),
            Op::Link { at, to } => {
                let (folder, name) = self.make_parent(at, false)?;
                Ok(fs::symlinkat(&**to, folder, name)?)
            }
            Op::File { at, text } => {
                let (folder, name) = self.make_parent(at, true)?;
                let mut file = tree::create_at(folder, name, 0o644)?;
                self.give_to_user(&file)?;
                file.write_all(text.as_bytes())
            }
            Op::Copy { from, at } => self.copy_from_host(from, at),
            Op::Pin { at } => match found(open_entry(&self.host, at))? {
                Some(source) => self.bind_over_existing(&source, at, READ_ONLY),
                None => Ok(()),
            },
            Op::Layer {
                overlay,
                path,
                at,
                writable,
            } => self.bind_from_overlay(*overlay, path, at, *writable),
            Op::Cover { at, text } => self.cover(at, text),
            Op::Freeze { at, entries } => match self.reach(at)? {
                Some(folder) => freeze(&folder, entries, self.identity),
                None => Ok(()),
            },
        }
    }

    fn mount_interfaces(&self) -> io::Result<()> {
        let sys = new_filesystem("sysfs", &[], READ_ONLY | libc::MOUNT_ATTR_NOEXEC)?;
        attach(&sys, &make_folder(&self.staging, b"sys")?)?;
        for at in ["/sys/class/net", "/sys/devices/virtual/net"].map(Path::new) {
            self.attach_at(&new_bind(&open_entry(&self.staging, at)?, READ_ONLY)?, at)?;
        }
        Ok(())
    }

    fn mount_tmpfs(&self, at: &Path, mode: u32) -> io::Result<()> {
        let mode = format!("{mode:o}");
        let size = self.tmpfs_bytes.to_string();
        let uid = self.identity.uid.to_string();
        let gid = self.identity.gid.to_string();
        let mut options = vec![("mode", mode.as_str()), ("size", size.as_str())];
        // Only under root is pid 1 not yet the sandbox's user.
        if self.identity.privileged {
            options.extend([("uid", uid.as_str()), ("gid", gid.as_str())]);
        }
        self.attach_at(&new_filesystem("tmpfs", &options, INERT)?, at)
    }

    fn copy_from_host(&self, from: &Path, at: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (from.parent(), from.file_name()) else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let Ok(mut source) = open_entry(&self.host, parent)
            .and_then(|folder| tree::file_at(folder, name.as_encoded_bytes()))
        else {
            return Ok(());
        };
        let (folder, name) = self.make_parent(at, true)?;
        let mut copy =
            tree::create_at(folder, name, (fs::fstat(&source)?.st_mode & 0o777) | 0o600)?;
        self.give_to_user(&copy)?;
        io::copy(&mut source, &mut copy).map(drop)
    }

    fn bind_from_host(&self, at: &Path, attributes: u64) -> io::Result<()> {
        let Some(source) = found(open_entry(&self.host, at))? else {
            return Ok(());
        };
        self.attach_at(&new_bind(&source, attributes)?, at)
    }

    fn bind_from_overlay(
        &self,
        index: usize,
        path: &RelPath,
        at: &Path,
        is_writable: bool,
    ) -> io::Result<()> {
        let overlay = self
            .overlays
            .get(index)
            .ok_or(io::ErrorKind::InvalidInput)?;
        let Some(source) = found(tree::open_below(
            overlay.as_fd(),
            path.bytes(),
            OFlags::PATH | OFlags::NOFOLLOW,
        ))?
        else {
            return Ok(());
        };
        let attributes = if is_writable { INERT } else { READ_ONLY };
        if path.is_root() {
            self.attach_at(&new_bind(&source, attributes)?, at)
        } else {
            self.bind_over_existing(&source, at, attributes)
        }
    }

    /// Mounts `source` over what is at `at`, if that is still there.
    fn bind_over_existing(&self, source: &OwnedFd, at: &Path, attributes: u64) -> io::Result<()> {
        let Some(target) = found(open_entry(&self.root, at))? else {
            return Ok(());
        };
        attach(&new_bind(source, attributes)?, &target)
    }

    /// The entry at `at` in the new root. What the set-up cannot reach, the command cannot either.
    fn reach(&self, at: &Path) -> io::Result<Option<OwnedFd>> {
        match found(open_entry(&self.root, at)) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
            reached => reached,
        }
    }

    /// Hides what is at `at` behind an empty folder, or a file that holds `text`.
    fn cover(&mut self, at: &Path, text: &str) -> io::Result<()> {
        let Some(target) = self.reach(at)? else {
            return Ok(());
        };
        self.covers_made += 1;
        let name = format!("cover{}", self.covers_made);
        if tree::kind(&fs::fstat(&target)?).is_dir() {
            fs::mkdirat(&self.staging, &name, tree::mode(0o755))?;
        } else {
            tree::create_at(&self.staging, name.as_bytes(), 0o644)?.write_all(text.as_bytes())?;
        }
        let cover = open_entry(&self.staging, Path::new(&name))?;
        attach(&new_bind(&cover, READ_ONLY)?, &target)
    }

    /// Attaches a mount at `at`, making the mount point if need be.
    fn attach_at(&self, detached: &OwnedFd, at: &Path) -> io::Result<()> {
        let (folder, name) = self.make_parent(
            at,
            at.parent().is_some_and(|parent| parent.starts_with(HOME)),
        )?;
        let made = if tree::kind(&fs::fstat(detached)?).is_dir() {
            fs::mkdirat(&folder, name, tree::mode(0o755))
        } else {
            fs::mknodat(&folder, name, FileType::RegularFile, tree::mode(0o644), 0)
        };
        if made != Err(Errno::EXIST) {
            made?;
        }
        // This follows no link at `name`.
        Ok(rustix::mount::move_mount(
            detached,
            "",
            folder,
            name,
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
        )?)
    }

    /// The folder that holds `at`, and the name in it. Missing folders are made, for the user if `is_users`.
    fn make_parent<'a>(&self, at: &'a Path, is_users: bool) -> io::Result<(OwnedFd, &'a [u8])> {
        let parent = at.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let name = path::bytes(at.file_name().ok_or(io::ErrorKind::InvalidInput)?.as_ref());
        if let Some(folder) = found(open_entry(&self.root, parent))? {
            return Ok((folder, name));
        }
        let (above, parent_name) = self.make_parent(parent, is_users)?;
        let folder = make_folder(&above, parent_name)?;
        if is_users {
            self.give_to_user(&folder)?;
        }
        Ok((folder, name))
    }

    fn give_to_user(&self, entry: impl AsFd) -> io::Result<()> {
        let uid = Uid::from_raw(self.identity.uid);
        let gid = Gid::from_raw(self.identity.gid);
        Ok(fs::fchown(entry, Some(uid), Some(gid))?)
    }

    /// Mounts an overlay in the staging folder, from where parts of it are bound into the root.
    fn mount_overlay(&self, overlay: &Overlay) -> io::Result<OwnedFd> {
        let name = format!("overlay{}", self.overlays.len());
        let target = make_folder(&self.staging, name.as_bytes())?;
        match &overlay.upper {
            Some((upper, _)) if overlay.lowers.is_empty() => {
                attach(&new_bind(&open_folder(&self.host, upper)?, INERT)?, &target)?;
            }
            Some((upper, work)) => {
                let upper = (
                    open_folder(&self.host, upper)?,
                    open_folder(&self.host, work)?,
                );
                attach_overlay(&self.open_lowers(overlay, &name)?, Some(&upper), &target)?;
            }
            None => match &self.open_lowers(overlay, &name)?[..] {
                // overlayfs refuses a single layer, which needs no overlay anyway.
                [only] => attach(&new_bind(only, READ_ONLY)?, &target)?,
                lowers => attach_overlay(lowers, None, &target)?,
            },
        }
        open_entry(&self.staging, Path::new(&name))
    }

    /// The lower layers that exist, or an empty one if none does.
    fn open_lowers(&self, overlay: &Overlay, name: &str) -> io::Result<Vec<OwnedFd>> {
        let mut lowers = Vec::new();
        for lower in &overlay.lowers {
            lowers.extend(found(open_folder(&self.host, lower))?);
        }
        if lowers.is_empty() {
            lowers.push(make_folder(
                &self.staging,
                format!("{name}-empty").as_bytes(),
            )?);
        }
        Ok(lowers)
    }
}

fn target_of(op: &Op) -> Option<&AnyPath> {
    match op {
        Op::Proc | Op::Terminals | Op::Interfaces => None,
        Op::Tmpfs { at, .. }
        | Op::Device { at }
        | Op::Link { at, .. }
        | Op::File { at, .. }
        | Op::Copy { at, .. }
        | Op::Bind { at }
        | Op::Pin { at }
        | Op::Layer { at, .. }
        | Op::Freeze { at, .. }
        | Op::Cover { at, .. } => Some(at),
    }
}
