//! Runs the user's own git in the user's own repository, with its hooks turned off.
//!
//! This is the only git outside a sandbox. It never sees the agent's repository, and its work tree is the user's.

use crate::base::text;
use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub struct UsersGit {
    root: PathBuf,
    /// Holds an index in place of the user's.
    scratch: TempDir,
    /// Root acts as the project's owner, so that the new objects are theirs.
    owner: Option<(u32, u32)>,
}

impl UsersGit {
    pub fn new(root: &Path) -> Result<Self> {
        let metadata = root.metadata()?;
        let owner = geteuid()
            .is_root()
            .then(|| (metadata.uid(), metadata.gid()));
        let scratch = tempfile::tempdir()?;
        std::os::unix::fs::chown(&scratch, owner.map(|(uid, _)| uid), None)?;
        Ok(Self {
            root: root.to_owned(),
            scratch,
            owner,
        })
    }

    /// What git prints, on one line.
    pub fn ask(&self, args: &[&str]) -> Result<String> {
        self.tell(args, b"")
    }

    pub fn tell(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<String> {
        let mut file = tempfile::tempfile_in(&self.scratch)?;
        file.write_all(input)?;
        file.rewind()?;
        self.tell_from(args, file)
    }

    pub fn tell_from(&self, args: &[impl AsRef<OsStr>], input: File) -> Result<String> {
        let output = self.output(args, input.into())?;
        Ok(String::from_utf8_lossy(output.trim_ascii()).into_owned())
    }

    pub fn output(&self, args: &[impl AsRef<OsStr>], input: Stdio) -> Result<Vec<u8>> {
        let mut git = Command::new("git");
        for setting in [
            "core.hooksPath=/dev/null",
            "core.fsmonitor=false",
            "core.splitIndex=false",
            "core.sparseCheckout=false",
            "core.fsync=committed",
            "index.skipHash=true",
        ] {
            git.args(["-c", setting]);
        }
        git.args(args).current_dir(&self.root).stdin(input);
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
        // A name with a star or a colon in it means only itself.
        git.env("GIT_LITERAL_PATHSPECS", "1");
        for other_kind in ["GLOB", "NOGLOB", "ICASE"] {
            git.env_remove(format!("GIT_{other_kind}_PATHSPECS"));
        }
        git.env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        if let Some((uid, gid)) = self.owner {
            git.uid(uid).gid(gid);
        }
        let output = git.output().context("cannot run git")?;
        let command = args[0].as_ref().display();
        ensure!(
            output.status.success(),
            "git {command} failed: {}",
            text::output(output.stderr.trim_ascii())
        );
        Ok(output.stdout)
    }
}
