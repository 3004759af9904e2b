//! Reads every name in the project, on all cores, and notes those that mean something to a profile.

use super::baseline::{Baseline, Folder, Moment};
use super::git::is_shaped_like_git_folder;
use super::zones::Scratch;
use crate::base::names::{self, NameMap};
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::base::walk::{self, Listing};
use crate::contract::Contract;
use crate::profile::{Profile, Profiles};
use rustix::fs::FileType;
use std::collections::HashMap;
use std::io;

/// A tool keeps one cache file beside its manifest. More than a few are object files, which are too many to mount.
const MAX_CACHE_FILES_PER_FOLDER: usize = 4;

/// What a name in the project means.
#[derive(Clone, Copy)]
pub enum Note<'a> {
    Manifest(&'a Profile),
    Source(&'a Profile),
    /// It has the name of a secret.
    Secret,
    Scratch(Scratch),
    /// The first name of a protected path.
    Protected(&'a str),
    IgnoreFile,
    AttributesFile,
    Git,
    /// A folder that git would take for a bare repository.
    GitFolder,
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

/// What the survey keeps of one folder.
struct Surveyed<'a> {
    path: RelPath,
    /// `None` for a folder that cannot be read, or that turned out to be scratch.
    folder: Option<Folder>,
    notes: Vec<(RelPath, Note<'a>)>,
}

impl<'a> Surveyed<'a> {
    fn not_entered(path: RelPath, notes: Vec<(RelPath, Note<'a>)>) -> Self {
        Self {
            path,
            folder: None,
            notes,
        }
    }
}

/// What the names in one folder mean.
#[derive(Default)]
struct Contents<'a> {
    subfolders: Vec<RelPath>,
    notes: Vec<(RelPath, Note<'a>)>,
    cache_files: Vec<RelPath>,
    marker: Option<Scratch>,
}

/// Returns the baseline, and the notes sorted by path.
pub fn walk<'a>(
    project: &Tree,
    contract: &Contract,
    profiles: &'a Profiles,
) -> io::Result<(Baseline, Vec<(RelPath, Note<'a>)>)> {
    let mut baseline = Baseline {
        start: Moment::now(),
        folders: HashMap::new(),
    };
    let reader = FolderReader {
        scope: &contract.scope,
        meanings: meanings(profiles),
    };
    let mut notes = Vec::new();
    let read = |path, listing| reader.read(path, listing);
    for surveyed in walk::folders(project, vec![RelPath::ROOT], read)? {
        notes.extend(surveyed.notes);
        if let Some(folder) = surveyed.folder {
            baseline.folders.insert(surveyed.path, folder);
        }
    }
    notes.sort_by(|a, b| a.0.cmp(&b.0));
    // A name can match several rules, and is judged by all of them at once.
    notes.dedup_by(|a, b| a.0 == b.0 && matches!((a.1, b.1), (Note::Secret, Note::Secret)));
    Ok((baseline, notes))
}

fn meanings(profiles: &Profiles) -> NameMap<Meaning<'_>> {
    let mut all = vec![
        (".git", Meaning::Note(Note::Git)),
        (".gitignore", Meaning::Note(Note::IgnoreFile)),
        (".gitattributes", Meaning::Note(Note::AttributesFile)),
    ];
    for profile in profiles.all() {
        let mut lists = vec![
            (&profile.manifests, Meaning::Note(Note::Manifest(profile))),
            (&profile.sources, Meaning::Note(Note::Source(profile))),
            (
                &profile.caches,
                Meaning::Note(Note::Scratch(Scratch::Cache)),
            ),
            (
                &profile.dependency_markers,
                Meaning::Marker(Scratch::Dependency),
            ),
            (&profile.build_markers, Meaning::Marker(Scratch::Build)),
        ];
        for secret in &profile.secrets {
            lists.push((&secret.names, Meaning::Note(Note::Secret)));
        }
        for (patterns, meaning) in lists {
            all.extend(patterns.iter().map(|pattern| (pattern.as_str(), meaning)));
        }
        for path in &profile.protected {
            let first_name = path.split('/').next().unwrap_or_default();
            all.push((first_name, Meaning::Note(Note::Protected(path))));
        }
    }
    all.into_iter().collect()
}

struct FolderReader<'a, 'b> {
    scope: &'b [RelPath],
    meanings: NameMap<Meaning<'a>>,
}

impl<'a> FolderReader<'a, '_> {
    /// Returns what to keep of a folder, and the folders in it that are to be read too.
    fn read(
        &self,
        path: RelPath,
        listing: io::Result<Listing>,
    ) -> io::Result<(Surveyed<'a>, Vec<RelPath>)> {
        let listing = match listing {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let notes = vec![(path.clone(), Note::Unreadable)];
                return Ok((Surveyed::not_entered(path, notes), Vec::new()));
            }
            listing => listing?,
        };
        let mut contents = self.interpret(&path, &listing);
        if let Some(scratch) = contents.marker
            && !path.is_root()
            && !contents.has_handwritten_manifest()
            && !self.holds_scope(&path)
        {
            let mut notes = contents.notes;
            notes.retain(|(_, note)| scratch != Scratch::Build && matches!(note, Note::Secret));
            notes.push((path.clone(), Note::Scratch(scratch)));
            return Ok((Surveyed::not_entered(path, notes), Vec::new()));
        }

        let has = |name: &[u8]| listing.entries.iter().any(|(entry, _)| entry == name);
        if !path.is_root() && is_shaped_like_git_folder(has) {
            contents.notes.push((path.clone(), Note::GitFolder));
        }
        contents.note_scratch_beside_manifests();
        let Contents {
            mut subfolders,
            mut notes,
            ..
        } = contents;
        notes.retain(|(path, note)| !(matches!(note, Note::Scratch(_)) && self.holds_scope(path)));
        for (skipped, note) in &notes {
            if matches!(note, Note::Scratch(_) | Note::Git) {
                subfolders.retain(|subfolder| subfolder != skipped);
            }
        }
        let stat = rustix::fs::fstat(&listing.handle)?;
        let folder = Some(Folder::new(&stat, listing.entries));
        Ok((
            Surveyed {
                path,
                folder,
                notes,
            },
            subfolders,
        ))
    }

    fn interpret(&self, folder: &RelPath, listing: &Listing) -> Contents<'a> {
        let mut contents = Contents::default();
        // One source file in a folder says as much as many.
        let mut languages_seen: Vec<&str> = Vec::new();
        for (name, kind) in &listing.entries {
            match kind {
                FileType::Directory => contents.subfolders.push(folder.join(name)),
                FileType::Socket | FileType::Fifo => {
                    contents.notes.push((folder.join(name), Note::Channel))
                }
                _ => {}
            }
            for meaning in self.meanings.find(name) {
                match *meaning {
                    Meaning::Marker(scratch) => contents.marker = Some(scratch),
                    Meaning::Note(Note::Scratch(_)) if kind.is_file() => {
                        contents.cache_files.push(folder.join(name))
                    }
                    Meaning::Note(Note::Scratch(_)) if !kind.is_dir() => {}
                    Meaning::Note(Note::Source(profile))
                        if languages_seen.contains(&profile.name.as_str()) => {}
                    Meaning::Note(note) => {
                        if let Note::Source(profile) = note {
                            languages_seen.push(&profile.name);
                        }
                        contents.notes.push((folder.join(name), note));
                    }
                }
            }
        }
        contents
    }

    fn holds_scope(&self, path: &RelPath) -> bool {
        self.scope.iter().any(|scope| scope.starts_with(path))
    }
}

impl Contents<'_> {
    /// A build in the source folder leaves its marker beside the manifest, and that folder is still source. A manifest
    /// that the build wrote, such as CMake's Makefile, is no such sign.
    fn has_handwritten_manifest(&self) -> bool {
        self.notes.iter().any(|(path, note)| match note {
            Note::Manifest(profile) => !names::any_matches(&profile.generated, path.name()),
            _ => false,
        })
    }

    /// Notes the folders and files that are scratch only beside a manifest, such as `target` beside `Cargo.toml`.
    fn note_scratch_beside_manifests(&mut self) {
        let mut toolchains = Vec::new();
        for (_, note) in &self.notes {
            if let Note::Manifest(profile) = note {
                toolchains.push(*profile);
            }
        }
        for subfolder in &self.subfolders {
            let scratch = toolchains
                .iter()
                .find_map(|profile| Scratch::beside_manifest(profile, subfolder.name()));
            if let Some(scratch) = scratch {
                self.notes.push((subfolder.clone(), Note::Scratch(scratch)));
            }
        }
        let is_a_toolchains = |file: &&RelPath| {
            toolchains
                .iter()
                .any(|profile| names::any_matches(&profile.caches, file.name()))
        };
        for file in self
            .cache_files
            .iter()
            .filter(is_a_toolchains)
            .take(MAX_CACHE_FILES_PER_FOLDER)
        {
            self.notes
                .push((file.clone(), Note::Scratch(Scratch::Cache)));
        }
    }
}
