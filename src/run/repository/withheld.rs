//! The paths of which a repository made for the run may hold no version.

use super::Viewer;
use super::parts::Part;
use super::source::Source;
use super::versions::Versions;
use crate::base::path::RelPath;
use crate::survey::Mask;
use std::collections::BTreeSet;

/// Its paths are relative to the repository's work tree.
pub struct Withheld {
    /// What is hidden in any work tree of the repository.
    hidden: BTreeSet<RelPath>,
    /// Whether `--reveal` names the `.git` itself.
    is_all_revealed: bool,
}

impl Withheld {
    pub fn new(source: &Source<'_>, viewer: Viewer) -> Self {
        let survey = source.context.survey;
        let is_withheld =
            |mask: &Mask| mask.is_secret() || (viewer == Viewer::Agent && mask.spares_probes());
        let masked = survey
            .zones
            .hidden
            .masks
            .iter()
            .filter(|(_, mask)| is_withheld(mask));
        let paths: Vec<_> = masked
            .map(|(path, _)| path)
            .chain(survey.zones.hidden.ignored.keys())
            .collect();
        let is_all_revealed = survey.zones.is_revealed(&source.repository.dot_git());
        let mut hidden = BTreeSet::new();
        for other in &survey.repositories {
            if other.common == source.repository.common && !is_all_revealed {
                hidden.extend(paths.iter().filter_map(|path| path.strip(&other.work_tree)));
            }
        }
        // A whole work tree may be hidden, which says nothing about its files.
        hidden.remove(&RelPath::ROOT);
        Self {
            hidden,
            is_all_revealed,
        }
    }

    pub fn hidden(&self) -> impl Iterator<Item = &RelPath> {
        self.hidden.iter()
    }

    /// The hidden paths and the secrets of which `parts` have a version.
    pub fn held_by(&self, parts: &[Part], source: &Source<'_>) -> Vec<RelPath> {
        let hidden = self
            .hidden()
            .filter(|path| parts.iter().any(|part| part.holds(path)));
        let secrets = parts
            .iter()
            .flat_map(|part| &part.secrets)
            .filter(|path| !self.is_revealed(path, source));
        let held: BTreeSet<_> = hidden.chain(secrets).cloned().collect();
        held.into_iter().collect()
    }

    /// Takes the hidden paths and the secrets out of `versions`, and returns them.
    pub fn take_from(&self, versions: &mut Versions, source: &Source<'_>) -> Option<Vec<RelPath>> {
        let mut taken = versions.secrets(source)?;
        taken.retain(|path| !self.is_revealed(path, source));
        let is_hidden = |path: &&RelPath| path.descent().any(|step| self.hidden.contains(&step));
        taken.extend(versions.by_path.keys().filter(is_hidden).cloned());
        taken.retain(|path| versions.by_path.remove(path).is_some());
        Some(taken)
    }

    fn is_revealed(&self, path: &RelPath, source: &Source<'_>) -> bool {
        let in_project = source.repository.work_tree.join(path.bytes());
        self.is_all_revealed || source.context.survey.zones.is_revealed(&in_project)
    }
}
