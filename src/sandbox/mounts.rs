//! Builds a sandbox's root from a list of operations. Whatever is not on the list is not there.

use super::wire::{During, Fault, Step};
use crate::base::path::{self, AnyPath};
use crate::base::tree::{self, found, open_below};
use crate::model::Identity;
use crate::plan::{Base, Op, Overlay, Plan};
use crate::sys::restrict_mount;
use nix::mount::{MntFlags, MsFlags, mount};
use rustix::fs::{self, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

/// Where the new root and the overlays wait. Every kernel has this folder, and nothing in it is needed.
const STAGING: &str = "/proc/fs";
const INERT: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = INERT | libc::MOUNT_ATTR_RDONLY;

pub struct Root {
    host: OwnedFd,
    yard: OwnedFd,
    root: OwnedFd,
    overlays: Vec<OwnedFd>,
    covers: usize,
    identity: Identity,
    tmpfs_bytes: u64,
}

impl Root {
    pub fn new(base: &Base) -> Result<Self, Fault> {
        let start = || {
            mount(
                None::<&str>,
                "/",
                None::<&str>,
                MsFlags::MS_REC | MsFlags::MS_PRIVATE,
                None::<&str>,
            )?;
            let (yard, root) = (
                filesystem("tmpfs", &[], INERT)?,
                filesystem("tmpfs", &[("mode", "755")], INERT)?,
            );
            let host = fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            attach(&yard, &handle(&host, Path::new(STAGING))?)?;
            attach(&root, &make_folder(yard.as_fd(), b"root")?)?;
            let (identity, tmpfs_bytes) = (base.identity, base.tmpfs_bytes);
            io::Result::Ok(Self {
                host,
                yard,
                root,
                overlays: Vec::new(),
                covers: 0,
                identity,
                tmpfs_bytes,
            })
        };
        let mut root = start().during(Step::Namespaces)?;
        root.apply_all(&base.mounts)?;
        Ok(root)
    }

    pub fn furnish(&mut self, plan: &Plan) -> Result<(), Fault> {
        for overlay in &plan.overlays {
            let mounted = self.overlay(overlay).during(Step::Overlay);
            let path = overlay.lowers.last().map(|lower| format!("of {lower}"));
            self.overlays
                .push(mounted.map_err(|fault| Fault { path, ..fault })?);
        }
        self.apply_all(&plan.mounts)
    }

    /// Makes this the root, and lets go of the host's.
    pub fn enter(self) -> Result<(), Fault> {
        let enter = || {
            restrict_mount(self.root.as_fd(), READ_ONLY, false)?;
            nix::unistd::fchdir(&self.root)?;
            nix::unistd::pivot_root(".", ".")?;
            nix::mount::umount2(".", MntFlags::MNT_DETACH)?;
            io::Result::Ok(nix::unistd::chdir("/")?)
        };
        enter().during(Step::Mount).map_err(|fault| Fault {
            path: Some("the new root".into()),
            ..fault
        })
    }

    fn apply_all(&mut self, ops: &[Op]) -> Result<(), Fault> {
        // The user's umask is for the command, not for the folders that lead to its mounts.
        let umask = rustix::process::umask(tree::mode(0o022));
        for op in ops {
            let step = if *op == Op::Proc {
                Step::Proc
            } else {
                Step::Mount
            };
            self.apply(op).during(step).map_err(|fault| Fault {
                path: op.place().map(AnyPath::to_string),
                ..fault
            })?;
        }
        rustix::process::umask(umask);
        Ok(())
    }

    fn apply(&mut self, op: &Op) -> io::Result<()> {
        match op {
            Op::Tmpfs { at, mode } => {
                let values = [
                    format!("{mode:o}"),
                    self.tmpfs_bytes.to_string(),
                    self.identity.uid.to_string(),
                    self.identity.gid.to_string(),
                ];
                let options: Vec<_> = ["mode", "size", "uid", "gid"]
                    .into_iter()
                    .zip(values.iter().map(String::as_str))
                    .collect();
                // Only under root is pid 1 not yet the sandbox's user.
                self.place(
                    &filesystem(
                        "tmpfs",
                        &options[..if self.identity.privileged { 4 } else { 2 }],
                        INERT,
                    )?,
                    at,
                )
            }
            // Read-only, because the host's root can write to /proc/sys without any capability.
            Op::Proc => self.place(
                &filesystem("proc", &[], READ_ONLY | libc::MOUNT_ATTR_NOEXEC)?,
                Path::new("/proc"),
            ),
            Op::Terminals => {
                let terminals = filesystem(
                    "devpts",
                    &[("ptmxmode", "666"), ("mode", "620")],
                    libc::MOUNT_ATTR_NOSUID,
                )?;
                self.place(&terminals, Path::new("/dev/pts"))
            }
            // A read-only mount leaves a device usable, and keeps its owner from changing the host's node.
            Op::Device { at } => self.bind(at, READ_ONLY & !libc::MOUNT_ATTR_NODEV),
            Op::Bind { at } => self.bind(at, READ_ONLY),
            Op::Link { at, to } => {
                let (folder, name) = self.parent(at, false)?;
                Ok(fs::symlinkat(&**to, folder, name)?)
            }
            Op::File { at, text } => {
                let (folder, name) = self.parent(at, true)?;
                let mut file = tree::create_at(folder, name, 0o644)?;
                self.give(file.as_fd())?;
                file.write_all(text.as_bytes())
            }
            Op::Pin { at } => self.over(found(handle(&self.host, at))?, at, READ_ONLY),
            Op::Layer {
                overlay,
                path,
                at,
                writable,
            } => {
                let overlay = self
                    .overlays
                    .get(*overlay)
                    .ok_or(io::ErrorKind::InvalidInput)?;
                let source = found(open_below(overlay.as_fd(), path.bytes(), OFlags::PATH))?;
                let attributes = if *writable { INERT } else { READ_ONLY };
                match source {
                    Some(source) if path.is_root() => self.place(&clone(&source, attributes)?, at),
                    source => self.over(source, at, attributes),
                }
            }
            Op::Cover { at, text } => {
                // What the set-up cannot reach, the command cannot either.
                let target = match found(handle(&self.root, at)) {
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
                    target => target?,
                };
                let Some(target) = target else { return Ok(()) };
                self.covers += 1;
                let name = format!("cover{}", self.covers);
                if tree::kind(&fs::fstat(&target)?).is_dir() {
                    fs::mkdirat(&self.yard, &name, tree::mode(0o755))?;
                } else {
                    tree::create_at(&self.yard, name.as_bytes(), 0o644)?
                        .write_all(text.as_bytes())?;
                }
                attach(
                    &clone(&handle(&self.yard, Path::new(&name))?, READ_ONLY)?,
                    &target,
                )
            }
        }
    }

    fn bind(&self, at: &Path, attributes: u64) -> io::Result<()> {
        found(handle(&self.host, at))?.map_or(Ok(()), |source| {
            self.place(&clone(&source, attributes)?, at)
        })
    }

    /// Mounts `source` over what is at `at`, if both are still there.
    fn over(&self, source: Option<OwnedFd>, at: &Path, attributes: u64) -> io::Result<()> {
        match source.zip(found(handle(&self.root, at))?) {
            Some((source, target)) => attach(&clone(&source, attributes)?, &target),
            None => Ok(()),
        }
    }

    /// Attaches `mount` at `at`, making the mount point if need be.
    fn place(&self, mount: &OwnedFd, at: &Path) -> io::Result<()> {
        let (folder, name) = self.parent(at, false)?;
        let made = match tree::kind(&fs::fstat(mount)?).is_dir() {
            true => fs::mkdirat(&folder, name, tree::mode(0o755)),
            false => fs::mknodat(&folder, name, FileType::RegularFile, tree::mode(0o644), 0),
        };
        made.or_else(|error| {
            if error == Errno::EXIST {
                Ok(())
            } else {
                Err(error)
            }
        })?;
        // This follows no link at `name`.
        Ok(rustix::mount::move_mount(
            mount,
            "",
            folder,
            name,
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
        )?)
    }

    /// The folder that holds `at`, made if need be, and the name in it.
    fn parent<'a>(&self, at: &'a Path, owned: bool) -> io::Result<(OwnedFd, &'a [u8])> {
        let (parent, name) = at
            .parent()
            .zip(at.file_name())
            .ok_or(io::ErrorKind::InvalidInput)?;
        let folder = match found(handle(&self.root, parent))? {
            Some(folder) => folder,
            None => {
                let (above, name) = self.parent(parent, owned)?;
                let folder = make_folder(above.as_fd(), name)?;
                if owned {
                    self.give(folder.as_fd())?;
                }
                folder
            }
        };
        Ok((folder, path::bytes(Path::new(name))))
    }

    fn give(&self, entry: BorrowedFd<'_>) -> io::Result<()> {
        Ok(fs::fchown(
            entry,
            Some(Uid::from_raw(self.identity.uid)),
            Some(Gid::from_raw(self.identity.gid)),
        )?)
    }

    fn overlay(&self, overlay: &Overlay) -> io::Result<OwnedFd> {
        // Layers go by descriptor: a comma or a colon in a path would break the options.
        let open = |layer: &AnyPath| {
            open_below(
                self.host.as_fd(),
                relative(layer),
                OFlags::PATH | OFlags::DIRECTORY,
            )
        };
        let spell = |layer: &OwnedFd| format!("/proc/self/fd/{}", layer.as_raw_fd());
        let mut lowers = overlay
            .lowers
            .iter()
            .filter_map(|lower| found(open(lower)).transpose())
            .collect::<io::Result<Vec<_>>>()?;
        let name = format!("overlay{}", self.overlays.len());
        let target = make_folder(self.yard.as_fd(), name.as_bytes())?;
        if let ([], Some((upper, _))) = (&overlay.lowers[..], &overlay.upper) {
            attach(&clone(&open(upper)?, INERT)?, &target)?;
            return handle(&self.yard, Path::new(&name));
        }
        let upper = overlay
            .upper
            .as_ref()
            .map(|(upper, work)| io::Result::Ok((open(upper)?, open(work)?)))
            .transpose()?;
        if lowers.is_empty() {
            lowers.push(make_folder(
                self.yard.as_fd(),
                format!("{name}-empty").as_bytes(),
            )?);
        }
        if let ([only], None) = (&lowers[..], &upper) {
            // overlayfs refuses a single layer, which needs no overlay.
            attach(&clone(only, READ_ONLY)?, &target)?;
        } else {
            let mut options = format!(
                "userxattr,index=off,lowerdir={}",
                lowers.iter().map(spell).collect::<Vec<_>>().join(":")
            );
            if let Some((upper, work)) = &upper {
                // Without `volatile`, unmounting syncs the whole filesystem under the upper layer.
                options += &format!(
                    ",upperdir={},workdir={},volatile",
                    spell(upper),
                    spell(work)
                );
            }
            mount(
                Some("overlay"),
                &*spell(&target),
                Some("overlay"),
                MsFlags::MS_NOSUID | MsFlags::MS_NODEV,
                Some(&*options),
            )?;
        }
        handle(&self.yard, Path::new(&name))
    }
}

impl Op {
    fn place(&self) -> Option<&AnyPath> {
        match self {
            Self::Proc | Self::Terminals => None,
            Self::Tmpfs { at, .. }
            | Self::Device { at }
            | Self::Link { at, .. }
            | Self::File { at, .. }
            | Self::Bind { at }
            | Self::Pin { at }
            | Self::Layer { at, .. }
            | Self::Cover { at, .. } => Some(at),
        }
    }
}

fn relative(path: &Path) -> &[u8] {
    path::bytes(path.strip_prefix("/").unwrap_or(path))
}

/// The entry at `path` below `folder`, even a link, reached through no link.
pub fn handle(folder: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    open_below(
        folder.as_fd(),
        relative(path),
        OFlags::PATH | OFlags::NOFOLLOW,
    )
}

fn make_folder(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<OwnedFd> {
    fs::mkdirat(parent, name, tree::mode(0o755))?;
    tree::folder_at(parent, name)
}

fn filesystem(kind: &str, options: &[(&str, &str)], attributes: u64) -> io::Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options
        .iter()
        .try_for_each(|&(key, value)| rustix::mount::fsconfig_set_string(&context, key, value))?;
    rustix::mount::fsconfig_create(&context)?;
    Ok(rustix::mount::fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::from_bits_retain(attributes as u32),
    )?)
}

fn clone(source: &OwnedFd, attributes: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let mount = rustix::mount::open_tree(source, "", flags)?;
    restrict_mount(mount.as_fd(), attributes, true)?;
    Ok(mount)
}

fn attach(mount: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(mount, "", target, "", flags)?)
}
