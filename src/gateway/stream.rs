//! Watches a model's answer go by, chunk by chunk: counts its tokens, and blanks the key if the upstream repeats it.

use super::{BoxedError, GatewayState, Model};
use crate::base::lock;
use crate::base::redact::Redactors;
use crate::model::Tokens;
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};
use memchr::memmem;
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub fn redactor_for(key: &[u8]) -> Redactors {
    // A server that needs no key is given any word, which may well occur in an answer.
    const SHORTEST_REAL_KEY: usize = 12;
    Redactors::new(&Vec::from_iter(
        Some(key).filter(|key| key.len() >= SHORTEST_REAL_KEY),
    ))
}

/// Finds the numbers in an answer's `"field": 123`, without parsing its JSON.
///
/// Inside a JSON string the quotes are escaped, so the model's own text cannot pass for a field.
#[derive(Default)]
struct UsageScanner {
    /// A stream repeats its running totals, so the largest number of each field is the one that counts.
    largest: HashMap<String, u64>,
    /// The end of the last chunk, since a field may be cut in two.
    overlap: Vec<u8>,
}

impl UsageScanner {
    fn scan<'a>(&mut self, chunk: &[u8], fields: impl Iterator<Item = &'a String>) {
        /// More than a field's name and number take.
        const OVERLAP_BYTES: usize = 96;
        let bytes = [&self.overlap, chunk].concat();
        for field in fields {
            for start in memmem::find_iter(&bytes, field) {
                if bytes[..start].ends_with(b"\"")
                    && let Some(value) = bytes[start + field.len()..].strip_prefix(b"\":")
                {
                    let largest = self.largest.entry(field.clone()).or_default();
                    *largest = leading_number(value).max(*largest);
                }
            }
        }
        self.overlap = bytes[bytes.len().saturating_sub(OVERLAP_BYTES)..].to_vec();
    }

    /// The fields in one group are names for the same count. The groups add up.
    fn sum(&self, groups: &[Vec<String>]) -> u64 {
        let mut sum: u64 = 0;
        for group in groups {
            let counts = group.iter().filter_map(|field| self.largest.get(field));
            sum = sum.saturating_add(counts.copied().max().unwrap_or(0));
        }
        sum
    }
}

fn leading_number(bytes: &[u8]) -> u64 {
    let mut number: u64 = 0;
    for byte in bytes.trim_ascii_start() {
        if !byte.is_ascii_digit() {
            break;
        }
        let digit = u64::from(byte - b'0');
        number = number.saturating_mul(10).saturating_add(digit);
    }
    number
}

/// An answer's body, which is counted and redacted as the agent reads it.
pub struct WatchedBody {
    body: Incoming,
    is_done: bool,
    redactor: Redactors,
    scanner: UsageScanner,
    /// What this answer has been charged so far.
    charged: Tokens,
    model: Arc<Model>,
    state: Arc<GatewayState>,
}

impl WatchedBody {
    pub fn new(
        body: Incoming,
        redactor: Redactors,
        model: Arc<Model>,
        state: Arc<GatewayState>,
    ) -> Self {
        Self {
            body,
            is_done: false,
            redactor,
            scanner: UsageScanner::default(),
            charged: Tokens::default(),
            model,
            state,
        }
    }

    /// Tokens are charged as they are seen, so an agent cannot avoid the charge by dropping the connection.
    fn charge_tokens(&mut self, chunk: &[u8]) {
        let provider = &self.model.provider;
        let groups = provider.input_tokens.iter().chain(&provider.output_tokens);
        self.scanner.scan(chunk, groups.flatten());
        let total = Tokens {
            input: self.scanner.sum(&provider.input_tokens),
            output: self.scanner.sum(&provider.output_tokens),
        };
        if total == self.charged {
            return;
        }
        let added = Tokens {
            input: total.input - self.charged.input,
            output: total.output - self.charged.output,
        };
        lock(&self.state.traffic).count(added);
        self.model.budget.spend(added.total());
        self.charged = total;
    }

    /// The bytes that go on to the agent for the upstream's next frame, or for its end.
    fn pass_on(&mut self, frame: Option<Frame<Bytes>>) -> Vec<u8> {
        let Some(frame) = frame else {
            self.is_done = true;
            return self.redactor.finish();
        };
        // Trailers are dropped, since they could hold the key too.
        let Ok(chunk) = frame.into_data() else {
            return Vec::new();
        };
        self.charge_tokens(&chunk);
        self.redactor.redact(&chunk)
    }
}

impl Body for WatchedBody {
    type Data = Bytes;
    type Error = BoxedError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        while !self.is_done {
            let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
            let bytes = self.pass_on(frame.transpose()?);
            if !bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(bytes.into()))));
            }
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_and_the_counts_are_found_wherever_the_chunks_are_cut() {
        let key = "sk-0123456789ab";
        let answer = r#"{"text":"\"input_tokens\":999","error":"sk-sk-0123456789ab","usage":{"input_tokens": 120}} sk-0"#;
        let redacted = answer.replace(key, "***************");
        let groups = [vec!["input_tokens".to_owned()]];
        for size in 1..answer.len() {
            let mut redactor = redactor_for(key.as_bytes());
            let mut scanner = UsageScanner::default();
            let mut passed = Vec::new();
            for chunk in answer.as_bytes().chunks(size) {
                passed.extend(redactor.redact(chunk));
                scanner.scan(chunk, groups.iter().flatten());
            }
            passed.extend(redactor.finish());
            assert_eq!(String::from_utf8(passed).unwrap(), redacted);
            assert_eq!(scanner.sum(&groups), 120);
        }
    }
}
