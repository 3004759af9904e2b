//! Notices a commit or a stash in the run's `.git`. Work that is only there is not in the changes.

use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::model::GitLeftover;
use crate::plan::Layers;
use crate::run::context::RunContext;
use gix_hash::ObjectId;
use std::path::Path;

/// `slot` names the layers of the agent's sandbox.
pub fn find(context: &RunContext<'_>, slot: &Path) -> Vec<GitLeftover> {
    let mut has_commit = false;
    let mut has_stash = false;
    for repository in &context.survey.repositories {
        let log =
            |name: &[u8]| read_log(slot, &repository.dot_git().join(name)).unwrap_or_default();
        has_commit |= memchr::memmem::find(&log(b"logs/HEAD"), b"\tcommit").is_some();
        has_stash |= !log(b"logs/refs/stash").is_empty();
    }
    let found = [
        has_commit.then_some(GitLeftover::Commit),
        has_stash.then_some(GitLeftover::Stash),
    ];
    found.into_iter().flatten().collect()
}

/// The commit that `HEAD` first moved from, in the repository at the root.
pub fn start_of_commits(slot: &Path) -> Option<ObjectId> {
    let log = read_log(slot, &RelPath::ROOT.join(b".git/logs/HEAD"))?;
    ObjectId::from_hex(log.split(|&byte| byte == b' ').next()?).ok()
}

/// The run's repository starts with no logs. The layer is hostile, so no link in it is followed.
fn read_log(slot: &Path, log: &RelPath) -> Option<Vec<u8>> {
    let mut layer = Tree::open(&Layers::upper(slot)).ok()?;
    layer.read(log, MAX_CONFIG_BYTES).ok()
}
