//! Finds the project, and where in it a typed path leads.

use crate::base::error::Failure;
use crate::base::path::{self, AnyPath, RelPath, shown};
use crate::model::{HOME, PRIVATE};
use std::path::{Path, PathBuf};

/// The user's home folder, with links resolved.
pub fn home() -> PathBuf {
    etcetera::home_dir()
        .ok()
        .and_then(|home| path::real(&home))
        .unwrap_or("/".into())
}

/// Whether showing `path` in a sandbox would replace one of the sandbox's own folders with the host's.
fn covers_private(path: &Path) -> bool {
    PRIVATE
        .iter()
        .any(|private| Path::new(private).starts_with(path))
        || ["/proc", HOME].iter().any(|own| path.starts_with(own))
}

#[derive(Debug)]
pub struct Place {
    pub root: PathBuf,
    /// The current folder, or the root if the current folder is outside it.
    pub cwd: RelPath,
}

impl Place {
    pub fn find(root: Option<&Path>) -> Result<Self, Failure> {
        let current = std::env::current_dir()
            .map_err(|error| Failure::usage(format!("cannot find the current folder: {error}")))?;
        let home = home();
        let root = match root {
            Some(root) => root
                .join(".")
                .canonicalize()
                .map_err(|error| Failure::usage(format!("--root {}: {error}", shown(root))))?,
            None => {
                let mut above = current
                    .ancestors()
                    .take_while(|folder| !home.starts_with(folder) && !covers_private(folder));
                above
                    .find(|folder| folder.join(".git").symlink_metadata().is_ok())
                    .unwrap_or(&current)
                    .to_owned()
            }
        };
        if home.starts_with(&root) || covers_private(&root) {
            let what = if root.parent().is_some() && home.starts_with(&root) {
                "holds your home folder"
            } else {
                "belongs to the system"
            };
            return Err(Failure::usage(format!(
                "{} cannot be the project root: it {what}",
                shown(&root)
            ))
            .hint("run escrow in the project's own folder, or name that with --root"));
        }
        Ok(Self {
            cwd: RelPath::within(&root, &current).unwrap_or_default(),
            root,
        })
    }

    fn absolute(&self, typed: &Path) -> PathBuf {
        typed.strip_prefix("~").map_or_else(
            |_| self.cwd.under(&self.root).join(typed),
            |rest| home().join(rest),
        )
    }

    /// Where `typed` really leads, which must be in the project.
    pub fn inside(&self, flag: &str, typed: &Path) -> Result<RelPath, Failure> {
        let bad = |why: String| Failure::usage(format!("{flag} {} {why}", shown(typed)));
        if typed.as_os_str().is_empty() || path::bytes(typed).contains(&0) {
            return Err(bad("is not a path".into()));
        }
        let real =
            path::real(&self.absolute(typed)).ok_or_else(|| bad("is a loop of links".into()))?;
        RelPath::within(&self.root, &real).ok_or_else(|| {
            bad(format!(
                "leads to {}, outside the project {}",
                shown(&real),
                shown(&self.root)
            ))
        })
    }

    /// Like `inside`, but a link means itself.
    pub fn entry(&self, flag: &str, typed: &Path) -> Result<RelPath, Failure> {
        match typed.parent().zip(typed.file_name()) {
            Some((parent, name)) if self.absolute(typed).is_symlink() => Ok(self
                .inside(flag, &parent.join("."))?
                .join(name.as_encoded_bytes())),
            _ => self.inside(flag, typed),
        }
    }

    /// A path for `--read`, with its links left in, so that the sandbox has them too.
    pub fn readable(&self, typed: &Path) -> Result<AnyPath, Failure> {
        let path = self.absolute(typed);
        let real = path
            .canonicalize()
            .map_err(|error| Failure::usage(format!("--read {}: {error}", shown(typed))))?;
        if covers_private(&real) {
            return Err(Failure::usage(format!(
                "--read {} would replace a folder of the sandbox's own",
                shown(typed)
            ))
            .hint("name a path below it"));
        }
        Ok(path.into())
    }
}
