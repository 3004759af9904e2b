//! Finds the secrets and the sockets in the host's folders that a sandbox sees.

use super::{HostTools, Program};
use crate::base::file;
use crate::base::path::{self, RelPath};
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Entry, Locked, Step};
use crate::contract::Contract;
use crate::profile::Profiles;
use crate::survey::secrets::{IgnoredKind, MAX_SCANNED_BYTES, Standing};
use crate::survey::visible::System;
use crate::survey::zones::{GitRules, Zones};
use rustix::fs::FileType;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The most entries that are looked at in one folder of `--read`.
pub const MAX_SEARCHED_ENTRIES: usize = 100_000;
/// How much is scanned of a file whose name is not alarming.
const MAX_HEAD_BYTES: u64 = 64 << 10;

impl HostTools {
    /// Call this once all that a sandbox sees is known.
    pub(in crate::survey) fn hide_secrets(
        &mut self,
        contract: &Contract,
        profiles: &Profiles,
        system: &System,
        zones: &Zones,
    ) {
        let read: BTreeSet<_> = contract
            .read
            .iter()
            .filter_map(|read| path::real(read))
            .collect();
        let mut search = Search {
            tools: self,
            contract,
            system,
            zones,
            read: &read,
            hidden: BTreeMap::new(),
            unsearched: Vec::new(),
        };
        for folder in &self.visible.paths {
            if !system.visible.covers(folder) && !folder.starts_with(&*contract.root) {
                search.look_in(folder);
            }
        }
        let Search {
            mut hidden,
            unsearched,
            ..
        } = search;
        self.unsearched = unsearched;
        self.secrets = hidden.keys().cloned().collect();

        let listed = profiles
            .all()
            .flat_map(|profile| profile.paths(&profile.hide));
        let always_hidden = listed
            .filter_map(|path| path::real(&path))
            .chain([system.state.clone()]);
        hidden.extend(self.settings.clone());
        hidden.extend(
            always_hidden
                .chain(system.hidden.clone())
                .map(|path| (path, String::new())),
        );
        for (path, text) in hidden {
            let top = system.visible.top_of(&path).or(self.visible.top_of(&path));
            // The mounts in an overlay and in `/proc` cannot be detached from outside.
            let top =
                top.filter(|_| !self.is_in_store(&path) && !path.starts_with(&*contract.root));
            if self.sees(&path, system, &contract.root) || path.starts_with("/proc") {
                self.covers.add(&path, &text, top);
            }
        }
    }
}

struct Search<'a> {
    tools: &'a HostTools,
    contract: &'a Contract,
    system: &'a System,
    zones: &'a Zones<'a>,
    /// The real paths of `--read`.
    read: &'a BTreeSet<PathBuf>,
    /// Each path to hide, with the text that it is to read as.
    hidden: BTreeMap<PathBuf, String>,
    unsearched: Vec<PathBuf>,
}

impl Search<'_> {
    /// A folder of `--read` is searched whole. Of a toolchain or a folder on the `PATH`, only the top is.
    fn look_in(&mut self, top: &Path) {
        let Ok(tree) = Tree::open(top) else { return };
        let is_read = self.read.contains(top);
        // With `--read ~/.aws`, the user asks for the secrets themselves.
        let is_asked_for = is_read
            && RelPath::within(Path::new("/"), top).is_some_and(|top| {
                top.descent().any(|folder| {
                    folder.name() == b".git" || self.zones.judge.is_secret_folder(&folder)
                })
            });
        let mut rules = GitRules::none();
        rules.add_file_in(&RelPath::ROOT, &mut tree.clone());
        let mut entries_left = MAX_SEARCHED_ENTRIES;
        let walked = walk::entries(&tree, &RelPath::ROOT, Locked::Skip, |entry| {
            let path = entry.path.under(top);
            if entries_left == 0 {
                return Ok(Step::Stop);
            }
            entries_left -= 1;
            if self.is_judged_elsewhere(&path) {
                return Ok(Step::Skip);
            }
            let is_channel = matches!(entry.kind, FileType::Socket | FileType::Fifo);
            let text = match (is_channel, is_asked_for) {
                (true, _) => Some(String::new()),
                (false, true) => None,
                (false, false) => self.cover_for(entry, top, &rules),
            };
            let Some(text) = text else {
                if is_read && entry.kind.is_dir() {
                    rules.add_file_in(&entry.path, &mut tree.clone());
                }
                return Ok(if is_read { Step::Enter } else { Step::Skip });
            };
            self.hidden.insert(path, text);
            Ok(Step::Skip)
        });
        if walked.is_err() || entries_left == 0 {
            self.unsearched.push(top.to_owned());
        }
    }

    fn is_judged_elsewhere(&self, path: &Path) -> bool {
        self.read.contains(path)
            || path == &*self.contract.root
            || path == self.system.state
            || self.tools.is_store(path)
    }

    /// The text that is to stand in for a secret. `None` for anything else.
    fn cover_for(&self, entry: &Entry<'_>, top: &Path, rules: &GitRules) -> Option<String> {
        let judge = &self.zones.judge;
        let name = entry.path.name();
        if entry.kind.is_dir() {
            return (name == b".git" || judge.is_secret_folder(&entry.path)).then(String::new);
        }
        if !entry.kind.is_file() {
            return None;
        }
        let read = |most| file::head(tree::file_at(entry.parent, name).ok()?, most).ok();
        if judge.has_alarming_name(&entry.path) && !self.is_in_packages(&entry.path) {
            let mask = judge.mask_for(
                &entry.path,
                Standing::Untracked,
                read(MAX_SCANNED_BYTES).as_deref(),
            )?;
            return Some(mask.text().to_owned());
        }
        let is_linked = self.zones.hidden_files.has_links
            && tree::stat_at(entry.parent, name)
                .ok()?
                .is_some_and(|stat| self.zones.hidden_files.mask_of(&stat).is_some());
        let is_ignored =
            rules.ignores_at_or_above(&entry.path, false) && !self.is_in_packages(&entry.path);
        let is_script =
            self.is_own_script(&entry.path.under(top)) && read(2).as_deref() == Some(b"#!");
        let is_code = is_script || judge.ignored_kind(name) == Some(IgnoredKind::Code);
        let scan = |text: Vec<u8>| {
            if is_code {
                judge.scanner.code_holds_credential(&text)
            } else {
                judge.scanner.settings_hold_credential(&text)
            }
        };
        let is_text = |bytes: &Vec<u8>| !bytes.contains(&0);
        let holds_credential =
            (is_ignored || is_script) && read(MAX_HEAD_BYTES).filter(is_text).is_some_and(scan);
        (is_linked || holds_credential).then(String::new)
    }

    /// Installed packages are public, whatever keys they come with.
    fn is_in_packages(&self, path: &RelPath) -> bool {
        let is_product = |name| self.zones.judge.ignored_kind(name) == Some(IgnoredKind::Product);
        path.parent().components().any(is_product)
    }

    /// Whether `file` lies in a folder such as `~/bin`, and is no program that the contract names.
    fn is_own_script(&self, file: &Path) -> bool {
        let is_named = |program: &Program| matches!(program, Program::At(named) if path::real(named).as_deref() == Some(file));
        let is_agent =
            |argv: &Vec<String>| path::real(Path::new(&argv[0])).as_deref() == Some(file);
        file.starts_with(&self.system.home)
            && self
                .tools
                .loose_program_folders
                .iter()
                .any(|folder| file.parent() == Some(folder))
            && !self.tools.programs.values().any(is_named)
            && !self.contract.agent_commands().any(is_agent)
    }
}
