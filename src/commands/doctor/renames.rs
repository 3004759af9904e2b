//! Tries the two kinds of rename that a merge needs, on the project's filesystem.

use crate::base::error::{Failure, FailureKind};
use crate::base::path::shown;
use crate::base::tree::{self, Tree};
use crate::sandbox::hosts;
use rustix::fs::{RenameFlags, renameat_with};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub fn check(root: &Path, work: &Path) -> Result<String, Failure> {
    hosts::check_project(root)?;
    // The project itself is written to only if the work folder is on another filesystem.
    let parent = if device_of(root) == device_of(work) {
        work
    } else {
        root
    };
    let Err(error) = try_renames_in(parent) else {
        return Ok("RENAME_EXCHANGE and RENAME_NOREPLACE".into());
    };
    if let ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem = error.kind() {
        return Ok("not tried: this folder is read-only".into());
    }
    let message = format!("cannot exchange two files in {}: {error}", shown(root));
    Err(Failure::new(FailureKind::Host, message).hint("move the project to a local filesystem"))
}

fn device_of(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.dev())
}

fn try_renames_in(parent: &Path) -> io::Result<()> {
    let temporary = tempfile::Builder::new()
        .prefix(".escrow-doctor-")
        .tempdir_in(parent)?;
    let tree = Tree::open(temporary.path())?;
    let folder = tree.root();
    tree::create_at(folder, b"a", 0o600)?;
    tree::create_at(folder, b"b", 0o600)?;
    renameat_with(folder, "a", folder, "b", RenameFlags::EXCHANGE)?;
    renameat_with(folder, "a", folder, "c", RenameFlags::NOREPLACE)?;
    Ok(())
}
