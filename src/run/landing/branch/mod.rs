//! Commits runs to a new branch from `HEAD`, and leaves the working tree and the index alone.
//!
//! Every object is made from a run's stored files. The branch appears in one step, once they are all there.

mod git;
mod ground;

use super::Applicant;
use crate::base::error::Failure;
use crate::base::path::{self, RelPath};
use crate::base::{parallel, text};
use crate::contract::Contract;
use crate::model::{Blobs, BranchReport, Change, ChangeSet, Node, Verdict};
use crate::run::record::AgentCommit;
use anyhow::{Result, ensure};
use git::UsersGit;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;

const TRAILER: &str = "Escrow-Run";
// The modes of git's trees.
const FILE: &str = "100644";
const EXECUTABLE: &str = "100755";
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";
const FOLDER: &str = "040000";
/// So many of the longest paths still fit on a command line.
const MAX_PATHS_PER_CALL: usize = 256;

pub struct Branch {
    name: String,
    git: UsersGit,
    /// `HEAD`, until a run is committed.
    tip: String,
    /// The paths at which the tip may differ from `HEAD`.
    changed: BTreeSet<RelPath>,
    /// The id and the contract of each run that is on the branch.
    pub(super) runs: Vec<(String, Contract)>,
}

struct Entry {
    mode: String,
    id: String,
}

fn refusal(why: impl std::fmt::Display) -> Failure {
    Failure::usage(format!("--branch cannot be used: {why}"))
}

type Entries = BTreeMap<RelPath, Entry>;

impl Branch {
    /// Checks that the branch can be made, and changes nothing.
    pub fn plan(root: &Path, name: &str) -> Result<Self> {
        ensure!(
            root.join(".git").exists(),
            refusal(format!(
                "{} is not the top of a git repository",
                path::shown(root)
            ))
        );
        let git = UsersGit::new(root)?;
        let shown = text::word(name.as_bytes());
        let is_name = git
            .ask(&["check-ref-format", "--branch", name])
            .is_ok_and(|checked| checked == name);
        ensure!(
            is_name && name != "@" && !name.starts_with("refs/"),
            refusal(format!("git takes no branch named {shown}"))
        );
        let tip = git
            .ask(&["rev-parse", "--verify", "HEAD^{commit}"])
            .map_err(|error| refusal(format!("there is no commit to start from: {error}")))?;
        // A name is also taken by a branch above or below it, as `a` is by `a/b`.
        let branches = git.ask(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"])?;
        let is_in_the_way =
            |other: &&str| Path::new(other).starts_with(name) || Path::new(name).starts_with(other);
        if let Some(other) = branches.lines().find(is_in_the_way) {
            return Err(refusal(format!(
                "the branch {other} exists already, and leaves no room for {shown}"
            ))
            .into());
        }
        let unknown_author = |_| {
            refusal("git does not know who you are")
                .hint("set user.name and user.email with git config")
        };
        git.ask(&["var", "GIT_AUTHOR_IDENT"])
            .map_err(unknown_author)?;
        Ok(Self {
            name: name.to_owned(),
            git,
            tip,
            changed: BTreeSet::new(),
            runs: Vec::new(),
        })
    }

    /// Adds the agent's `commits`, and one more unless they add up to `changes`.
    pub(super) fn commit(
        &mut self,
        applicant: &Applicant<'_>,
        verdict: Verdict,
        commits: &[AgentCommit],
        changes: &ChangeSet,
        blobs: &Blobs,
    ) -> Result<BranchReport> {
        let id = applicant.run.id();
        let goal = applicant
            .contract
            .goal
            .clone()
            .unwrap_or_else(|| format!("Apply run {id}"));
        let wanted = commits
            .iter()
            .map(|commit| (&commit.message, &commit.changes))
            .chain([(&goal, changes)]);
        let mut last_tree = self
            .git
            .ask(&["rev-parse", &format!("{}^{{tree}}", self.tip)])?;
        let mut steps = Vec::new();
        for (message, changes) in wanted {
            let tree = self.write_tree(changes, blobs)?;
            if tree != last_tree {
                steps.push((message, tree.clone()));
                last_tree = tree;
            }
        }
        let mut ids: Vec<String> = Vec::new();
        for (message, tree) in &steps {
            let note = if ids.len() + 1 < steps.len() {
                " with the commits after it"
            } else {
                ""
            };
            let message = format!(
                "{}\n\n{TRAILER}: {id} ({verdict}{note})\n",
                without_trailers(message)
            );
            let parent = ids.last().unwrap_or(&self.tip);
            ids.push(
                self.git
                    .tell(&["commit-tree", tree, "-p", parent], message.as_bytes())?,
            );
        }
        self.move_tip(ids.last().unwrap_or(&self.tip).clone())?;
        self.changed.extend(
            changes
                .iter()
                .filter(|change| is_in_trees(change))
                .map(|change| change.path.clone()),
        );
        self.runs.push((id.to_owned(), applicant.contract.clone()));

        let left_out: BTreeSet<_> = commits
            .iter()
            .flat_map(|commit| commit.left_out.clone())
            .collect();
        Ok(BranchReport {
            name: self.name.clone(),
            commits: ids,
            left_out: left_out.into_iter().collect(),
            remote: self.remote()?,
        })
    }

    /// Git refuses if someone else has made or moved the branch meanwhile.
    fn move_tip(&mut self, commit: String) -> Result<()> {
        let old = if self.runs.is_empty() { "" } else { &self.tip };
        let name = format!("refs/heads/{}", self.name);
        self.git
            .ask(&["update-ref", "-m", "escrow", &name, &commit, old])?;
        self.tip = commit;
        Ok(())
    }

    /// What the tip has at `paths`, and at the folders above them.
    fn entries_at<'p>(&self, paths: impl IntoIterator<Item = &'p RelPath>) -> Result<Entries> {
        let paths: Vec<_> = paths
            .into_iter()
            .map(|path| path.as_path().as_os_str())
            .collect();
        let mut entries = Entries::new();
        for paths in paths.chunks(MAX_PATHS_PER_CALL) {
            let command = ["ls-tree", "-t", "-z", &self.tip, "--"].map(OsStr::new);
            let listing = self
                .git
                .output(&[&command, paths].concat(), Stdio::null())?;
            entries.extend(listing.split(|&byte| byte == 0).filter_map(parse_entry));
        }
        Ok(entries)
    }

    fn remote(&self) -> Result<String> {
        let remotes = self.git.ask(&["remote"])?;
        let remotes: Vec<_> = remotes.lines().collect();
        Ok(if let [only] = remotes[..] {
            only
        } else {
            "origin"
        }
        .to_owned())
    }

    /// The id of the tip's tree with `changes`.
    fn write_tree(&self, changes: &ChangeSet, blobs: &Blobs) -> Result<String> {
        let files: Vec<_> = changes
            .iter()
            .filter(|change| is_in_trees(change))
            .collect();
        let entries = self.entries_at(files.iter().map(|change| &change.path))?;
        let line_of = |(): &mut (), change: &&Change| {
            let committed = entries
                .get(&change.path)
                .filter(|entry| entry.mode != FOLDER);
            self.index_line(change, committed, blobs)
        };
        let lines = parallel::try_map(&files, || (), line_of)?;
        self.git.ask(&["read-tree", &self.tip])?;
        self.git.tell(
            &["update-index", "--add", "--replace", "-z", "--index-info"],
            &lines.concat(),
        )?;
        self.git.ask(&["write-tree"])
    }

    /// Stores the new file, and returns its line for `git update-index --index-info`.
    fn index_line(
        &self,
        change: &Change,
        committed: Option<&Entry>,
        blobs: &Blobs,
    ) -> Result<Vec<u8>> {
        let mut store = ["hash-object", "-w", "--stdin"]
            .map(OsString::from)
            .to_vec();
        let (mode, id) = match &change.after {
            Some(Node::Link { target }) => (LINK, self.git.tell(&store, path::bytes(target))?),
            Some(Node::File { blob, mode, .. }) => {
                store.push(path_flag(&change.path));
                (
                    file_mode(change, committed, *mode),
                    self.git.tell_from(&store, blobs.file(*blob)?)?,
                )
            }
            Some(Node::Folder { .. }) | None => ("0", "0".repeat(self.tip.len())),
        };
        Ok([
            format!("{mode} {id}\t").as_bytes(),
            change.path.bytes(),
            b"\0",
        ]
        .concat())
    }
}

/// A mode that the run left alone stays as it is committed, since a working tree's need not be that.
fn file_mode<'a>(change: &Change, committed: Option<&'a Entry>, mode: u32) -> &'a str {
    let is_executable = |mode: u32| mode & libc::S_IXUSR != 0;
    let old = change
        .before
        .as_ref()
        .filter(|old| !old.is_folder())
        .and_then(Node::mode);
    match committed {
        Some(entry) if old.map(is_executable) == Some(is_executable(mode)) => &entry.mode,
        _ if is_executable(mode) => EXECUTABLE,
        _ => FILE,
    }
}

/// Git has no entry for a folder.
fn is_in_trees(change: &Change) -> bool {
    change
        .before
        .iter()
        .chain(&change.after)
        .any(|node| !node.is_folder())
}

fn path_flag(path: &RelPath) -> OsString {
    let mut flag = OsString::from("--path=");
    flag.push(path.as_path());
    flag
}

/// Reads one record of `git ls-tree`.
fn parse_entry(record: &[u8]) -> Option<(RelPath, Entry)> {
    let (fields, path) = record.split_at(memchr::memchr(b'\t', record)?);
    let mut fields = str::from_utf8(fields).ok()?.split(' ');
    let entry = Entry {
        mode: fields.next()?.to_owned(),
        id: fields.nth(1)?.to_owned(),
    };
    Some((RelPath::parse(&path[1..])?, entry))
}

/// The agent may not write a verdict of its own.
fn without_trailers(message: &str) -> String {
    let is_ours = |line: &&str| {
        line.trim_start()
            .to_lowercase()
            .starts_with(&TRAILER.to_lowercase())
    };
    let lines: Vec<_> = message.lines().filter(|line| !is_ours(line)).collect();
    text::block(lines.join("\n").trim())
}
