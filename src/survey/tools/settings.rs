//! Shows the host's settings files as copies without their credentials.

use super::finder::ToolFinder;
use crate::base::path::RelPath;
use crate::survey::{git, scrub};
use std::path::Path;

impl ToolFinder<'_> {
    /// Shows a settings file that a profile names.
    pub(super) fn add_settings(&mut self, file: &Path) {
        if !file.exists() {
            return;
        }
        let Some(real) = self.tools.visible.trace(file) else {
            return;
        };
        let is_gits = file.ends_with("gitconfig") || file.ends_with(".gitconfig");
        let copy = if is_gits {
            git::config::read_scrubbed(&real)
        } else {
            scrub::read(&real)
        };
        let Some(copy) = copy else { return };
        // Most tools look for the user's settings in `$HOME`, which is another folder inside.
        if let Some(in_home) = RelPath::within(&self.system.home, file)
            && !self.is_in_project(file)
        {
            self.tools.home_settings.insert(in_home, copy.text.clone());
        }
        // A clean file that is in sight anyway needs no copy.
        if !copy.held_credentials && self.sees(&real) {
            return;
        }
        match RelPath::within(&self.contract.root, &real) {
            Some(inside) => self.tools.settings_inside.insert(inside, copy.text),
            None => self.tools.settings.insert(real, copy.text),
        };
    }
}
