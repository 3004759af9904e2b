//! Takes the credentials out of a settings file: cargo's, pip's and the like.
//!
//! These files come in many syntaxes, so the rules work on lines. `git::config` applies the same rules to git's parsed
//! settings.

use crate::base::file::{self, MAX_CONFIG_BYTES};
use std::path::Path;

/// A key that holds one of these words names a credential.
const SECRET_KEYS: [&str; 9] = [
    "token",
    "passw",
    "smtppass",
    "secret",
    "auth",
    "extraheader",
    "apikey",
    "api_key",
    "api-key",
];
/// Sections that exist to hold or fetch credentials.
const SECRET_SECTIONS: [&str; 3] = ["credential", "sendemail", "imap"];

/// A settings file as a sandbox may see it.
pub struct Scrubbed {
    pub text: String,
    /// If not, the file itself is as safe to show as this copy.
    pub held_credentials: bool,
}

/// The file without its credentials. `None` if it cannot be read.
pub fn read(file: &Path) -> Option<Scrubbed> {
    let bytes = file::head_of_regular(file, MAX_CONFIG_BYTES).ok()?;
    Some(by_lines(&bytes))
}

/// Scrubs the first `MAX_CONFIG_BYTES` of a file. If there are that many, the unread rest may hold anything.
pub fn by_lines(bytes: &[u8]) -> Scrubbed {
    let original = String::from_utf8_lossy(bytes);
    let text = scrub(&original);
    let is_cut_short = bytes.len() as u64 == MAX_CONFIG_BYTES;
    Scrubbed {
        held_credentials: text != original || is_cut_short,
        text,
    }
}

fn scrub(text: &str) -> String {
    let mut clean = String::new();
    let mut in_secret_section = false;
    let mut continues_secret = false;
    for line in text.split_inclusive('\n') {
        let trimmed = line.trim();
        let header = trimmed.strip_prefix('[');
        let mut settings = trimmed;
        if let Some(header) = header {
            in_secret_section = is_secret_section(header);
            // A header may have a setting after it on the same line.
            settings = header.split_once(']').map_or("", |(_, rest)| rest);
        }
        let is_secret = continues_secret || in_secret_section || sets_secret(settings);
        continues_secret = is_secret && trimmed.ends_with('\\');
        if !is_secret {
            clean.push_str(&line_without_logins(line));
        } else if header.is_some() && !in_secret_section {
            // The lines that follow still need their header.
            let header_alone = line.split_inclusive(']').next().unwrap_or_default();
            clean.push_str(&without_logins(header_alone));
            clean.push('\n');
        }
    }
    clean
}

pub fn is_secret_section(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_SECTIONS
        .iter()
        .any(|secret| name.starts_with(secret))
}

/// Whether the word before any `=` names a credential. An inline table or a URL's query has several on one line.
pub fn sets_secret(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let Some((before_last_value, _)) = line.rsplit_once('=') else {
        return false;
    };
    before_last_value
        .split('=')
        .filter_map(|before| before.split_whitespace().last())
        .any(|key| SECRET_KEYS.iter().any(|word| key.contains(word)))
}

fn line_without_logins(line: &str) -> String {
    if let Some((key, value)) = line.split_once('=')
        && let Some(proxy) = proxy_after_login(key, value)
    {
        return format!("{key}= {proxy}");
    }
    without_logins(line)
}

/// The `host` of a proxy that is given as `user:password@host`. With no scheme, `without_logins` would miss it.
pub fn proxy_after_login<'v>(key: &str, value: &'v str) -> Option<&'v str> {
    if !key.to_ascii_lowercase().contains("proxy") || value.contains("://") {
        return None;
    }
    let (_login, host) = value.rsplit_once('@')?;
    Some(host)
}

/// Drops the `user:password@` of each URL in `text`.
pub fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for after_scheme in parts {
        let is_ssh = clean.ends_with("ssh");
        clean.push_str("://");
        clean.push_str(skip_login(after_scheme, is_ssh));
    }
    clean
}

fn skip_login(after_scheme: &str, is_ssh: bool) -> &str {
    let mut words = after_scheme.split(|c: char| c.is_whitespace() || c == '"');
    let url = words.next().unwrap_or_default();
    let Some((login, _)) = url.rsplit_once('@') else {
        return after_scheme;
    };
    let has_password = login.contains(':');
    // A bare user may be a token, except over ssh. After a slash, the `@` belongs to the URL's path.
    let may_be_token = !is_ssh && !login.contains('/');
    if has_password || may_be_token {
        &after_scheme[login.len() + 1..]
    } else {
        after_scheme
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_go_and_the_rest_stays() {
        let config = "[core]\n\tbare = false\n[remote \"a\"]\n\turl = https://u:SECRET@h/r\n[remote \"b\"]\n\turl = ssh://git@h/r\n\
            [url \"https://SECRET@h/\"]\n\tinsteadOf = https://h/\n[http] extraHeader = SECRET \\\n SECRET\n\
            [credential]\n\thelper = !echo SECRET\n[branch \"auth\"]\n\tremote = a\n[registries]\nown = { token = \"SECRET\" }\n";
        let clean = "[core]\n\tbare = false\n[remote \"a\"]\n\turl = https://h/r\n[remote \"b\"]\n\turl = ssh://git@h/r\n\
            [url \"https://h/\"]\n\tinsteadOf = https://h/\n[http]\n[branch \"auth\"]\n\tremote = a\n[registries]\n";
        assert_eq!(super::scrub(config), clean);
    }
}
