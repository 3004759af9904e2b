//! Reads every name in the project, on all cores, and notes those that mean something to a profile.

use super::baseline::{Baseline, Folder, Listing, Moment};
use super::listings::{self, Stamp};
use super::zones::Scratch;
use crate::base::names::{self, NameMap};
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::{lock, par};
use crate::contract::Contract;
use crate::profile::{Profile, Profiles, Secret};
use rustix::fs::{AtFlags, FileType};
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Condvar, Mutex};

#[derive(Clone, Copy)]
pub enum Note<'a> {
    Manifest(&'a Profile),
    Source(&'a Profile),
    Secret(&'a Secret),
    Scratch(Scratch),
    /// The first name of a protected path.
    Protected(&'a str),
    IgnoreFile,
    Git,
    /// A socket or a FIFO, with some process of the host's at its other end.
    Channel,
    Unreadable,
}

#[derive(Clone, Copy)]
enum Meaning<'a> {
    Note(Note<'a>),
    /// The folder that holds this name is scratch.
    Marker(Scratch),
}

#[derive(Default)]
struct Found<'a> {
    folders: Vec<(RelPath, Folder)>,
    notes: Vec<(RelPath, Note<'a>)>,
    sources: Vec<&'a Profile>,
    entries: usize,
    read_afresh: usize,
}

struct Walker<'a, 'b> {
    project: &'b Tree,
    scope: &'b [RelPath],
    listings: HashMap<&'b [u8], (Stamp, Listing)>,
    meanings: NameMap<Meaning<'a>>,
    /// Folders to read, and how many are being read.
    queue: Mutex<(Vec<RelPath>, usize)>,
    queued: Condvar,
}

pub fn walk<'a>(
    project: &Tree,
    contract: &Contract,
    profiles: &'a Profiles,
    state: &Path,
) -> io::Result<(Baseline, Vec<(RelPath, Note<'a>)>)> {
    const FOLDERS_WORTH_THREADS: usize = 24;
    let start = Moment::now();
    let queue = Mutex::new((vec![RelPath::ROOT], 0));
    let remembered = std::fs::read(listings::file(state, &contract.root)).unwrap_or_default().into();
    let (meanings, patterns) = meanings(profiles);
    let walker = Walker {
        project,
        scope: &contract.scope,
        listings: listings::parse(&remembered, patterns),
        meanings,
        queue,
        queued: Condvar::new(),
    };
    let mut parts = vec![walker.work(FOLDERS_WORTH_THREADS)];
    if !lock(&walker.queue).0.is_empty() {
        parts.extend(par::each(0..par::cores(), |_| walker.work(usize::MAX)));
    }
    let parts = parts.into_iter().collect::<io::Result<Vec<_>>>()?;
    let folders = HashMap::with_capacity(parts.iter().map(|part| part.folders.len()).sum());
    let (mut baseline, mut notes) = (Baseline { start, folders, entries: 0, read_afresh: 0, patterns }, Vec::new());
    for part in parts {
        baseline.folders.extend(part.folders);
        baseline.entries += part.entries;
        baseline.read_afresh += part.read_afresh;
        notes.extend(part.notes);
    }
    notes.sort_by(|a, b| a.0.cmp(&b.0));
    Ok((baseline, notes))
}

/// With a hash of all that decides which entries are notable.
fn meanings(profiles: &Profiles) -> (NameMap<Meaning<'_>>, blake3::Hash) {
    let mut all = vec![(".git", Meaning::Note(Note::Git)), (".gitignore", Meaning::Note(Note::IgnoreFile))];
    for profile in profiles.all() {
        let secrets = profile.secrets.iter().map(|secret| (&secret.names, Meaning::Note(Note::Secret(secret))));
        let lists = [
            (&profile.manifests, Meaning::Note(Note::Manifest(profile))),
            (&profile.sources, Meaning::Note(Note::Source(profile))),
            (&profile.caches, Meaning::Note(Note::Scratch(Scratch::Cache))),
            (&profile.dependency_markers, Meaning::Marker(Scratch::Dependency)),
            (&profile.build_markers, Meaning::Marker(Scratch::Build)),
        ];
        for (names, meaning) in lists.into_iter().chain(secrets) {
            all.extend(names.iter().map(|name| (&name[..], meaning)));
        }
        let first_names = profile
            .protected
            .iter()
            .filter_map(|path| Some((path.split('/').next()?, Meaning::Note(Note::Protected(path)))));
        all.extend(first_names);
    }
    let mut text = String::new();
    for (pattern, meaning) in &all {
        let source = if let Meaning::Note(Note::Source(profile)) = meaning { &profile.name[..] } else { "" };
        text.extend([pattern, "/", source, "/"]);
    }
    (all.into_iter().collect(), blake3::hash(text.as_bytes()))
}

/// One source file says as much as many.
fn is_first<'a>(seen: &mut Vec<&'a Profile>, profile: &'a Profile) -> bool {
    let is_first = !seen.iter().any(|seen| std::ptr::eq(*seen, profile));
    seen.extend(is_first.then_some(profile));
    is_first
}

impl<'a> Walker<'a, '_> {
    /// Reads up to `most` folders, or until none is left.
    fn work(&self, most: usize) -> io::Result<Found<'a>> {
        let (mut found, mut result) = (Found::default(), Ok(()));
        for _ in 0..most {
            let idle = |queue: &mut (Vec<RelPath>, usize)| queue.0.is_empty() && queue.1 > 0;
            let mut queue =
                self.queued.wait_while(lock(&self.queue), idle).unwrap_or_else(std::sync::PoisonError::into_inner);
            let Some(path) = queue.0.pop() else { break };
            queue.1 += 1;
            drop(queue);
            let below = self.read(path, &mut found).unwrap_or_else(|error| {
                result = Err(error);
                Vec::new()
            });
            let mut queue = lock(&self.queue);
            let was_empty = queue.0.is_empty();
            queue.0.extend(below);
            queue.1 -= 1;
            if was_empty {
                self.queued.notify_all();
            }
        }
        result.map(|()| found)
    }

    fn list(&self, path: &RelPath, found: &mut Found) -> io::Result<Folder> {
        if let Some((stamp, listing)) = self.listings.get(path.bytes())
            && let Ok(stat) = rustix::fs::statat(self.project.root(), path.as_path(), AtFlags::SYMLINK_NOFOLLOW)
            && listings::stamp(&stat) == *stamp
        {
            return Ok(Folder::new(&stat, listing.clone()));
        }
        let open = self.project.folder(path)?;
        let (stat, mut sources) = (rustix::fs::fstat(&open)?, Vec::new());
        let listing = Listing::read(&open, |name, kind| {
            let is_news = |meaning: &&Meaning<'a>| match **meaning {
                Meaning::Note(Note::Source(profile)) => is_first(&mut sources, profile),
                _ => true,
            };
            self.meanings.find(name).filter(is_news).count() > 0 || !(kind.is_file() || kind.is_symlink())
        })?;
        found.read_afresh += listing.entries;
        Ok(Folder::new(&stat, listing))
    }

    /// Reads one folder, and returns those in it that are to be read too.
    fn read(&self, path: RelPath, found: &mut Found<'a>) -> io::Result<Vec<RelPath>> {
        let folder = match tree::found(self.list(&path, found)) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                found.notes.push((path, Note::Unreadable));
                return Ok(Vec::new());
            }
            folder => folder?,
        };
        let Some(folder) = folder else { return Ok(Vec::new()) };
        let (mut below, mut notes, mut marker) = (Vec::new(), Vec::new(), None);
        let mut cache_files = Vec::new();
        found.entries += folder.listing.entries;
        for (name, kind) in folder.listing.kinds().take(folder.listing.notable) {
            match kind {
                FileType::Directory => below.push(path.join(name)),
                FileType::Socket | FileType::Fifo => notes.push((path.join(name), Note::Channel)),
                _ => {}
            }
            for meaning in self.meanings.find(name) {
                match *meaning {
                    Meaning::Marker(scratch) => marker = Some(scratch),
                    // Object files are too many to mount. A tool's one cache file lies beside its manifest.
                    Meaning::Note(Note::Scratch(_)) if kind.is_file() => cache_files.push(path.join(name)),
                    Meaning::Note(Note::Scratch(_)) if !kind.is_dir() => {}
                    Meaning::Note(Note::Secret(secret)) if secret.folders != kind.is_dir() && !kind.is_symlink() => {}
                    Meaning::Note(Note::Source(profile)) if !is_first(&mut found.sources, profile) => {}
                    Meaning::Note(note) => notes.push((path.join(name), note)),
                }
            }
        }

        let holds_scope = |path: &RelPath| self.scope.iter().any(|scope| scope.starts_with(path));
        let toolchains: Vec<_> = notes
            .iter()
            .filter_map(|(_, note)| if let Note::Manifest(profile) = note { Some(*profile) } else { None })
            .collect();
        // A build in the source folder leaves its marker beside the manifest. A generated Makefile is no such sign.
        let is_source = notes.iter().any(|(path, note)| match note {
            Note::Manifest(profile) => !names::any_matches(&profile.generated, path.name()),
            _ => false,
        });
        if let Some(scratch) = marker.filter(|_| !path.is_root() && !is_source && !holds_scope(&path)) {
            found.notes.extend(
                notes.into_iter().filter(|(_, note)| scratch != Scratch::Build && matches!(note, Note::Secret(_))),
            );
            found.notes.push((path, Note::Scratch(scratch)));
            return Ok(Vec::new());
        }
        for child in below.iter().filter(|_| !toolchains.is_empty()) {
            let scratch = toolchains.iter().find_map(|profile| Scratch::beside_manifest(profile, child.name()));
            notes.extend(scratch.map(|scratch| (child.clone(), Note::Scratch(scratch))));
        }
        let is_own = |file: &RelPath| toolchains.iter().any(|profile| names::any_matches(&profile.caches, file.name()));
        notes.extend(cache_files.into_iter().filter(is_own).take(4).map(|file| (file, Note::Scratch(Scratch::Cache))));
        notes.retain(|(path, note)| !(matches!(note, Note::Scratch(_)) && holds_scope(path)));
        let skipped: Vec<_> = notes
            .iter()
            .filter(|(_, note)| matches!(note, Note::Scratch(_) | Note::Git))
            .map(|(path, _)| path)
            .collect();
        below.retain(|child| !skipped.contains(&child));
        found.notes.append(&mut notes);
        found.folders.push((path, folder));
        Ok(below)
    }
}
