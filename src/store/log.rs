//! Keeps a command's output, which may be binary or endless: its start and its end on disk, and its lines as they come.

use crate::base::text;
use crate::base::units::Size;
use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

const MAX_TAIL_BYTES: u64 = 256 << 10;
const SHOWN_BYTES: usize = 4096;
const SHOWN_LINES: usize = 30;

pub struct Log {
    path: PathBuf,
    /// Made at the first byte. A log that cannot be written does not fail a run.
    file: Option<Option<File>>,
    head_bytes: u64,
    tail_bytes: usize,
    seen: u64,
    tail: VecDeque<u8>,
}

impl Log {
    pub fn new(path: PathBuf, most: Size) -> Self {
        let tail_bytes = (most.0 / 2).min(MAX_TAIL_BYTES);
        Self {
            path,
            file: None,
            head_bytes: most.0 - tail_bytes,
            tail_bytes: tail_bytes as usize,
            seen: 0,
            tail: VecDeque::new(),
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        if let Some(file) = self
            .file
            .get_or_insert_with(|| File::create(&self.path).ok())
        {
            _ = file.write_all(bytes);
        }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.write(
            &bytes[..self
                .head_bytes
                .saturating_sub(self.seen)
                .min(bytes.len() as u64) as usize],
        );
        self.seen += bytes.len() as u64;
        self.tail.extend(bytes);
        self.tail.drain(
            ..self
                .tail
                .len()
                .saturating_sub(self.tail_bytes.max(SHOWN_BYTES)),
        );
    }

    /// Writes the end of the log, and returns its last lines that are no noise, as printable text.
    pub fn finish(mut self, is_noise: impl Fn(&[u8]) -> bool) -> String {
        let (tail, unwritten) = (
            Vec::from(std::mem::take(&mut self.tail)),
            self.seen.saturating_sub(self.head_bytes),
        );
        let kept = unwritten.min(self.tail_bytes as u64);
        if unwritten > kept {
            self.write(format!("\n[{} bytes left out]\n", unwritten - kept).as_bytes());
        }
        if kept > 0 {
            self.write(&tail[tail.len() - kept as usize..]);
        }
        let lines = tail
            .trim_ascii_end()
            .rsplit(|&byte| byte == b'\n')
            .filter(|line| !is_noise(line));
        let mut lines: Vec<_> = lines.take(SHOWN_LINES).collect();
        lines.reverse();
        let shown = lines.join(&b'\n');
        text::output(&shown[shown.len().saturating_sub(SHOWN_BYTES)..])
    }
}
