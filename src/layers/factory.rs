//! Makes all the layers of one run, in its work folder.

use super::blind::{self, Blindness};
use super::{Files, Layer, masks, scaffold};
use crate::base::lock;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::contract::Contract;
use crate::model::{Blobs, ChangeSet, Identity};
use crate::plan::{Arrived, Layers, Layout, Plan};
use crate::profile::Profiles;
use crate::survey::{Hidden, Survey};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io};

pub struct LayerFactory<'a> {
    work: &'a Path,
    contract: &'a Contract,
    profiles: &'a Profiles,
    survey: &'a Survey<'a>,
    identity: Identity,
    slots_used: AtomicUsize,
    /// Made for the first sandbox that needs it, and shared by the rest.
    holdout_blind: Mutex<Option<PathBuf>>,
    output_masks: Mutex<Option<PathBuf>>,
}

impl<'a> LayerFactory<'a> {
    pub fn new(
        work: &'a Path,
        contract: &'a Contract,
        profiles: &'a Profiles,
        survey: &'a Survey<'a>,
        identity: Identity,
    ) -> Self {
        Self {
            work,
            contract,
            profiles,
            survey,
            identity,
            slots_used: AtomicUsize::new(0),
            holdout_blind: Mutex::default(),
            output_masks: Mutex::default(),
        }
    }

    /// Makes the layers that every sandbox has. Call it before any is planned.
    pub fn make_shared(&self, layout: &Layout<'_>) -> io::Result<()> {
        self.make(&self.masks(), |layer| {
            masks::fill(layer, &self.survey.zones.hidden, self.survey, layout)
        })?;
        self.make(&self.scaffold(), |layer| {
            scaffold::fill(
                layer,
                &self.contract.root,
                self.survey,
                layout,
                self.identity,
            )
        })
    }

    fn scaffold(&self) -> PathBuf {
        self.work.join("scaffold")
    }

    fn masks(&self) -> PathBuf {
        self.work.join("masks")
    }

    /// A layer that hides what has come into the project since the survey. `None` if there is nothing to hide.
    pub fn arrived(&self, hidden: Hidden) -> io::Result<Option<Arc<Arrived>>> {
        if hidden.is_empty() {
            return Ok(None);
        }
        let layer = self.new_layer(|layer| masks::hide(layer, &hidden))?;
        Ok(Some(Arc::new(Arrived { layer, hidden })))
    }

    pub fn has_old_output(&self) -> bool {
        !self.survey.zones.output_folders().is_empty()
    }

    /// A layer of masks that shows the ignored folders of output, but for what may be a secret in them.
    pub fn masks_but_for_output(&self, layout: &Layout<'_>) -> io::Result<PathBuf> {
        let mut made = lock(&self.output_masks);
        if let Some(layer) = &*made {
            return Ok(layer.clone());
        }
        let hidden = self
            .survey
            .zones
            .hidden_but_for_output(&self.survey.baseline, &Tree::open(&self.contract.root)?);
        let layer = self.new_layer(|layer| masks::fill(layer, &hidden, self.survey, layout))?;
        Ok(made.insert(layer).clone())
    }

    /// A lower layer with these texts in place of the files' own.
    pub fn with_files(&self, files: &[(RelPath, String)]) -> io::Result<PathBuf> {
        let mut project = Tree::open(&self.contract.root)?;
        self.new_layer(|layer| {
            for (path, text) in files {
                let file = layer.file(path, text.as_bytes())?;
                // It may be a script.
                let mode = project.stat(path)?.map_or(0o755, |stat| stat.st_mode);
                rustix::fs::fchmod(file, tree::mode(mode & 0o777))?;
            }
            Ok(())
        })
    }

    /// A lower layer with what `fill` puts into it.
    pub fn new_layer(
        &self,
        fill: impl FnOnce(&mut Layer) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let path = self.new_slot();
        self.make(&path, fill)?;
        Ok(path)
    }

    /// An empty folder that a sandbox can write to.
    pub fn new_output_folder(&self) -> io::Result<PathBuf> {
        let path = self.new_slot();
        self.make_folder_for_sandbox(&path)?;
        Ok(path)
    }

    /// A name in the work folder that nothing has yet.
    pub fn new_slot(&self) -> PathBuf {
        let number = self.slots_used.fetch_add(1, Ordering::Relaxed);
        self.work.join(number.to_string())
    }

    /// The number of the next slot.
    pub fn slots_used(&self) -> usize {
        self.slots_used.load(Ordering::Relaxed)
    }

    /// Deletes all that belongs to the slots with these numbers. No sandbox may have any of it mounted.
    pub fn remove_slots(&self, numbers: Range<usize>) -> io::Result<()> {
        let work = fs::File::open(self.work)?;
        for (name, _) in tree::names(&work)? {
            let stem = String::from_utf8_lossy(&name)
                .split('.')
                .next()
                .and_then(|stem| stem.parse().ok());
            if stem.is_some_and(|number| numbers.contains(&number)) {
                tree::remove(&work, &name)?;
            }
        }
        Ok(())
    }

    /// The layers of a new sandbox that sees the untouched project.
    pub fn plain(&self) -> Layers {
        Layers {
            slot: self.new_slot(),
            scaffold: self.scaffold(),
            masks: Some(self.masks()),
            ..Layers::default()
        }
    }

    /// A lower layer that shows the project with `changes`.
    pub fn candidate(&self, changes: &ChangeSet, blobs: &Blobs) -> io::Result<PathBuf> {
        self.new_layer(|layer| layer.apply(changes, blobs, Files::Linked))
    }

    /// A layer that hides whatever may have been made from a holdout, if the contract has one.
    pub fn blind_to_holdouts(&self) -> io::Result<Option<PathBuf>> {
        let mut made = lock(&self.holdout_blind);
        if made.is_none() && !self.contract.holdout.is_empty() {
            *made = Some(self.blind(Blindness::Holdouts)?);
        }
        Ok(made.clone())
    }

    pub fn blind(&self, blindness: Blindness) -> io::Result<PathBuf> {
        self.new_layer(|layer| {
            blind::fill(
                layer,
                blindness,
                self.contract,
                self.profiles,
                &self.survey.zones,
            )
        })
    }

    /// Makes the upper layers and work folders that a plan names. `fill` adds to the upper layer over the project.
    pub fn make_uppers(
        &self,
        plan: &Plan,
        layers: &Layers,
        fill: impl FnOnce(&mut Layer) -> io::Result<()>,
    ) -> io::Result<()> {
        let project_upper = Layers::upper(&layers.slot);
        // A project with mounts in it has several overlays, whose uppers are folders of one tree.
        let mut project_folders = Vec::new();
        for overlay in &plan.overlays {
            let Some((upper, work)) = &overlay.upper else {
                continue;
            };
            if !overlay.lowers.is_empty() {
                fs::create_dir(&**work)?;
            }
            match RelPath::within(&project_upper, upper) {
                Some(folder) => project_folders.push(folder),
                None => self.make_folder_for_sandbox(upper)?,
            }
        }
        if project_folders.is_empty() {
            return Ok(());
        }
        self.make(&project_upper, |layer| {
            for folder in &project_folders {
                layer.folder(folder)?;
            }
            fill(layer)
        })
    }

    pub fn make_folder_for_sandbox(&self, upper: &Path) -> io::Result<()> {
        fs::create_dir(upper)?;
        if self.identity.privileged {
            std::os::unix::fs::chown(upper, Some(self.identity.host_uid), None)?;
        }
        Ok(())
    }

    fn make(&self, path: &Path, fill: impl FnOnce(&mut Layer) -> io::Result<()>) -> io::Result<()> {
        let mut layer = Layer::new(path, &self.contract.root, self.identity)?;
        fill(&mut layer)?;
        layer.finish()
    }
}
