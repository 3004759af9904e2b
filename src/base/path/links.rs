//! Resolves the links in a path. Unlike `canonicalize`, this also works for a path that does not exist.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The kernel gives up with `ELOOP` after this many links.
const MAX_LINKS: usize = 40;

/// Where an absolute `path` really leads, whether or not it exists. `None` is a loop of links.
pub fn real(path: &Path) -> Option<PathBuf> {
    follow(path, |step| step.read_link().ok())
}

/// Follows an absolute `path` as the kernel would, asking `read_link` about each component. What does not exist is
/// taken as written. `None` is a loop of links.
pub fn follow(path: &Path, read_link: impl FnMut(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    follow_from("/".into(), path, read_link)
}

/// Like `follow`, from a folder whose own path holds no link.
pub fn follow_from(
    mut here: PathBuf,
    path: &Path,
    mut read_link: impl FnMut(&Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    let mut pending = components_last_first(path);
    let mut links_followed = 0;
    while let Some(component) = pending.pop() {
        match component.as_bytes() {
            b"." => {}
            b"/" => here = "/".into(),
            b".." => {
                here.pop();
            }
            _ => {
                here.push(component);
                let Some(target) = read_link(&here) else {
                    continue;
                };
                links_followed += 1;
                if links_followed > MAX_LINKS {
                    return None;
                }
                // The link's target takes the place of its name.
                here.pop();
                pending.extend(components_last_first(&target));
            }
        }
    }
    Some(here)
}

fn components_last_first(path: &Path) -> Vec<OsString> {
    path.components()
        .rev()
        .map(|component| component.as_os_str().to_owned())
        .collect()
}
