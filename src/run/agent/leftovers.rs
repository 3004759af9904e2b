//! Notices a commit or a stash in the `.git` that is thrown away. WorkFolder that is only there is not in the changes.

use crate::base::file::{self, MAX_CONFIG_BYTES};
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::plan::Layers;
use crate::run::context::RunContext;
use std::io::{Seek, SeekFrom};
use std::path::Path;

pub fn find(stage: &RunContext, slot: &Path) -> Vec<String> {
    let stores = stage
        .survey
        .tools
        .stores
        .iter()
        .enumerate()
        .map(|(index, store)| (&*store.path, Layers::store(slot, index)));
    let layers: Vec<_> = stores
        .chain([(&*stage.contract.root, Layers::upper(slot))])
        .collect();
    // What the agent added to one of git's logs. The layer is hostile, so no link in it is followed.
    let added = |log: &Path| {
        let (inside, layer) = layers
            .iter()
            .find_map(|(real, layer)| Some((RelPath::within(real, log)?, layer)))?;
        let mut file = Tree::open(layer).ok()?.file(&inside).ok()?;
        file.seek(SeekFrom::Start(log.metadata().map_or(0, |meta| meta.len())))
            .ok()?;
        file::head(file, MAX_CONFIG_BYTES)
            .ok()
            .filter(|added| !added.is_empty())
    };
    let mut repositories = stage.survey.repositories.iter();
    let has_commit = repositories
        .clone()
        .filter_map(|repository| added(&repository.own.join("logs/HEAD")))
        .any(|log| memchr::memmem::find(&log, b"\tcommit").is_some());
    let has_stash =
        repositories.any(|repository| added(&repository.common.join("logs/refs/stash")).is_some());
    [(has_commit, "commit"), (has_stash, "stash")]
        .into_iter()
        .filter(|(is_there, _)| *is_there)
        .map(|(_, what)| what.to_owned())
        .collect()
}
