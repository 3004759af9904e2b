//! Facts about toolchains, agents and model providers. They live in TOML: compiled in, or in the user's own folder.

mod agent;
mod check;
mod patterns;
mod testing;

pub use agent::{AgentProfile, Credential, Login, Provider, Route, fill};
pub use patterns::{Globs, Pattern};
pub use testing::{Suggestion, Testing, TotalsRule};

use crate::base::error::Failure;
use crate::base::names::NamePattern;
use crate::base::{file, path};
use etcetera::BaseStrategy;
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../sandbox-profiles/", $name, ".toml")))),*] };
}
const BUILT_IN: &[(&str, &str)] = built_in!(
    "base",
    "python",
    "rust",
    "node",
    "go",
    "make",
    "maven",
    "claude",
    "codex",
    "gemini",
    "aider",
    "opencode",
    "mini",
    "anthropic",
    "openai",
    "google"
);

/// One profile. `docs/profiles.md` explains each key.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub text: Cow<'static, str>,
    /// The user's file, unless it is built in.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    pub about: String,

    pub always: bool,
    pub manifests: Vec<NamePattern>,
    pub sources: Vec<NamePattern>,
    pub programs: Vec<NamePattern>,

    pub dependencies: Vec<NamePattern>,
    pub builds: Vec<NamePattern>,
    pub create: Vec<String>,
    pub dependency_markers: Vec<NamePattern>,
    pub build_markers: Vec<NamePattern>,
    pub generated: Vec<NamePattern>,
    pub resources: Vec<NamePattern>,
    pub dependency_caches: Vec<NamePattern>,
    pub caches: Vec<NamePattern>,
    pub products: Vec<String>,
    pub protected: Vec<String>,
    pub secrets: Vec<Secret>,

    pub system: Vec<String>,
    pub folders: BTreeMap<String, String>,
    pub saved_variables: Option<String>,
    pub read: Vec<String>,
    pub stores: Vec<String>,
    pub build_stores: Vec<String>,
    pub settings: Vec<String>,
    pub inherited: Vec<String>,
    pub hide: Vec<String>,
    pub hide_from_root: Vec<String>,
    pub installs: Vec<Vec<String>>,
    pub install_folders: Vec<NamePattern>,
    pub install_settings: Vec<String>,
    pub never_installs: Vec<String>,
    pub base_parts: Vec<String>,
    pub base_installs: BTreeMap<String, String>,

    pub pass: Vec<NamePattern>,
    pub env: BTreeMap<String, String>,
    pub probe_env: BTreeMap<String, String>,
    pub offline_env: BTreeMap<String, String>,
    pub home: BTreeMap<path::RelPath, String>,

    pub testing: Testing,
    pub agent: Option<AgentProfile>,
    pub provider: Option<Provider>,
}

/// Names that hold secrets.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Secret {
    pub names: Vec<NamePattern>,
    /// Whether the names are those of folders.
    pub folders: bool,
    pub except: Vec<NamePattern>,
    /// Folders below which these are test fixtures.
    pub except_in: Vec<NamePattern>,
    /// The file is a secret if it holds one of these. With no `unless_holds`, only then.
    pub if_holds: Vec<String>,
    /// Otherwise it is a secret unless it holds one of these.
    pub unless_holds: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The agent to use when none is named.
    pub agent: Option<String>,
}

impl Config {
    pub fn load() -> Result<Self, Failure> {
        match config_folder()
            .map(|folder| folder.join("config.toml"))
            .filter(|file| file.exists())
        {
            Some(file) => file::parse_toml(&path::shown(&file), &file::read_config(&file)?),
            None => Ok(Self::default()),
        }
    }
}

fn config_folder() -> Option<PathBuf> {
    Some(
        etcetera::choose_base_strategy()
            .ok()?
            .config_dir()
            .join("escrow"),
    )
}

#[derive(Debug)]
pub struct Profiles(Vec<Profile>);

impl Profiles {
    pub fn built_in() -> Result<Self, Failure> {
        let parse = |&(name, text): &(&str, &'static str)| {
            Ok(Profile {
                name: name.into(),
                text: text.into(),
                ..file::parse_toml(name, text)?
            })
        };
        BUILT_IN
            .iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The built-in profiles and the user's. One of the user's replaces a built-in one of the same name.
    pub fn load() -> Result<Self, Failure> {
        let Self(mut profiles) = Self::built_in()?;
        for file in user_files()? {
            let text = file::read_config(&file)?;
            let mut profile: Profile = file::parse_toml(&path::shown(&file), &text)?;
            let name = file
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            if let Some(index) = profiles.iter().position(|known| known.name == name) {
                let replaced = profiles.remove(index);
                profile.testing.inherit_command_rules(replaced.testing);
            }
            profiles.push(Profile {
                name,
                text: text.into(),
                file: Some(file),
                ..profile
            });
        }
        let profiles = Self(profiles);
        profiles
            .all()
            .filter(|profile| profile.file.is_some())
            .try_for_each(Profile::check)?;
        profiles
            .all()
            .try_for_each(|profile| profile.check_routes(&profiles))?;
        Ok(profiles)
    }

    pub fn all(&self) -> impl Iterator<Item = &Profile> + Clone {
        self.0.iter()
    }

    /// One key's values, from every profile.
    pub fn every<'a, T: 'a>(
        &'a self,
        key: impl Fn(&'a Profile) -> &'a Vec<T>,
    ) -> impl Iterator<Item = &'a T> {
        self.0.iter().flat_map(key)
    }

    pub fn named(&self, name: &str) -> Option<&Profile> {
        self.0.iter().find(|profile| profile.name == name)
    }

    pub fn agents(&self) -> impl Iterator<Item = (&Profile, &AgentProfile)> {
        self.0
            .iter()
            .filter_map(|profile| Some((profile, profile.agent.as_ref()?)))
    }
}

fn user_files() -> Result<Vec<PathBuf>, Failure> {
    let Some(folder) = config_folder()
        .map(|folder| folder.join("profiles"))
        .filter(|folder| folder.exists())
    else {
        return Ok(Vec::new());
    };
    let listed = folder.read_dir().and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<Vec<_>>>()
    });
    let mut files = listed.map_err(|error| {
        Failure::usage(format!("cannot read {}: {error}", path::shown(&folder)))
    })?;
    // Editors keep their locks and backups in hidden files.
    let is_hidden = |file: &PathBuf| {
        file.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            && !is_hidden(file)
    });
    files.sort();
    Ok(files)
}

impl Profile {
    /// Replaces a leading `~`, and each `${NAME}` with the user's variable or this profile's folder of that name.
    /// `None` if there is neither; `${NAME?}` is then left empty.
    pub fn expand(&self, template: &str) -> Option<String> {
        let (mut out, mut rest) = match template.strip_prefix("~/") {
            Some(_) => (
                etcetera::home_dir()
                    .ok()?
                    .to_str()?
                    .trim_end_matches('/')
                    .to_owned(),
                &template[1..],
            ),
            None => (String::new(), template),
        };
        while let Some((before, (name, after))) = rest
            .split_once("${")
            .and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
        {
            out += before;
            out += &match name.strip_suffix('?') {
                Some(name) => self.variable(name).unwrap_or_default(),
                None => self.variable(name)?,
            };
            rest = after;
        }
        Some(out + rest)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        // A default may use the user's variables but no other default, so that none can refer to itself.
        let choose = |choices: &String| {
            choices
                .split('|')
                .find_map(|choice| Self::default().expand(choice))
        };
        let saved = || {
            let variable = self.saved_variables.as_ref()?;
            let text = std::fs::read_to_string(
                std::env::var(variable)
                    .ok()
                    .or_else(|| choose(self.folders.get(variable)?))?,
            )
            .ok()?;
            text.lines()
                .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        std::env::var(name)
            .ok()
            .filter(|value| !value.is_empty())
            .or_else(saved)
            .or_else(|| choose(self.folders.get(name)?))
    }

    /// The absolute paths among `templates`.
    pub fn paths<'a>(&'a self, templates: &'a [String]) -> impl Iterator<Item = PathBuf> {
        templates
            .iter()
            .filter_map(|template| self.expand(template))
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_in_the_folder_is_compiled_in_and_valid() {
        let mut on_disk: Vec<_> =
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sandbox-profiles"))
                .unwrap()
                .map(|entry| {
                    entry
                        .unwrap()
                        .path()
                        .file_stem()
                        .unwrap()
                        .to_str()
                        .unwrap()
                        .to_owned()
                })
                .collect();
        let mut compiled = Vec::new();
        for (name, text) in BUILT_IN {
            file::parse_toml::<Profile>(name, text).unwrap();
            compiled.push((*name).to_owned());
        }
        on_disk.sort();
        compiled.sort();
        assert_eq!(on_disk, compiled);
    }
}
