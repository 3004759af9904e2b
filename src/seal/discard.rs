//! Names what the agent wrote to scratch in scope, and keeps it readable.

use super::take::is_copy;
use super::{PRODUCT, PathNote};
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use rustix::fs::{self, FileType};
use std::io;
use std::path::Path;

/// Past this many files in one folder of scratch, the folder is named instead.
const MAX_NAMED: usize = 20;

pub fn keep(
    named: Vec<RelPath>,
    products: Vec<RelPath>,
    upper: &mut Tree,
    project: &mut Tree,
    into: &Path,
) -> io::Result<Vec<PathNote>> {
    let mut flags = Vec::new();
    let named = named.into_iter().map(|path| (path, "scratch"));
    for (top, reason) in named.chain(products.into_iter().map(|path| (path, PRODUCT))) {
        let written = written_below(&top, upper, project)?;
        if !written.is_empty()
            && upper
                .stat(&top)?
                .is_some_and(|stat| !crate::layers::is_whiteout(&stat))
        {
            std::fs::create_dir_all(into)?;
            let mut folder = Tree::open(into)?.folder(&RelPath::ROOT)?;
            for name in top.parent().components() {
                _ = fs::mkdirat(&folder, name, tree::mode(0o700));
                folder = tree::folder_at(&folder, name)?;
            }
            let (from, name) = upper.locate(&top)?;
            fs::renameat(from, name, folder, name)?;
            upper.refresh();
        }
        flags.extend(written.into_iter().map(|path| PathNote::new(path, reason)));
    }
    flags.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(flags)
}

fn written_below(top: &RelPath, upper: &mut Tree, project: &mut Tree) -> io::Result<Vec<RelPath>> {
    let (mut written, mut ahead) = (Vec::new(), vec![top.clone()]);
    while let Some(path) = ahead.pop() {
        if written.len() > MAX_NAMED
            || path.bytes().len() - top.bytes().len() > libc::PATH_MAX as usize
        {
            return Ok(vec![top.clone()]);
        }
        match upper.stat(&path)?.map(|stat| (tree::kind(&stat), stat)) {
            Some((FileType::Directory, stat)) => {
                let (folder, name) = upper.locate(&path)?;
                tree::unlock_at(folder, name, &stat, 0o700)?;
                ahead.extend(
                    upper
                        .names(&path)?
                        .into_iter()
                        .map(|(name, _)| path.join(&name)),
                );
            }
            Some((FileType::RegularFile, _)) if is_copy(&path, upper, project) => {}
            _ => written.push(path),
        }
    }
    Ok(written)
}
