//! Takes the credentials out of a settings file: git's, cargo's, pip's and the like.

use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::{path, tree};
use std::path::Path;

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
/// Sections of git's configuration that exist to hold or fetch credentials.
const SECRET_SECTIONS: [&str; 3] = ["[credential", "[sendemail", "[imap"];

/// The file's text without credentials, and whether it held any. `None` if it cannot be read.
pub fn read(file: &Path) -> Option<(String, bool)> {
    let bytes = crate::base::file::head(
        tree::file_at(rustix::fs::CWD, path::bytes(file)).ok()?,
        MAX_CONFIG_BYTES,
    )
    .ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let clean = scrub(&text);
    let held_any = clean != text || bytes.len() as u64 == MAX_CONFIG_BYTES;
    Some((clean, held_any))
}

fn scrub(text: &str) -> String {
    let (mut clean, mut in_secret_section, mut goes_on) = (String::new(), false, false);
    for line in text.split_inclusive('\n') {
        let lower = line.trim().to_ascii_lowercase();
        if lower.starts_with('[') {
            in_secret_section = SECRET_SECTIONS
                .iter()
                .any(|section| lower.starts_with(section));
        }
        // A header may have a setting after it, and a table may stand on one line.
        let settings = lower.strip_prefix('[').map_or(&lower[..], |header| {
            header.split_once(']').map_or("", |(_, rest)| rest)
        });
        let mut keys = settings
            .split('=')
            .rev()
            .skip(1)
            .filter_map(|before| before.split_whitespace().last());
        let is_secret = goes_on
            || in_secret_section
            || keys.any(|key| SECRET_KEYS.iter().any(|word| key.contains(word)));
        goes_on = is_secret && lower.ends_with('\\');
        if !is_secret {
            // Git takes a proxy with no scheme.
            let proxy = line.split_once('=').filter(|(key, value)| {
                key.to_ascii_lowercase().contains("proxy") && !value.contains("://")
            });
            clean += &proxy
                .and_then(|(key, value)| Some(format!("{key}= {}", value.rsplit_once('@')?.1)))
                .unwrap_or_else(|| without_logins(line));
        } else if !in_secret_section && settings.len() < lower.len() {
            clean += &without_logins(line.split_inclusive(']').next().unwrap_or_default());
            clean.push('\n');
        }
    }
    clean
}

/// Drops the `user:password@` of each URL. Over ssh, a bare user is no secret.
fn without_logins(line: &str) -> String {
    let mut parts = line.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part
            .find(|c: char| c.is_whitespace() || c == '"')
            .unwrap_or(part.len());
        let login = part[..end]
            .rfind('@')
            .filter(|&at| !part[..at].contains('/') || part[..at].contains(':'));
        let login = login.filter(|&at| !clean.ends_with("ssh") || part[..at].contains(':'));
        clean.extend(["://", &part[login.map_or(0, |at| at + 1)..]]);
    }
    clean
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
