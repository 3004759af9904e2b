//! Facts about toolchains, agents and model providers. They live in TOML: compiled in, or in the user's own folder.

mod agent;
mod check;
mod expand;
mod load;
mod patterns;
mod provider;
mod runner;
mod secrets;
mod testing;

pub use agent::{
    AgentProfile, Brought, Conditions, Conversation, Login, RegionCheck, Route, SettingsFile,
    SettingsFormat, fill,
};
pub use expand::expand_with;
pub use load::existing_config_path;
pub use patterns::{Globs, LazyPattern, Pattern, byte_pattern};
pub use provider::{Credential, Dialect, Provider, RequestLimit};
pub use runner::{JsonReport, LineMeaning, LineRule, Packages, Plant, Runner, Selection, Suspect};
pub use secrets::{Harmless, IgnoredKinds, Review, ScanRules, Secret};
pub use testing::{Suggestion, Testing, TotalsRule};

use crate::base::names::NamePattern;
use crate::base::path::RelPath;
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// One profile. `docs/profiles.md` explains each key.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    /// The TOML that it was read from.
    #[serde(skip)]
    pub text: Cow<'static, str>,
    /// The user's file, unless it is built in.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    pub about: String,

    // When the profile applies.
    pub always: bool,
    pub manifests: Vec<NamePattern>,
    pub sources: Vec<NamePattern>,
    pub programs: Vec<NamePattern>,
    pub if_exists: Vec<String>,

    // What names in the project mean.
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
    pub expected_secrets: Vec<RelPath>,
    pub editor_copies: Vec<String>,
    pub secret_filters: Vec<NamePattern>,
    pub scan: ScanRules,
    pub ignored: IgnoredKinds,
    pub review: Review,
    pub packages: Packages,

    // What a sandbox gets from the host.
    pub system: Vec<String>,
    pub copies: Vec<String>,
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
    pub runtimes: Vec<String>,
    pub base_parts: Vec<String>,
    pub base_installs: BTreeMap<String, String>,

    // The sandbox's environment and home folder.
    pub pass: Vec<NamePattern>,
    pub env: BTreeMap<String, String>,
    pub probe_env: BTreeMap<String, String>,
    pub probe_env_complaints: Vec<String>,
    pub offline_env: BTreeMap<String, String>,
    pub home: BTreeMap<RelPath, String>,

    pub explain: Explain,
    pub testing: Testing,
    pub agent: Option<AgentProfile>,
    pub provider: Option<Provider>,
    pub dialects: BTreeMap<String, Dialect>,
    pub certificate_variables: Vec<String>,
}

/// What the host's paths mean when a failed command has looked for one.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Explain {
    /// Programs look for these in passing, and do well without.
    pub optional: Globs,
    pub logins: Globs,
    /// Folders that many tools share, each with a folder of its own in them.
    pub shared: Vec<String>,
    /// Words for what cannot work in a sandbox, and its paths.
    pub unavailable: BTreeMap<String, Globs>,
}

/// Every profile that is known, whether or not it applies to the project.
#[derive(Debug)]
pub struct Profiles(Vec<Profile>);

impl Profiles {
    /// A single profile, for a test that must not depend on the built-in ones.
    #[cfg(test)]
    pub fn from_toml(text: &str) -> Self {
        Self(vec![toml::from_str(text).unwrap()])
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

    /// The last profile that defines it counts, so a user's replaces a built-in one.
    pub fn dialect(&self, name: &str) -> Option<&Dialect> {
        self.0
            .iter()
            .rev()
            .find_map(|profile| profile.dialects.get(name))
    }

    /// The profiles that describe an agent, each with that part.
    pub fn agents(&self) -> impl Iterator<Item = (&Profile, &AgentProfile)> {
        self.0
            .iter()
            .filter_map(|profile| Some((profile, profile.agent.as_ref()?)))
    }
}
