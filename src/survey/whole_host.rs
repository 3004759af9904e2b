//! The host as a shell outside sees it, for the one kind of sandbox that has to see it so.

use super::{Survey, System, Visible};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A sandbox has its own of these.
const LEFT_OUT: [&str; 6] = ["proc", "sys", "dev", "run", "tmp", "escrow"];

impl Survey<'_> {
    pub fn whole_host(&self, system: &System, root: &Path) -> Visible {
        let mut visible = self.tools.visible.clone();
        visible.links.retain(|link, _| link.is_symlink());
        let entries = Path::new("/").read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| !LEFT_OUT.iter().any(|name| entry.file_name() == *name))
        {
            if entry.path().is_dir() {
                visible.show(&entry.path());
            }
        }
        visible.show(&system.home);
        visible.show(root);
        visible.paths.retain(|path| path.parent().is_some());
        visible
    }

    /// The user's variables, but for credentials, as `--env` changes them.
    pub fn users_variables(&self, cwd: PathBuf) -> BTreeMap<String, String> {
        let as_text = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let mut variables: BTreeMap<_, _> = as_text.chain(self.tools.own_env.clone()).collect();
        variables.retain(|name, value| !self.zones.judge.scanner.is_credential(name, value));
        variables.insert("TMPDIR".into(), "/tmp".into());
        variables.extend(
            cwd.into_os_string()
                .into_string()
                .map(|cwd| ("PWD".into(), cwd)),
        );
        variables
    }
}
