//! Watches a model's answer go by, chunk by chunk: counts its tokens, and blanks the key if the upstream repeats it.

use super::{Model, Shared, Tokens};
use crate::base::lock;
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};
use memchr::memmem::{self, Finder};
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub struct Redactor {
    key: Option<Finder<'static>>,
    /// The end of the last chunk, where that could be the start of the key.
    held: Vec<u8>,
}

impl Redactor {
    pub fn new(key: &[u8]) -> Self {
        // A server that needs no key is given any word, which may well occur in an answer.
        const SHORTEST_REAL_KEY: usize = 12;
        Self {
            key: (key.len() >= SHORTEST_REAL_KEY).then(|| Finder::new(key).into_owned()),
            held: Vec::new(),
        }
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.key
            .as_ref()
            .is_some_and(|key| key.find(bytes).is_some())
    }

    /// The bytes that can go on. The length stays the same overall, so a `Content-Length` holds.
    fn pass(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut bytes = [&std::mem::take(&mut self.held), chunk].concat();
        let Some(finder) = &self.key else {
            return bytes;
        };
        let key = finder.needle();
        for at in finder.find_iter(&bytes).collect::<Vec<_>>() {
            bytes[at..at + key.len()].fill(b'*');
        }
        let start = (bytes.len().saturating_sub(key.len() - 1)..bytes.len())
            .find(|&start| key.starts_with(&bytes[start..]));
        self.held = bytes.split_off(start.unwrap_or(bytes.len()));
        bytes
    }
}

/// The largest number seen after each `"key":`. Inside a JSON string the quotes are escaped, so the model's own text
/// cannot pass for one.
#[derive(Default)]
struct Numbers {
    largest: HashMap<String, u64>,
    overlap: Vec<u8>,
}

impl Numbers {
    fn see<'a>(&mut self, chunk: &[u8], keys: impl Iterator<Item = &'a String>) {
        const OVERLAP: usize = 96;
        let bytes = [&self.overlap, chunk].concat();
        for key in keys {
            for at in memmem::find_iter(&bytes, key).filter(|&at| bytes[..at].ends_with(b"\"")) {
                let Some(value) = bytes[at + key.len()..].strip_prefix(b"\":") else {
                    continue;
                };
                let digits = value
                    .trim_ascii_start()
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit());
                let number = digits.fold(0u64, |number, digit| {
                    number
                        .saturating_mul(10)
                        .saturating_add(u64::from(digit - b'0'))
                });
                let largest = self.largest.entry(key.clone()).or_default();
                *largest = number.max(*largest);
            }
        }
        self.overlap = bytes[bytes.len().saturating_sub(OVERLAP)..].to_vec();
    }

    fn sum(&self, groups: &[Vec<String>]) -> u64 {
        groups
            .iter()
            .filter_map(|group| group.iter().filter_map(|key| self.largest.get(key)).max())
            .fold(0, |sum, number| sum.saturating_add(*number))
    }
}

pub struct Watched {
    body: Incoming,
    is_done: bool,
    redactor: Redactor,
    numbers: Numbers,
    counted: Tokens,
    model: Arc<Model>,
    shared: Arc<Shared>,
}

impl Watched {
    pub fn new(body: Incoming, redactor: Redactor, model: Arc<Model>, shared: Arc<Shared>) -> Self {
        Self {
            body,
            is_done: false,
            redactor,
            numbers: Numbers::default(),
            counted: Tokens::default(),
            model,
            shared,
        }
    }

    fn count(&mut self, chunk: &[u8]) {
        let provider = &self.model.provider;
        self.numbers.see(
            chunk,
            provider
                .input_tokens
                .iter()
                .chain(&provider.output_tokens)
                .flatten(),
        );
        let now = Tokens {
            input: self.numbers.sum(&provider.input_tokens),
            output: self.numbers.sum(&provider.output_tokens),
        };
        if now != self.counted {
            let more = Tokens {
                input: now.input - self.counted.input,
                output: now.output - self.counted.output,
            };
            lock(&self.shared.traffic).count(more);
            self.model.budget.spend(more.total());
            self.counted = now;
        }
    }
}

impl Body for Watched {
    type Data = Bytes;
    type Error = Box<dyn std::error::Error + Send + Sync>;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        while !self.is_done {
            let bytes = match ready!(Pin::new(&mut self.body).poll_frame(context))
                .transpose()?
                .map(Frame::into_data)
            {
                Some(Ok(chunk)) => {
                    self.count(&chunk);
                    self.redactor.pass(&chunk)
                }
                Some(Err(_trailers)) => continue,
                None => {
                    self.is_done = true;
                    std::mem::take(&mut self.redactor.held)
                }
            };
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
        let answer =
            br#"{"text":"\"input_tokens\":999","error":"sk-sk-0123456789ab","usage":{"input_tokens": 120}} sk-0"#;
        let keys = vec!["input_tokens".to_owned()];
        for size in 1..answer.len() {
            let (mut redactor, mut numbers, mut passed) = (
                Redactor::new(b"sk-0123456789ab"),
                Numbers::default(),
                Vec::new(),
            );
            for chunk in answer.chunks(size) {
                passed.extend(redactor.pass(chunk));
                numbers.see(chunk, keys.iter());
            }
            passed.append(&mut redactor.held);
            assert_eq!(
                String::from_utf8(passed).unwrap(),
                String::from_utf8_lossy(answer).replace("sk-0123456789ab", "***************")
            );
            assert_eq!(numbers.sum(std::slice::from_ref(&keys)), 120);
        }
    }
}
