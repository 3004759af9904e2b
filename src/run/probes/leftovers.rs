//! What a probe or a setup command left in its throwaway layer.

use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Entry, Locked, Step};
use crate::layers::{OPAQUE, is_opaque, is_whiteout, open_upper};
use crate::model::ChangeBudget;
use crate::seal::is_same_file;
use crate::survey::{Scratch, Zones};
use rustix::fs::{self, AtFlags, FileType, Stat};
use std::io;
use std::path::Path;

/// Walks a layer, which may not exist, within the limits of a change set. `visit` also gets the layer itself.
fn walk_layer(
    upper: &Path,
    mut visit: impl FnMut(&mut Tree, &Entry<'_>) -> io::Result<Step>,
) -> io::Result<()> {
    let Some((mut layer, _)) = tree::found(open_upper(upper, 0o700))? else {
        return Ok(());
    };
    let budget = ChangeBudget::default();
    walk::entries(
        &layer.clone(),
        &RelPath::ROOT,
        Locked::UnlockToWrite,
        |entry| {
            budget.add_entry(&entry.path)?;
            visit(&mut layer, entry)
        },
    )
}

/// A file of the project or of the `candidate` layer, not scratch, that the layer `upper` changes or removes.
pub fn altered_source(
    upper: &Path,
    candidate: Option<&Path>,
    root: &Path,
    zones: &Zones,
) -> io::Result<Option<RelPath>> {
    let mut lowers = Vec::new();
    for lower in candidate.into_iter().chain([root]) {
        lowers.push(Tree::open(lower)?);
    }
    let mut altered = None;
    walk_layer(upper, |layer, entry| {
        let topmost = lowers
            .iter_mut()
            .find_map(|lower| Some((lower.stat(&entry.path).ok()??, lower)));
        let Some((old, lower)) = topmost else {
            return Ok(Step::Skip);
        };
        if is_whiteout(&old)
            || zones
                .scratch_at(&entry.path, tree::kind(&old).is_dir())
                .is_some()
        {
            return Ok(Step::Skip);
        }
        if is_unaltered(entry, layer, &old, lower, zones)? {
            return Ok(Step::Enter);
        }
        altered = Some(entry.path.clone());
        Ok(Step::Stop)
    })?;
    Ok(altered)
}

fn is_unaltered(
    entry: &Entry<'_>,
    layer: &mut Tree,
    old: &Stat,
    lower: &mut Tree,
    zones: &Zones,
) -> io::Result<bool> {
    let path = &entry.path;
    Ok(match (tree::kind(old), entry.kind) {
        (FileType::Directory, FileType::Directory) => {
            !is_opaque(layer.folder(path)?) || lower.names(path)?.is_empty()
        }
        (FileType::RegularFile, _)
            if lower
                .file(path)
                .is_ok_and(|file| zones.is_build_product(&file)) =>
        {
            true
        }
        (FileType::RegularFile, FileType::RegularFile) => {
            let is_as_executable = layer
                .stat(path)?
                .is_some_and(|new| new.st_mode & 0o111 == old.st_mode & 0o111);
            is_as_executable && is_same_file(path, layer, lower)
        }
        (FileType::Symlink, FileType::Symlink) => layer.link(path)? == lower.link(path)?,
        _ => false,
    })
}

/// What is to be left of a layer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// All scratch, for the probes after a setup command.
    Scratch,
    /// Build folders, whose tools notice by themselves what is out of date.
    Builds,
    /// Those, ignored files, compiled files and new folders, for the later probes on the same tree.
    Output,
}

impl Keep {
    fn wants(self, scratch: Scratch) -> bool {
        match self {
            Self::Scratch => scratch != Scratch::Git,
            Self::Builds => scratch == Scratch::Build,
            Self::Output => matches!(scratch, Scratch::Build | Scratch::Named),
        }
    }
}

/// Whether a layer holds a new version of the file `path`, or something compiled in the folder `path`.
pub fn has_rebuilt(upper: &Path, path: &RelPath, zones: &Zones) -> bool {
    let Ok((mut layer, _)) = open_upper(upper, 0o700) else {
        return false;
    };
    let mut is_rebuilt = layer.kind(path).is_some_and(|kind| !kind.is_dir());
    _ = walk::entries(&layer.clone(), path, Locked::Skip, |entry| {
        is_rebuilt = layer
            .file(&entry.path)
            .is_ok_and(|file| zones.is_build_product(&file));
        Ok(if is_rebuilt { Step::Stop } else { Step::Enter })
    });
    is_rebuilt
}

/// Strips a layer of all but what is to be kept, so that it can lie under other sandboxes. Returns the tops of that.
pub fn strip(upper: &Path, root: &Path, zones: &Zones, keep: Keep) -> io::Result<Vec<RelPath>> {
    let mut project = Tree::open(root)?;
    let mut kept = Vec::new();
    let mut plain_folders = vec![RelPath::ROOT];
    walk_layer(upper, |layer, entry| {
        let path = &entry.path;
        let is_folder = entry.kind.is_dir();
        let in_project = project.kind(path);
        let mut scratch = zones.scratch_at(path, is_folder);
        if scratch.is_none() && is_folder && in_project.is_none() {
            scratch = zones.new_scratch(path, |path| {
                layer.kind(path).is_some() || project.kind(path).is_some()
            });
        }
        let is_product = || {
            layer
                .clone()
                .file(path)
                .is_ok_and(|file| zones.is_build_product(&file))
        };
        match scratch {
            Some(scratch) if keep.wants(scratch) => kept.push(path.clone()),
            None if keep == Keep::Output && is_folder && in_project.is_none() => {
                kept.push(path.clone())
            }
            None | Some(Scratch::Cache) if keep == Keep::Output && is_product() => {
                kept.push(path.clone())
            }
            None if is_folder && in_project.is_none_or(FileType::is_dir) => {
                // There may be scratch below it, but it must not hide the project's own files.
                _ = fs::fremovexattr(layer.folder(path)?, OPAQUE);
                plain_folders.push(path.clone());
                return Ok(Step::Enter);
            }
            _ => tree::remove(entry.parent, path.name())?,
        }
        Ok(Step::Skip)
    })?;

    let Some(mut layer) = tree::found(Tree::open(upper))? else {
        return Ok(kept);
    };
    for path in plain_folders.iter().rev() {
        let (parent, name) = layer.locate(path)?;
        let leads_to_scratch = fs::unlinkat(&parent, name, AtFlags::REMOVEDIR).is_err();
        if leads_to_scratch && let Some(real) = project.stat(path)? {
            fs::chmodat(
                parent,
                name,
                tree::mode(real.st_mode & 0o1777),
                AtFlags::empty(),
            )?;
        }
    }
    Ok(kept)
}
