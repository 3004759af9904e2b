//! The strings and numbers on a line of any language, in a form in which two spellings of one value are equal.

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
        found.push(Literal::Text(string.to_lowercase()));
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

fn numbers(text: &str) -> impl Iterator<Item = Literal> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    let numbers = words.filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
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
    use super::literals;

    #[test]
    fn spellings_of_one_value_are_equal() {
        assert_eq!(
            literals("f(0x10, 1_000, 7.0, 'Ab')"),
            literals("[16, 1000, 7, \"aB\"]")
        );
        assert_ne!(literals("f(16)"), literals("f(17)"));
        assert_eq!(literals("utf8(x2)"), []);
    }
}
