//! The encoding of git's binary patches. Each line is a letter for its length, then five digits for every four bytes.

use super::{LineKind, Sink};
use std::io::{self, Write};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// `A` stands for one byte, and `z` for a full line.
const LENGTH_LETTERS: &[u8; BYTES_PER_LINE] =
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const BYTES_PER_LINE: usize = 52;
const BYTES_PER_GROUP: usize = 4;
const DIGITS_PER_GROUP: usize = 5;

pub struct Base85Lines<'a, 'b> {
    sink: &'a mut Sink<'b>,
    /// The bytes of the line that is not yet written.
    pending: Vec<u8>,
}

impl<'a, 'b> Base85Lines<'a, 'b> {
    pub fn new(sink: &'a mut Sink<'b>) -> Self {
        Self {
            sink,
            pending: Vec::new(),
        }
    }

    /// Writes the pending bytes as a line. It must be called once more after the last write.
    pub fn end_line(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let mut line = vec![LENGTH_LETTERS[self.pending.len() - 1]];
        for group in self.pending.chunks(BYTES_PER_GROUP) {
            line.extend(encode_group(group));
        }
        self.pending.clear();
        (self.sink)(LineKind::Context, &line)
    }
}

/// A short last group is filled up with zeroes.
fn encode_group(group: &[u8]) -> [u8; DIGITS_PER_GROUP] {
    let mut bytes = [0; BYTES_PER_GROUP];
    bytes[..group.len()].copy_from_slice(group);
    let mut number = u32::from_be_bytes(bytes) as usize;
    let mut digits = [0; DIGITS_PER_GROUP];
    for digit in digits.iter_mut().rev() {
        *digit = DIGITS[number % DIGITS.len()];
        number /= DIGITS.len();
    }
    digits
}

impl Write for Base85Lines<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() == BYTES_PER_LINE {
            self.end_line()?;
        }
        let taken = bytes.len().min(BYTES_PER_LINE - self.pending.len());
        self.pending.extend(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
