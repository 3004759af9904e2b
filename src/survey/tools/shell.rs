//! What a shell would run for a name, and the kernel for a script.

use crate::base::{file, path, tree};
use rustix::fs::Access;
use std::path::{Path, PathBuf};

pub(super) fn search_path() -> String {
    std::env::var("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into())
}

pub(super) fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

/// What a shell in `cwd` would run for `name`.
pub fn find_program(name: &str, cwd: &Path) -> Option<PathBuf> {
    find_on(&search_path(), name, cwd)
}

pub(super) fn find_on(search_path: &str, name: &str, cwd: &Path) -> Option<PathBuf> {
    let folders = if name.contains('/') { "" } else { search_path };
    folders
        .split(':')
        .map(|folder| cwd.join(folder).join(name))
        .find(|path| is_program(path))
}

/// The program on a script's first line.
pub(super) fn interpreter(script: &Path) -> Option<String> {
    let head = file::head(
        tree::file_at(rustix::fs::CWD, path::bytes(script)).ok()?,
        256,
    )
    .ok()?;
    let line = String::from_utf8_lossy(
        head.strip_prefix(b"#!")?
            .split(|&byte| byte == b'\n')
            .next()?,
    )
    .into_owned();
    line.split_whitespace()
        .find(|word| !word.ends_with("/env") && !word.starts_with('-') && !word.contains('='))
        .map(str::to_owned)
}
