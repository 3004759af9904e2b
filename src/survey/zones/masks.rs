//! The paths in the project that a sandbox may not read.

use super::{Zones, real_inside};
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::profile::fill;
use crate::survey::secrets::{MAX_SCANNED_BYTES, Standing};
use crate::survey::walk::Note;
use std::collections::BTreeMap;

/// Why a path cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mask {
    /// It has a secret's name, and is not plainly harmless.
    Secret,
    /// It is git-ignored source code, and holds a credential.
    Credential,
    /// A git filter encrypts it.
    Encrypted,
    /// It is a hard link to a hidden file, or an editor's copy of one.
    Copy,
    /// `--hide` names it.
    Asked,
    /// Settings, of which a sandbox gets this text.
    Logins(String),
    /// A git folder under another name than `.git`.
    GitFolder,
    /// A socket, a FIFO, or a folder that could not be searched for secrets.
    Unsafe,
    /// Tests that only the probes may read.
    Holdout,
}

/// What is kept from the sandboxes.
#[derive(Debug, Default, Clone)]
pub struct Hidden {
    /// Each stands as an empty file or folder, which cannot be changed.
    pub masks: BTreeMap<RelPath, Mask>,
    /// Git-ignored entries of no known kind, and whether each is a folder. A file is absent, and a folder starts empty.
    pub ignored: BTreeMap<RelPath, bool>,
}

impl Mask {
    /// Whether the probes may read the path all the same.
    pub fn spares_probes(&self) -> bool {
        *self == Self::Holdout
    }

    pub fn is_secret(&self) -> bool {
        !matches!(self, Self::Unsafe | Self::Holdout)
    }

    /// What a masked file reads as.
    pub fn text(&self) -> &str {
        match self {
            Self::Logins(text) => text,
            _ => "",
        }
    }
}

impl Hidden {
    pub fn is_empty(&self) -> bool {
        self.masks.is_empty() && self.ignored.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.masks.keys().chain(self.ignored.keys())
    }

    /// The nearest mask at or above `path`.
    pub fn mask_over(&self, path: &RelPath) -> Option<&Mask> {
        let mut earlier = self.masks.range(..=path);
        let (_, mask) = earlier.rfind(|(masked, _)| path.starts_with(masked))?;
        Some(mask)
    }

    /// The hidden git-ignored entry at or above `path`. None lies in another, so only the one before it can be that.
    pub fn ignored_over(&self, path: &RelPath) -> Option<&RelPath> {
        let (ignored, _) = self.ignored.range(..=path).next_back()?;
        path.starts_with(ignored).then_some(ignored)
    }

    /// Whether `path` is kept from the probes as well as from the agent.
    pub fn covers(&self, path: &RelPath) -> bool {
        self.ignored_over(path).is_some()
            || self
                .mask_over(path)
                .is_some_and(|mask| !mask.spares_probes())
    }

    pub fn secrets(&self) -> impl Iterator<Item = &RelPath> {
        let secrets = self.masks.iter().filter(|(_, mask)| mask.is_secret());
        secrets.map(|(path, _)| path)
    }
}

impl Zones<'_> {
    /// The nearest mask at or above `path`.
    pub fn mask_over(&self, path: &RelPath) -> Option<&Mask> {
        self.hidden.mask_over(path)
    }

    pub fn is_revealed(&self, path: &RelPath) -> bool {
        path.is_in_any(&self.contract.reveal)
    }

    /// Adds a mask, unless `--reveal` names the path or it has one that binds the probes too.
    pub(in crate::survey) fn add_mask(&mut self, path: RelPath, mask: Mask) {
        if !self.is_revealed(&path) && self.hidden.masks.get(&path).is_none_or(Mask::spares_probes)
        {
            self.hidden.masks.insert(path, mask);
        }
    }

    /// Adds the masks that the contract and the project's names ask for.
    pub(super) fn add_named_masks(&mut self, notes: &[(RelPath, Note)], project: &mut Tree) {
        for path in &self.contract.holdout {
            self.hidden.masks.insert(path.clone(), Mask::Holdout);
        }
        for path in &self.contract.hide {
            self.hidden.masks.insert(path.clone(), Mask::Asked);
        }
        for (path, note) in notes {
            match note {
                // `--reveal` never reveals what is unsafe.
                Note::Channel | Note::Unreadable => {
                    self.hidden.masks.insert(path.clone(), Mask::Unsafe);
                }
                Note::GitFolder if !self.is_tracked(path) => {
                    self.add_mask(path.clone(), Mask::GitFolder)
                }
                Note::Secret if !self.is_revealed(path) => self.judge_alarming_name(path, project),
                _ => {}
            }
        }
    }

    /// If `path` is a link, its target is as secret as its name says.
    fn judge_alarming_name(&mut self, path: &RelPath, project: &mut Tree) {
        let Some(real) = real_inside(&self.contract.root, path) else {
            return;
        };
        match self.mask_by_name(path, &real, project) {
            Some(mask) => self.add_mask(real, mask),
            None if self.judge.has_alarming_name(path)
                && project.kind(&real).is_some_and(|kind| kind.is_file()) =>
            {
                self.harmless.insert(real);
            }
            None => {}
        }
    }

    /// The mask for the entry at `real`, which goes by the name `path`.
    pub(in crate::survey) fn mask_by_name(
        &self,
        path: &RelPath,
        real: &RelPath,
        project: &mut Tree,
    ) -> Option<Mask> {
        if project.kind(real)?.is_dir() {
            return self.judge.is_secret_folder(path).then_some(Mask::Secret);
        }
        if !self.judge.has_alarming_name(path) {
            return None;
        }
        let contents = project.read(real, MAX_SCANNED_BYTES).ok();
        self.judge
            .mask_for(path, self.standing(path, false), contents.as_deref())
    }

    pub(in crate::survey) fn standing(&self, path: &RelPath, is_folder: bool) -> Standing {
        if self.is_tracked(path) {
            Standing::Tracked
        } else if self.git_rules.ignores_at_or_above(path, is_folder) {
            Standing::Ignored
        } else {
            Standing::Untracked
        }
    }

    pub fn expected_secrets(&self) -> impl Iterator<Item = &RelPath> {
        self.profiles.every(|profile| &profile.expected_secrets)
    }

    /// The paths at which editors keep copies of `file`.
    pub fn editor_copies(&self, file: &RelPath) -> Vec<RelPath> {
        const MAX_NAME_BYTES: usize = 255;
        let name = String::from_utf8_lossy(file.name());
        let templates = self.profiles.every(|profile| &profile.editor_copies);
        let names = templates.map(|template| fill(template, &[("name", &name)]));
        let possible = names.filter(|name| name.len() <= MAX_NAME_BYTES);
        possible
            .map(|name| file.parent().join(name.as_bytes()))
            .collect()
    }
}
