//! Stores a command's output, which may be binary or endless. Its start and its end are kept.

use crate::base::text;
use crate::base::units::Size;
use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

/// How much of the end is kept when the output is over its limit.
const MAX_TAIL_BYTES: u64 = 256 << 10;
/// How much of the end a receipt shows.
const SHOWN_BYTES: usize = 4096;
const SHOWN_LINES: usize = 30;

pub struct Log {
    path: PathBuf,
    file: LogFile,
    /// How many bytes from the start are written as they come.
    head_bytes: u64,
    /// How many bytes from the end are written when the command has ended.
    tail_bytes: usize,
    seen_bytes: u64,
    tail: VecDeque<u8>,
}

enum LogFile {
    /// A command that prints nothing leaves no file.
    NotMade,
    Open(File),
    /// A log that cannot be written does not fail a run.
    Unwritable,
}

impl Log {
    pub fn new(path: PathBuf, limit: Size) -> Self {
        let tail_bytes = (limit.0 / 2).min(MAX_TAIL_BYTES);
        Self {
            path,
            file: LogFile::NotMade,
            head_bytes: limit.0 - tail_bytes,
            tail_bytes: tail_bytes as usize,
            seen_bytes: 0,
            tail: VecDeque::new(),
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        if matches!(self.file, LogFile::NotMade) {
            self.file = File::create(&self.path).map_or(LogFile::Unwritable, LogFile::Open);
        }
        if let LogFile::Open(file) = &mut self.file {
            _ = file.write_all(bytes);
        }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let room_in_head = self.head_bytes.saturating_sub(self.seen_bytes);
        let for_head = room_in_head.min(bytes.len() as u64) as usize;
        self.write(&bytes[..for_head]);
        self.seen_bytes += bytes.len() as u64;

        self.tail.extend(bytes);
        let capacity = self.tail_bytes.max(SHOWN_BYTES);
        let excess = self.tail.len().saturating_sub(capacity);
        self.tail.drain(..excess);
    }

    /// Writes the end of the log. Returns its last lines as printable text, without those that `is_noise` picks.
    pub fn finish(mut self, is_noise: impl Fn(&[u8]) -> bool) -> String {
        let tail = Vec::from(std::mem::take(&mut self.tail));
        let unwritten = self.seen_bytes.saturating_sub(self.head_bytes);
        let kept = unwritten.min(self.tail_bytes as u64);
        if unwritten > kept {
            self.write(format!("\n[{} bytes left out]\n", unwritten - kept).as_bytes());
        }
        if kept > 0 {
            self.write(&tail[tail.len() - kept as usize..]);
        }
        last_lines(&tail, is_noise)
    }
}

fn last_lines(output: &[u8], is_noise: impl Fn(&[u8]) -> bool) -> String {
    let backwards = output.trim_ascii_end().rsplit(|&byte| byte == b'\n');
    let mut lines: Vec<_> = backwards
        .filter(|line| !is_noise(line))
        .take(SHOWN_LINES)
        .collect();
    lines.reverse();
    let joined = lines.join(&b'\n');
    let start = joined.len().saturating_sub(SHOWN_BYTES);
    text::output(&joined[start..])
}
