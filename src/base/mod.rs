//! Small types that every step shares.

pub mod durable;
pub mod error;
pub mod file;
pub mod lines;
pub mod names;
pub mod parallel;
pub mod path;
pub mod progress;
#[cfg(test)]
pub mod property;
pub mod stop;
pub mod text;
pub mod tree;
pub mod units;
pub mod walk;

/// `length` random characters that are safe in a file name and hard to misread.
pub fn random_id(length: usize) -> String {
    use std::hash::BuildHasher;
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let seed = std::hash::RandomState::new();
    (0..length)
        .map(|place| char::from(ALPHABET[seed.hash_one(place) as usize % ALPHABET.len()]))
        .collect()
}

/// Locks `mutex`, also after a panic in another lane: one lane's crash must not end the others.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
