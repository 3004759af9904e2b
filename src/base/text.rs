//! Keeps untrusted text from acting as anything but text.

use std::fmt::Write;

/// Whether `c` changes how its neighbours are shown, or carries text that nobody sees.
pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
        | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

fn is_active(c: char) -> bool {
    c.is_control() || is_invisible(c)
}

fn escape(text: &str, keep: &[char]) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) && !keep.contains(&c) {
            out.extend(c.escape_default())
        } else {
            out.push(c)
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
    // Line by line, so that a control string with no end cannot hide what follows it.
    let lines: Vec<_> = text
        .split('\n')
        .map(|line| anstream::adapter::strip_str(line).to_string())
        .collect();
    block(&lines.join("\n"))
}

/// `bytes` in double quotes with C escapes, as git writes an odd file name.
pub fn quote(bytes: &[u8]) -> String {
    let mut out = String::from('"');
    let octal = |out: &mut String, bytes: &[u8]| {
        bytes
            .iter()
            .for_each(|byte| _ = write!(out, "\\{byte:03o}"))
    };
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' | '\n' | '\t' => out.extend(c.escape_default()),
                c if is_active(c) => octal(&mut out, c.encode_utf8(&mut [0; 4]).as_bytes()),
                c => out.push(c),
            }
        }
        octal(&mut out, chunk.invalid());
    }
    out + "\""
}

/// A file name for a terminal: as it is where that is safe, and quoted otherwise.
pub fn name(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes) {
        Ok(text) if !text.starts_with('"') && !text.contains(is_active) => text.to_owned(),
        _ => quote(bytes),
    }
}

/// Any bytes as a string that `decode` turns back. UTF-8 that starts with no quote stands as it is.
pub fn encode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    match std::str::from_utf8(bytes) {
        Ok(text) if !text.starts_with('"') => text.into(),
        _ => quote(bytes).into(),
    }
}

pub fn decode(text: String) -> Option<Vec<u8>> {
    let Some(quoted) = text.strip_prefix('"') else {
        return Some(text.into_bytes());
    };
    let mut rest = quoted.strip_suffix('"')?.bytes();
    let mut out = Vec::new();
    while let Some(byte) = rest.next() {
        out.push(match byte {
            b'\\' => match rest.next()? {
                b'n' => b'\n',
                b't' => b'\t',
                plain @ (b'"' | b'\\') => plain,
                first => u8::from_str_radix(
                    std::str::from_utf8(&[first, rest.next()?, rest.next()?]).ok()?,
                    8,
                )
                .ok()?,
            },
            plain => plain,
        });
    }
    Some(out)
}

/// One word as a shell reads it back.
pub fn word(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes) {
        Ok(text)
            if !text.is_empty()
                && text
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c)) =>
        {
            text.to_owned()
        }
        // Advice puts commands between backticks.
        Ok(text) if !text.contains(is_active) && !text.contains('`') => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => {
            let quoted = quote(bytes);
            format!(
                "$'{}'",
                quoted[1..quoted.len() - 1]
                    .replace('\'', r"\'")
                    .replace('`', r"\140")
            )
        }
    }
}

/// An argv list as a shell reads it back.
pub fn command(argv: &[String]) -> String {
    argv.iter()
        .map(|arg| word(arg.as_bytes()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// `value` as JSON that is also safe to show on a terminal.
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut out = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if c >= '\u{7f}' && is_active(c) {
            c.encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| _ = write!(out, "\\u{unit:04x}"));
        } else {
            out.push(c);
        }
    }
    Ok(out + "\n")
}

/// The first few of `items`, and how many more there are.
pub fn few<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items
        .by_ref()
        .take(most)
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert!(!name(raw).contains(is_active));
        }
    }

    #[test]
    fn words_are_quoted_for_a_shell() {
        assert_eq!(
            command(&["a b".into(), "it's".into(), "x\ny".into(), "--k=v".into()]),
            r"'a b' 'it'\''s' $'x\ny' --k=v"
        );
    }
}
