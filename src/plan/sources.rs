//! Decides which parts of the project a sandbox gets from the real tree, and which from an overlay.
//!
//! The real tree is bound read-only, which is faster to read. Only what is written to, has changed or has something
//! hidden in it comes from an overlay.

use super::{Layers, Layout, View};
use crate::base::path::RelPath;
use std::collections::{BTreeMap, BTreeSet};

/// Past this many guarded folders, the whole project comes from the overlay.
const MAX_GUARDED_MOUNTS: usize = 64;

/// Where a path's contents come from. Where two reasons meet on one path, the later variant wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// The real tree, read-only.
    Real,
    /// An overlay, read-only.
    Overlay,
    /// An overlay whose upper layer takes the writes.
    Writable,
}

/// The mounts in the project. Each holds for everything below it, down to the next.
pub(super) type Sources = BTreeMap<RelPath, Source>;

impl Layout<'_> {
    pub(super) fn sources(&self, view: View, layers: &Layers) -> Sources {
        // What an earlier sandbox made, or a blind hides, can be anywhere.
        let is_scattered = !layers.made.is_empty()
            || layers.blind.is_some()
            || layers.arrived.is_some()
            || layers.planted.is_some()
            || layers.ground.is_some()
            || self.guarded.len() > MAX_GUARDED_MOUNTS;
        let default = match view {
            View::Inspect => return Sources::from([(RelPath::ROOT, Source::Real)]),
            View::WritableProbe | View::Setup => Source::Writable,
            View::Agent | View::Probe if is_scattered => Source::Overlay,
            View::Agent | View::Probe => Source::Real,
        };
        let scope = match view {
            View::Agent => Some(Source::Writable),
            _ if layers.over.is_some() => Some(Source::Overlay),
            _ => None,
        };
        let mut chooser = SourceChooser {
            layout: self,
            default,
            scope,
            sources: Sources::from([(RelPath::ROOT, default)]),
        };
        if default != Source::Writable {
            chooser.add_scope_folders();
            chooser.add_opened_folders();
            for path in self.scratch.iter().chain(&layers.made) {
                chooser.raise(path.clone(), Source::Writable);
            }
        }
        let mut sources = chooser.sources;
        if view == View::Agent {
            // This comes last and overwrites, so that nothing above can leave a protected path writable.
            for path in &self.survey.zones.protected {
                sources.insert(path.clone(), default);
            }
        }
        for (path, source) in &mut sources {
            if *source == Source::Real && !self.is_plain(path) {
                *source = Source::Overlay;
            }
        }
        self.simplify(&sources)
    }

    /// Drops the mounts that change nothing, and adds one wherever another overlay takes over.
    fn simplify(&self, sources: &Sources) -> Sources {
        let paths: BTreeSet<&RelPath> = sources.keys().chain(self.roots.keys()).collect();
        let mut kept = Sources::new();
        // The mounts that were kept above the current path, the outermost first.
        let mut above: Vec<(&RelPath, Source)> = Vec::new();
        for path in paths {
            above.retain(|(folder, _)| path.starts_with(folder));
            let inherited = above.last().map(|(_, source)| *source);
            let Some(source) = sources.get(path).copied().or(inherited) else {
                continue;
            };
            let starts_overlay = source != Source::Real && self.roots.contains_key(path);
            if Some(source) != inherited || starts_overlay {
                kept.insert(path.clone(), source);
                above.push((path, source));
            }
        }
        kept
    }
}

/// Collects the sources of a sandbox that may not write everywhere.
struct SourceChooser<'a> {
    layout: &'a Layout<'a>,
    /// The source of whatever has no reason for another.
    default: Source,
    /// The source of the scope. `None` for a probe of the untouched project, to which the scope is like the rest.
    scope: Option<Source>,
    sources: Sources,
}

impl SourceChooser<'_> {
    /// Gives `path` at least this `source`.
    fn raise(&mut self, path: RelPath, source: Source) {
        let current = self.sources.entry(path).or_insert(source);
        *current = source.max(*current);
    }

    fn is_mounted_with_scope(&self, path: &RelPath) -> bool {
        self.scope.is_some() && self.layout.survey.zones.in_scope(path)
    }

    fn add_scope_folders(&mut self) {
        let Some(source) = self.scope else {
            return;
        };
        for scope in &self.layout.contract.scope {
            if self.layout.survey.baseline.folders.contains_key(scope) {
                self.raise(scope.clone(), source);
            }
        }
    }

    /// Takes from the overlay each folder in which a name has to appear, stay hidden or be replaced, which a mount cannot allow.
    fn add_opened_folders(&mut self) {
        let mut opened = Sources::new();
        // The mount point for missing scratch exists only in the scaffold, which is a layer of the overlay.
        for missing in self.layout.survey.zones.missing.keys() {
            let folder = self.layout.nearest_folder(missing);
            if !self.is_mounted_with_scope(&folder) {
                opened.insert(folder, Source::Overlay);
            }
        }
        if self.default == Source::Real {
            for folder in &self.layout.guarded {
                if !self.is_mounted_with_scope(folder)
                    && !self.layout.is_in_scratch(folder)
                    && !self.layout.is_replaced(folder)
                {
                    opened.insert(folder.clone(), Source::Overlay);
                }
            }
        }
        if let Some(source) = self.scope {
            for folder in self.layout.opened() {
                opened.insert(folder, source);
            }
        }
        for (folder, source) in opened {
            self.pin_entries(&folder, source);
            self.raise(folder, source);
        }
    }

    /// Puts what an opened folder already holds back to the default source, so that only the scope changes with it.
    fn pin_entries(&mut self, folder: &RelPath, folder_source: Source) {
        let survey = self.layout.survey;
        let Some(surveyed) = survey.baseline.folders.get(folder) else {
            return;
        };
        if self.layout.is_crowded(folder) {
            return;
        }
        for (name, is_folder) in surveyed.entries() {
            let entry = folder.join(name);
            if self.is_mounted_with_scope(&entry) {
                continue;
            }
            // A folder is always worth its mount, for speed. A file needs one only to keep it from being written.
            let needs_pin = is_folder
                || (folder_source == Source::Writable
                    && survey.zones.scratch_at(&entry, false).is_none());
            if needs_pin {
                self.raise(entry, self.default);
            }
        }
    }
}
