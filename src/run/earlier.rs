//! Starts a turn from an earlier one: its changes on today's project, its commits, and its conversation.

use super::agent::MAX_FEEDBACK_BYTES;
use super::candidate::Candidate;
use super::context::RunContext;
use super::record::{AgentCommit, StoredLane};
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::text;
use crate::base::tree::Tree;
use crate::layers::copy_tree;
use crate::model::{Change, ChangeSet, Node};
use crate::receipt::change_rows;
use crate::receipt::diff::{self, PatchForm};
use crate::store::Run;
use anyhow::Result;
use std::path::PathBuf;

pub struct EarlierTurn {
    pub run: Run,
    /// With only those of its changes and commits that are not in the project.
    pub lane: StoredLane,
    pub conversation: Option<PathBuf>,
    /// How it ended, for the agent.
    pub feedback: String,
}

impl EarlierTurn {
    /// What the lane starts from, and what the agent is told.
    pub(super) fn carry_over(&self, context: &RunContext<'_>) -> Result<(Candidate, String)> {
        if let Some(earlier) = self.conversation.as_ref().filter(|folder| folder.exists()) {
            let own = context.run.conversation(1);
            context.layers.make_folder_for_sandbox(&own)?;
            copy_tree(
                earlier,
                &own,
                context.system.identity,
                &Patience::default(),
                |_| true,
            )?;
        }
        context.blobs.expect_leftovers();
        let blobs = self.run.blobs()?;
        let changes = self.lane.changes.moved(&blobs, &context.blobs)?;
        let rebased = context.rebase(&changes, &self.lane.conflicts, &ChangeSet::default())?;

        let mut feedback = self.feedback.clone();
        if !rebased.conflicts.is_empty() {
            feedback += &both_sides(context, &rebased.changes, &rebased.conflicts)?;
        }
        let mut candidate = Candidate::empty(context, 1);
        candidate.earlier_conflicts = rebased.conflicts.clone();
        candidate.changes = rebased
            .changes
            .without(&rebased.conflicts.into_iter().collect());
        candidate.facts.changes = change_rows(&candidate.changes, &[], &context.blobs)?;
        for commit in &self.lane.commits {
            let changes = commit.changes.moved(&blobs, &context.blobs)?;
            candidate.commits.push(AgentCommit {
                changes,
                ..commit.clone()
            });
        }
        Ok((candidate, feedback))
    }
}

fn both_sides(
    context: &RunContext<'_>,
    changes: &ChangeSet,
    conflicts: &[RelPath],
) -> Result<String> {
    let mut project = Tree::open(&context.contract.root)?;
    let mut out = format!(
        "\nSomeone else changed these too, and they now hold that version and not yours: {}. Make your change again, and keep theirs.\n",
        text::few(conflicts, 50)
    );
    let is_visible = |change: &&Change| context.survey.zones.mask_over(&change.path).is_none();
    for yours in conflicts
        .iter()
        .filter_map(|path| changes.get(path))
        .filter(is_visible)
    {
        let now = context
            .blobs
            .keep(&mut project, &yours.path)
            .unwrap_or_default();
        for (whose, after) in [("Your", &yours.after), ("Their", &now)] {
            if out.len() < MAX_FEEDBACK_BYTES && !Node::are_alike(&yours.before, after) {
                out += &format!("\n{whose} change:\n");
                let one = ChangeSet::new(vec![Change {
                    after: after.clone(),
                    ..yours.clone()
                }])?;
                diff::write(
                    &one,
                    &context.blobs,
                    &PatchForm::FOR_READING,
                    &mut |_, line| {
                        out += &format!("{}\n", text::block(&String::from_utf8_lossy(line)));
                        Ok(())
                    },
                )?;
            }
        }
    }
    out.truncate(out.floor_char_boundary(MAX_FEEDBACK_BYTES));
    Ok(out)
}
