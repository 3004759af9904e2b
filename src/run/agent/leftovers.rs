//! Notices a commit or a stash in the `.git` that is thrown away. Work that is only there is not in the changes.

use crate::base::file::{self, MAX_CONFIG_BYTES};
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::model::GitLeftover;
use crate::plan::Layers;
use crate::run::context::RunContext;
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// `slot` names the layers of the agent's sandbox.
pub fn find(context: &RunContext<'_>, slot: &Path) -> Vec<GitLeftover> {
    let mut has_commit = false;
    let mut has_stash = false;
    for repository in &context.survey.repositories {
        let head_log =
            added_to(context, slot, &repository.own.join("logs/HEAD")).unwrap_or_default();
        has_commit |= memchr::memmem::find(&head_log, b"\tcommit").is_some();
        let stash_log =
            added_to(context, slot, &repository.common.join("logs/refs/stash")).unwrap_or_default();
        has_stash |= !stash_log.is_empty();
    }
    let found = [
        has_commit.then_some(GitLeftover::Commit),
        has_stash.then_some(GitLeftover::Stash),
    ];
    found.into_iter().flatten().collect()
}

/// What the agent added to one of git's logs. The layer is hostile, so no link in it is followed.
fn added_to(context: &RunContext<'_>, slot: &Path, log: &Path) -> Option<Vec<u8>> {
    let (layer, inside) = layer_over(context, slot, log)?;
    let mut agents_log = Tree::open(&layer).ok()?.file(&inside).ok()?;
    let old_length = log.metadata().map_or(0, |metadata| metadata.len());
    agents_log.seek(SeekFrom::Start(old_length)).ok()?;
    file::head(agents_log, MAX_CONFIG_BYTES).ok()
}

/// The upper layer that takes the writes to a path of the host, and the path in that layer.
fn layer_over(context: &RunContext<'_>, slot: &Path, real: &Path) -> Option<(PathBuf, RelPath)> {
    for (index, cache) in context.survey.tools.stores.iter().enumerate() {
        if let Some(inside) = RelPath::within(&cache.path, real) {
            return Some((Layers::store(slot, index), inside));
        }
    }
    let inside = RelPath::within(&context.contract.root, real)?;
    Some((Layers::upper(slot), inside))
}
