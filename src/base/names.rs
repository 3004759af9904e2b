//! File-name patterns in which `*` stands for any run of bytes.
//!
//! The survey asks about every name in the project before the agent may start, and compiling a glob set takes longer
//! than a small run's whole sandbox. These need no compiling, and most names are ruled out by two table look-ups.

/// A pattern cut at its first and last star.
struct Parts<'p> {
    head: &'p [u8],
    /// What stands between them and what follows, if there is a star.
    rest: Option<(&'p str, &'p [u8])>,
}

impl<'p> Parts<'p> {
    fn of(pattern: &'p str) -> Self {
        let Some(star) = pattern.bytes().position(|byte| byte == b'*') else {
            return Self { head: pattern.as_bytes(), rest: None };
        };
        let (middle, tail) = pattern[star + 1..].rsplit_once('*').unwrap_or(("", &pattern[star + 1..]));
        Self { head: &pattern.as_bytes()[..star], rest: Some((middle, tail.as_bytes())) }
    }

    fn matches(&self, name: &[u8]) -> bool {
        let Some((middle, tail)) = self.rest else { return self.head == name };
        let Some(between) = name.strip_suffix(tail).and_then(|name| name.strip_prefix(self.head)) else { return false };
        let skip_past =
            |at: usize, part: &str| Some(at + memchr::memmem::find(&between[at..], part.as_bytes())? + part.len());
        middle.is_empty() || middle.split('*').try_fold(0, skip_past).is_some()
    }
}

pub fn matches(pattern: &str, name: &[u8]) -> bool {
    Parts::of(pattern).matches(name)
}

pub fn any_matches<'a>(patterns: impl IntoIterator<Item = &'a String>, name: &[u8]) -> bool {
    patterns.into_iter().any(|pattern| matches(pattern, name))
}

const BITS: usize = 128;

/// Many patterns, each with a value.
pub struct Names<'p, T> {
    patterns: Vec<(Parts<'p>, T)>,
    /// For each byte, the patterns whose names can start or end with it, as bits of the index modulo 128.
    first: [u128; 256],
    last: [u128; 256],
}

impl<T> Names<'_, T> {
    pub fn find<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = &'a T> {
        let bits = |table: &[u128; 256], byte: Option<&u8>| byte.map_or(0, |&byte| table[usize::from(byte)]);
        let (mut left, mut index) = (bits(&self.first, name.first()) & bits(&self.last, name.last()), usize::MAX);
        std::iter::from_fn(move || {
            loop {
                index = index.saturating_add(BITS);
                if index >= self.patterns.len() {
                    index = (left != 0).then(|| left.trailing_zeros() as usize)?;
                    left &= left - 1;
                }
                if let Some((_, value)) = self.patterns.get(index).filter(|(pattern, _)| pattern.matches(name)) {
                    return Some(value);
                }
            }
        })
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.find(name).next().is_some()
    }
}

impl<'p, T> FromIterator<(&'p str, T)> for Names<'p, T> {
    fn from_iter<I: IntoIterator<Item = (&'p str, T)>>(patterns: I) -> Self {
        let mut names = Self { patterns: Vec::new(), first: [0; 256], last: [0; 256] };
        for (index, (pattern, value)) in patterns.into_iter().enumerate() {
            for (table, byte) in
                [(&mut names.first, pattern.bytes().next()), (&mut names.last, pattern.bytes().next_back())]
            {
                match byte {
                    Some(b'*') | None => table.iter_mut().for_each(|bits| *bits |= 1 << (index % BITS)),
                    Some(byte) => table[usize::from(byte)] |= 1 << (index % BITS),
                }
            }
            names.patterns.push((Parts::of(pattern), value));
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_one_of_many_patterns_is_found_once() {
        let patterns: Vec<_> = (0..300).map(|number| format!("n{number}.x")).collect();
        let names: Names<usize> = patterns.iter().map(String::as_str).zip(0..).collect();
        for (pattern, number) in patterns.iter().zip(0..) {
            assert_eq!(names.find(pattern.as_bytes()).collect::<Vec<_>>(), [&number]);
        }
    }

    #[test]
    fn a_star_stands_for_any_bytes() {
        let patterns = [".env", ".env.*", "*.pem", "a*b*c", "ab*ba"];
        let names: Names<()> = patterns.into_iter().map(|pattern| (pattern, ())).collect();
        for (name, expected) in [
            (".env", true),
            (".env.x", true),
            (".envrc", false),
            ("k.pem", true),
            ("a-b-c", true),
            ("ac", false),
            ("aba", false),
        ] {
            assert_eq!(names.has(name.as_bytes()), expected, "{name}");
        }
    }
}
