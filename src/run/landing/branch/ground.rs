//! Shows the probes the branch's tree in place of the working tree, wherever the two differ.

use super::{Branch, Entry};
use crate::base::path::{self, RelPath};
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::layers::Files;
use crate::model::{Blobs, Change, ChangeSet, Node};
use crate::run::context::RunContext;
use crate::run::landing::Applicant;
use crate::survey::Repository;
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::process::Stdio;

impl Branch {
    /// Lays that tree under every later sandbox. Returns the part of the difference that the runs of `batch` touch.
    pub fn lay_ground(
        &self,
        context: &RunContext<'_>,
        batch: &[Applicant<'_>],
        stop: &Stop,
    ) -> Result<ChangeSet> {
        let change_sets = batch
            .iter()
            .flat_map(|applicant| applicant.lane().change_sets());
        let touched: BTreeSet<_> = change_sets
            .flat_map(|changes| changes.iter())
            .map(|change| &change.path)
            .collect();
        let mut project = Tree::open(&context.contract.root)?;
        let differing = self.differing_paths(context, &touched, stop)?;
        if differing.is_empty() {
            return Ok(ChangeSet::default());
        }

        let entries = self.entries_at(&differing)?;
        let mut committed = Vec::new();
        let mut uncommitted = Vec::new();
        let mut under = Vec::new();
        for path in differing {
            let after = self.node_of(&path, entries.get(&path), &context.blobs)?;
            if path.ancestors().any(|above| touched.contains(&above)) {
                let before = context.blobs.keep(&mut project, &path)?;
                if !Node::are_alike(&before, &after) {
                    under.push(Change {
                        path: path.clone(),
                        before,
                        after: after.clone(),
                    });
                }
            }
            match after {
                Some(_) => committed.push(Change {
                    path,
                    before: None,
                    after,
                }),
                None => uncommitted.push(path),
            }
        }
        let committed = ChangeSet::new(committed)?;
        context.set_ground(context.layers.new_layer(|layer| {
            layer.apply(&committed, &context.blobs, Files::Copied)?;
            let is_replaced = |path: &RelPath| {
                path.ancestors()
                    .any(|above| committed.get(&above).is_some())
                    || entries
                        .get(path)
                        .is_some_and(|entry| entry.mode == super::FOLDER)
            };
            uncommitted
                .iter()
                .filter(|path| !is_replaced(path))
                .try_for_each(|path| layer.whiteout(path))
        })?);
        ChangeSet::new(under).context(
            "your working tree has a file where the last commit has a folder, or the reverse",
        )
    }

    fn differing_paths(
        &self,
        context: &RunContext<'_>,
        touched: &BTreeSet<&RelPath>,
        stop: &Stop,
    ) -> Result<BTreeSet<RelPath>> {
        let git = context.git(stop);
        let survey = context.survey;
        let status = git
            .status(&RelPath::ROOT)
            .context("git status failed, so the last commit cannot be probed")?;
        let mut paths: BTreeSet<_> = status
            .into_keys()
            .chain(self.changed.iter().cloned())
            .collect();
        for &path in touched {
            let Some(repository) = survey.repository_of(path) else {
                continue;
            };
            anyhow::ensure!(
                repository.work_tree.is_root(),
                super::refusal(format!("{path} lies in another repository than the branch"))
            );
        }
        // A sparse checkout marks the files that it leaves out in the same way, and those stay out.
        let at_root = survey
            .repositories
            .iter()
            .filter(|repository| repository.work_tree.is_root());
        paths.extend(
            at_root
                .flat_map(Repository::all_unwatched)
                .filter(|path| survey.baseline.has(path)),
        );
        let zones = &survey.zones;
        let is_repository = |path: &RelPath| survey.dot_gits.contains(&path.join(b".git"));
        paths.retain(|path| {
            zones.mask_over(path).is_none()
                && zones.scratch_over(path, false).is_none()
                && !is_repository(path)
        });
        Ok(paths)
    }

    /// The file or link that a checkout would write for the branch's `entry` at `path`.
    fn node_of(
        &self,
        path: &RelPath,
        entry: Option<&Entry>,
        blobs: &Blobs,
    ) -> Result<Option<Node>> {
        let Some(entry) =
            entry.filter(|entry| ![super::SUBMODULE, super::FOLDER].contains(&&*entry.mode))
        else {
            return Ok(None);
        };
        let args = [
            "cat-file".as_ref(),
            "--filters".as_ref(),
            &*super::path_flag(path),
            entry.id.as_ref(),
        ];
        let bytes = self.git.output(&args, Stdio::null())?;
        Ok(Some(match &*entry.mode {
            super::LINK => Node::Link {
                target: path::from_bytes(&bytes).into(),
            },
            super::EXECUTABLE => blobs.add_file(&bytes[..], 0o755)?,
            _ => blobs.add_file(&bytes[..], 0o644)?,
        }))
    }
}
