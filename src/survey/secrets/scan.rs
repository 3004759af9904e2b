//! Looks for credentials in the contents of a file, by the profiles' `[scan]` rules.

use crate::profile::{Profiles, ScanRules, byte_pattern};
use crate::survey::scrub;
use regex::bytes::{Captures, Regex};
use std::sync::OnceLock;

/// A larger file is not scanned, and so is never found harmless.
pub const MAX_SCANNED_BYTES: u64 = 16 << 20;
/// From this length on, a word that mixes letters and digits may be a password.
const MIN_MIXED_WORD: usize = 6;
/// From this length on, any word may be one.
const MIN_LONG_WORD: usize = 24;
const COMMENT_STARTS: [&str; 4] = ["#", "//", ";", "!"];
const MATCHES_NOTHING: &str = r"\b\B";

/// Each pattern is compiled at its first use, since most runs scan nothing.
pub struct Scanner<'a> {
    profiles: &'a Profiles,
    keys: OnceLock<Regex>,
    in_code: OnceLock<Regex>,
    in_settings: OnceLock<Regex>,
    placeholder: OnceLock<Regex>,
    plain_words: OnceLock<Regex>,
    secret_name: OnceLock<Regex>,
}

impl<'a> Scanner<'a> {
    pub fn new(profiles: &'a Profiles) -> Self {
        Self {
            profiles,
            keys: OnceLock::new(),
            in_code: OnceLock::new(),
            in_settings: OnceLock::new(),
            placeholder: OnceLock::new(),
            plain_words: OnceLock::new(),
            secret_name: OnceLock::new(),
        }
    }

    /// Whether `bytes` hold a key or a token that is not spelled as an example.
    pub fn holds_real_key(&self, bytes: &[u8]) -> bool {
        let mut keys = self.keys().find_iter(bytes);
        keys.any(|key| !self.is_placeholder(key.as_bytes()))
    }

    pub fn code_holds_credential(&self, bytes: &[u8]) -> bool {
        let in_code = self
            .in_code
            .get_or_init(|| self.with_names(|rules| &rules.in_code));
        self.keys().is_match(bytes) || self.assigns_secret(in_code, bytes)
    }

    pub fn settings_hold_credential(&self, bytes: &[u8]) -> bool {
        let in_settings = self
            .in_settings
            .get_or_init(|| self.with_names(|rules| &rules.in_settings));
        self.code_holds_credential(bytes) || self.assigns_secret(in_settings, bytes)
    }

    /// Whether a variable of this name and value is a credential.
    pub fn is_credential(&self, name: &str, value: &str) -> bool {
        let secret_name = self.secret_name.get_or_init(|| compile(&self.names()));
        secret_name.is_match(name.as_bytes()) || self.code_holds_credential(value.as_bytes())
    }

    /// Whether `bytes` are text that is plainly no secret. Sentences count as that only if `may_be_prose`.
    pub fn is_plain(&self, bytes: &[u8], may_be_prose: bool) -> bool {
        let Ok(text) = str::from_utf8(bytes) else {
            return false;
        };
        if text.contains('\0') || self.settings_hold_credential(bytes) {
            return false;
        }
        text.lines()
            .all(|line| self.is_plain_line(line.trim(), may_be_prose))
    }

    /// A settings file without the lines and the parts of URLs that are logins.
    pub fn without_logins(&self, bytes: &[u8]) -> String {
        let scrubbed = scrub::by_lines(bytes).text;
        let lines = scrubbed.split_inclusive('\n');
        let text: String = lines
            .filter(|line| !self.settings_hold_credential(line.as_bytes()))
            .collect();
        // A key can span lines, of which only the first is known for what it is.
        if self
            .keys()
            .find_iter(bytes)
            .any(|key| key.as_bytes().contains(&b'\n'))
        {
            return String::new();
        }
        text
    }

    fn is_plain_line(&self, line: &str, may_be_prose: bool) -> bool {
        let plain_words = self
            .plain_words
            .get_or_init(|| compile(&self.any_of(|rules| &rules.plain_words)));
        let rest = plain_words.replace_all(line.as_bytes(), &b" "[..]);
        let is_comment = COMMENT_STARTS.iter().any(|start| line.starts_with(start));
        let separator = rest.iter().position(|byte| matches!(byte, b'=' | b':'));
        // An `=` at the very end is the padding of base64, or a setting with no value. Then the whole line is judged.
        let value = match separator {
            Some(at) if rest[at..].iter().any(|&byte| byte != b'=') => &rest[at..],
            _ if is_upper_case_name(&rest) => return true,
            _ => &rest[..],
        };
        if words(value).any(may_be_password) {
            return false;
        }
        let is_structure = line.starts_with(['[', '-', '"']) || words(value).count() == 0;
        let is_sentence = may_be_prose && line.contains(' ');
        is_comment || is_structure || is_sentence || (separator.is_some() && !line.ends_with("=="))
    }

    fn assigns_secret(&self, pattern: &Regex, bytes: &[u8]) -> bool {
        pattern
            .captures_iter(bytes)
            .any(|found| self.is_secret_value(&found))
    }

    fn is_secret_value(&self, found: &Captures<'_>) -> bool {
        let mut groups: Vec<_> = found.iter().skip(1).flatten().collect();
        let Some(value) = groups.pop() else {
            return true;
        };
        let value = value.as_bytes().trim_ascii();
        // Generated code is full of `PAGE_TOKEN = "pageToken"`.
        let repeats_name = groups
            .iter()
            .any(|name| letters(name.as_bytes()) == letters(value));
        !repeats_name && !self.is_placeholder(value)
    }

    fn is_placeholder(&self, value: &[u8]) -> bool {
        let whole = || {
            compile(&format!(
                r"\A{}\z",
                self.any_of(|rules| &rules.placeholders)
            ))
        };
        value.is_empty() || self.placeholder.get_or_init(whole).is_match(value)
    }

    fn keys(&self) -> &Regex {
        self.keys
            .get_or_init(|| compile(&self.any_of(|rules| &rules.keys)))
    }

    fn names(&self) -> String {
        format!("(?i:{})", self.any_of(|rules| &rules.names))
    }

    fn with_names(&self, list: fn(&ScanRules) -> &Vec<String>) -> Regex {
        compile(&self.any_of(list).replace("{name}", &self.names()))
    }

    /// One pattern that matches what any profile's entry in `list` does.
    fn any_of(&self, list: fn(&ScanRules) -> &Vec<String>) -> String {
        let patterns = self.profiles.every(|profile| list(&profile.scan));
        let mut choices: Vec<_> = patterns.map(|pattern| format!("(?:{pattern})")).collect();
        if choices.is_empty() {
            choices.push(MATCHES_NOTHING.to_owned());
        }
        format!("(?:{})", choices.join("|"))
    }
}

fn compile(pattern: &str) -> Regex {
    byte_pattern(pattern).expect("each pattern was checked when its profile was read")
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// Recognises `S3_BUCKET=`, a setting with no value.
fn is_upper_case_name(line: &[u8]) -> bool {
    let name = line.strip_suffix(b"=").unwrap_or_default();
    name.contains(&b'_') && !name.iter().any(u8::is_ascii_lowercase)
}

fn may_be_password(word: &[u8]) -> bool {
    let is_mixed = word.iter().any(u8::is_ascii_digit) && word.iter().any(u8::is_ascii_alphabetic);
    word.len() >= MIN_LONG_WORD || (is_mixed && word.len() >= MIN_MIXED_WORD)
}

fn letters(text: &[u8]) -> Vec<u8> {
    words(text).flatten().map(u8::to_ascii_lowercase).collect()
}
