//! Finds the project, and where in it a typed path leads.

use crate::base::error::Failure;
use crate::base::path::{self, AnyPath, RelPath, shown};
use crate::model::{HOME, PRIVATE};
use std::path::{Path, PathBuf};

/// The file at a project's root that holds its team's defaults.
pub const TEAM_FILE: &str = "escrow.toml";

/// The user's home folder, with links resolved.
pub fn home() -> PathBuf {
    etcetera::home_dir()
        .ok()
        .and_then(|home| path::real(&home))
        .unwrap_or("/".into())
}

/// The project, and where the user stands in it.
#[derive(Debug)]
pub struct Place {
    pub root: PathBuf,
    /// The current folder, or the root if the current folder is outside it.
    pub cwd: RelPath,
}

impl Place {
    /// Takes the `root` that the user named, or else the nearest folder that holds `.git`, or `escrow.toml`, or else the current one.
    pub fn find(root: Option<&Path>) -> Result<Self, Failure> {
        let current = std::env::current_dir()
            .map_err(|error| Failure::usage(format!("cannot find the current folder: {error}")))?;
        let home = home();
        let root = match root {
            Some(root) => named_root(root)?,
            None => nearest_holding(".git", &current, &home)
                .or_else(|| nearest_holding(TEAM_FILE, &current, &home))
                .unwrap_or(&current)
                .to_owned(),
        };
        if !can_be_root(&root, &home) {
            return Err(unfit_root(&root, &home));
        }
        let cwd = RelPath::within(&root, &current).unwrap_or(RelPath::ROOT);
        Ok(Self { root, cwd })
    }

    /// Where `typed` really leads, which must be in the project. An error names `flag`.
    pub fn inside(&self, flag: &str, typed: &Path) -> Result<RelPath, Failure> {
        let refusal = |why: &str| Failure::usage(format!("{flag} {} {why}", shown(typed)));
        if typed.is_empty() || path::bytes(typed).contains(&0) {
            return Err(refusal("is not a path"));
        }
        let Some(real) = path::real(&self.absolute(typed)) else {
            return Err(refusal("is a loop of links"));
        };
        RelPath::within(&self.root, &real).ok_or_else(|| {
            let root = shown(&self.root);
            refusal(&format!(
                "leads to {}, outside the project {root}",
                shown(&real)
            ))
        })
    }

    /// Like `inside`, but a link means itself and not its target.
    pub fn entry(&self, flag: &str, typed: &Path) -> Result<RelPath, Failure> {
        if let Some(parent) = typed.parent()
            && let Some(name) = typed.file_name()
            && self.absolute(typed).is_symlink()
        {
            // The parent of a bare name is empty, which `inside` would refuse without the dot.
            let folder = self.inside(flag, &parent.join("."))?;
            return Ok(folder.join(name.as_encoded_bytes()));
        }
        self.inside(flag, typed)
    }

    pub fn entries(&self, flag: &str, typed: &[PathBuf]) -> Result<Vec<RelPath>, Failure> {
        typed.iter().map(|path| self.entry(flag, path)).collect()
    }

    /// A path for `--read`, with its links left in, so that the sandbox has them too.
    pub fn readable(&self, typed: &Path) -> Result<AnyPath, Failure> {
        let path = self.absolute(typed);
        let real = path
            .canonicalize()
            .map_err(|error| Failure::usage(format!("--read {}: {error}", shown(typed))))?;
        if covers_private(&real) {
            let message = format!(
                "--read {} would replace a folder of the sandbox's own",
                shown(typed)
            );
            return Err(Failure::usage(message).hint("name a path below it"));
        }
        Ok(path.into())
    }

    fn absolute(&self, typed: &Path) -> PathBuf {
        match typed.strip_prefix("~") {
            Ok(in_home) => home().join(in_home),
            Err(_) => self.cwd.under(&self.root).join(typed),
        }
    }
}

fn named_root(typed: &Path) -> Result<PathBuf, Failure> {
    // With the dot, a file fails as "not a directory".
    let real = typed.join(".").canonicalize();
    real.map_err(|error| Failure::usage(format!("--root {}: {error}", shown(typed))))
}

fn nearest_holding<'a>(name: &str, current: &'a Path, home: &Path) -> Option<&'a Path> {
    current
        .ancestors()
        .take_while(|folder| can_be_root(folder, home))
        .find(|folder| folder.join(name).symlink_metadata().is_ok())
}

/// The agent can read the whole project, so it may hold neither the home folder nor one of the sandbox's own.
fn can_be_root(folder: &Path, home: &Path) -> bool {
    !home.starts_with(folder) && !covers_private(folder)
}

fn unfit_root(root: &Path, home: &Path) -> Failure {
    let why = if root != Path::new("/") && home.starts_with(root) {
        "holds your home folder"
    } else {
        "belongs to the system"
    };
    let message = format!("{} cannot be the project root: it {why}", shown(root));
    Failure::usage(message).hint("run escrow in the project's own folder, or name that with --root")
}

/// Whether showing `path` in a sandbox would replace one of the sandbox's own folders with the host's.
fn covers_private(path: &Path) -> bool {
    let holds_one = PRIVATE
        .iter()
        .any(|private| Path::new(private).starts_with(path));
    holds_one || path.starts_with("/proc") || path.starts_with(HOME)
}
