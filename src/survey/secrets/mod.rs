//! Judges one file at a time: whether it is a secret, and whether it may be shown although git ignores it.
//!
//! The same judge sees the project's files, those that appear during a run, git's history and the host's folders.

mod scan;

pub use scan::{MAX_SCANNED_BYTES, Scanner};

use super::zones::Mask;
use crate::base::names::{self, NameMap};
use crate::base::path::RelPath;
use crate::profile::{Harmless, Profiles, Secret};
use std::sync::OnceLock;

/// What git makes of a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Tracked,
    Untracked,
    Ignored,
}

/// What a name says about an ignored entry. Of several, the earliest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum IgnoredKind {
    Product,
    NotCode,
    Code,
    CodeFolder,
}

pub struct Judge<'a> {
    profiles: &'a Profiles,
    pub scanner: Scanner<'a>,
    rules: Vec<&'a Secret>,
    /// The indexes into `rules`.
    rules_by_name: OnceLock<NameMap<usize>>,
    ignored_kinds: OnceLock<NameMap<IgnoredKind>>,
}

impl<'a> Judge<'a> {
    pub fn new(profiles: &'a Profiles) -> Self {
        Self {
            profiles,
            scanner: Scanner::new(profiles),
            rules: profiles.every(|profile| &profile.secrets).collect(),
            rules_by_name: OnceLock::new(),
            ignored_kinds: OnceLock::new(),
        }
    }

    /// The rules that apply to `path` by its name and place.
    fn rules_for(&self, path: &RelPath, is_folder: bool) -> Vec<&'a Secret> {
        let by_name = self.rules_by_name.get_or_init(|| {
            let mut entries = Vec::new();
            for (index, rule) in self.rules.iter().enumerate() {
                entries.extend(rule.names.iter().map(|name| (name.as_str(), index)));
            }
            entries.into_iter().collect()
        });
        let rules = by_name.find(path.name()).map(|&index| self.rules[index]);
        rules
            .filter(|rule| rule.folders == is_folder && !is_fixture(rule, path))
            .collect()
    }

    pub fn is_secret_folder(&self, path: &RelPath) -> bool {
        let rules = self.rules_for(path, true);
        rules
            .iter()
            .any(|rule| !names::any_matches(&rule.except, path.name()))
    }

    pub fn has_alarming_name(&self, file: &RelPath) -> bool {
        !self.rules_for(file, false).is_empty()
    }

    /// The mask for a file with an alarming name, unless it is harmless. `contents` is `None` if they could not be read.
    pub fn mask_for(
        &self,
        file: &RelPath,
        standing: Standing,
        contents: Option<&[u8]>,
    ) -> Option<Mask> {
        let Some(bytes) = whole(contents) else {
            return self.has_alarming_name(file).then_some(Mask::Secret);
        };
        let mut broken = self.rules_for(file, false);
        broken.retain(|rule| !self.is_harmless(rule, file, standing, bytes));
        if broken.is_empty() {
            None
        } else if broken.iter().all(|rule| rule.keeps_routes) {
            Some(Mask::Logins(self.scanner.without_logins(bytes)))
        } else {
            Some(Mask::Secret)
        }
    }

    fn is_harmless(&self, rule: &Secret, file: &RelPath, standing: Standing, bytes: &[u8]) -> bool {
        if names::any_matches(&rule.except, file.name()) {
            return !self.scanner.holds_real_key(bytes);
        }
        if holds_any(bytes, &rule.if_holds) {
            return false;
        }
        if holds_any(bytes, &rule.unless_holds) {
            return true;
        }
        match rule.shown_if {
            None => !rule.if_holds.is_empty() && rule.unless_holds.is_empty(),
            // Whoever has git ignore such a file has said that it is not for others.
            Some(Harmless::Plain) if standing == Standing::Ignored => false,
            Some(Harmless::Plain) => self.scanner.is_plain(bytes, standing == Standing::Tracked),
            Some(Harmless::NoCredential) => !self.scanner.settings_hold_credential(bytes),
            Some(Harmless::NoKey) => !self.scanner.holds_real_key(bytes),
        }
    }

    /// Whether `file` is a package manager's settings, without which it would ask another registry.
    pub fn holds_routes(&self, file: &RelPath) -> bool {
        self.rules_for(file, false)
            .iter()
            .any(|rule| rule.keeps_routes)
    }

    pub fn ignored_kind(&self, name: &[u8]) -> Option<IgnoredKind> {
        let by_name = self.ignored_kinds.get_or_init(|| {
            let mut entries = Vec::new();
            for kinds in self.profiles.all().map(|profile| &profile.ignored) {
                for (names, kind) in [
                    (&kinds.products, IgnoredKind::Product),
                    (&kinds.not_code, IgnoredKind::NotCode),
                    (&kinds.code, IgnoredKind::Code),
                    (&kinds.records, IgnoredKind::Code),
                    (&kinds.code_folders, IgnoredKind::CodeFolder),
                ] {
                    entries.extend(names.iter().map(|name| (name.as_str(), kind)));
                }
            }
            entries.into_iter().collect()
        });
        by_name.find(name).copied().min()
    }
}

/// The contents of a file, unless they were cut off at the limit of the scan.
pub fn whole(contents: Option<&[u8]>) -> Option<&[u8]> {
    contents.filter(|bytes| (bytes.len() as u64) < MAX_SCANNED_BYTES)
}

fn is_fixture(rule: &Secret, path: &RelPath) -> bool {
    let folder = path.parent();
    let mut names = folder.components();
    names.any(|name| names::any_matches(&rule.except_in, name))
}

fn holds_any(bytes: &[u8], marks: &[String]) -> bool {
    marks
        .iter()
        .any(|mark| memchr::memmem::find(bytes, mark.as_bytes()).is_some())
}
