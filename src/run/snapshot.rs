//! Takes an agent's changes while it still works. A copy of its layer is sealed, and the layer is left alone.

use super::candidate::{AttemptLayer, Candidate};
use super::context::RunContext;
use super::originals::Originals;
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::stop::Stop;
use crate::base::tree::{self, Tree};
use crate::base::walk::Entry;
use crate::layers::copy_tree;
use anyhow::Result;
use std::fs::File;
use std::path::Path;

pub fn take(
    context: &RunContext<'_>,
    originals: &Originals<'_>,
    lane: usize,
    upper: &Path,
    stop: &Stop,
) -> Result<Candidate> {
    context.blobs.expect_leftovers();
    let folder = tempfile::tempdir_in(context.work.path())?.keep();
    let copy = folder.join("layer");
    std::fs::create_dir(&copy)?;
    let mut filter = SourceFilter::new(context, upper)?;
    copy_tree(
        upper,
        &copy,
        context.system.identity,
        &Patience::until(stop),
        |entry| filter.admits(entry),
    )?;
    let layer = AttemptLayer {
        lane,
        discards: folder.join("discarded"),
        upper: &copy,
        baseline: &context.survey.baseline,
        originals: Some(originals),
    };
    let candidate = Candidate::collect(context, &layer, stop);
    tree::remove(
        File::open(context.work.path())?,
        folder.file_name().unwrap_or_default().as_encoded_bytes(),
    )?;
    candidate
}

/// Tells the entries of a layer that could merge from dependencies, builds and git's folder.
pub struct SourceFilter<'a> {
    context: &'a RunContext<'a>,
    layer: Tree,
    project: Tree,
}

impl<'a> SourceFilter<'a> {
    pub fn new(context: &'a RunContext<'a>, upper: &Path) -> Result<Self> {
        Ok(Self {
            context,
            layer: Tree::open(upper)?,
            project: Tree::open(&context.contract.root)?,
        })
    }

    /// The walk must not enter a folder that this has refused.
    pub fn admits(&mut self, entry: &Entry<'_>) -> bool {
        let zones = &self.context.survey.zones;
        let is_folder = entry.kind.is_dir();
        let exists =
            |path: &RelPath| self.layer.kind(path).is_some() || self.project.kind(path).is_some();
        let is_scratch = entry.path.name() == b".git"
            || zones.untracked_scratch_at(&entry.path, is_folder).is_some()
            || (is_folder
                && !zones.is_tracked(&entry.path)
                && zones.new_scratch(&entry.path, exists).is_some());
        !is_scratch || zones.leads_to_scope(&entry.path)
    }
}
