//! Reads the built-in profiles and the user's configuration folder. Nothing is read from the project.

use super::{Profile, Profiles};
use crate::base::error::Failure;
use crate::base::{file, path};
use etcetera::BaseStrategy;
use rayon::prelude::*;
use std::io;
use std::path::{Path, PathBuf};

macro_rules! names_and_texts {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../sandbox-profiles/", $name, ".toml")))),*]
    };
}

const BUILT_IN: &[(&str, &str)] = names_and_texts!(
    "base",
    "secrets",
    "runners",
    "checks",
    "explain",
    "python",
    "rust",
    "node",
    "go",
    "make",
    "maven",
    "gradle",
    "ruby",
    "php",
    "deno",
    "bun",
    "meson",
    "pre-commit",
    "playwright",
    "corepack",
    "mise",
    "asdf",
    "homebrew",
    "sdkman",
    "claude",
    "codex",
    "gemini",
    "aider",
    "opencode",
    "mini",
    "anthropic",
    "openai",
    "google",
    "openrouter",
    "azure",
    "bedrock",
    "vertex",
    "dialects"
);

impl Profiles {
    pub fn built_in() -> Result<Self, Failure> {
        let parse = |&(name, text): &(&str, &'static str)| {
            let mut profile: Profile = file::parse_toml(name, text)?;
            profile.name = name.into();
            profile.text = text.into();
            Ok(profile)
        };
        BUILT_IN
            .par_iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The built-in profiles and the user's. One of the user's replaces a built-in one of the same name.
    pub fn load() -> Result<Self, Failure> {
        let mut profiles = Self::built_in()?;
        for file in user_files()? {
            profiles.add_or_replace(read_user_profile(file)?);
        }
        for profile in profiles.all().filter(|profile| profile.file.is_some()) {
            profile.check()?;
        }
        // A built-in agent's route breaks too, if the user's profile replaces its provider with something else.
        for profile in profiles.all() {
            profile.check_routes(&profiles)?;
        }
        Ok(profiles)
    }

    fn add_or_replace(&mut self, mut profile: Profile) {
        if let Some(index) = self.0.iter().position(|known| known.name == profile.name) {
            let replaced = self.0.remove(index);
            profile.testing.inherit_command_rules(replaced.testing);
            // A copy of a provider's profile that names none would let the provider's own tools through.
            if let (Some(own), Some(replaced)) = (&mut profile.provider, replaced.provider)
                && own.dialects.is_empty()
            {
                own.dialects = replaced.dialects;
            }
        } else {
            // In a copy of a built-in profile they would name a second time the tests that `runners` names.
            profile.testing.expand_short_rules(&profile.name);
        }
        self.0.push(profile);
    }
}

fn read_user_profile(file: PathBuf) -> Result<Profile, Failure> {
    let text = file::read_config(&file)?;
    let mut profile: Profile = file::parse_toml(&path::shown(&file), &text)?;
    let stem = file.file_stem().unwrap_or_default();
    profile.name = stem.to_string_lossy().into_owned();
    profile.text = text.into();
    profile.file = Some(file);
    Ok(profile)
}

/// The path of `name` in the user's configuration folder, if it is there.
pub fn existing_config_path(name: &str) -> Option<PathBuf> {
    let folders = etcetera::choose_base_strategy().ok()?;
    let path = folders.config_dir().join("escrow").join(name);
    path.exists().then_some(path)
}

fn user_files() -> Result<Vec<PathBuf>, Failure> {
    let Some(folder) = existing_config_path("profiles") else {
        return Ok(Vec::new());
    };
    profile_files_in(&folder)
        .map_err(|error| Failure::usage(format!("cannot read {}: {error}", path::shown(&folder))))
}

fn profile_files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let file = entry.path();
        let extension = file.extension().unwrap_or_default();
        // Editors keep their locks and backups in hidden files.
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if extension.eq_ignore_ascii_case("toml") && !is_hidden {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_in_the_folder_is_compiled_in_and_valid() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("sandbox-profiles");
        let mut compiled = Vec::new();
        for profile in Profiles::built_in().unwrap().all() {
            profile.check().unwrap();
            compiled.push(folder.join(format!("{}.toml", profile.name)));
        }
        compiled.sort();
        assert_eq!(profile_files_in(&folder).unwrap(), compiled);
    }
}
