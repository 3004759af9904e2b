//! Cuts a stream of output into lines.

const MAX_TEXT_LINE_BYTES: usize = 16 << 10;
const MAX_JSON_LINE_BYTES: usize = 1 << 20;

/// Cuts a stream into lines. A very long line comes in pieces, so that memory stays bounded.
pub struct Lines {
    unfinished: Vec<u8>,
    max_bytes: usize,
}

impl Default for Lines {
    fn default() -> Self {
        Self {
            unfinished: Vec::new(),
            max_bytes: MAX_TEXT_LINE_BYTES,
        }
    }
}

impl Lines {
    /// For lines of JSON, which mean nothing in pieces.
    pub fn long() -> Self {
        Self {
            unfinished: Vec::new(),
            max_bytes: MAX_JSON_LINE_BYTES,
        }
    }

    /// Shows `each` every line that `bytes` completes, without its line end.
    pub fn add(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8])) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.unfinished.is_empty() {
                each(&bytes[..end]);
            } else {
                self.unfinished.extend(&bytes[..end]);
                each(&std::mem::take(&mut self.unfinished));
            }
            bytes = &bytes[end + 1..];
        }
        self.unfinished.extend(bytes);
        if self.unfinished.len() > self.max_bytes {
            each(&std::mem::take(&mut self.unfinished));
        }
    }

    /// Shows `each` the last line, if the stream ended in the middle of one.
    pub fn finish(&mut self, each: impl FnMut(&[u8])) {
        if !self.unfinished.is_empty() {
            self.add(b"\n", each);
        }
    }
}
