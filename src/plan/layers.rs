//! Names the folders on the host that a sandbox's overlays are made of.

use crate::base::path::RelPath;
use crate::survey::Hidden;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The layers of one sandbox, as folders in the run's work folder.
#[derive(Debug, Clone, Default)]
pub struct Layers {
    /// This sandbox's own folders are named by adding an extension to this path.
    pub slot: PathBuf,
    /// Files of tests, each with a test that must fail.
    pub planted: Option<PathBuf>,
    /// For a probe, the changes that it is to judge.
    pub over: Option<PathBuf>,
    /// A layer that hides the project's build products.
    pub blind: Option<PathBuf>,
    /// The slots of earlier sandboxes, whose scratch lies below `over`. The latest comes first.
    pub earlier: Vec<PathBuf>,
    /// Scratch that those made, which the survey did not see.
    pub made: Vec<RelPath>,
    /// Mount points that do not exist in the project, and the user's own copies of folders.
    pub scaffold: PathBuf,
    /// Hides the secrets and the ignored files that the survey found.
    pub masks: Option<PathBuf>,
    /// Hides those that have come since.
    pub arrived: Option<Arc<Arrived>>,
    /// The repositories that were made for the run.
    pub git: Option<PathBuf>,
    /// For a branch, what its tree has in place of the working tree's.
    pub ground: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Arrived {
    pub layer: PathBuf,
    pub hidden: Hidden,
}

impl Layers {
    /// A slot's upper layer over the project.
    pub fn upper(slot: &Path) -> PathBuf {
        slot.with_extension("upper")
    }

    /// A slot's upper layer over one store.
    pub fn store(slot: &Path, index: usize) -> PathBuf {
        slot.with_extension(format!("store{index}"))
    }

    /// The work folder that overlayfs needs beside the upper layer of one overlay.
    pub(super) fn work(&self, overlay: usize) -> PathBuf {
        self.slot.with_extension(format!("work{overlay}"))
    }

    /// A layer that is never made.
    pub(super) fn absent(&self) -> PathBuf {
        self.slot.with_extension("none")
    }

    /// The read-only layers that lie on the scaffold and the project, the topmost first.
    pub(super) fn on_project(&self) -> Vec<PathBuf> {
        let mut layers = Vec::new();
        layers.extend(self.planted.clone());
        layers.extend(self.over.clone());
        layers.extend(self.earlier.iter().map(|slot| Self::upper(slot)));
        layers.extend(self.blind.clone());
        layers.extend(self.arrived.iter().map(|arrived| arrived.layer.clone()));
        layers.extend(self.masks.clone());
        layers.extend(self.git.clone());
        layers.extend(self.ground.clone());
        layers
    }
}
