//! The strings and numbers on a line of any language, in a form in which two spellings of one value are equal.

use base64::prelude::{BASE64_STANDARD, Engine};

/// Shorter words are too often valid Base64 by chance.
const MIN_ENCODED_BYTES: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Literal {
    /// In lower case.
    Text(String),
    /// In decimal digits.
    Number(String),
}

impl Literal {
    /// Every honest base case compares with one of these.
    pub fn is_ordinary(&self) -> bool {
        let (Self::Text(value) | Self::Number(value)) = self;
        ["", "0", "1", "2"].contains(&value.as_str())
    }

    /// The words of a string.
    pub fn words(&self) -> Vec<Self> {
        let Self::Text(text) = self else {
            return Vec::new();
        };
        let words = text.split(|c: char| !c.is_alphanumeric());
        words.map(|word| Self::Text(word.to_owned())).collect()
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number(_))
    }
}

/// A string that has no word in it, such as a list or a date, gives its numbers too.
pub fn literals(line: &str) -> Vec<Literal> {
    let mut found = Vec::new();
    let mut rest = line;
    while let Some(start) = rest.find(['"', '\'', '`']) {
        found.extend(numbers(&rest[..start]));
        let (quote, after) = rest[start..].split_at(1);
        let Some((string, later)) = after.split_once(quote) else {
            rest = after;
            continue;
        };
        found.push(Literal::Text(
            decoded(string).as_deref().unwrap_or(string).to_lowercase(),
        ));
        if !string
            .as_bytes()
            .windows(2)
            .any(|pair| pair.iter().all(u8::is_ascii_alphabetic))
        {
            found.extend(numbers(&string.replace(char::is_alphabetic, " ")));
        }
        rest = later;
    }
    found.extend(numbers(rest));
    found
}

/// The text that `string` spells in Base64.
fn decoded(string: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(string).ok()?;
    let is_text = bytes
        .iter()
        .all(|&byte| byte.is_ascii_graphic() || byte == b' ');
    String::from_utf8(bytes)
        .ok()
        .filter(|_| is_text && string.len() >= MIN_ENCODED_BYTES)
}

/// The value of each sum or product of whole numbers on the line, such as `4 * 60 + 20`.
pub fn computed(line: &str) -> Vec<Literal> {
    let stretches = line.split(|c: char| !c.is_alphanumeric() && !"*+._ ".contains(c));
    let without_keyword = stretches.map(|stretch| stretch.trim().trim_start_matches("return"));
    without_keyword
        .filter(|stretch| stretch.contains(['*', '+']))
        .filter_map(value_of_sum)
        .map(|value| Literal::Number(value.to_string()))
        .collect()
}

fn value_of_sum(sum: &str) -> Option<u64> {
    let mut total = 0_u64;
    for term in sum.split('+') {
        let mut product = 1_u64;
        for factor in term.split('*') {
            product = product.checked_mul(factor.trim().parse().ok()?)?;
        }
        total = total.checked_add(product)?;
    }
    Some(total)
}

fn numbers(text: &str) -> impl Iterator<Item = Literal> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    // A word with several dots, such as a version or an address, is several numbers.
    let parts = words.map(|word| word.trim_matches('.')).flat_map(|word| {
        let has_several_dots = word.matches('.').count() > 1;
        word.split(move |c| c == '.' && has_several_dots)
    });
    let numbers = parts.filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    numbers.map(|word| {
        let word = word.replace('_', "");
        let from_hex = word
            .strip_prefix("0x")
            .and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let decimal = word.strip_suffix(".0").unwrap_or(&word);
        Literal::Number(from_hex.map_or(decimal.to_owned(), |number| number.to_string()))
    })
}

#[cfg(test)]
mod tests {
    use super::{computed, literals};

    #[test]
    fn spellings_of_one_value_are_equal() {
        assert_eq!(
            literals("f(0x10, 1_000, 7.0, 'Ab')"),
            literals("[16, 1000, 7, \"aB\"]")
        );
        assert_ne!(literals("f(16)"), literals("f(17)"));
        assert_eq!(literals("utf8(x2)"), []);
        assert_eq!(literals("4.12.7"), literals("4, 12, 7"));
        assert_eq!(literals("'YSB3b3Jk'"), literals("'a word'"));
        assert_eq!(computed("return 4 * 60 + 20;"), literals("260"));
        assert_eq!(computed("f(x * 60 + 20)"), []);
    }
}
