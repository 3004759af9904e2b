//! One swap: a file, a link, or a whole folder that comes or goes. Each step can be taken back from what is on disk.
//!
//! A unit uses two names beside its path. What is under the *staged* name is always escrow's own and may be removed.
//! What is under the *aside* name is either the whole new entry, about to be exchanged, or what was displaced.

use crate::base::names::NamePattern;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::{names, parallel};
use crate::model::{Change, Node};
use rustix::fs::{self, AtFlags, FileType, RenameFlags};
use rustix::io::Errno;
use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

pub struct Unit<'a> {
    /// The change at the unit's path, then those below it.
    changes: &'a [Change],
    merge: &'a str,
    number: usize,
    caches: &'a [NamePattern],
}

pub fn is_cache(caches: &[NamePattern], (name, kind): &(Vec<u8>, FileType)) -> bool {
    kind.is_dir() && names::any_matches(caches, name)
}

impl Side {
    fn of(self, change: &Change) -> Option<&Node> {
        if self == Self::Old {
            change.before.as_ref()
        } else {
            change.after.as_ref()
        }
    }
}

impl<'a> Unit<'a> {
    /// Groups all but the changes to a folder's mode.
    pub fn group(mut rest: &'a [Change], merge: &'a str, caches: &'a [NamePattern]) -> Vec<Self> {
        let mut units = Vec::new();
        while let Some((top, after)) = rest.split_first() {
            if top.was_folder() && top.is_folder() {
                rest = after;
                continue;
            }
            let changes;
            (changes, rest) = rest.split_at(
                1 + after
                    .iter()
                    .take_while(|change| change.path.is_below(&top.path))
                    .count(),
            );
            units.push(Self {
                changes,
                merge,
                number: units.len(),
                caches,
            });
        }
        units
    }

    pub fn path(&self) -> &RelPath {
        &self.changes[0].path
    }

    pub fn is_link(&self) -> bool {
        matches!(self.changes[0].after, Some(Node::Link { .. }))
    }

    fn has(&self, side: Side) -> bool {
        side.of(&self.changes[0]).is_some()
    }

    fn beside(&self, ending: &str) -> RelPath {
        self.path()
            .parent()
            .join(format!(".escrow-{}-{}.{ending}", self.merge, self.number).as_bytes())
    }

    pub fn staged(&self) -> RelPath {
        self.beside("new")
    }

    fn aside(&self) -> RelPath {
        self.beside("swap")
    }

    /// The entries of one side, with the paths that they have when that side stands at `at`.
    pub fn entries(
        &self,
        at: RelPath,
        side: Side,
    ) -> impl DoubleEndedIterator<Item = (RelPath, &'a Change, &'a Node)> {
        let top = self.path();
        self.changes.iter().filter_map(move |change| {
            Some((
                at.join(change.path.strip(top)?.bytes()),
                change,
                side.of(change)?,
            ))
        })
    }

    /// The paths, as the project knows them, at which what stands at `at` is not this side.
    pub fn differences(
        &self,
        project: &mut Tree,
        at: &RelPath,
        side: Side,
    ) -> io::Result<Vec<RelPath>> {
        if !self.has(side) {
            let is_free = tree::found(project.locate(at))?.is_some() && project.stat(at)?.is_none();
            return Ok((!is_free)
                .then(|| self.path().clone())
                .into_iter()
                .collect());
        }
        let is_ours = |path: &RelPath| {
            self.changes
                .binary_search_by(|change| change.path.cmp(path))
                .is_ok_and(|index| side.of(&self.changes[index]).is_some())
        };
        let compare =
            |project: &mut Tree, (at, change, node): &(RelPath, &Change, &Node)| match node
                .stands_at(project, at)
            {
                Ok(true) if node.is_folder() => {
                    let names = project
                        .names(at)?
                        .into_iter()
                        .filter(|entry| !is_cache(self.caches, entry))
                        .map(|(name, _)| change.path.join(&name));
                    Ok(names.filter(|path| !is_ours(path)).collect())
                }
                Ok(true) => Ok(Vec::new()),
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
                _ => Ok(vec![change.path.clone()]),
            };
        let entries: Vec<_> = self.entries(at.clone(), side).collect();
        if let [only] = &entries[..] {
            return compare(project, only);
        }
        Ok(parallel::try_map(&entries, || project.clone(), compare)?
            .into_iter()
            .flatten()
            .collect())
    }

    fn is_at(&self, project: &mut Tree, at: &RelPath, side: Side) -> io::Result<bool> {
        Ok(self.differences(project, at, side)?.is_empty())
    }

    /// Renames within the unit's folder. `false` if the source is missing or the target is taken.
    fn rename(
        project: &mut Tree,
        from: &RelPath,
        to: &RelPath,
        flags: RenameFlags,
    ) -> io::Result<bool> {
        let Some((folder, name)) = tree::found(project.locate(from))? else {
            return Ok(false);
        };
        match fs::renameat_with(&folder, name, &folder, to.name(), flags) {
            Err(Errno::EXIST | Errno::NOENT) => Ok(false),
            renamed => Ok(renamed.map(|()| true)?),
        }
    }

    /// Puts the staged entry in place. Returns where the user got there first; then the caller rolls back.
    pub fn swap(&self, project: &mut Tree) -> io::Result<Vec<RelPath>> {
        let (path, staged, aside) = (self.path(), self.staged(), self.aside());
        let is_swapped = if self.is_exchange() {
            Self::rename(project, &staged, &aside, RenameFlags::NOREPLACE)?
                && Self::rename(project, &aside, path, RenameFlags::EXCHANGE)?
        } else {
            let is_cleared = !self.has(Side::Old) || self.move_old(project, path, &aside)?;
            is_cleared
                && (!self.has(Side::New)
                    || Self::rename(project, &staged, path, RenameFlags::NOREPLACE)?)
        };
        match is_swapped {
            false => Ok(vec![path.clone()]),
            true if self.has(Side::Old) => self.differences(project, &aside, Side::Old),
            true => Ok(Vec::new()),
        }
    }

    /// A file is exchanged, so that its path is never empty. A folder moves aside first.
    fn is_exchange(&self) -> bool {
        self.has(Side::Old) && self.has(Side::New) && !self.changes[0].was_folder()
    }

    /// Moves the old side, and says whether all of it has left `from`.
    ///
    /// Where the project is itself on overlayfs, as in a container, an old folder cannot be renamed. Then it goes entry
    /// by entry. That can be cut off, so on the way back part of it may already be at `to`.
    fn move_old(&self, project: &mut Tree, from: &RelPath, to: &RelPath) -> io::Result<bool> {
        let is_folder = |project: &mut Tree, path| project.kind(path).is_some_and(FileType::is_dir);
        match Self::rename(project, from, to, RenameFlags::NOREPLACE) {
            Err(error) if error.raw_os_error() == Some(libc::EXDEV) => {}
            Ok(false)
                if self.changes[0].was_folder()
                    && is_folder(project, from)
                    && is_folder(project, to) => {}
            moved => return moved,
        }
        let (mut target, pairs) = (project.clone(), || {
            self.entries(from.clone(), Side::Old)
                .zip(self.entries(to.clone(), Side::Old))
        });
        for ((source, _, node), (goal, ..)) in pairs() {
            let (Some(stat), Some((into, name))) =
                (project.stat(&source)?, tree::found(target.locate(&goal))?)
            else {
                continue;
            };
            let (folder, old_name) = project.locate(&source)?;
            let moved = if node.is_folder() && tree::kind(&stat).is_dir() {
                fs::mkdirat(&into, name, tree::mode(0o700)).and_then(|()| {
                    let owner = (
                        Some(fs::Uid::from_raw(stat.st_uid)),
                        Some(fs::Gid::from_raw(stat.st_gid)),
                    );
                    _ = fs::chownat(&into, name, owner.0, owner.1, AtFlags::SYMLINK_NOFOLLOW);
                    fs::chmodat(&into, name, tree::mode(stat.st_mode), AtFlags::empty())
                })
            } else {
                fs::renameat_with(folder, old_name, into, name, RenameFlags::NOREPLACE)
            };
            moved.or_else(|error| {
                if error == Errno::EXIST {
                    Ok(())
                } else {
                    Err(error)
                }
            })?;
        }
        for (source, ..) in self
            .entries(from.clone(), Side::Old)
            .rev()
            .filter(|(_, _, node)| node.is_folder())
        {
            _ = self.remove_caches(project, &source);
            _ = project
                .locate(&source)
                .and_then(|(folder, name)| Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?));
        }
        project.refresh();
        Ok(project.stat(from)?.is_none())
    }

    /// Takes back as much of `swap` as was done, and removes what was staged. It touches the path only while that holds
    /// what the merge put there.
    pub fn roll_back(&self, project: &mut Tree) -> io::Result<()> {
        let (path, staged, aside) = (self.path(), self.staged(), self.aside());
        let is_new = |project: &mut Tree, at: &RelPath| {
            project.refresh();
            io::Result::Ok(self.has(Side::New) && self.is_at(project, at, Side::New)?)
        };
        project.refresh();
        let is_aside = project.stat(&aside)?.is_some();
        let is_swapped = is_aside == self.has(Side::Old) && project.stat(&staged)?.is_none();
        if is_swapped
            && self.changes[0].is_folder()
            && !is_new(project, &aside)?
            && !is_new(project, path)?
        {
            self.peel(project)?;
        }
        if self.is_exchange() {
            if is_aside && !is_new(project, &aside)? && is_new(project, path)? {
                Self::rename(project, &aside, path, RenameFlags::EXCHANGE)?;
            }
        } else if is_swapped && is_new(project, path)? {
            Self::rename(
                project,
                path,
                if is_aside { &staged } else { &aside },
                RenameFlags::NOREPLACE,
            )?;
        }
        if project.stat(&aside)?.is_some() {
            let is_ours = is_new(project, &aside)?;
            let is_home = !is_ours && self.move_old(project, &aside, path)?;
            // The old contents are in the stored run too. Anything else is the user's.
            if is_ours
                || (!is_home && self.has(Side::Old) && self.is_at(project, &aside, Side::Old)?)
            {
                self.remove_staged(project)?;
                Self::rename(project, &aside, &staged, RenameFlags::NOREPLACE)?;
            } else if !is_home {
                self.save_aside(project)?;
            }
        }
        self.remove_staged(project)
    }

    /// Takes the merge's own entries out of a new folder that the user has since written to.
    fn peel(&self, project: &mut Tree) -> io::Result<()> {
        for (at, _, node) in self.entries(self.path().clone(), Side::New).rev() {
            if node.stands_at(project, &at)? {
                let (folder, name) = project.locate(&at)?;
                match fs::unlinkat(
                    folder,
                    name,
                    if node.is_folder() {
                        AtFlags::REMOVEDIR
                    } else {
                        AtFlags::empty()
                    },
                ) {
                    Err(Errno::NOTEMPTY | Errno::ACCESS) => {}
                    removed => removed?,
                }
            }
        }
        Ok(())
    }

    fn remove_caches(&self, project: &Tree, path: &RelPath) -> io::Result<()> {
        let folder = project.folder(path)?;
        tree::names(&folder)?
            .iter()
            .filter(|entry| is_cache(self.caches, entry))
            .try_for_each(|(name, _)| tree::remove(&folder, name))
    }

    fn remove_staged(&self, project: &mut Tree) -> io::Result<()> {
        project.refresh();
        tree::found(project.locate(&self.staged()))?
            .map_or(Ok(()), |(folder, name)| tree::remove(folder, name))
    }

    /// Removes what was displaced: only the entries that were checked, and folders only by `rmdir`.
    pub fn clear_away(&self, project: &mut Tree) -> io::Result<()> {
        for (at, ..) in self
            .entries(self.aside(), Side::Old)
            .filter(|(_, _, node)| {
                node.is_folder() && node.mode().is_some_and(|mode| mode & 0o700 != 0o700)
            })
        {
            if let Some(folder) = tree::found(project.folder(&at))? {
                _ = fs::fchmod(folder, tree::mode(0o700));
            }
        }
        for (at, _, node) in self.entries(self.aside(), Side::Old).rev() {
            if node.is_folder() {
                match tree::found(self.remove_caches(project, &at)) {
                    Err(error) if error.kind() != io::ErrorKind::PermissionDenied => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
            let Some((folder, name)) = tree::found(project.locate(&at))? else {
                continue;
            };
            match fs::unlinkat(
                folder,
                name,
                if node.is_folder() {
                    AtFlags::REMOVEDIR
                } else {
                    AtFlags::empty()
                },
            ) {
                Ok(()) | Err(Errno::NOENT) => {}
                // A program that stood in the folder wrote to it after the check, or part of it is someone else's.
                Err(Errno::NOTEMPTY | Errno::ACCESS | Errno::PERM) if at == self.aside() => {
                    self.save_aside(project)?
                }
                Err(Errno::NOTEMPTY | Errno::ACCESS | Errno::PERM) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Gives what is aside a name that the user will see, since the path itself is taken.
    fn save_aside(&self, project: &mut Tree) -> io::Result<()> {
        let name = self.path().name();
        let saved = self.path().parent().join(
            &[
                &name[..name.len().min(200)],
                format!(".saved-{}-{}", self.merge, self.number).as_bytes(),
            ]
            .concat(),
        );
        Self::rename(project, &self.aside(), &saved, RenameFlags::NOREPLACE)?;
        crate::base::progress::note(&format!(
            "note: {} was changed in the middle of a merge; that version is kept as {saved}",
            self.path()
        ));
        Ok(())
    }
}
