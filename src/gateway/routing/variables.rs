//! The variables by which an agent would choose its route outside: the user's own, and those in their settings for it.

use crate::base::names::NamePattern;
use crate::base::{file, path};
use crate::profile::{
    AgentProfile, Conditions, Profile, SettingsFile, SettingsFormat, expand_with, fill,
};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// An agent may keep its whole history in the file that has its settings.
const MAX_SETTINGS_BYTES: u64 = 64 << 20;
const OFF: [&str; 4] = ["0", "false", "no", "off"];

#[derive(Default, Clone)]
pub struct Variables {
    values: BTreeMap<String, Value>,
    /// The files of those values that are not from the environment.
    files: BTreeMap<String, PathBuf>,
}

impl Variables {
    pub fn of_environment() -> Self {
        let as_text = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?.into()))
        });
        Self {
            values: as_text.collect(),
            files: BTreeMap::new(),
        }
    }

    /// A file that cannot be read is an error, since it may name another route.
    pub fn of_user(profile: &Profile, cli: &AgentProfile, root: &Path) -> Result<Self, String> {
        let mut variables = Self::of_environment();
        for settings in &cli.settings {
            let files = settings
                .file
                .split('|')
                .filter_map(|file| profile.expand(file));
            let files =
                files.map(|file| PathBuf::from(fill(&file, &[("root", &root.to_string_lossy())])));
            for file in files.filter(|file| file.is_file()) {
                let before = variables.values.clone();
                let added = read_settings(&file, settings.format)
                    .and_then(|document| variables.add_settings(settings, &document, profile));
                added.map_err(|cause| {
                    format!(
                        "cannot read the settings in {}: {cause}",
                        path::shown(&file)
                    )
                })?;
                let changed = variables
                    .values
                    .iter()
                    .filter(|(name, value)| before.get(*name) != Some(value));
                variables
                    .files
                    .extend(changed.map(|(name, _)| (name.clone(), file.clone())));
            }
        }
        Ok(variables)
    }

    fn add_settings(
        &mut self,
        settings: &SettingsFile,
        document: &Value,
        profile: &Profile,
    ) -> Result<(), String> {
        let table = settings
            .variables
            .as_ref()
            .and_then(|pointer| document.pointer(pointer)?.as_object());
        for (name, value) in table.into_iter().flatten() {
            self.add_setting(settings, name, value.clone());
        }
        for (name, pointers) in &settings.values {
            let mut choices = pointers.as_str().unwrap_or_default().split('|');
            if let Some(value) =
                choices.find_map(|pointer| value_at(document, &self.expand(pointer)?))
            {
                let value = self.resolve(settings, value, profile)?;
                self.add_setting(settings, name, value);
            }
        }
        Ok(())
    }

    /// A value may stand for a variable, or for what a file holds.
    fn resolve(
        &self,
        settings: &SettingsFile,
        value: &Value,
        profile: &Profile,
    ) -> Result<Value, String> {
        let between = |marks: &Option<[String; 2]>| {
            let [before, after] = marks.as_ref()?;
            value
                .as_str()?
                .strip_circumfix(before.as_str(), after.as_str())
        };
        if let Some(name) = between(&settings.reference) {
            return Ok(self.text(name).into());
        }
        let Some(named) = between(&settings.file_reference) else {
            return Ok(value.clone());
        };
        let file = profile.expand(named).filter(|file| file.starts_with('/'));
        let file = file.ok_or_else(|| format!("{named} must start with / or ~/"))?;
        let text = read_text(Path::new(&file)).map_err(|cause| format!("{named}: {cause}"))?;
        Ok(text.into())
    }

    fn add_setting(&mut self, settings: &SettingsFile, name: &str, value: Value) {
        if !settings.is_fallback || self.text(name).is_none() {
            self.values.insert(name.to_owned(), value);
        }
    }

    /// How the user knows a variable: by its name, and by its file if it has one.
    pub fn describe(&self, name: &str) -> String {
        let own_name = name.rsplit('.').next().unwrap_or(name);
        match self.files.get(name) {
            Some(file) => format!("{own_name} in {}", path::shown(file)),
            None => own_name.to_owned(),
        }
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.values.insert(name.to_owned(), value.into());
    }

    /// A blank variable counts as not set. A list reads as the words of a command.
    pub fn text(&self, name: &str) -> Option<String> {
        let text = match self.values.get(name)? {
            Value::Null => return None,
            Value::String(text) => text.trim().to_owned(),
            Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok()?,
            other => other.to_string(),
        };
        (!text.is_empty()).then_some(text)
    }

    /// The names and values of a table, or of lines such as `name: value`.
    pub fn pairs(&self, name: &str) -> Vec<(String, String)> {
        let own = |(name, value): (&str, &str)| (name.trim().to_owned(), value.trim().to_owned());
        match self.values.get(name) {
            Some(Value::Object(table)) => table
                .iter()
                .filter_map(|(name, value)| Some(own((name, value.as_str()?))))
                .collect(),
            Some(Value::String(lines)) => lines
                .lines()
                .filter_map(|line| line.split_once(':'))
                .map(own)
                .collect(),
            _ => Vec::new(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.values.keys()
    }

    /// `None` if a `${NAME}` in `template` is not set.
    pub fn expand(&self, template: &str) -> Option<String> {
        expand_with(template, |name| self.text(name))
    }

    /// Describes the first variable whose condition holds.
    pub fn first_that_holds(&self, conditions: &Conditions) -> Option<String> {
        let mut holding = conditions
            .iter()
            .filter(|(name, pattern)| self.holds(name, pattern));
        holding.next().map(|(name, _)| self.describe(name))
    }

    pub fn all_hold(&self, conditions: &Conditions) -> bool {
        conditions
            .iter()
            .all(|(name, pattern)| self.holds(name, pattern))
    }

    /// An empty pattern holds for a variable that is not set, or that is set to a word for "off". No other does.
    fn holds(&self, name: &str, pattern: &str) -> bool {
        let value = self
            .text(name)
            .filter(|value| !OFF.contains(&value.to_lowercase().as_str()));
        let Some(value) = value else {
            return pattern.is_empty();
        };
        match pattern.strip_prefix('!') {
            Some(excluded) => !NamePattern::new(excluded).matches(value.as_bytes()),
            None => !pattern.is_empty() && NamePattern::new(pattern).matches(value.as_bytes()),
        }
    }
}

/// Like `Value::pointer`, where one `*` stands for each item of a list.
fn value_at<'d>(document: &'d Value, pointer: &str) -> Option<&'d Value> {
    match pointer.split_once("/*") {
        Some((list, rest)) => document
            .pointer(list)?
            .as_array()?
            .iter()
            .find_map(|item| item.pointer(rest)),
        None => document.pointer(pointer),
    }
}

fn read_text(file: &Path) -> Result<String, String> {
    let real = file.canonicalize().map_err(|error| error.to_string())?;
    let bytes =
        file::head_of_regular(&real, MAX_SETTINGS_BYTES).map_err(|error| error.to_string())?;
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8".to_owned())
}

/// An error never quotes the file, which may hold a key.
pub fn read_settings(file: &Path, format: SettingsFormat) -> Result<Value, String> {
    let text = read_text(file)?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let (document, kind) = match format {
        // Several agents allow comments in their JSON.
        SettingsFormat::Json => (json5::from_str(text).ok(), "JSON"),
        SettingsFormat::Toml => (toml::from_str(text).ok(), "TOML"),
        SettingsFormat::Yaml => (yaml_serde::from_str(text).ok(), "YAML"),
        SettingsFormat::Dotenv => {
            let entries: Result<Value, _> = dotenvy::from_read_iter(text.as_bytes()).collect();
            (entries.ok(), "list of NAME=VALUE lines")
        }
    };
    document.ok_or_else(|| format!("it is no valid {kind}"))
}
