//! Copies what others save during the run, since the agent may have started from one of those versions.

use super::Originals;
use crate::base::lock;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::merge::{MAX_MERGED_BYTES, merge_lines};
use crate::model::{Change, Node};
use crate::survey::Moment;
use std::io;
use std::time::{Duration, Instant};

const MIN_PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// The pause is also this many times as long as a look, so that a large scope costs little.
const PAUSE_PER_LOOK: u32 = 50;
const MAX_SAVES_TRIED: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Save {
    when: Moment,
    offset: u64,
    size: u64,
}

impl Originals<'_> {
    pub(super) fn watch_for_saves(&self, mut project: Tree, stop: &Stop) {
        let mut pause = MIN_PAUSE_BETWEEN_LOOKS;
        while stop.sleep(pause) {
            let started = Instant::now();
            project.refresh();
            for path in self
                .files_in_scope()
                .take_while(|_| stop.reason().is_none())
            {
                _ = self.take_if_saved(&mut project, path);
            }
            pause = MIN_PAUSE_BETWEEN_LOOKS.max(started.elapsed() * PAUSE_PER_LOOK);
        }
    }

    fn take_if_saved(&self, project: &mut Tree, path: RelPath) -> io::Result<()> {
        let start = self.context.survey.baseline.start;
        let stat = project.stat(&path)?;
        let Some(stat) = stat.filter(|stat| start.saw_change(stat) && self.is_source(&path)) else {
            return Ok(());
        };
        let when = Moment::of_change(&stat);
        let mut state = lock(&self.state);
        let last = state.saves.get(&path).and_then(|saves| saves.last());
        if last.is_none_or(|last| last.when != when)
            && let Some(offset) = self.copy(&mut state, project, &path, stat.st_size as u64)?
        {
            state.saves.entry(path).or_default().push(Save {
                when,
                offset,
                size: stat.st_size as u64,
            });
        }
        Ok(())
    }

    /// The latest of someone else's versions whose edits are all in the agent's. The agent has then read that one.
    pub fn later_base(&self, change: &Change, original: &Node) -> io::Result<Option<Node>> {
        let blobs = &self.context.blobs;
        let saves = lock(&self.state)
            .saves
            .get(&change.path)
            .cloned()
            .unwrap_or_default();
        let now = change
            .before
            .as_ref()
            .filter(|now| now.hash() != original.hash());
        if saves.is_empty() && now.is_none() {
            return Ok(None);
        }
        let text = |node: Option<&Node>| match node {
            Some(Node::File { .. }) => blobs.text(node, MAX_MERGED_BYTES),
            _ => Ok(None),
        };
        let (Some(base), Some(agents)) = (text(Some(original))?, text(change.after.as_ref())?)
        else {
            return Ok(None);
        };
        let saved = saves
            .iter()
            .rev()
            .take(MAX_SAVES_TRIED)
            .map(|save| self.read_copy(save.offset, save.size));
        for version in text(now)?.map(Ok).into_iter().chain(saved) {
            let version = version?;
            if version != base && merge_lines(&base, &version, &agents).as_ref() == Some(&agents) {
                return blobs
                    .add_file(&version[..], original.mode().unwrap_or_default())
                    .map(Some);
            }
        }
        Ok(None)
    }
}
