//! The layer that makes the project fit to be overlaid: it adds missing mount points, and copies what the overlay could
//! not use as it is.

use super::Layer;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::base::walk::{self, Locked, Step};
use crate::model::Identity;
use crate::plan::Layout;
use crate::survey::{Scratch, Survey};
use rustix::fs::Access;
use std::io;
use std::path::Path;

pub fn fill(
    layer: &mut Layer,
    root: &Path,
    survey: &Survey,
    layout: &Layout,
    identity: Identity,
) -> io::Result<()> {
    let zones = &survey.zones;
    let mut project = Tree::open(root)?;
    // These are copies of secrets that a build has made. Unlike a mask, a whiteout lets it write them again.
    for path in &zones.copies {
        layer.whiteout(path)?;
    }
    let mut to_copy = foreign_folders(&mut project, survey, layout, identity)?;
    to_copy.retain(|path| {
        identity.privileged || rustix::fs::access(path.under(root), Access::READ_OK).is_ok()
    });
    // overlayfs refuses a layer with a mount below it, so the entries of such a folder come from here instead.
    for (folder, can_be_layer) in &layout.roots {
        if !can_be_layer {
            to_copy.extend(
                project
                    .names(folder)?
                    .iter()
                    .map(|(name, _)| folder.join(name)),
            );
        }
    }
    to_copy.retain(|path| !zones.copies.contains(path) && !zones.hidden.covers(path));
    for path in &to_copy {
        layer.copy(path)?;
    }
    for (path, &is_folder) in &zones.missing {
        if is_folder {
            layer.folder(path)?;
        } else {
            layer.empty_file(path)?;
        }
    }
    Ok(())
}

/// The folders that the overlay could not copy up, or the agent not write to, because of their owner or group.
fn foreign_folders(
    project: &mut Tree,
    survey: &Survey,
    layout: &Layout,
    identity: Identity,
) -> io::Result<Vec<RelPath>> {
    let is_foreign = |uid: u32, gid: u32| {
        uid != identity.host_uid || (gid != identity.host_gid && !identity.privileged)
    };
    let mut folders = Vec::new();
    for (path, folder) in &survey.baseline.folders {
        if is_foreign(folder.uid, folder.gid) && !path.is_root() && layout.is_on_the_way(path) {
            folders.push(path.clone());
        }
    }
    // The survey does not look inside scratch. If its top is foreign, all of it is taken to be.
    for (top, scratch) in &survey.zones.scratch {
        let Ok(Some(stat)) = project.stat(top) else {
            continue;
        };
        let is_folder = crate::base::tree::kind(&stat).is_dir();
        if *scratch == Scratch::Cache || !is_folder || !is_foreign(stat.st_uid, stat.st_gid) {
            continue;
        }
        folders.push(top.clone());
        walk::entries(project, top, Locked::Skip, |entry| {
            if entry.kind.is_dir() {
                folders.push(entry.path.clone());
            }
            Ok(Step::Enter)
        })?;
    }
    Ok(folders)
}
