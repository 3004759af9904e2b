//! Reads git's configuration, and makes a copy of it without credentials. Includes are never followed.

use crate::base::file::{self, MAX_CONFIG_BYTES};
use crate::survey::scrub::{self, Scrubbed};
use gix_config::file::Metadata;
use gix_config::file::init::Options;
use gix_config::parse::{EventRef, Events};
use std::path::Path;

/// The file is not in git's syntax.
#[derive(Debug)]
pub(super) struct Malformed;

/// The value of a dotted `key` in a git folder's `config`. A file that cannot be opened sets nothing.
pub(super) fn value(git_folder: &Path, key: &str) -> Result<Option<Vec<u8>>, Malformed> {
    let Ok(bytes) = file::head_of_regular(&git_folder.join("config"), MAX_CONFIG_BYTES) else {
        return Ok(None);
    };
    let config =
        gix_config::File::from_bytes_no_includes(&bytes, Metadata::api(), Options::default())
            .map_err(|_| Malformed)?;
    Ok(config.string(key).map(Vec::from))
}

/// The file without its credentials and its comments. `None` if it cannot be read.
pub fn read_scrubbed(file: &Path) -> Option<Scrubbed> {
    let bytes = file::head_of_regular(file, MAX_CONFIG_BYTES).ok()?;
    Some(scrub_config(&bytes))
}

/// The settings that `is_wanted` picks by section, subsection and key, without credentials. Names are in lower case.
pub(super) fn excerpt(
    bytes: &[u8],
    is_wanted: impl Fn(&str, Option<&str>, &str) -> bool,
) -> String {
    let items = without_credentials(&parse(bytes).unwrap_or_default());
    let mut text = String::new();
    let mut header = None;
    for item in &items {
        let Item::Setting { key, .. } = item else {
            header = Some(item);
            continue;
        };
        if let Some(
            header @ Item::Header {
                section,
                subsection,
            },
        ) = header
            && is_wanted(
                &section.to_lowercase(),
                subsection.as_deref(),
                &key.to_lowercase(),
            )
        {
            text += &header.to_line();
            text += &item.to_line();
        }
    }
    text
}

fn scrub_config(bytes: &[u8]) -> Scrubbed {
    let Ok(original) = parse(bytes) else {
        // There is no telling which parts are secret, so none is shown.
        return Scrubbed {
            text: String::new(),
            held_credentials: true,
        };
    };
    let clean = without_credentials(&original);
    let held_credentials = holds_credentials(&without_helper_names(bytes));
    Scrubbed {
        text: clean.iter().map(Item::to_line).collect(),
        held_credentials,
    }
}

fn holds_credentials(bytes: &[u8]) -> bool {
    let is_clean = parse(bytes).is_ok_and(|items| without_credentials(&items) == items);
    // The items leave out comments, where an old login may linger. The rules for plain lines find those.
    !is_clean || scrub::by_lines(bytes).held_credentials
}

/// The file less each section that does nothing but name a credential helper, which is no secret.
fn without_helper_names(bytes: &[u8]) -> Vec<u8> {
    let is_plain = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c))
    };
    let is_plain_header = |line: &str| {
        let host = line
            .strip_prefix("[credential \"https://")
            .and_then(|rest| rest.strip_suffix("\"]"));
        line == "[credential]" || host.is_some_and(is_plain)
    };
    let names_helper = |line: &str| {
        line.split_once('=')
            .is_some_and(|(key, value)| key.trim() == "helper" && is_plain(value.trim()))
    };
    let Some(text) = str::from_utf8(bytes)
        .ok()
        .filter(|text| (text.len() as u64) < MAX_CONFIG_BYTES)
    else {
        return bytes.to_vec();
    };
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let is_harmless = |section: &&[&str]| {
        let mut lines = section
            .iter()
            .map(|line| line.trim())
            .filter(|line| !line.is_empty());
        lines.next().is_some_and(is_plain_header) && lines.all(names_helper)
    };
    let sections = lines.chunk_by(|_, next| !next.trim_start().starts_with('['));
    let kept = sections.filter(|section| !is_harmless(section));
    kept.flatten().flat_map(|line| line.bytes()).collect()
}

/// A header or a setting, with its quotes and continuation lines resolved.
#[derive(PartialEq)]
enum Item {
    Header {
        section: String,
        subsection: Option<String>,
    },
    /// A key with no value means true.
    Setting { key: String, value: Option<String> },
}

/// This works from gix-config's events, since its view of a section does not tell `key` from `key =`.
fn parse(bytes: &[u8]) -> Result<Vec<Item>, Malformed> {
    let events = Events::from_bytes(bytes, None).map_err(|_| Malformed)?;
    let mut items = Vec::new();
    let mut key = String::new();
    let mut raw_value: Option<Vec<u8>> = None;
    for event in events.iter() {
        if let EventRef::Value(part) | EventRef::ValueNotDone(part) | EventRef::ValueDone(part) =
            event
            && let Some(raw_value) = &mut raw_value
        {
            raw_value.extend_from_slice(part);
        }
        match event {
            EventRef::SectionHeader {
                name,
                subsection_name,
                ..
            } => items.push(Item::Header {
                section: name.to_string(),
                subsection: subsection_name.map(ToString::to_string),
            }),
            EventRef::SectionValueName(name) => key = name.to_string(),
            EventRef::KeyValueSeparator => raw_value = Some(Vec::new()),
            EventRef::Value(_) | EventRef::ValueDone(_) => items.push(Item::Setting {
                key: std::mem::take(&mut key),
                value: raw_value
                    .take()
                    .map(|raw| gix_config::value::normalize(&raw).to_string()),
            }),
            _ => {}
        }
    }
    Ok(items)
}

fn without_credentials(items: &[Item]) -> Vec<Item> {
    let mut clean = Vec::new();
    let mut in_secret_section = false;
    for item in items {
        if let Item::Header { section, .. } = item {
            in_secret_section = scrub::is_secret_section(section);
        }
        if in_secret_section {
            continue;
        }
        match item {
            Item::Header {
                section,
                subsection,
            } => clean.push(Item::Header {
                section: section.clone(),
                subsection: subsection.as_deref().map(scrub::without_logins),
            }),
            Item::Setting {
                key,
                value: Some(value),
            } if scrub::sets_secret(&format!("{key} = {value}")) => {}
            Item::Setting { key, value } => clean.push(Item::Setting {
                key: key.clone(),
                value: value
                    .as_deref()
                    .map(|value| value_without_logins(key, value)),
            }),
        }
    }
    clean
}

fn value_without_logins(key: &str, value: &str) -> String {
    match scrub::proxy_after_login(key, value) {
        Some(proxy) => proxy.to_owned(),
        None => scrub::without_logins(value),
    }
}

impl Item {
    fn to_line(&self) -> String {
        match self {
            Self::Header {
                section,
                subsection: None,
            } => format!("[{section}]\n"),
            Self::Header {
                section,
                subsection: Some(name),
            } => format!("[{section} \"{}\"]\n", escape(name)),
            Self::Setting { key, value: None } => format!("\t{key}\n"),
            Self::Setting {
                key,
                value: Some(value),
            } => format!("\t{key} = {}\n", quote_value(value)),
        }
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"")
}

fn quote_value(value: &str) -> String {
    let escaped = escape(value).replace('\n', r"\n");
    // Outside quotes, git trims and rewrites white space, and these two characters start a comment.
    if value.is_empty() || value.contains(char::is_whitespace) || value.contains(['#', ';']) {
        format!("\"{escaped}\"")
    } else {
        escaped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_means_what_it_did() {
        let config = r#"
            # url = https://u:SECRET@h/old
            [core] bare
                pager = ""
            [remote "a"]
                url = "https://u:SEC\
RET@h/r" ; SECRET
                pushurl = https://h/r?token=SECRET
                proxy = u:SECRET@proxy:80
            [url "https://SECRET@h/"]
                insteadOf = ssh://git@h/
            [http] extraHeader = SECRET \
                SECRET
            [user][Credential "https://h"]
                helper = !echo SECRET
            [alias]
                say = "!echo \"a\\b\"; true\n"
        "#;
        let scrubbed = scrub_config(config.as_bytes());
        assert!(scrubbed.held_credentials);
        insta::assert_snapshot!(scrubbed.text.replace('\t', "  "), @r#"
        [core]
          bare
          pager = ""
        [remote "a"]
          url = https://h/r
          proxy = proxy:80
        [url "https://h/"]
          insteadOf = ssh://git@h/
        [http]
        [user]
        [alias]
          say = "!echo \"a\\b\"; true\n"
        "#);
    }

    #[test]
    fn a_login_in_a_comment_counts() {
        assert!(!scrub_config(b"[core]\n# https://h/r\nbare = false\n").held_credentials);
        assert!(scrub_config(b"[core]\n# https://u:SECRET@h/r\n").held_credentials);
    }

    #[test]
    fn the_name_of_a_helper_is_no_credential_but_anything_beside_it_is() {
        let held = |config: &str| scrub_config(config.as_bytes()).held_credentials;
        assert!(!held(
            "[credential]\n\thelper = cache\n\n[core]\nbare = no\n"
        ));
        assert!(!held(
            "[credential \"https://h.example\"]\nhelper=/bin/ask\n"
        ));
        for config in [
            "[credential]\nhelper = !echo SECRET\n",
            "[credential]\nhelper = cache\nusername = SECRET\n",
            "[credential]\nhelper = cache\n# SECRET\n",
            "[credential]\nhelper = cache\n[http]\nextraHeader = SECRET\n",
            "[credential \"https://u:SECRET@h\"]\nhelper = cache\n",
        ] {
            assert!(held(config), "{config}");
        }
    }

    #[test]
    fn nothing_is_shown_of_a_file_that_does_not_parse() {
        let scrubbed = scrub_config(b"[core]\nname = \"SECRET\n");
        assert!(scrubbed.held_credentials);
        assert_eq!(scrubbed.text, "");
    }

    #[test]
    fn an_include_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        let config = "[core]\nbare = no\n[include]\npath = other\n";
        std::fs::write(folder.path().join("config"), config).unwrap();
        std::fs::write(folder.path().join("other"), "[core]\nbare = yes\n").unwrap();
        assert_eq!(value(folder.path(), "core.bare").unwrap().unwrap(), b"no");
    }
}
