//! File-name patterns in which `*` stands for any run of bytes.
//!
//! The survey asks about every name in the project before the agent may start, and compiling a glob set takes longer
//! than a small run's whole sandbox. These need no compiling, and most names are ruled out by two table look-ups.

pub fn matches(pattern: &str, name: &[u8]) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern.as_bytes() == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head.as_bytes()).and_then(|name| name.strip_suffix(tail.as_bytes()));
    let skip_past = |name: &'_ [u8], part: &str| memchr::memmem::find(name, part.as_bytes()).map(|at| at + part.len());
    between.is_some_and(|name| {
        middle.split('*').try_fold(0, |at, part| Some(at + skip_past(&name[at..], part)?)).is_some()
    })
}

pub fn any_matches<'a>(patterns: impl IntoIterator<Item = &'a String>, name: &[u8]) -> bool {
    patterns.into_iter().any(|pattern| matches(pattern, name))
}

/// Many patterns, each with a value.
pub struct Names<'p, T> {
    patterns: Vec<(&'p str, T)>,
    /// For each byte, the patterns that can start or end with it, as bits of the index modulo 128.
    first: [u128; 256],
    last: [u128; 256],
}

impl<T> Names<'_, T> {
    pub fn find<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = &'a T> {
        let bits = |table: &[u128; 256], byte: Option<&u8>| byte.map_or(0, |&byte| table[usize::from(byte)]);
        let mut left = bits(&self.first, name.first()) & bits(&self.last, name.last());
        let next_bit = move || {
            let bit = (left != 0).then(|| left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(bit)
        };
        std::iter::from_fn(next_bit)
            .flat_map(|bit| self.patterns.iter().skip(bit).step_by(128))
            .filter(move |(pattern, _)| matches(pattern, name))
            .map(|(_, value)| value)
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
                    Some(b'*') | None => table.iter_mut().for_each(|bits| *bits |= 1 << (index % 128)),
                    Some(byte) => table[usize::from(byte)] |= 1 << (index % 128),
                }
            }
            names.patterns.push((pattern, value));
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
