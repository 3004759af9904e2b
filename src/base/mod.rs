//! Small types that every step shares.

pub mod durable;
pub mod error;
pub mod file;
pub mod lines;
pub mod names;
pub mod parallel;
pub mod path;
pub mod patience;
pub mod progress;
#[cfg(test)]
pub mod property;
pub mod redact;
pub mod stderr;
pub mod stop;
pub mod text;
pub mod tree;
pub mod units;
pub mod walk;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// `length` random characters that are safe in a file name and hard to misread.
pub fn random_id(length: usize) -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    // Each `RandomState` has its own random key, so its hashes serve as random numbers.
    let hasher = RandomState::new();
    let mut id = String::with_capacity(length);
    for position in 0..length {
        let random = hasher.hash_one(position) as usize;
        id.push(char::from(ALPHABET[random % ALPHABET.len()]));
    }
    id
}

/// Locks `mutex`, also after a panic in another lane: one lane's crash must not end the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
