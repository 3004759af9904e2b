//! Finds the stores: caches outside the project, which a sandbox may write to through a throwaway layer.

use super::finder::ToolFinder;
use super::{ToolCache, holds_private};
use crate::base::path::RelPath;
use crate::profile::Profile;
use std::path::{Path, PathBuf};

/// Where the stores that start empty are mounted. The host has no such folder.
const EMPTY_STORES: &str = "/escrow/stores";

impl ToolFinder<'_> {
    pub(super) fn add_stores(&mut self, profile: &Profile) {
        for (templates, is_build) in [(&profile.stores, false), (&profile.build_stores, true)] {
            for template in templates {
                if let Some(name) = template.strip_prefix("/tmp/")
                    && !name.contains('/')
                {
                    self.add_empty_store(name, is_build);
                } else if let Some(path) = profile.expand(template) {
                    self.add_store(&self.cwd.join(path), is_build);
                }
            }
        }
    }

    /// A tool takes a lock or keeps a journal in its own folder even to read there, so `--read` of one makes it a store.
    pub(super) fn add_store_if_tools_own(&mut self, path: &Path) {
        let profiles = self.profiles.all();
        let mut shared = profiles.flat_map(|profile| profile.paths(&profile.explain.shared));
        if path.is_dir() && shared.any(|folder| path.parent() == Some(&folder)) {
            self.add_store(path, false);
        }
    }

    /// A cache in the host's `/tmp` holds the user's other projects, and anyone can plant one. So the sandbox's starts
    /// empty, and the round on the untouched project warms it.
    fn add_empty_store(&mut self, name: &str, is_build: bool) {
        let name = name.replace("${UID36}", &base36(self.system.identity.uid));
        let link = Path::new("/tmp").join(&name);
        if self.contract.root.starts_with(&link) {
            return;
        }
        let store = Path::new(EMPTY_STORES).join(&name);
        let earlier_target = self.tools.visible.links.insert(link, store.clone());
        if earlier_target.is_none() {
            self.push_store(store, is_build);
        }
    }

    fn add_store(&mut self, path: &Path, is_build: bool) {
        let Some(real) = self.tools.visible.trace(path) else {
            return;
        };
        if holds_private(&real, self.system) {
            return;
        }
        if let Some(inside) = RelPath::within(&self.contract.root, &real) {
            self.tools.stores_inside.push(inside);
            return;
        }
        if self.contract.root.starts_with(&real) {
            // It stays read-only, since Landlock's grant to write to it would cover the project.
            self.show(&real);
            return;
        }
        let is_new_folder = real.is_dir() && !self.tools.is_store(&real);
        let can_start_empty = !real.exists() && !self.sees(&real);
        if is_new_folder || can_start_empty {
            self.push_store(real, is_build);
            self.link_from_home(path);
        }
    }

    fn push_store(&mut self, path: PathBuf, is_build: bool) {
        let exists = path.exists();
        self.tools.stores.push(ToolCache {
            path,
            is_build,
            exists,
        });
    }
}

fn base36(number: u32) -> String {
    const DIGITS: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
    let mut text = if number < 36 {
        String::new()
    } else {
        base36(number / 36)
    };
    text.push(DIGITS[number as usize % 36].into());
    text
}
