//! Which version of each project's `escrow.toml` the user trusts.

use super::{Store, project_key};
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};

impl Store {
    pub fn trust(&self, root: &Path, text: &str) -> Result<()> {
        self.prepare()?;
        fs::create_dir_all(self.path().join("trusted"))?;
        Ok(fs::write(self.trust_file(root), digest(root, text))?)
    }

    pub fn is_trusted(&self, root: &Path, text: &str) -> bool {
        fs::read_to_string(self.trust_file(root)).is_ok_and(|trusted| trusted == digest(root, text))
    }

    fn trust_file(&self, root: &Path) -> PathBuf {
        self.path().join("trusted").join(project_key(root))
    }
}

/// The file's name has only a short hash of the root, so the whole of it counts here.
fn digest(root: &Path, text: &str) -> String {
    let both = [root.as_os_str().as_encoded_bytes(), b"\0", text.as_bytes()].concat();
    blake3::hash(&both).to_string()
}
