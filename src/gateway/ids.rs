//! Notes the ids that the provider makes for a run, which are the only ones that its agent may name.

use super::inspect;
use crate::profile::Dialect;
use serde_json::Value;

/// Past this, an answer's ids are not noted.
const MAX_PENDING_BYTES: usize = 32 << 20;

/// Reads an answer that is one JSON document, or a stream of events with one in each `data:` line.
#[derive(Default)]
pub struct IdReader {
    pending: Vec<u8>,
}

impl IdReader {
    /// The ids in whatever `chunk` completes. They are found by their place, since an answer may repeat the agent's words.
    pub fn read(&mut self, chunk: &[u8], dialects: &[Dialect]) -> Vec<String> {
        let places: Vec<_> = dialects.iter().flat_map(|dialect| &dialect.ids).collect();
        if places.is_empty() || self.pending.len() > MAX_PENDING_BYTES {
            return Vec::new();
        }
        self.pending.extend(chunk);
        let mut ids = Vec::new();
        for document in self.take_documents(chunk) {
            let found = places
                .iter()
                .flat_map(|place| inspect::find(&document, place, &[]));
            ids.extend(
                found
                    .filter_map(|found| found.value.as_str())
                    .map(str::to_owned),
            );
        }
        ids
    }

    fn take_documents(&mut self, chunk: &[u8]) -> Vec<Value> {
        if self.pending.trim_ascii_start().starts_with(b"{") {
            let may_be_whole = chunk.trim_ascii_end().ends_with(b"}");
            return Vec::from_iter(
                may_be_whole
                    .then(|| serde_json::from_slice(&self.pending).ok())
                    .flatten(),
            );
        }
        let Some(last_end) = memchr::memrchr(b'\n', chunk) else {
            return Vec::new();
        };
        let unfinished = self
            .pending
            .split_off(self.pending.len() - chunk.len() + last_end);
        let lines = std::mem::replace(&mut self.pending, unfinished);
        let events = lines
            .split(|&byte| byte == b'\n')
            .filter_map(|line| line.strip_prefix(b"data:"));
        events
            .filter_map(|event| serde_json::from_slice(event).ok())
            .collect()
    }
}
