//! Cuts a stream of output into lines.

/// Cuts a stream into lines. A very long line comes in pieces.
pub struct Lines(Vec<u8>, usize);

impl Default for Lines {
    fn default() -> Self {
        Self(Vec::new(), 16 << 10)
    }
}

impl Lines {
    /// For lines of JSON, which mean nothing in pieces.
    pub fn long() -> Self {
        Self(Vec::new(), 1 << 20)
    }

    pub fn add(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8])) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.0.is_empty() {
                each(&bytes[..end]);
            } else {
                self.0.extend(&bytes[..end]);
                each(&std::mem::take(&mut self.0));
            }
            bytes = &bytes[end + 1..];
        }
        self.0.extend(bytes);
        if self.0.len() > self.1 {
            each(&std::mem::take(&mut self.0));
        }
    }

    pub fn finish(&mut self, each: impl FnMut(&[u8])) {
        if !self.0.is_empty() {
            self.add(b"\n", each);
        }
    }
}
