//! Reads what the agent and the probes of a stored run printed.

use crate::base::lines::Lines;
use crate::base::text;
use crate::store::Run;
use anyhow::Result;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const CHUNK_BYTES: usize = 64 << 10;

pub struct StoredLog {
    name: String,
    path: PathBuf,
}

/// The logs of a run, in the order in which they were last written.
pub fn find(run: &Run) -> Result<Vec<StoredLog>> {
    let paths = run.entries_ending("log")?;
    Ok(paths.iter().map(|path| StoredLog::at(path)).collect())
}

impl StoredLog {
    fn at(path: &Path) -> Self {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Self {
            name: name.into_owned(),
            path: path.to_owned(),
        }
    }

    /// A log that names no lane belongs to all of them.
    pub fn belongs_to(&self, lane: usize) -> bool {
        !self.name.starts_with("lane") || self.name.starts_with(&format!("lane{lane}-"))
    }

    /// Gives `write` a heading and then the log as printable text. It comes in pieces, since a log may be large.
    pub fn render(&self, mut write: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut file = File::open(&self.path)?;
        let mut lines = Lines::default();
        let mut chunk = vec![0; CHUNK_BYTES];
        let mut piece = format!("==> {} <==\n", text::line(&self.name));
        loop {
            let length = file.read(&mut chunk)?;
            if length == 0 {
                break;
            }
            lines.add(&chunk[..length], |line| piece += &quoted(line));
            write(&piece)?;
            piece.clear();
        }
        lines.finish(|line| piece += &quoted(line));
        write(&piece)
    }
}

/// The bar keeps a program's output from passing for a heading.
fn quoted(line: &[u8]) -> String {
    format!("| {}\n", text::output(line))
}
