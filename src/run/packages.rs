//! Finds a run's changes to what is installed, for the toolchains that do not install it by themselves.

use super::context::RunContext;
use super::manifest;
use crate::base::path::RelPath;
use crate::model::{Change, ChangeSet, Explained, Node};
use crate::profile::{Packages, fill};
use serde_json::Value;
use std::collections::HashSet;
use std::io;

const MAX_LOCK_BYTES: u64 = 64 << 20;

/// Each change, with the command that would install it. There are none if the contract has a setup.
pub fn changed(
    context: &RunContext<'_>,
    changes: &ChangeSet,
) -> io::Result<Vec<Explained<String>>> {
    let mut found = Vec::new();
    for rules in context.profiles.all().map(|profile| &profile.packages) {
        let finder = Finder {
            context,
            rules,
            changes,
        };
        for change in changes.iter().filter(|_| context.contract.setup.is_empty()) {
            if finder.changes_packages(change)? {
                found.push(Explained::new(
                    change.path.clone(),
                    finder.command_for(&change.path),
                ));
            }
        }
    }
    Ok(found)
}

struct Finder<'a> {
    context: &'a RunContext<'a>,
    rules: &'a Packages,
    changes: &'a ChangeSet,
}

impl Finder<'_> {
    fn changes_packages(&self, change: &Change) -> io::Result<bool> {
        let name = change.path.name();
        // A manifest among the tests is their data.
        let is_fixture = || {
            self.context
                .profiles
                .all()
                .any(|profile| profile.testing.files.matches(&change.path))
        };
        if let Some(keys) = self.rules.keys.get(&*String::from_utf8_lossy(name)) {
            let [old, new] = self.manifests(change)?;
            return Ok(!is_fixture()
                && keys
                    .iter()
                    .any(|key| listed(&old, key) != listed(&new, key)));
        }
        let is_lock = self.rules.locks.keys().any(|pattern| pattern.matches(name));
        Ok(is_lock
            && change.after.is_some()
            && !is_fixture()
            && self.locks_other_packages(change)?)
    }

    /// A lock file repeats the project's own version, and a change of that alone installs nothing.
    fn locks_other_packages(&self, change: &Change) -> io::Result<bool> {
        let old = self.text_of(change.before.as_ref())?;
        let new = self.text_of(change.after.as_ref())?;
        let lines = |text: &str| -> HashSet<String> {
            let settings = text
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty() && !line.starts_with('#'));
            settings.map(str::to_owned).collect()
        };
        let [old, new] = [&old, &new].map(|text| lines(text));
        let (old_version, new_version) = self
            .own_versions(&change.path.parent())?
            .unwrap_or_default();
        let bumped: HashSet<_> = old
            .iter()
            .map(|line| {
                if old_version.is_empty() {
                    line.clone()
                } else {
                    line.replace(&old_version, &new_version)
                }
            })
            .collect();
        let is_added = |line: &String| !old.contains(line) && !bumped.contains(line);
        let is_removed = |line: &String| {
            !new.contains(line) && (old_version.is_empty() || !line.contains(&old_version))
        };
        Ok(new.iter().any(is_added) || old.iter().any(is_removed))
    }

    fn own_versions(&self, folder: &RelPath) -> io::Result<Option<(String, String)>> {
        for change in self
            .rules
            .keys
            .keys()
            .filter_map(|name| self.changes.get(&folder.join(name.as_bytes())))
        {
            let [old, new] = self.manifests(change)?;
            for key in &self.rules.own_version {
                if let (Some(Value::String(old)), Some(Value::String(new))) =
                    (manifest::value_of(&old, key), manifest::value_of(&new, key))
                {
                    return Ok(Some((old.clone(), new.clone())));
                }
            }
        }
        Ok(None)
    }

    fn manifests(&self, change: &Change) -> io::Result<[Value; 2]> {
        let is_json = change.path.name().ends_with(b".json");
        let texts = [
            self.text_of(change.before.as_ref())?,
            self.text_of(change.after.as_ref())?,
        ];
        Ok(texts.map(|text| manifest::parse(&text, is_json).unwrap_or_default()))
    }

    fn text_of(&self, node: Option<&Node>) -> io::Result<String> {
        let bytes = self.context.blobs.text(node, MAX_LOCK_BYTES)?;
        Ok(String::from_utf8_lossy_owned(bytes.unwrap_or_default()))
    }

    /// That of the file itself if it is a lock file, else of one that changed beside it, else that of the manifest.
    fn command_for(&self, path: &RelPath) -> String {
        let beside = self
            .changes
            .iter()
            .map(|change| &change.path)
            .filter(|other| other.parent() == path.parent());
        for file in [path].into_iter().chain(beside) {
            if let Some((_, command)) = self
                .rules
                .locks
                .iter()
                .find(|(pattern, _)| pattern.matches(file.name()))
            {
                return fill(
                    command,
                    &[("file", &file.word_from(&self.context.contract.cwd))],
                );
            }
        }
        let install = self
            .rules
            .install
            .get(&*String::from_utf8_lossy(path.name()));
        install.cloned().unwrap_or_default()
    }
}

/// An empty list of packages is as good as none.
fn listed<'m>(manifest: &'m Value, key: &str) -> Option<&'m Value> {
    let is_empty = |value: &&Value| {
        value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(|table| table.is_empty())
    };
    manifest::value_of(manifest, key).filter(|value| !is_empty(value))
}
