//! Makes the repositories that a sandbox has in place of the user's.
//!
//! Each has the refs, the index and the history that the refs reach. If that history holds a version of anything hidden,
//! it has one commit of what is visible instead. Nothing else of the real `.git` is there.

mod folder;
mod history;
mod index;
mod parts;
mod snapshot;
mod source;
mod versions;
mod withheld;

use super::context::RunContext;
use crate::base::file::{self, MAX_CONFIG_BYTES};
use crate::base::path::{self, RelPath};
use crate::base::stop::Stop;
use crate::base::{lock, parallel};
use crate::layers::Layer;
use crate::model::{Explained, HistoryGap};
use crate::store::GitCache;
use crate::survey::{Repository, Survey};
use folder::GitFolder;
use history::History;
use source::Source;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use withheld::Withheld;

/// The probes may see the holdouts, and so may get more history than the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Viewer {
    Agent,
    Probes,
}

#[derive(Clone, Default)]
pub struct RunRepositories {
    /// `None` for a project without git.
    pub layer: Option<PathBuf>,
    /// Each `.git` that lacks its history.
    pub gaps: Vec<Explained<HistoryGap>>,
}

pub fn make(context: &RunContext<'_>, viewer: Viewer, stop: &Stop) -> io::Result<RunRepositories> {
    let survey = context.survey;
    let is_shown = |dot_git: &RelPath| !survey.zones.hidden.covers(dot_git);
    if !survey.dot_gits.iter().any(is_shown) {
        return Ok(RunRepositories::default());
    }
    let mut gaps = Vec::new();
    let layer = context.layers.new_layer(|layer| {
        // One that leads to no repository is hidden all the same.
        for dot_git in survey.dot_gits.iter().filter(|dot_git| is_shown(dot_git)) {
            layer.opaque(dot_git)?;
        }
        let layer = Mutex::new(layer);
        let mut shown: Vec<_> = survey.repositories.iter().collect();
        shown.retain(|repository| is_shown(&repository.dot_git()));
        let add =
            |repository: &&Repository| add_repository(context, repository, viewer, &layer, stop);
        for (repository, gap) in
            shown
                .iter()
                .zip(parallel::in_turns(&shown, parallel::cores(), add))
        {
            gaps.extend(gap?.map(|gap| Explained::new(repository.dot_git(), gap)));
        }
        write_configs(survey, &gaps, &mut lock(&layer))
    })?;
    Ok(RunRepositories {
        layer: Some(layer),
        gaps,
    })
}

fn write_configs(
    survey: &Survey,
    gaps: &[Explained<HistoryGap>],
    layer: &mut Layer,
) -> io::Result<()> {
    for repository in &survey.repositories {
        let dot_git = repository.dot_git();
        if !survey.zones.hidden.covers(&dot_git) {
            let is_submodule =
                |gap: &Explained<HistoryGap>| gap.path.parent().is_below(&repository.work_tree);
            let config = folder::config(repository, &survey.zones, gaps.iter().any(is_submodule));
            layer.file(&dot_git.join(b"config"), config.as_bytes())?;
        }
    }
    Ok(())
}

fn add_repository(
    context: &RunContext<'_>,
    repository: &Repository,
    viewer: Viewer,
    layer: &Mutex<&mut Layer>,
    stop: &Stop,
) -> io::Result<Option<HistoryGap>> {
    let git = context.git(stop);
    let source = Source {
        context,
        git,
        repository,
    };
    let shallow = file::head_of_regular(&repository.common.join("shallow"), MAX_CONFIG_BYTES)
        .unwrap_or_default();
    let cache = match context.store.git_cache(&cache_key(&source, &shallow), stop) {
        Err(_) if stop.reason().is_some() => return Ok(None),
        cache => cache?,
    };
    let Some((folder, gap)) = gather(&source, &cache, viewer, shallow) else {
        return Ok(stop.reason().is_none().then_some(HistoryGap::GitFailed));
    };
    folder.write(&mut lock(layer), repository)?;
    Ok(gap)
}

/// What a cache holds depends on where a shallow history ends, and on the rules that say what a secret is.
fn cache_key(source: &Source<'_>, shallow: &[u8]) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(path::bytes(&source.repository.common));
    hasher.update(&[0, source.repository.uses_lfs().into()]);
    hasher.update(shallow);
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for profile in source.context.profiles.all() {
        hasher.update(profile.text.as_bytes());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// `None` if git cannot read the repository.
fn gather(
    source: &Source<'_>,
    cache: &GitCache,
    viewer: Viewer,
    mut shallow: Vec<u8>,
) -> Option<(GitFolder, Option<HistoryGap>)> {
    let (description, stored) = std::thread::scope(|threads| {
        let stored = threads.spawn(|| History::stored_parts(cache));
        (source.describe(), parallel::join(stored))
    });
    let mut description = description?;
    let withheld = Withheld::new(source, viewer);
    let history = History::list(source, cache, stored, &description.tips());
    let held = match &history {
        Some(history) => withheld.held_by(&history.parts, source),
        None => withheld.hidden().cloned().collect(),
    };
    let (parts, gap) = match history {
        Some(history) if held.is_empty() && history.copy_objects().is_some() => {
            (history.parts, None)
        }
        history => {
            let gap = match held.first() {
                Some(path) if history.is_some() => {
                    HistoryGap::Holds(source.repository.work_tree.join(path.bytes()))
                }
                _ => HistoryGap::Unreadable,
            };
            let snapshot = match description.head {
                Some(head) => Some(snapshot::of(source, cache, head, &withheld, &held)?),
                None => None,
            };
            description.head = snapshot.iter().flat_map(|part| part.tips()).next();
            description.refs = Vec::from_iter(description.head.zip(description.branch.clone()));
            shallow.clear();
            (Vec::from_iter(snapshot), Some(gap))
        }
    };
    let left_out = parts
        .first()
        .filter(|_| gap.is_some())
        .map(|snapshot| &snapshot.paths[..]);
    let index = index::copy(source, &description, &withheld, left_out)?;
    let lfs_objects = parts
        .iter()
        .flat_map(|part| &part.lfs_objects)
        .chain(&index.lfs_objects);
    let masks = &source.context.survey.zones.hidden.masks;
    let is_masked =
        |path: &&RelPath| masks.contains_key(&source.repository.work_tree.join(path.bytes()));
    let folder = GitFolder {
        lfs_objects: lfs_objects.cloned().collect(),
        lfs_cache: cache.path().join("lfs"),
        packs: parts.iter().map(parts::Part::packs).collect(),
        excluded: withheld.hidden().filter(is_masked).cloned().collect(),
        branch: description.branch,
        head: description.head,
        refs: description.refs,
        shallow,
        index,
    };
    Some((folder, gap))
}
