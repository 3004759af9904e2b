//! Blanks a secret in a stream that comes in pieces.

use memchr::memmem::Finder;

struct Redactor {
    finder: Finder<'static>,
    /// The end of the last piece, where that could be the start of the secret.
    held_back: Vec<u8>,
}

impl Redactor {
    /// `secret` must not be empty.
    fn new(secret: &[u8]) -> Self {
        Self {
            finder: Finder::new(secret).into_owned(),
            held_back: Vec::new(),
        }
    }

    fn finds_secret_in(&self, bytes: &[u8]) -> bool {
        self.finder.find(bytes).is_some()
    }

    /// The bytes that can go on. The length stays the same overall, so a `Content-Length` holds.
    fn redact(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.held_back);
        bytes.extend(piece);
        let secret = self.finder.needle();
        let occurrences: Vec<_> = self.finder.find_iter(&bytes).collect();
        for start in occurrences {
            bytes[start..start + secret.len()].fill(b'*');
        }
        // The longest ending that the secret starts with waits for the next piece.
        let earliest = bytes.len().saturating_sub(secret.len() - 1);
        let partial = (earliest..bytes.len()).find(|&start| secret.starts_with(&bytes[start..]));
        if let Some(start) = partial {
            self.held_back = bytes.split_off(start);
        }
        bytes
    }

    /// What was held back turned out not to be the secret, since the stream ends here.
    fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held_back)
    }
}

/// Blanks any number of secrets.
pub struct Redactors(Vec<Redactor>);

impl Redactors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn new(secrets: &[impl AsRef<[u8]>]) -> Self {
        let mut secrets: Vec<_> = secrets.iter().map(AsRef::as_ref).collect();
        // Otherwise a secret that is part of a longer one would keep the rest of that from being found.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets.into_iter().map(Redactor::new).collect())
    }

    pub fn find_secret_in(&self, bytes: &[u8]) -> bool {
        self.0
            .iter()
            .any(|redactor| redactor.finds_secret_in(bytes))
    }

    pub fn redact(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut bytes = piece.to_vec();
        for redactor in &mut self.0 {
            bytes = redactor.redact(&bytes);
        }
        bytes
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for redactor in &mut self.0 {
            bytes = redactor.redact(&bytes);
            bytes.extend(redactor.finish());
        }
        bytes
    }

    /// Blanks the secrets in a whole text.
    pub fn redact_whole(&mut self, text: &[u8]) -> Vec<u8> {
        [self.redact(text), self.finish()].concat()
    }
}
