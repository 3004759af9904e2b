//! Makes a patch from a stored run's changes.

use crate::base::path::{AnyPath, RelPath};
use crate::base::text;
use crate::receipt::Receipt;
use crate::receipt::diff::{self, BinaryFiles, PatchForm, Sink};
use crate::run::record::{Record, StoredLane};
use crate::store::Run;
use crate::survey;
use anyhow::Result;
use std::io;

pub struct StoredPatch<'a> {
    run: &'a Run,
    lane: StoredLane,
    root: AnyPath,
}

impl<'a> StoredPatch<'a> {
    /// Without a `lane`, it takes the one that was chosen or last applied.
    pub fn load(run: &'a Run, lane: Option<usize>) -> Result<Self> {
        let (record, status) = Record::load(run)?;
        let lane = record.lane(lane.unwrap_or(status.lane))?.clone();
        Ok(Self {
            run,
            lane,
            root: status.root,
        })
    }

    pub fn receipt(&self) -> &Receipt {
        &self.lane.receipt
    }

    /// The paths at which it is not known what the agent started from.
    pub fn lost_bases(&self) -> &[RelPath] {
        &self.lane.conflicts
    }

    /// Gives `sink` each line. Returns the paths of the changes that a patch cannot express.
    pub fn write(&self, binary_files: BinaryFiles, sink: &mut Sink) -> io::Result<Vec<RelPath>> {
        let (top_to_root, hash) = survey::place_in_repository(&self.root);
        let form = PatchForm {
            binary_files,
            top_to_root,
            hash,
        };
        diff::write(&self.lane.patch(), &self.run.blobs()?, &form, sink)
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
