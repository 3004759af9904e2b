//! Fills in a profile's template for a probe.

use super::{OfferKind, ProbeOffer, stem};
use crate::base::path::RelPath;
use crate::base::text;
use crate::profile::fill;

/// A folder with a manifest, or else the current folder. The templates call it the project.
pub struct Package<'a> {
    pub folder: RelPath,
    manifest: Option<&'a RelPath>,
    /// Where the probe will run.
    cwd: &'a RelPath,
}

impl<'a> Package<'a> {
    pub fn new(manifest: Option<&'a RelPath>, cwd: &'a RelPath) -> Self {
        Self {
            folder: manifest.map_or(cwd.clone(), RelPath::parent),
            manifest,
            cwd,
        }
    }

    pub fn offer(&self, kind: OfferKind, template: &[String], test: &RelPath) -> ProbeOffer {
        let argv = self.expand(template, test);
        ProbeOffer {
            kind,
            command: text::command(&argv),
            argv,
        }
    }

    fn expand(&self, template: &[String], test: &RelPath) -> Vec<String> {
        let manifest = self.manifest.unwrap_or(&self.folder);
        let inside = test.strip(&self.folder).unwrap_or_default();
        let values: [(&str, &str); 6] = [
            ("test", &test.spelled_from(self.cwd)),
            ("project", &self.folder.spelled_from(self.cwd)),
            ("manifest", &manifest.spelled_from(self.cwd)),
            ("name", &stem(test)),
            ("test-in-project", &inside.spelled_from(&RelPath::ROOT)),
            (
                "folder-in-project",
                &inside.parent().spelled_from(&RelPath::ROOT),
            ),
        ];
        let mut argv: Vec<String> = Vec::new();
        for word in template {
            // A tool finds the package by itself in the current folder, so the word and its flag are left out.
            if self.folder == *self.cwd && matches!(word.as_str(), "{project}" | "{manifest}") {
                argv.pop_if(|previous| previous.starts_with('-'));
                continue;
            }
            let filled = fill(word, &values);
            argv.push(if filled == "./." { ".".into() } else { filled });
        }
        argv
    }
}
