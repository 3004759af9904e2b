//! Finds what others changed in the project while a run was going on.

use super::Survey;
use super::baseline::{Folder, Moment};
use crate::base::par;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

/// Each changed path, and when it last changed.
pub type Changes = BTreeMap<RelPath, Moment>;

/// Up to this many entries, looking at them all is quicker than setting watches.
const FEW: usize = 2000;

/// A large project is looked at once, beside the agent. After that inotify says which folders to look at again.
pub struct Others<'a> {
    survey: &'a Survey<'a>,
    root: &'a Path,
    folders: Vec<(&'a RelPath, &'a Folder)>,
    /// The inotify instance, and the index of each watch's folder.
    watches: Option<(OwnedFd, HashMap<i32, usize>)>,
    seen: Changes,
}

impl<'a> Others<'a> {
    pub fn is_worth_watching(survey: &Survey) -> bool {
        survey.baseline.entries > FEW
    }

    pub fn new(survey: &'a Survey<'a>, root: &'a Path) -> Self {
        Self { survey, root, folders: survey.baseline.folders.iter().collect(), watches: None, seen: Changes::new() }
    }

    #[must_use]
    pub fn watch(mut self) -> Self {
        let events =
            WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let flags = events | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        self.watches = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().and_then(|instance| {
            let add = |(index, (path, _)): (usize, &(&RelPath, _))| {
                Some((inotify::add_watch(&instance, path.under(self.root), flags).ok()?, index))
            };
            let watches = self.folders.iter().enumerate().map(add).collect::<Option<_>>()?;
            Some((instance, watches))
        });
        if self.watches.is_some() {
            self.look_at(&self.folders.clone());
        }
        self
    }

    /// Everything that has changed since the start, but for scratch.
    pub fn changes(&mut self) -> &Changes {
        let folders = self.stirred().map_or_else(
            || self.folders.clone(),
            |stirred| stirred.into_iter().map(|index| self.folders[index]).collect(),
        );
        self.look_at(&folders);
        &self.seen
    }

    /// Closing an inotify instance waits for the kernel to free its watches, so it is best left to another process.
    pub fn into_descriptor(self) -> Option<OwnedFd> {
        self.watches.map(|(instance, _)| instance)
    }

    /// The folders in which something happened since the last call. `None` if that is not known.
    fn stirred(&self) -> Option<BTreeSet<usize>> {
        let (instance, watches) = self.watches.as_ref()?;
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut events, mut stirred) = (inotify::Reader::new(instance, &mut buffer), BTreeSet::new());
        loop {
            match events.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => return None,
                Ok(event) => stirred.extend(watches.get(&event.wd())),
                Err(error) => return (error == rustix::io::Errno::AGAIN).then_some(stirred),
            }
        }
    }

    fn look_at(&mut self, folders: &[(&RelPath, &Folder)]) {
        let Ok(project) = Tree::open(self.root) else { return };
        let found = par::map(folders, || (), |(), (path, folder)| Ok::<_, ()>(self.compare(&project, path, folder)));
        let zones = &self.survey.zones;
        let changes = found
            .into_iter()
            .flatten()
            .flatten()
            .filter(|(path, is_folder, _)| zones.scratch_over(path, *is_folder).is_none());
        self.seen.extend(changes.map(|(path, _, moment)| (path, moment)));
    }

    /// The changed entries of one folder, each with whether it is a folder.
    fn compare(&self, project: &Tree, path: &RelPath, folder: &Folder) -> Vec<(RelPath, bool, Moment)> {
        let baseline = &self.survey.baseline;
        let opened = project.folder(path).ok().and_then(|open| Some((rustix::fs::fstat(&open).ok()?, open)));
        let Some((stat, open)) = opened.filter(|(stat, _)| folder.is(stat)) else {
            let when = path
                .ancestors()
                .find_map(|above| project.clone().stat(&above).ok()?)
                .map_or(Moment::now(), |stat| Moment::of_change(&stat));
            return folder
                .entries()
                .filter(|(_, is_folder)| !is_folder)
                .map(|(name, _)| (path.join(name), false, when))
                .collect();
        };
        let (mut changes, when) = (Vec::new(), Moment::of_change(&stat));
        let is_stirred = baseline.start.saw_change(&stat);
        for (name, was_folder) in folder.entries().filter(|(_, was_folder)| is_stirred || !was_folder) {
            match tree::stat_at(&open, name) {
                Ok(Some(now)) if was_folder && tree::kind(&now).is_dir() => {}
                Ok(Some(now)) if baseline.start.saw_change(&now) => {
                    changes.push((path.join(name), false, Moment::of_change(&now)))
                }
                Ok(None) => changes.push((path.join(name), was_folder, when)),
                _ => {}
            }
        }
        if is_stirred {
            let new = tree::names(&open).unwrap_or_default().into_iter().filter(|(name, _)| !folder.has(name));
            new.for_each(|(name, kind)| self.list_new(project, path.join(&name), kind.is_dir(), when, &mut changes));
        }
        changes
    }

    fn list_new(
        &self,
        project: &Tree,
        path: RelPath,
        is_folder: bool,
        since: Moment,
        changes: &mut Vec<(RelPath, bool, Moment)>,
    ) {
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
