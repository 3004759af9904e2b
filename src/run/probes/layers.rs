//! What a probe or a setup command left in its throwaway layer.

use crate::base::path::{self, RelPath};
use crate::base::tree::{self, Tree};
use crate::layers::OPAQUE;
use crate::seal;
use crate::survey::{Scratch, Zones};
use rustix::fs::{self, FileType, Stat};
use std::io;
use std::path::Path;

/// Shows `visit` each entry that is reached, and goes into the folders for which it returns true.
fn walk(
    upper: &Path,
    mut visit: impl FnMut(&mut Tree, &RelPath, &Stat) -> io::Result<bool>,
) -> io::Result<()> {
    let Some(top) = tree::found(fs::lstat(upper))? else {
        return Ok(());
    };
    tree::unlock_at(fs::CWD, path::bytes(upper), &top, 0o700)?;
    let (mut layer, mut ahead, budget) = (
        Tree::open(upper)?,
        vec![RelPath::ROOT],
        crate::model::ChangeBudget::default(),
    );
    while let Some(parent) = ahead.pop() {
        let folder = layer.folder(&parent)?;
        for (name, _) in tree::names(&folder)? {
            let (path, Some(stat)) = (parent.join(&name), tree::stat_at(&folder, &name)?) else {
                continue;
            };
            budget.add_entry(&path)?;
            if tree::kind(&stat).is_dir() {
                tree::unlock_at(&folder, &name, &stat, 0o700)?;
            }
            if visit(&mut layer, &path, &stat)? && tree::kind(&stat).is_dir() {
                ahead.push(path);
            }
        }
    }
    Ok(())
}

/// A file of the project or the candidate, not scratch, that the layer changes or removes.
pub fn altered(
    upper: &Path,
    candidate: Option<&Path>,
    root: &Path,
    zones: &Zones,
) -> io::Result<Option<RelPath>> {
    let (mut trees, mut found) = (
        candidate
            .into_iter()
            .chain([root])
            .map(Tree::open)
            .collect::<io::Result<Vec<_>>>()?,
        None,
    );
    walk(upper, |layer, path, stat| {
        let below = trees
            .iter_mut()
            .find_map(|tree| Some((tree.stat(path).ok()??, tree)));
        let Some((old, below)) =
            below.filter(|(old, _)| !crate::layers::is_whiteout(old) && found.is_none())
        else {
            return Ok(false);
        };
        if zones.scratch_at(path, tree::kind(&old).is_dir()).is_some() {
            return Ok(false);
        }
        let is_same = match (tree::kind(&old), tree::kind(stat)) {
            (FileType::Directory, FileType::Directory) => {
                !crate::layers::is_opaque(layer.folder(path)?) || below.names(path)?.is_empty()
            }
            (FileType::RegularFile, _)
                if below
                    .file(path)
                    .is_ok_and(|file| zones.is_build_product(&file)) =>
            {
                true
            }
            (FileType::RegularFile, FileType::RegularFile) => {
                (old.st_mode ^ stat.st_mode) & 0o111 == 0 && seal::is_copy(path, layer, below)
            }
            (FileType::Symlink, FileType::Symlink) => layer.link(path)? == below.link(path)?,
            _ => false,
        };
        found = (!is_same).then(|| path.clone());
        Ok(is_same)
    })?;
    Ok(found)
}

/// Strips a layer of all but the scratch that is `wanted`, so that it can lie under other sandboxes. Returns the
/// scratch folders in it.
pub fn keep_scratch(
    upper: &Path,
    root: &Path,
    zones: &Zones,
    wanted: impl Fn(Scratch) -> bool,
) -> io::Result<Vec<RelPath>> {
    let (mut project, mut kept, mut passed) = (Tree::open(root)?, Vec::new(), Vec::new());
    walk(upper, |layer, path, stat| {
        let (is_folder, is_new) = (tree::kind(stat).is_dir(), project.kind(path).is_none());
        let mut new_scratch = || {
            zones.new_scratch(path, |path| {
                layer.kind(path).or_else(|| project.kind(path)).is_some()
            })
        };
        let scratch = zones
            .scratch_at(path, is_folder)
            .or_else(|| (is_folder && is_new).then(&mut new_scratch)?);
        let (folder, name) = layer.locate(path)?;
        match scratch {
            Some(scratch) if wanted(scratch) => kept.extend(is_folder.then(|| path.clone())),
            None if is_folder && project.kind(path).is_none_or(FileType::is_dir) => {
                _ = fs::fremovexattr(layer.folder(path)?, OPAQUE);
                passed.push(path.clone());
                return Ok(true);
            }
            _ => tree::remove(folder, name)?,
        }
        Ok(false)
    })?;
    let Some(mut layer) = tree::found(Tree::open(upper))? else {
        return Ok(kept);
    };
    for path in passed.iter().rev().chain([&RelPath::ROOT]) {
        let (folder, name) = layer.locate(path)?;
        // A folder that leads to scratch stays, with the project's own mode.
        if fs::unlinkat(&folder, name, fs::AtFlags::REMOVEDIR).is_err()
            && let Some(real) = project.stat(path)?
        {
            fs::chmodat(
                folder,
                name,
                tree::mode(real.st_mode & 0o1777),
                fs::AtFlags::empty(),
            )?;
        }
    }
    Ok(kept)
}
