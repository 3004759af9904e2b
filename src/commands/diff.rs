//! Makes a patch from a stored run's changes.

use crate::base::path::RelPath;
use crate::base::text;
use crate::model::Node;
use crate::receipt::Receipt;
use crate::receipt::diff::{self, BinaryFiles, Sink};
use crate::run::record::{Record, StoredLane};
use crate::store::Run;
use anyhow::Result;
use std::io;
use std::path::PathBuf;

pub struct StoredPatch<'a> {
    run: &'a Run,
    lane: StoredLane,
}

/// A change that the patch leaves out, because someone else changed the same path.
pub struct OmittedConflict<'a> {
    pub path: &'a RelPath,
    /// Where the agent's version is stored, if that is a file.
    pub agent_version: Option<PathBuf>,
}

impl<'a> StoredPatch<'a> {
    /// Without a `lane`, it takes the one that was chosen or last applied.
    pub fn load(run: &'a Run, lane: Option<usize>) -> Result<Self> {
        let (record, status) = Record::load(run)?;
        let lane = record.lane(lane.unwrap_or(status.lane))?.clone();
        Ok(Self { run, lane })
    }

    pub fn receipt(&self) -> &Receipt {
        &self.lane.receipt
    }

    pub fn conflicts(&self) -> Vec<OmittedConflict<'_>> {
        let mut conflicts = Vec::new();
        for path in &self.lane.conflicts {
            let Some(change) = self.lane.changes.get(path) else {
                continue;
            };
            let agent_version = match change.after {
                Some(Node::File { blob, .. }) => Some(self.run.blob_path(blob)),
                _ => None,
            };
            conflicts.push(OmittedConflict {
                path,
                agent_version,
            });
        }
        conflicts
    }

    /// Gives `sink` each line. Returns the paths of the changes that a patch cannot express.
    pub fn write(&self, binary_files: BinaryFiles, sink: &mut Sink) -> io::Result<Vec<RelPath>> {
        diff::write(&self.lane.patch(), &self.run.blobs()?, binary_files, sink)
    }

    /// The patch as printable text, for someone other than the user. Past `max_bytes` it is cut, and says so.
    pub fn to_text(&self, max_bytes: usize) -> Result<String> {
        self.lane.check_shareable()?;
        let mut patch = String::new();
        self.write(BinaryFiles::NameOnly, &mut |_, line| {
            if patch.len() < max_bytes {
                patch += &text::block(&String::from_utf8_lossy(line));
                patch.push('\n');
            }
            Ok(())
        })?;
        if patch.len() >= max_bytes {
            patch.truncate(patch.floor_char_boundary(max_bytes));
            let id = self.run.id();
            patch += &format!("\n[cut here: `escrow diff {id}` has all of it]\n");
        }
        Ok(patch)
    }
}
