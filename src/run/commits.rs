//! Keeps the agent's own commits, as messages and sealed changes. No object of its repository is ever copied.
//!
//! Git writes each commit's files out inside a sandbox, and the seal takes them as it takes a layer.

use super::bases;
use super::context::RunContext;
use super::originals::Originals;
use super::record::AgentCommit;
use super::repository::Viewer;
use super::{host_use, variables};
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::base::{file, text};
use crate::model::{Change, ChangeSet, Node, OUTPUT};
use crate::plan::{Layers, View};
use crate::sandbox::Input;
use crate::seal::{self, Seal, Sealed};
use anyhow::Result;
use gix_hash::ObjectId;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

// Past any of these, the run keeps its changes and none of the commits.
const MAX_COMMITS: usize = 200;
const MAX_CHANGES_IN_ALL: usize = 50_000;
const MAX_TIME: Duration = Duration::from_secs(60);

const MAX_MESSAGE_BYTES: u64 = 64 << 10;
const MAX_LIST_BYTES: u64 = 16 << 20;

/// Its arguments are the commit that the agent started from, the output folder and the most commits.
const WRITE_OUT: &str = r#"
export GIT_INDEX_FILE=/tmp/commit-index
number=0
for commit in $(git rev-list --first-parent --reverse HEAD "^$1"); do
    number=$((number + 1))
    test "$number" -le "$3"
    mkdir "$2/$number"
    git cat-file commit "$commit" | sed '1,/^$/d' >"$2/$number.message"
    list="git diff-tree -r -z --name-only --no-renames --ignore-submodules $1 $commit"
    $list --diff-filter=D >"$2/$number.deleted"
    git read-tree "$commit"
    $list --diff-filter=d | git checkout-index -z --stdin --prefix="$2/$number/"
done
echo "$number"
"#;

/// The files of the commits, not sealed yet.
pub struct WrittenCommits {
    folder: PathBuf,
    count: usize,
}

/// Call this before `upper` is sealed. `None` if git cannot read the commits since `start`.
pub fn write_out(
    context: &RunContext<'_>,
    upper: &Path,
    start: ObjectId,
    stop: &Stop,
) -> Result<Option<WrittenCommits>> {
    let layers = Layers {
        over: Some(upper.to_owned()),
        blind: context.layers.blind_to_holdouts()?,
        ..context.plain_layers(Viewer::Agent, stop)?
    };
    let argv = [
        "/bin/sh",
        "-ec",
        WRITE_OUT,
        "sh",
        &start.to_string(),
        OUTPUT,
        &MAX_COMMITS.to_string(),
    ]
    .map(str::to_owned);
    let mut plan = context.layout.plan(View::Setup, &layers, &argv);
    plan.watch = None;
    plan.command.cwd = context.contract.root.clone();
    plan.command.drops_errors = true;
    context.layers.make_uppers(&plan, &layers, |_| Ok(()))?;
    let folder = context.layers.new_output_folder()?;
    plan.add_output(&folder);
    let limited = stop.child(Some(MAX_TIME))?;
    let git = context.git(&limited);
    let printed = git.output_of(plan, Input::Nothing).unwrap_or_default();
    let count = String::from_utf8_lossy(&printed).trim().parse().ok();
    Ok(count
        .filter(|count| *count <= MAX_COMMITS)
        .map(|count| WrittenCommits { folder, count }))
}

/// What the commits are judged by.
pub struct CommitSeal<'a> {
    pub context: &'a RunContext<'a>,
    pub originals: &'a Originals<'a>,
    /// The run's changes, which the user gets to review.
    pub reviewed: &'a ChangeSet,
    pub stop: &'a Stop,
}

impl CommitSeal<'_> {
    /// Adds the commits to those of the `earlier` turns. The folder is hostile, so an error only means that none is kept.
    pub fn run(
        &self,
        written: &WrittenCommits,
        earlier: &[AgentCommit],
    ) -> Result<Vec<AgentCommit>> {
        let mut commits = earlier.to_vec();
        let mut total = 0;
        for number in 1..=written.count {
            let mut commit = self.seal_one(&written.folder.join(number.to_string()))?;
            if let Some(last) = earlier.last() {
                commit.changes = last.changes.then(&commit.changes)?;
            }
            total += commit.changes.len();
            anyhow::ensure!(total <= MAX_CHANGES_IN_ALL, "the commits are too large");
            commits.push(commit);
        }
        Ok(commits)
    }

    fn seal_one(&self, folder: &Path) -> Result<AgentCommit> {
        let context = self.context;
        anyhow::ensure!(
            folder.symlink_metadata()?.is_dir(),
            "a commit's folder is none"
        );
        let seal = Seal {
            contract: context.contract,
            zones: &context.survey.zones,
            baseline: &context.survey.baseline,
            blobs: &context.blobs,
            patience: &Patience::until(self.stop),
        };
        let mut sealed = seal.run(folder, &context.layers.new_slot())?;
        self.add_deletions(
            &mut sealed,
            &file::head_of_regular(&folder.with_extension("deleted"), MAX_LIST_BYTES)?,
        )?;
        let (changes, mut left_out) = bases::restore(&sealed, self.originals, self.stop)?;
        anyhow::ensure!(
            variables::leaks(context, &changes)?.is_empty(),
            "a commit holds a credential"
        );
        let is_unreviewed = |path: &RelPath| match (changes.get(path), self.reviewed.get(path)) {
            (Some(committed), Some(reviewed)) => {
                !Node::are_alike(&committed.after, &reviewed.after)
            }
            _ => true,
        };
        left_out.extend(
            host_use::find(context, &changes)?
                .into_iter()
                .map(|used| used.path)
                .filter(is_unreviewed),
        );
        let changes = changes.without(&BTreeSet::from_iter(left_out.iter().cloned()));
        left_out.extend(
            sealed
                .violations
                .into_iter()
                .map(|violation| violation.path),
        );
        left_out.extend(sealed.discarded.into_iter().map(|discard| discard.path));
        left_out.retain(|path| !context.survey.baseline.folders.contains_key(path));

        let message = file::head_of_regular(&folder.with_extension("message"), MAX_MESSAGE_BYTES)?;
        let message = text::block(&String::from_utf8_lossy(
            &context.executor.redactors().redact_whole(&message),
        ));
        // Git knows nothing of a folder's mode.
        let changes = changes.part(|change| !(change.was_folder() && change.is_folder()))?;
        Ok(AgentCommit {
            message,
            changes,
            left_out,
        })
    }

    /// `list` has a NUL after each path.
    fn add_deletions(&self, sealed: &mut Sealed, list: &[u8]) -> Result<()> {
        let context = self.context;
        let zones = &context.survey.zones;
        let mut project = Tree::open(&context.contract.root)?;
        let mut changes = sealed.changes.to_vec();
        let paths: BTreeSet<_> = list
            .split(|&byte| byte == 0)
            .filter_map(RelPath::parse)
            .collect();
        for path in paths {
            let is_file = project.kind(&path).is_some_and(|kind| !kind.is_dir());
            if is_file
                && sealed.changes.get(&path).is_none()
                && zones.in_scope(&path)
                && zones.mask_over(&path).is_none()
            {
                changes.push(Change {
                    before: context.blobs.keep(&mut project, &path)?,
                    path,
                    after: None,
                });
            }
        }
        let (changes, violations) = seal::vet(
            ChangeSet::new(changes)?,
            &context.contract.root,
            zones,
            &mut project,
        );
        sealed.changes = changes;
        sealed.violations.extend(violations);
        Ok(())
    }
}
