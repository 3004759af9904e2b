//! Hides what git ignores, unless it is of a known kind.

use super::{Hidden, Mask, Zones};
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::base::{names, parallel};
use crate::survey::baseline::Baseline;
use crate::survey::secrets::{self, IgnoredKind, MAX_SCANNED_BYTES};
use rustix::fs::FileType;

/// An ELF file has its type here, and this is the type of a core dump.
const ELF_TYPE_OFFSET: usize = 16;
const ELF_CORE: &[u8] = &[4, 0];
const HEAD_BYTES: u64 = 32;

/// What a sandbox gets of an entry that git ignores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::survey) enum Sight {
    Shown,
    Compiled,
    /// It is source code, and the scan found nothing.
    Scanned,
    /// It is a folder whose entries are judged one by one.
    InPart,
    /// It is source code, and the scan found a credential.
    Credential,
    Hidden,
}

/// A folder to look into.
struct Visit {
    path: RelPath,
    is_ignored: bool,
}

/// What was found in one folder.
#[derive(Default)]
struct Found {
    judged: Vec<(RelPath, bool, Sight)>,
    below: Vec<Visit>,
}

impl Zones<'_> {
    pub(in crate::survey) fn hide_ignored(&mut self, baseline: &Baseline, project: &Tree) {
        if !self.has_ignore_files() {
            return;
        }
        let mut level = vec![Visit {
            path: RelPath::ROOT,
            is_ignored: false,
        }];
        while !level.is_empty() {
            let found = parallel::map(&level, |visit| self.look_into(visit, baseline, project));
            level = Vec::new();
            for Found { judged, below } in found {
                level.extend(below);
                for (path, is_folder, sight) in judged {
                    self.record(path, is_folder, sight);
                }
            }
        }
    }

    fn record(&mut self, path: RelPath, is_folder: bool, sight: Sight) {
        match sight {
            Sight::Shown | Sight::InPart => {}
            Sight::Compiled => self.compiled.push(path),
            Sight::Scanned => self.scanned.push(path),
            Sight::Credential => self.add_mask(path, Mask::Credential),
            Sight::Hidden => {
                self.hidden.ignored.insert(path, is_folder);
            }
        }
    }

    fn look_into(&self, visit: &Visit, baseline: &Baseline, project: &Tree) -> Found {
        let mut found = Found::default();
        let Some(folder) = baseline.folders.get(&visit.path) else {
            return found;
        };
        let mut project = project.clone();
        for (name, kind) in folder.kinds() {
            let path = visit.path.join(name);
            let is_folder = kind.is_dir();
            let is_tracked = self.is_tracked(&path);
            if is_tracked && !is_folder {
                continue;
            }
            let is_ignored = visit.is_ignored || self.git_rules.ignores(&path, is_folder);
            let sight = if is_ignored && !is_tracked {
                self.sight_of_ignored(&path, kind, &mut project)
            } else {
                Sight::InPart
            };
            if sight != Sight::InPart {
                found.judged.push((path, is_folder, sight));
            } else if is_folder {
                found.below.push(Visit { path, is_ignored });
            }
        }
        found
    }

    pub(in crate::survey) fn sight_of_ignored(
        &self,
        path: &RelPath,
        kind: FileType,
        project: &mut Tree,
    ) -> Sight {
        let mut asked = self.asked_for();
        let is_known = self.scratch.contains_key(path) || self.is_cache_name(path.name());
        // What a link leads to is judged in its own place, and a mask hides more than this would.
        if kind.is_symlink()
            || is_known
            || path.is_in_any(self.asked_for())
            || self
                .hidden
                .masks
                .get(path)
                .is_some_and(|mask| !mask.spares_probes())
        {
            return Sight::Shown;
        }
        let named = self.judge.ignored_kind(path.name());
        if named == Some(IgnoredKind::Product) {
            return if kind.is_dir() {
                Sight::Shown
            } else {
                Sight::Compiled
            };
        }
        if !kind.is_dir() {
            return self.sight_of_ignored_file(path, named, project);
        }
        let leads_to_shown = asked.any(|asked| asked.is_below(path))
            || self.leads_to_scope(path)
            || self
                .program_folders
                .iter()
                .any(|folder| folder.starts_with(path));
        if leads_to_shown || named == Some(IgnoredKind::CodeFolder) {
            Sight::InPart
        } else {
            Sight::Hidden
        }
    }

    /// The paths that the user's own flags show, whatever git says.
    fn asked_for(&self) -> impl Iterator<Item = &RelPath> {
        let contract = self.contract;
        let holdouts = contract.holdout.iter().filter(|_| !contract.untrusted);
        contract
            .reveal
            .iter()
            .chain(&contract.scratch)
            .chain(holdouts)
    }

    fn sight_of_ignored_file(
        &self,
        path: &RelPath,
        named: Option<IgnoredKind>,
        project: &mut Tree,
    ) -> Sight {
        if self.judge.holds_routes(path) {
            return Sight::Shown;
        }
        if named == Some(IgnoredKind::NotCode) {
            return Sight::Hidden;
        }
        if named != Some(IgnoredKind::Code) {
            let head = project.read(path, HEAD_BYTES).unwrap_or_default();
            if self.is_compiled(&head) {
                return Sight::Compiled;
            }
            if !head.starts_with(b"#!") {
                return Sight::Hidden;
            }
        }
        let contents = project.read(path, MAX_SCANNED_BYTES).ok();
        match secrets::whole(contents.as_deref()) {
            // The scan cannot read UTF-16, or whatever else has zero bytes.
            None => Sight::Hidden,
            Some(bytes) if bytes.contains(&0) => Sight::Hidden,
            Some(bytes) if self.judge.scanner.code_holds_credential(bytes) => Sight::Credential,
            Some(_) => Sight::Scanned,
        }
    }

    /// The ignored source and compiled files that the sandboxes see. Lock files are not among them.
    pub fn generated(&self) -> impl Iterator<Item = &RelPath> {
        let is_code = |path: &&RelPath| {
            !names::any_matches(
                self.profiles.every(|profile| &profile.ignored.records),
                path.name(),
            )
        };
        self.scanned.iter().filter(is_code).chain(&self.compiled)
    }

    /// The hidden folders that have the name of a build's output.
    pub fn output_folders(&self) -> Vec<RelPath> {
        let is_output = |path: &RelPath| {
            names::any_matches(
                self.profiles.every(|profile| &profile.ignored.output),
                path.name(),
            )
        };
        let folders = self
            .hidden
            .ignored
            .iter()
            .filter(|(path, is_folder)| **is_folder && is_output(path));
        folders.map(|(path, _)| path.clone()).collect()
    }

    /// What is hidden from a probe that needs those folders. Of their files it gets the code and the compiled ones.
    pub fn hidden_but_for_output(&self, baseline: &Baseline, project: &Tree) -> Hidden {
        let mut hidden = self.hidden.clone();
        for top in self.output_folders() {
            hidden.ignored.remove(&top);
            let folders: Vec<_> = baseline
                .folders
                .iter()
                .filter(|(path, _)| path.starts_with(&top))
                .collect();
            let to_hide = parallel::map(&folders, |(path, folder)| {
                let files = folder
                    .kinds()
                    .filter(|(_, kind)| kind.is_file())
                    .map(|(name, _)| path.join(name));
                let is_withheld = |file: &RelPath| {
                    matches!(
                        self.sight_of_ignored(file, FileType::RegularFile, &mut project.clone()),
                        Sight::Hidden | Sight::Credential
                    )
                };
                files.filter(is_withheld).collect::<Vec<_>>()
            });
            hidden
                .ignored
                .extend(to_hide.concat().into_iter().map(|file| (file, false)));
        }
        hidden
    }

    /// A core dump starts like a program, and holds the memory of one.
    fn is_compiled(&self, head: &[u8]) -> bool {
        let mut starts = self.profiles.every(|profile| &profile.products);
        let is_core_dump = head
            .get(ELF_TYPE_OFFSET..)
            .is_some_and(|rest| rest.starts_with(ELF_CORE));
        starts.any(|start| head.starts_with(start.as_bytes())) && !is_core_dump
    }
}
