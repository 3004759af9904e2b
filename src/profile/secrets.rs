//! What a profile says about secrets, about ignored files, and about files that the host runs by itself.

use super::Globs;
use crate::base::names::NamePattern;
use serde::Deserialize;
use std::collections::BTreeMap;

/// Names that hold secrets.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Secret {
    pub names: Vec<NamePattern>,
    /// Whether the names are those of folders.
    pub folders: bool,
    /// Names of templates, which are masked only if they hold a real key.
    pub except: Vec<NamePattern>,
    /// Folders below which these are test fixtures.
    pub except_in: Vec<NamePattern>,
    /// The file is a secret if it holds one of these. With no `unless_holds`, only then.
    pub if_holds: Vec<String>,
    /// Otherwise it is a secret unless it holds one of these.
    pub unless_holds: Vec<String>,
    pub shown_if: Option<Harmless>,
    /// Whether the mask is a copy without the logins, instead of an empty file.
    pub keeps_routes: bool,
}

/// What the contents of a file with an alarming name have to be, from the most demanding to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harmless {
    /// Nothing but settings with ordinary values, and placeholders.
    Plain,
    NoCredential,
    /// No key or token in a known format.
    NoKey,
}

/// The `[scan]` table: how a credential looks. Each entry is a regular expression over bytes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ScanRules {
    /// Key material and tokens, which are known by their form alone.
    pub keys: Vec<String>,
    /// The endings of secret-like names. `{name}` in the next two lists stands for any of them.
    pub names: Vec<String>,
    /// Credentials in any file. The last group is the value, and any group before it is the name.
    pub in_code: Vec<String>,
    /// The same, for forms that in source code would be an expression.
    pub in_settings: Vec<String>,
    /// Whole values that are no secret.
    pub placeholders: Vec<String>,
    /// Parts of a line that are no secret, although they mix letters and digits.
    pub plain_words: Vec<String>,
}

/// The `[ignored]` table: the kinds of git-ignored files that a sandbox still sees.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct IgnoredKinds {
    /// Installed packages and compiled files, which are shown as they are.
    pub products: Vec<NamePattern>,
    /// Source code and lock files, which are shown if the scan finds no credential.
    pub code: Vec<NamePattern>,
    /// Folders of generated code, whose entries are judged one by one.
    pub code_folders: Vec<NamePattern>,
    /// Lock files and their like, which are shown as `code` is, and which nothing imports.
    pub records: Vec<NamePattern>,
    /// Folders of built output, which a probe gets if it needs them.
    pub output: Vec<NamePattern>,
    /// Names that are hidden although `code` has them.
    pub not_code: Vec<NamePattern>,
}

/// The `[review]` table: what a tool on the host runs or obeys without being asked.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Review {
    /// The configuration of editors, hook managers and the like.
    pub settings: Globs,
    /// What an agent reads as its instructions.
    pub instructions: Globs,
    /// What a package manager runs when it installs.
    pub install_scripts: Globs,
    /// For a JSON or TOML manifest's name, the dotted keys that name such scripts.
    pub keys: BTreeMap<String, Vec<String>>,
}
