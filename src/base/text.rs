//! Keeps untrusted text from acting as anything but text.

use std::borrow::Cow;

/// Whether `c` changes how its neighbours are shown, or carries text that nobody sees.
pub fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' // Marks of direction.
            | '\u{200b}' | '\u{feff}' // Spaces of no width.
            | '\u{2028}'..='\u{202e}' // Line separators, and overrides of direction.
            | '\u{2060}'..='\u{2069}' // Invisible operators, and isolates of direction.
            | '\u{e0000}'..='\u{e007f}' // Tags, which can spell out hidden ASCII.
    )
}

fn needs_escape(c: char) -> bool {
    c.is_control() || is_invisible(c)
}

fn escape(text: &str, keep: &[char]) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) && !keep.contains(&c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// `text` on one line, with control characters spelled out.
pub fn line(text: &str) -> String {
    escape(text, &[])
}

/// `text` with control characters spelled out, but for line ends and tabs.
pub fn block(text: &str) -> String {
    escape(text, &['\n', '\t'])
}

/// A program's output as printable text, less its colours.
pub fn output(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    // Each line is stripped by itself, so that a control string with no end cannot hide the lines after it.
    let lines: Vec<_> = text
        .split('\n')
        .map(|line| anstream::adapter::strip_str(line).to_string())
        .collect();
    block(&lines.join("\n"))
}

/// `bytes` in double quotes with C escapes, as git writes an odd file name.
pub fn quote(bytes: &[u8]) -> String {
    format!("\"{}\"", c_escape(bytes))
}

fn c_escape(bytes: &[u8]) -> String {
    let mut out = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' | '\n' | '\t' => out.extend(c.escape_default()),
                c if needs_escape(c) => push_octal(&mut out, c.to_string().as_bytes()),
                c => out.push(c),
            }
        }
        push_octal(&mut out, chunk.invalid());
    }
    out
}

/// Appends each byte as a backslash and three octal digits.
pub fn push_octal(out: &mut String, bytes: &[u8]) {
    for byte in bytes {
        out.push_str(&format!("\\{byte:03o}"));
    }
}

/// The bytes that a text with C escapes stands for. `None` if an escape is malformed.
pub fn c_unescape(text: &str) -> Option<Vec<u8>> {
    let mut rest = text.bytes();
    let mut out = Vec::new();
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            out.push(byte);
            continue;
        }
        let unescaped = match rest.next()? {
            b'n' => b'\n',
            b't' => b'\t',
            literal @ (b'"' | b'\\') => literal,
            first_digit => {
                let digits = [first_digit, rest.next()?, rest.next()?];
                let digits = std::str::from_utf8(&digits).ok()?;
                u8::from_str_radix(digits, 8).ok()?
            }
        };
        out.push(unescaped);
    }
    Some(out)
}

/// A file name for a terminal: as it is where that is safe, and quoted otherwise.
pub fn name(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes) {
        Ok(text) if !text.starts_with('"') && !text.contains(needs_escape) => text.to_owned(),
        _ => quote(bytes),
    }
}

/// Any bytes as a string that `decode` turns back. UTF-8 that starts with no quote stands as it is.
pub fn encode(bytes: &[u8]) -> Cow<'_, str> {
    match std::str::from_utf8(bytes) {
        Ok(text) if !text.starts_with('"') => text.into(),
        _ => quote(bytes).into(),
    }
}

/// The inverse of `encode`. `None` if the text opens a quote and is malformed.
pub fn decode(text: String) -> Option<Vec<u8>> {
    match text.strip_prefix('"') {
        Some(quoted) => c_unescape(quoted.strip_suffix('"')?),
        None => Some(text.into_bytes()),
    }
}

/// One word as a shell reads it back.
pub fn word(bytes: &[u8]) -> String {
    if let Ok(text) = std::str::from_utf8(bytes) {
        let is_plain = |c: char| c.is_alphanumeric() || "_-+=/.,:@%".contains(c);
        if !text.is_empty() && text.chars().all(is_plain) {
            return text.to_owned();
        }
        // Advice puts commands between backticks, so a backtick in one has to be escaped.
        if !text.contains(needs_escape) && !text.contains('`') {
            return format!("'{}'", text.replace('\'', r"'\''"));
        }
    }
    let escaped = c_escape(bytes).replace('\'', r"\'").replace('`', r"\140");
    format!("$'{escaped}'")
}

/// An argv list as a shell reads it back.
pub fn command(argv: &[String]) -> String {
    let words: Vec<_> = argv.iter().map(|arg| word(arg.as_bytes())).collect();
    words.join(" ")
}

/// `value` as JSON that is also safe to show on a terminal.
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    const DELETE: char = '\u{7f}';
    let mut out = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        // serde_json has escaped the lower control characters in strings. Those that are left are its own layout.
        if c >= DELETE && needs_escape(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                out.push_str(&format!("\\u{unit:04x}"));
            }
        } else {
            out.push(c);
        }
    }
    Ok(out + "\n")
}

/// The first few of `items`, and how many more there are.
pub fn few<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items
        .by_ref()
        .take(most)
        .map(|item| item.to_string())
        .collect();
    let shown = first.join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::property;
    use proptest::prelude::*;

    #[test]
    fn any_name_survives_encoding_and_prints_as_text() {
        for raw in [
            &b"plain"[..],
            b"\"quoted\"",
            b"a\xffb\\",
            b"\x1b[2J\n",
            "r\u{202e}l".as_bytes(),
        ] {
            assert_eq!(decode(encode(raw).into_owned()).unwrap(), raw);
            assert!(!name(raw).contains(needs_escape));
        }
    }

    #[test]
    fn words_are_quoted_for_a_shell() {
        assert_eq!(
            command(&["a b".into(), "it's".into(), "x\ny".into(), "--k=v".into()]),
            r"'a b' 'it'\''s' $'x\ny' --k=v"
        );
    }

    /// Bytes that are mostly the pieces of an escape, since uniform ones would rarely form any.
    fn awkward_bytes() -> impl Strategy<Value = Vec<u8>> {
        let pieces = vec![
            "\"", "\\", "n", "1", "377", "\n", "\t", "\u{e9}", "\u{202e}",
        ];
        let piece = prop_oneof![
            3 => prop::sample::select(pieces).prop_map(|text| text.as_bytes().to_vec()),
            1 => any::<u8>().prop_map(|byte| vec![byte]),
        ];
        prop::collection::vec(piece, 0..10).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(property::config(2000))]

        #[test]
        fn decoding_undoes_encoding(raw in awkward_bytes()) {
            prop_assert_eq!(decode(encode(&raw).into_owned()), Some(raw));
        }

        #[test]
        fn quoted_bytes_are_printable_and_decode(raw in awkward_bytes()) {
            let quoted = quote(&raw);
            prop_assert!(!quoted.contains(needs_escape));
            prop_assert_eq!(decode(quoted), Some(raw));
        }

        #[test]
        fn decoding_malformed_text_never_panics(raw in awkward_bytes()) {
            decode(format!("\"{}\"", String::from_utf8_lossy(&raw)));
        }
    }
}
