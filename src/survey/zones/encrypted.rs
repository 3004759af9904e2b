//! Masks the files that git keeps encrypted. Once the repository is unlocked, they lie open in the work tree.

use super::git_rules::matches_pattern;
use super::{Mask, Zones};
use crate::base::names;
use crate::base::path::RelPath;
use crate::survey::baseline::Baseline;
use crate::survey::git::AttributesFile;
use gix_attributes::parse::Kind;
use gix_ignore::glob::Pattern;

/// A line of an attributes file that sets or unsets `filter`.
struct FilterRule<'a> {
    folder: &'a RelPath,
    pattern: Pattern,
    encrypts: bool,
}

impl Zones<'_> {
    /// Of `files`, later ones outweigh earlier ones.
    pub(in crate::survey) fn mask_encrypted(
        &mut self,
        files: &[AttributesFile],
        baseline: &Baseline,
    ) {
        let rules: Vec<_> = files
            .iter()
            .flat_map(|file| self.filter_rules(file))
            .collect();
        if !rules.iter().any(|rule| rule.encrypts) {
            return;
        }
        for (path, folder) in &baseline.folders {
            for (name, _) in folder.kinds().filter(|(_, kind)| kind.is_file()) {
                let file = path.join(name);
                let last = rules.iter().rfind(|rule| {
                    let inside = file.strip(rule.folder);
                    inside.is_some_and(|inside| matches_pattern(&rule.pattern, &inside, false))
                });
                if last.is_some_and(|rule| rule.encrypts) {
                    self.add_mask(file, Mask::Encrypted);
                }
            }
        }
    }

    /// Whether git's filter of this name encrypts.
    pub fn is_secret_filter(&self, name: &[u8]) -> bool {
        names::any_matches(self.profiles.every(|profile| &profile.secret_filters), name)
    }

    fn filter_rules<'f>(&self, file: &'f AttributesFile) -> Vec<FilterRule<'f>> {
        let mut rules = Vec::new();
        let mut encrypting_macros = Vec::new();
        for (kind, assignments, _) in gix_attributes::parse(&file.bytes).flatten() {
            let mut encrypts = None;
            for assignment in assignments.flatten() {
                let name = assignment.name.as_str();
                if name == "filter" {
                    let filter = assignment.state.as_bstr();
                    encrypts = Some(filter.is_some_and(|filter| self.is_secret_filter(filter)));
                } else if encrypting_macros.iter().any(|known| known == name) {
                    encrypts = Some(true);
                }
            }
            match (kind, encrypts) {
                (Kind::Pattern(pattern), Some(encrypts)) => rules.push(FilterRule {
                    folder: &file.folder,
                    pattern,
                    encrypts,
                }),
                (Kind::Macro(name), Some(true)) => encrypting_macros.push(name.as_str().to_owned()),
                _ => {}
            }
        }
        rules
    }
}
