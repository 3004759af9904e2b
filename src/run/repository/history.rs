//! Keeps a copy of the history that a repository's refs reach, in parts, so that a run adds only what is new.
//!
//! A part is used only while its tips can still be reached. So what was amended away or deleted is in no run's copy.

use super::parts::Part;
use super::source::{Source, revisions};
use super::versions::Versions;
use crate::base::text::count;
use crate::sandbox::Input;
use crate::store::GitCache;
use gix_hash::ObjectId;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// Past this many parts, all but the first are joined.
const MAX_PARTS: usize = 16;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// People rewrite their latest commits, so the first part ends before those.
const SETTLED_COMMIT: &str = "git rev-parse -q --verify 'HEAD~100^{commit}'";
/// Of a merge, `-c` lists the files that differ from every parent's. Each other version is listed where it was made.
const LIST_VERSIONS: &str = "
git rev-list --stdin >/tmp/commits
git diff-tree --stdin -r -c --root --raw -z </tmp/commits
";

pub struct History<'a> {
    source: &'a Source<'a>,
    cache: &'a GitCache,
    pub parts: Vec<Part>,
    /// Whether this run copies a long history, and so says what it is doing.
    is_long: bool,
}

fn name_of(index: usize) -> String {
    format!("history-{index}")
}

fn tips_of(parts: &[Part]) -> BTreeSet<ObjectId> {
    parts.iter().flat_map(Part::tips).collect()
}

impl<'a> History<'a> {
    /// The parts that earlier runs have left.
    pub fn stored_parts(cache: &GitCache) -> Vec<Part> {
        (0..MAX_PARTS)
            .map_while(|index| Part::load(cache, &name_of(index)))
            .collect()
    }

    /// Lists all that `tips` reach, starting from the stored `parts`. `None` if git cannot.
    pub fn list(
        source: &'a Source<'a>,
        cache: &'a GitCache,
        parts: Vec<Part>,
        tips: &BTreeSet<ObjectId>,
    ) -> Option<Self> {
        let mut history = Self {
            source,
            cache,
            parts,
            is_long: false,
        };
        history.drop_unreachable(tips);
        if tips.is_subset(&tips_of(&history.parts)) {
            return Some(history);
        }
        if history.parts.len() == MAX_PARTS {
            history.parts.truncate(1);
        }
        for index in history.parts.len()..MAX_PARTS {
            cache.remove(&name_of(index)).ok()?;
        }
        if history.parts.is_empty()
            && let Some(line) = source.ask(SETTLED_COMMIT, Input::Nothing)
        {
            history.is_long = true;
            history.report("reading git's history, which later runs reuse");
            history.add_part(&[ObjectId::from_hex(line.trim_ascii()).ok()?].into())?;
        }
        history.add_part(tips)?;
        Some(history)
    }

    fn drop_unreachable(&mut self, tips: &BTreeSet<ObjectId>) {
        // Each part was added when its tips reached all the earlier parts.
        if self
            .parts
            .last()
            .is_none_or(|last| self.reaches(tips, &last.tips().collect()))
        {
            return;
        }
        let is_reached = |part: &&Part| self.reaches(tips, &part.tips().collect());
        let reached = self.parts.iter().take_while(is_reached).count();
        self.parts.truncate(reached);
    }

    fn reaches(&self, tips: &BTreeSet<ObjectId>, others: &BTreeSet<ObjectId>) -> bool {
        if others.is_subset(tips) {
            return true;
        }
        let beyond = self.source.ask(
            "git rev-list --objects -n1 --stdin",
            revisions(others, tips),
        );
        beyond.is_some_and(|listed| listed.is_empty())
    }

    fn add_part(&mut self, tips: &BTreeSet<ObjectId>) -> Option<()> {
        let known = tips_of(&self.parts);
        let mut versions = Versions::default();
        let mut last_report = Instant::now();
        let mut read = |bytes: &[u8]| {
            versions.read_diff(bytes);
            if last_report.elapsed() > PROGRESS_INTERVAL {
                last_report = Instant::now();
                let paths = count(versions.by_path.len(), "path");
                self.report(&format!("reading git's history: {paths} so far"));
            }
        };
        self.source.git.stream(
            self.source.plan(LIST_VERSIONS),
            revisions(tips, &known),
            &mut read,
        )?;

        let mut part = Part::new(self.cache, &name_of(self.parts.len()), tips);
        part.secrets = versions.secrets(self.source)?;
        part.lfs_objects = versions.lfs_objects(self.source)?;
        part.paths = versions.by_path.into_keys().collect();
        part.save()?;
        self.parts.push(part);
        Some(())
    }

    /// Copies the objects of the parts that have none yet. Call it only for a history that may be shown.
    pub fn copy_objects(&self) -> Option<()> {
        if self.is_long {
            self.report("copying git's history");
        }
        for (index, part) in self.parts.iter().enumerate() {
            if !part.packs().exists() {
                let output = self.source.new_output()?;
                let wanted = revisions(&part.tips().collect(), &tips_of(&self.parts[..index]));
                self.source.write("pack --revs", wanted, &output)?;
                part.take_packs(&output)?;
            }
        }
        Some(())
    }

    fn report(&self, phase: &str) {
        self.source.context.progress.phase(1, phase);
    }
}
