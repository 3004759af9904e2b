//! The copies of the user's own instructions, skills, commands and settings that an agent gets.

use crate::base::path::{self, RelPath};
use crate::base::{file, names, text};
use crate::contract::Session;
use crate::gateway::read_settings;
use crate::profile::{AgentProfile, Brought, Profile, Profiles, SettingsFormat};
use crate::survey::{Judge, Standing};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const MAX_FILES: usize = 5_000;
const MAX_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub struct SetUp {
    /// Each path in the agent's home, with the user's file.
    pub files: BTreeMap<RelPath, PathBuf>,
    pub settings: BTreeMap<RelPath, (SettingsFormat, Value)>,
    /// What comes and what stays behind, for the preview.
    pub lines: Vec<String>,
    /// What a named MCP server will miss.
    pub notes: Vec<String>,
    bytes: u64,
    servers: BTreeSet<String>,
}

impl SetUp {
    pub fn gather(
        profile: &Profile,
        cli: &AgentProfile,
        session: &Session,
        profiles: &Profiles,
    ) -> Result<Self, String> {
        let judge = Judge::new(profiles);
        let mut set_up = Self::default();
        for brought in &cli.brings {
            let mut choices = brought
                .from
                .split('|')
                .filter_map(|choice| profile.expand(choice))
                .map(PathBuf::from);
            let Some(from) = choices.find(|from| from.exists()) else {
                continue;
            };
            let added = match brought.format {
                Some(format) if !session.fresh || !session.mcp.is_empty() => {
                    set_up.add_settings(brought, &from, format, session, &judge)
                }
                None if !session.fresh => set_up.add_files(brought, &from, &judge),
                _ => Ok(()),
            };
            added.map_err(|cause| {
                format!(
                    "cannot bring {} along: {cause}; --fresh goes without",
                    path::shown(&from)
                )
            })?;
        }
        match session
            .mcp
            .iter()
            .find(|name| !set_up.servers.contains(*name))
        {
            Some(name) => Err(format!(
                "--mcp {name}: your settings for {} have no such server",
                profile.name
            )),
            None => Ok(set_up),
        }
    }

    /// Links are followed, since people keep these files in repositories of their own.
    fn add_files(
        &mut self,
        brought: &Brought,
        from: &Path,
        judge: &Judge<'_>,
    ) -> Result<(), String> {
        let walk = walkdir::WalkDir::new(from)
            .follow_links(true)
            .max_depth(MAX_DEPTH)
            .into_iter();
        let entries = walk
            .filter_entry(|entry| entry.file_name() != ".git")
            .flatten();
        let mut count = 0;
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let Ok(real) = entry.path().canonicalize() else {
                continue;
            };
            let Ok(bytes) = file::head_of_regular(&real, MAX_BYTES + 1) else {
                continue;
            };
            self.bytes += bytes.len() as u64;
            if self.files.len() >= MAX_FILES || self.bytes > MAX_BYTES {
                return Err(format!(
                    "an agent's set-up may have {MAX_FILES} files and {} MiB",
                    MAX_BYTES >> 20
                ));
            }
            let name = RelPath::ROOT.join(real.file_name().unwrap_or_default().as_encoded_bytes());
            if judge
                .mask_for(&name, Standing::Untracked, Some(&bytes))
                .is_some()
                || judge.scanner.holds_real_key(&bytes)
            {
                self.lines.push(format!(
                    "not {}, which looks like a secret",
                    path::shown(entry.path())
                ));
                continue;
            }
            if entry.path_is_symlink() {
                self.lines.push(format!(
                    "{}, a link to {}",
                    path::shown(entry.path()),
                    path::shown(&real)
                ));
            }
            let inside = RelPath::within(from, entry.path()).unwrap_or_default();
            let to = inside
                .components()
                .fold(brought.to.clone(), |folder, name| folder.join(name));
            self.files.insert(to, real);
            count += 1;
        }
        if count > 0 {
            let files = if from.is_dir() {
                format!(" ({})", text::count(count, "file"))
            } else {
                String::new()
            };
            self.lines.push(format!("{}{files}", path::shown(from)));
        }
        Ok(())
    }

    fn add_settings(
        &mut self,
        brought: &Brought,
        from: &Path,
        format: SettingsFormat,
        session: &Session,
        judge: &Judge<'_>,
    ) -> Result<(), String> {
        let Value::Object(mut settings) = read_settings(from, format)? else {
            return Ok(());
        };
        let servers = brought
            .mcp_servers
            .as_ref()
            .and_then(|key| settings.remove_entry(key));
        settings.retain(|key, _| {
            !session.fresh && !names::any_matches(&brought.without, key.as_bytes())
        });
        if let Some((key, Value::Object(mut servers))) = servers {
            servers.retain(|name, _| session.mcp.contains(name));
            self.servers.extend(servers.keys().cloned());
            self.lines
                .extend(servers.keys().map(|name| format!("the MCP server {name}")));
            if !servers.is_empty() {
                settings.insert(key, servers.into());
            }
        }
        let mut settings = Value::Object(settings);
        let mut removed = Vec::new();
        remove_credentials(&mut settings, "", judge, &mut removed);
        let in_server = |place: &&String| {
            brought
                .mcp_servers
                .as_ref()
                .is_some_and(|key| place.starts_with(&format!("/{key}/")))
        };
        let lacking = removed.iter().filter(in_server);
        self.notes.extend(lacking.map(|place| format!("{place} looks like a credential, and stays behind: pass it as a variable, with --env")));
        let keys: Vec<_> = settings
            .as_object()
            .into_iter()
            .flat_map(|settings| settings.keys())
            .collect();
        if !keys.is_empty() {
            self.lines.push(format!(
                "from {}: {}",
                path::shown(from),
                text::few(keys, 10)
            ));
            self.settings.insert(brought.to.clone(), (format, settings));
        }
        self.lines.extend(
            removed
                .iter()
                .map(|key| format!("not {key}, which looks like a credential")),
        );
        Ok(())
    }
}

/// `place` is the way down to `value`. Each place that had a credential is added to `removed`.
fn remove_credentials(
    value: &mut Value,
    place: &str,
    judge: &Judge<'_>,
    removed: &mut Vec<String>,
) {
    // In a list of arguments, a value's name is the flag before it.
    let mut stays = |name: &str, place: String, value: &mut Value| {
        remove_credentials(value, &place, judge, removed);
        let is_credential = value
            .as_str()
            .is_some_and(|text| holds_credential(name, text, judge));
        removed.extend(is_credential.then_some(place));
        !is_credential && !value.is_null()
    };
    match value {
        Value::Object(table) => {
            table.retain(|key, value| stays(key, format!("{place}/{key}"), value))
        }
        Value::Array(items) => {
            let mut flag = String::new();
            let mut indexes = 0..;
            items.retain_mut(|item| {
                let own_flag = item
                    .as_str()
                    .filter(|word| word.starts_with('-'))
                    .unwrap_or_default()
                    .to_owned();
                let name = std::mem::replace(&mut flag, own_flag);
                stays(
                    &name,
                    format!("{place}/{}", indexes.next().unwrap_or_default()),
                    item,
                )
            });
        }
        _ => {}
    }
}

/// A command or a URL may have one among its words, as `NAME=VALUE` or after a flag.
fn holds_credential(name: &str, text: &str, judge: &Judge<'_>) -> bool {
    let words: Vec<_> = text.split([' ', '(', '?', '&', ';']).collect();
    let assigned = words.iter().filter_map(|word| word.split_once('='));
    let after_flags = words
        .array_windows()
        .filter(|[flag, _]| flag.starts_with("--"))
        .map(|[flag, value]| (*flag, *value));
    let mut pairs = [(name, text)]
        .into_iter()
        .chain(assigned)
        .chain(after_flags);
    judge.scanner.settings_hold_credential(text.as_bytes())
        || pairs.any(|(name, value)| judge.scanner.is_credential(name, value))
}

/// The text of the user's `settings`, with the profile's `own` on top.
pub fn combine(format: SettingsFormat, settings: &Value, own: Option<&str>) -> Option<String> {
    let mut all = settings.clone();
    if let SettingsFormat::Toml = format {
        overlay(&mut all, toml::from_str(own.unwrap_or_default()).ok()?);
        return toml::to_string(&all).ok();
    }
    // JSON is YAML too.
    overlay(&mut all, serde_json::from_str(own.unwrap_or("{}")).ok()?);
    Some(all.to_string())
}

fn overlay(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                overlay(under.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(under), Value::Array(over)) => under.extend(over),
        (under, over) => *under = over,
    }
}
