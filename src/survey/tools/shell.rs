//! What a shell would run for a name, and the kernel for a script.

use crate::base::{file, path};
use rustix::fs::Access;
use std::path::{Path, PathBuf};

const DEFAULT_SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The kernel reads this much of a script to find its interpreter.
const MAX_SHEBANG_BYTES: u64 = 256;

/// The user's `PATH`.
pub(super) fn search_path() -> String {
    std::env::var("PATH").unwrap_or(DEFAULT_SEARCH_PATH.into())
}

/// A folder such as `~/.local/share/../bin` is reached through one that a sandbox lacks, so it gets its real path.
pub(super) fn without_detours(search_path: &str) -> String {
    let direct = |folder: &str| {
        let has_detour = folder.starts_with('/') && folder.split('/').any(|name| name == "..");
        if !has_detour {
            return folder.to_owned();
        }
        let real = path::real(Path::new(folder));
        real.and_then(|real| real.into_os_string().into_string().ok())
            .unwrap_or_else(|| folder.to_owned())
    };
    search_path
        .split(':')
        .map(direct)
        .collect::<Vec<_>>()
        .join(":")
}

pub(super) fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

/// What a shell in `cwd` would run for `name`.
pub fn find_program(name: &str, cwd: &Path) -> Option<PathBuf> {
    find_on(&search_path(), name, cwd)
}

/// Like `find_program`, with another `PATH`.
pub(super) fn find_on(search_path: &str, name: &str, cwd: &Path) -> Option<PathBuf> {
    places_of(search_path, name, cwd)
        .into_iter()
        .find(|path| is_program(path))
}

/// Where a shell would look for `name`, in order.
pub(super) fn places_of(search_path: &str, name: &str, cwd: &Path) -> Vec<PathBuf> {
    if name.contains('/') {
        return vec![cwd.join(name)];
    }
    search_path
        .split(':')
        .map(|folder| cwd.join(folder).join(name))
        .collect()
}

/// The program on a script's first line.
pub(super) fn interpreter(script: &Path) -> Option<String> {
    let head = file::head_of_regular(script, MAX_SHEBANG_BYTES).ok()?;
    let head = String::from_utf8_lossy(&head);
    let line = head.strip_prefix("#!")?.lines().next()?;
    // In `#!/usr/bin/env -S A=b python3`, the program comes after `env`, its flags and its variables.
    let is_preamble =
        |word: &str| word.ends_with("/env") || word.starts_with('-') || word.contains('=');
    let program = line.split_whitespace().find(|word| !is_preamble(word))?;
    Some(program.to_owned())
}
