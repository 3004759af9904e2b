//! Finds what others changed in the project while a run was going on.

use super::Survey;
use super::baseline::{Folder, Moment};
use crate::base::par;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

/// Each changed path, and when it last changed.
pub type Changes = BTreeMap<RelPath, Moment>;

/// Up to this many entries, looking at them all is quicker than setting watches.
const FEW: usize = 2000;

/// A large project is looked at once, beside the run. After that inotify says which folders to look at again.
/// A folder is `watched` only while nothing in it has changed: a new folder in it would have no watch.
pub struct Others<'a> {
    survey: &'a Survey<'a>,
    root: &'a Path,
    instance: Option<OwnedFd>,
    watched: HashMap<i32, Listed<'a>>,
    unwatched: Vec<Listed<'a>>,
    pub seen: Changes,
}

type Listed<'a> = (&'a RelPath, &'a Folder);
/// A changed entry, and whether it is a folder.
type Changed = (RelPath, bool, Moment);

impl<'a> Others<'a> {
    pub fn is_worth_watching(survey: &Survey) -> bool {
        survey.baseline.entries > FEW
    }

    /// Watches slow every read of a file by a tenth. So the agent is spared them where it reads at full speed, unless
    /// looking at the project would outlast the probes.
    pub fn can_wait_for_probes(survey: &Survey, folder: &RelPath) -> bool {
        survey.baseline.entries <= 100_000 && !survey.zones.in_scope(folder)
    }

    pub fn new(survey: &'a Survey<'a>, root: &'a Path) -> Self {
        let unwatched = survey.baseline.folders.iter().collect();
        Self { survey, root, instance: None, watched: HashMap::new(), unwatched, seen: Changes::new() }
    }

    /// Watches each folder that is unchanged so far, and for which that `is_due` when its turn comes.
    pub fn watch(&mut self, is_due: impl Fn(&RelPath) -> bool + Sync) {
        let events =
            WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let flags = events | WatchFlags::MOVE_SELF | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let folders: Vec<_> = self.unwatched.extract_if(.., |(path, _)| is_due(path)).collect();
        if self.instance.is_none() && !folders.is_empty() {
            self.instance = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let tools = self.instance.as_ref().zip(Tree::open(self.root).ok());
        let looked = par::infallible(&folders, |&(path, folder)| {
            let (instance, project) = tools.as_ref().filter(|_| is_due(path))?;
            let watch = inotify::add_watch(instance, path.under(self.root), flags).ok()?;
            self.compare(project, path, folder)?.is_empty().then_some(watch)
        });
        for (listed, watch) in folders.into_iter().zip(looked) {
            // A bind mount can give one folder two paths.
            self.unwatched.extend(watch.map_or(Some(listed), |watch| self.watched.insert(watch, listed)));
        }
    }

    /// Brings `seen` up to date: everything that has changed since the start, but for scratch.
    pub fn look(&mut self) {
        let Ok(project) = Tree::open(self.root) else { return };
        let stirred = self.stirred().unwrap_or_else(|| self.watched.keys().copied().collect());
        let mut folders = std::mem::take(&mut self.unwatched);
        folders.extend(stirred.iter().filter_map(|watch| self.watched.remove(watch)));
        let gone = self.look_at(&project, folders);
        if !gone.is_empty() {
            // The folders below one that was moved went with it, and their watches said nothing.
            let below = self.watched.extract_if(|_, (path, _)| path.ancestors().any(|above| gone.contains(&above)));
            let below = below.map(|(_, listed)| listed).collect();
            self.look_at(&project, below);
        }
    }

    /// Notes the changes in `folders`, which are `unwatched` from then on. Returns those that are gone or replaced.
    fn look_at(&mut self, project: &Tree, folders: Vec<Listed<'a>>) -> HashSet<&'a RelPath> {
        let (zones, mut gone) = (&self.survey.zones, HashSet::new());
        let found = par::infallible(&folders, |&(path, folder)| self.compare(project, path, folder));
        for (&(path, folder), changes) in folders.iter().zip(found) {
            let mut changes = changes.unwrap_or_else(|| {
                gone.insert(path);
                self.lost(project, path, folder)
            });
            changes.retain(|(path, is_folder, _)| zones.scratch_over(path, *is_folder).is_none());
            self.seen.extend(changes.into_iter().map(|(path, _, moment)| (path, moment)));
        }
        self.unwatched.extend(folders);
        gone
    }

    /// Closing an inotify instance waits for the kernel to free its watches, so it is best left to another process.
    pub fn into_descriptor(self) -> Option<OwnedFd> {
        self.instance
    }

    /// The watches that saw something happen since the last call. `None` if that is not known.
    fn stirred(&self) -> Option<BTreeSet<i32>> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut events, mut stirred) = (inotify::Reader::new(self.instance.as_ref()?, &mut buffer), BTreeSet::new());
        loop {
            match events.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => return None,
                Ok(event) => _ = stirred.insert(event.wd()),
                Err(rustix::io::Errno::AGAIN) => return Some(stirred),
                Err(_) => return None,
            }
        }
    }

    /// The changed entries of one folder. `None` if it is gone, or another is in its place.
    fn compare(&self, project: &Tree, path: &RelPath, folder: &Folder) -> Option<Vec<Changed>> {
        let (baseline, open) = (&self.survey.baseline, project.folder(path).ok()?);
        let stat = rustix::fs::fstat(&open).ok().filter(|stat| folder.is(stat))?;
        let (when, is_stirred) = (Moment::of_change(&stat), baseline.start.saw_change(&stat));
        let entries: Vec<_> = folder.entries().filter(|(_, was_folder)| is_stirred || !was_folder).collect();
        let changed = |&(name, was_folder): &(&[u8], bool)| match tree::stat_at(&open, name).ok()? {
            Some(now) if was_folder && tree::kind(&now).is_dir() => None,
            Some(now) => baseline.start.saw_change(&now).then(|| (path.join(name), false, Moment::of_change(&now))),
            None => Some((path.join(name), was_folder, when)),
        };
        let stretches: Vec<_> = entries.chunks(32).collect();
        let found = par::infallible(&stretches, |stretch| stretch.iter().filter_map(changed).collect::<Vec<_>>());
        let mut changes = found.concat();
        if is_stirred {
            self.list_added(project, (path, folder), when, &mut changes);
        }
        Some(changes)
    }

    /// The files of a folder that is gone, and the entries of one that is in its place.
    fn lost(&self, project: &Tree, path: &RelPath, folder: &Folder) -> Vec<Changed> {
        let nearest = path.ancestors().find_map(|above| project.clone().stat(&above).ok()?);
        let when = nearest.map_or(Moment::now(), |stat| Moment::of_change(&stat));
        let files = folder.entries().filter(|(_, is_folder)| !is_folder);
        let mut changes = files.map(|(name, _)| (path.join(name), false, when)).collect();
        self.list_added(project, (path, folder), when, &mut changes);
        changes
    }

    fn list_added(&self, project: &Tree, (path, folder): Listed, since: Moment, changes: &mut Vec<Changed>) {
        let added = project.names(path).unwrap_or_default().into_iter().filter(|(name, _)| !folder.has(name));
        added.for_each(|(name, kind)| self.list_new(project, path.join(&name), kind.is_dir(), since, changes));
    }

    fn list_new(&self, project: &Tree, path: RelPath, is_folder: bool, since: Moment, changes: &mut Vec<Changed>) {
        const MOST_LISTED: usize = 1000;
        let (mut project, mut ahead, before) = (project.clone(), vec![(path, is_folder)], changes.len());
        while let Some((path, is_folder)) = ahead.pop() {
            let zones = &self.survey.zones;
            if zones.scratch_at(&path, is_folder).is_some()
                || (is_folder && zones.new_scratch(&path, |path| project.kind(path).is_some()).is_some())
            {
                continue;
            }
            let below = if is_folder && changes.len() - before < MOST_LISTED {
                project.names(&path).unwrap_or_default()
            } else {
                Vec::new()
            };
            ahead.extend(below.iter().map(|(name, kind)| (path.join(name), kind.is_dir())));
            if below.is_empty() {
                let when = project.stat(&path).ok().flatten().map_or(since, |stat| Moment::of_change(&stat));
                changes.push((path, is_folder, when));
            }
        }
    }
}
