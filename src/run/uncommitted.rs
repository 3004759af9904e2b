//! Gathers what `checks` needs to tell whether a run's changes remove the user's uncommitted work.

use super::context::RunContext;
use super::git::{Git, Status};
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::model::{
    Blobs, Change, ChangeSet, Hash, Node, UncommittedFile, UncommittedWork, Version,
};
use crate::survey::Moment;
use anyhow::Result;
use gix_hash::{Kind as HashKind, ObjectId};
use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

/// A larger file is compared only as a whole.
const MAX_TEXT_BYTES: u64 = 4 << 20;
/// Moved lines are looked for in this much of the run's new text.
const MAX_SEARCHED_BYTES: usize = 64 << 20;
const LFS_POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/";

pub struct UncommittedFinder<'a> {
    context: &'a RunContext<'a>,
    git: Git<'a>,
    at_root: OnceLock<Option<Listing>>,
}

/// What `git status` said of the repository at the project's root.
pub struct Listing {
    /// `None` if it failed.
    pub status: Option<Status>,
    pub finished: Moment,
}

impl<'a> UncommittedFinder<'a> {
    pub fn new(context: &'a RunContext<'a>, stop: &'a Stop) -> Self {
        let git = context.git(stop);
        Self {
            context,
            git,
            at_root: OnceLock::new(),
        }
    }

    /// `None` if the root is no repository. Git runs at the first call, which is meant to be while the agent works.
    pub fn at_root(&self) -> Option<&Listing> {
        let list = || Listing {
            status: self.git.status(&RelPath::ROOT),
            finished: Moment::now(),
        };
        let is_repository = self.context.layout.is_repository();
        self.at_root
            .get_or_init(|| is_repository.then(list))
            .as_ref()
    }

    /// `conflicts` is sorted. Those paths never merge, so nothing is lost there.
    pub fn touched_by(
        &self,
        changes: &ChangeSet,
        conflicts: &[RelPath],
    ) -> Result<UncommittedWork> {
        let mut by_repository = BTreeMap::<&RelPath, Vec<&Change>>::new();
        for change in changes.iter() {
            if conflicts.binary_search(&change.path).is_err()
                && let Some(repository) = self.context.survey.repository_of(&change.path)
            {
                by_repository
                    .entry(&repository.work_tree)
                    .or_default()
                    .push(change);
            }
        }
        let new_hashes = changes.iter().filter_map(|change| {
            let new = change.after.as_ref()?.hash()?;
            (change.before.as_ref().and_then(Node::hash) != Some(new)).then_some(new)
        });
        let new_hashes = new_hashes.collect();
        let mut work = UncommittedWork::default();
        for (work_tree, changes) in by_repository {
            self.add_repository(work_tree, &changes, &new_hashes, &mut work)?;
        }
        if !work.files.is_empty() {
            work.added_lines = added_lines(changes, &self.context.blobs)?;
        }
        Ok(work)
    }

    fn add_repository(
        &self,
        work_tree: &RelPath,
        changes: &[&Change],
        new_hashes: &HashSet<Hash>,
        work: &mut UncommittedWork,
    ) -> Result<()> {
        let was_moved = |change: &Change| {
            let old = change.before.as_ref().and_then(Node::hash);
            old.is_some_and(|old| new_hashes.contains(&old))
        };
        let status = match self.at_root() {
            Some(listing) if work_tree.is_root() => listing.status.clone(),
            _ => self.git.status(work_tree),
        };
        let Some(status) = status else {
            for change in changes
                .iter()
                .filter(|change| file_or_link(&change.before).is_some())
            {
                let is_deleted = file_or_link(&change.after).is_none() && !was_moved(change);
                if is_deleted || self.goes_back_to_index(change)? {
                    work.unknown.push(change.path.clone());
                }
            }
            return Ok(());
        };
        let listed: Vec<_> = changes
            .iter()
            .filter_map(|change| Some((*change, self.committed_id(change, &status)?)))
            .collect();
        let ids: Vec<_> = listed.iter().filter_map(|(_, id)| *id).collect();
        let committed = if ids.is_empty() {
            Some(Default::default())
        } else {
            self.git.blobs(work_tree, &ids, MAX_TEXT_BYTES as usize)
        };
        let Some(committed) = committed else {
            work.unknown
                .extend(listed.iter().map(|(change, _)| change.path.clone()));
            return Ok(());
        };
        for (change, id) in listed {
            let contents = id.and_then(|id| committed.get(&id));
            let version = |node| read_version(node, id, contents, &self.context.blobs);
            let is_text =
                |bytes: &&Vec<u8>| !bytes.contains(&0) && !bytes.starts_with(LFS_POINTER_START);
            work.files.push(UncommittedFile {
                path: change.path.clone(),
                committed_text: contents.filter(is_text).cloned(),
                users: file_or_link(&change.before).map(version).transpose()?,
                runs: file_or_link(&change.after).map(version).transpose()?,
                was_moved: was_moved(change),
            });
        }
        Ok(())
    }

    fn goes_back_to_index(&self, change: &Change) -> Result<bool> {
        let repository = self.context.survey.repository_of(&change.path);
        let indexed = repository.and_then(|repository| repository.indexed(&change.path));
        let (Some(id), Some(new)) = (indexed, &change.after) else {
            return Ok(false);
        };
        let has_new_contents = new.hash() != change.before.as_ref().and_then(Node::hash);
        Ok(has_new_contents && self.context.blobs.git_id(new, id.kind())? == id)
    }

    /// `None` for a path that is known to be as it was committed. Otherwise the id of its committed version, if it has one.
    fn committed_id(&self, change: &Change, status: &Status) -> Option<Option<ObjectId>> {
        if let Some(id) = status.get(&change.path) {
            return Some(*id);
        }
        // A sparse checkout marks the files that it leaves out in the same way.
        change.before.as_ref()?;
        let repository = self.context.survey.repository_of(&change.path)?;
        repository.unwatched(&change.path).map(Some)
    }
}

fn file_or_link(node: &Option<Node>) -> Option<&Node> {
    node.as_ref().filter(|node| !node.is_folder())
}

/// `id` and `committed` are those of the last commit's version, where they are known.
fn read_version(
    node: &Node,
    id: Option<ObjectId>,
    committed: Option<&Vec<u8>>,
    blobs: &Blobs,
) -> Result<Version> {
    let is_committed = match (id, committed) {
        (None, _) => false,
        // Git LFS commits a pointer, which holds the SHA-256 hash of the contents.
        (_, Some(pointer)) if pointer.starts_with(LFS_POINTER_START) => {
            let hash = blobs.digest(node, HashKind::Sha256, "")?.to_string();
            memchr::memmem::find(pointer, hash.as_bytes()).is_some()
        }
        (Some(id), _) => blobs.git_id(node, id.kind())? == id,
    };
    Ok(Version {
        text: blobs.text(Some(node), MAX_TEXT_BYTES)?,
        is_committed,
    })
}

fn added_lines(changes: &ChangeSet, blobs: &Blobs) -> Result<HashSet<Vec<u8>>> {
    fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)
    }
    let mut added = HashSet::new();
    let mut searched = 0;
    for change in changes.iter().filter(|change| change.after.is_some()) {
        let Some(new) = blobs.text(change.after.as_ref(), MAX_TEXT_BYTES)? else {
            continue;
        };
        let old = blobs
            .text(change.before.as_ref(), MAX_TEXT_BYTES)?
            .unwrap_or_default();
        let old_lines: HashSet<_> = lines(&old).collect();
        added.extend(
            lines(&new)
                .filter(|line| !old_lines.contains(line))
                .map(Vec::from),
        );
        searched += new.len();
        if searched > MAX_SEARCHED_BYTES {
            break;
        }
    }
    Ok(added)
}
