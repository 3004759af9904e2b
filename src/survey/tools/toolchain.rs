//! Adds what one toolchain's profile asks for.

use super::finder::{ToolFinder, entries_of};
use crate::base::names::{self, NamePattern};
use crate::base::path;
use crate::profile::Profile;
use std::collections::BTreeMap;
use std::path::Path;

impl ToolFinder<'_> {
    pub(super) fn add_toolchain(&mut self, profile: &Profile) {
        for template in &profile.read {
            self.add_read(profile, template);
        }
        self.add_stores(profile);
        for file in profile.paths(&profile.settings) {
            self.add_settings(&file);
        }
        // A version file above the project chooses the toolchain as much as one in it.
        for above in self.contract.root.ancestors() {
            for name in &profile.inherited {
                self.add_settings(&above.join(name));
            }
        }
        self.add_variables(profile);
    }

    fn add_read(&mut self, profile: &Profile, template: &str) {
        let Some(value) = profile.expand(template) else {
            return;
        };
        if template.ends_with('*') {
            self.add_matching_reads(profile, Path::new(&value));
            return;
        }
        let is_search_path = template.starts_with("${") && template.ends_with("PATH}");
        if !is_search_path {
            self.add_read_path(profile, Path::new(&value));
            return;
        }
        for folder in value.split(':').map(Path::new) {
            // A search path may name the folder that holds all of the user's projects.
            let holds_project =
                path::real(folder).is_some_and(|real| self.contract.root.starts_with(real));
            if !holds_project {
                self.add_read_path(profile, folder);
            }
        }
    }

    /// The last name of `pattern` stands for every entry that it matches.
    fn add_matching_reads(&mut self, profile: &Profile, pattern: &Path) {
        let name = NamePattern::new(pattern.file_name().unwrap_or_default().to_string_lossy());
        for entry in entries_of(pattern.parent().unwrap_or(pattern)) {
            if name.matches(entry.file_name().as_encoded_bytes()) {
                self.add_read_path(profile, &entry.path());
            }
        }
    }

    fn add_read_path(&mut self, profile: &Profile, path: &Path) {
        if !path.is_absolute() {
            return;
        }
        self.show(path);
        if path.exists() {
            self.link_from_home(path);
        }
        // It may be a folder of venvs, each made from an interpreter that is on no PATH.
        if !profile.base_installs.is_empty() && !self.is_in_project(path) {
            for entry in entries_of(path) {
                self.add_base_install(&entry.path());
            }
        }
    }

    fn add_variables(&mut self, profile: &Profile) {
        for (name, value) in std::env::vars_os() {
            if let Some(name) = name.to_str()
                && let Some(value) = value.to_str()
                && names::any_matches(&profile.pass, name.as_bytes())
            {
                self.tools.env.insert(name.to_owned(), value.to_owned());
            }
        }
        // The sandbox has another home folder, so the defaults that lie in the user's have to be spelled out.
        for name in profile.folders.keys() {
            if let Some(folder) = profile.variable(name) {
                self.tools.env.insert(name.clone(), folder);
            }
        }
        set_expanded(&mut self.tools.env, profile, &profile.env);
        set_expanded(&mut self.tools.probe_env, profile, &profile.probe_env);
        set_expanded(&mut self.tools.offline_env, profile, &profile.offline_env);
    }
}

fn set_expanded(
    variables: &mut BTreeMap<String, String>,
    profile: &Profile,
    templates: &BTreeMap<String, String>,
) {
    for (name, template) in templates {
        if let Some(value) = profile.expand(template) {
            // A template such as `${FLAGS?} -x` starts with a space when the user has set nothing.
            variables.insert(name.clone(), value.trim_start().to_owned());
        }
    }
}
