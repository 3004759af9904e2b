//! The user's own git settings that decide what git does to a work tree: what it ignores, and how it converts files.
//!
//! Without them, `git clean` in a sandbox would remove files that it spares outside, and a checkout would write Git
//! LFS's pointers in place of the files.

use super::{Repository, config};
use crate::base::file::{self, MAX_CONFIG_BYTES};
use crate::base::names;
use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::contract;
use crate::profile::Profiles;
use crate::survey::walk::Note;
use etcetera::BaseStrategy;
use gix_config::file::{Metadata, includes, init};
use gix_config::path::interpolate;
use gix_config::{File, Source};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The keys of `[core]` that change the bytes in a work tree.
const CONVERTING_KEYS: [&str; 3] = ["autocrlf", "eol", "safecrlf"];

/// The keys that change what a test's own repositories look like, each with its section.
const BEHAVIOUR_KEYS: [(&str, &str); 5] = [
    ("init", "defaultbranch"),
    ("pull", "rebase"),
    ("pull", "ff"),
    ("merge", "ff"),
    ("push", "default"),
];

#[derive(Default)]
pub struct UserSettings {
    /// The contents of the user's own ignore file.
    pub ignore: Vec<u8>,
    attributes: Vec<u8>,
    /// Git's configuration, cut down to those keys and the filters that the project uses.
    conversions: String,
    /// The user's own `core.hooksPath`.
    pub(super) hooks_path: Option<PathBuf>,
    /// Every attributes file that bears on the project, the weightiest last.
    pub(in crate::survey) attributes_files: Vec<AttributesFile>,
}

pub(in crate::survey) struct AttributesFile {
    pub folder: RelPath,
    pub bytes: Vec<u8>,
}

impl UserSettings {
    /// What cannot be read is left out, as git leaves it out.
    pub(in crate::survey) fn read(
        repositories: &[Repository],
        notes: &[(RelPath, Note)],
        profiles: &Profiles,
        project: &mut Tree,
    ) -> Self {
        let outermost = repositories
            .iter()
            .min_by_key(|repository| &repository.work_tree);
        let Ok(folders) = etcetera::choose_base_strategy() else {
            return Self::default();
        };
        let home = folders.home_dir();
        let folder = folders.config_dir().join("git");
        let config = read_config(
            home,
            &folder,
            outermost.map(|repository| repository.own.as_path()),
        );
        let named_file = |key: &str, default_name: &str| {
            let named = config.string(key).map(|value| expand_home(&value));
            read_or_empty(&named.unwrap_or(folder.join(default_name)))
        };
        let attributes = named_file("core.attributesFile", "attributes");
        let attributes_files = attributes_files(&attributes, repositories, notes, project);
        let mut filters = filters_in_use(&attributes_files);
        filters.retain(|name| {
            !names::any_matches(profiles.every(|profile| &profile.secret_filters), name)
        });
        let is_wanted = |section: &str, subsection: Option<&str>, key: &str| match subsection {
            Some(name) => section == "filter" && filters.contains(name.as_bytes()),
            None => {
                (section == "core" && CONVERTING_KEYS.contains(&key))
                    || BEHAVIOUR_KEYS.contains(&(section, key))
            }
        };
        Self {
            ignore: named_file("core.excludesFile", "ignore"),
            conversions: config::excerpt(&config.to_bstring(), is_wanted),
            hooks_path: config
                .string("core.hooksPath")
                .map(|value| expand_home(&value)),
            attributes,
            attributes_files,
        }
    }

    /// The files that give git in a sandbox these settings, each with its path in the home folder.
    pub fn home_files(&self) -> Vec<(&'static str, String)> {
        let as_text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut files = vec![
            (".config/git/ignore", as_text(&self.ignore)),
            (".config/git/attributes", as_text(&self.attributes)),
            (".config/git/config", self.conversions.clone()),
        ];
        files.retain(|(_, text)| !text.is_empty());
        files
    }

    /// The patterns that hold in a repository besides its `.gitignore` files. Later ones outweigh earlier ones.
    pub(in crate::survey) fn excludes_of(&self, repository: &Repository) -> [Vec<u8>; 2] {
        let general = match config::value(&repository.common, "core.excludesFile") {
            Ok(Some(value)) => read_or_empty(&expand_home(&value)),
            Ok(None) | Err(config::Malformed) => self.ignore.clone(),
        };
        [
            general,
            read_or_empty(&repository.common.join("info/exclude")),
        ]
    }
}

/// The system's and the user's configuration, with their includes. These files are the user's, and so are trusted.
fn read_config(home: &Path, xdg_folder: &Path, git_folder: Option<&Path>) -> File {
    let mut paths = vec![PathBuf::from("/etc/gitconfig")];
    match std::env::var_os("GIT_CONFIG_GLOBAL") {
        Some(chosen) => paths.push(chosen.into()),
        None => paths.extend([xdg_folder.join("config"), home.join(".gitconfig")]),
    }
    paths.retain(|path| path.is_file());
    let paths_context = interpolate::Context {
        home_dir: Some(home),
        ..interpolate::Context::default()
    };
    let conditions = includes::conditional::Context {
        git_dir: git_folder,
        ..includes::conditional::Context::default()
    };
    let options = init::Options {
        includes: includes::Options::follow(paths_context, conditions),
        ..init::Options::default()
    };
    let sources = paths
        .into_iter()
        .map(|path| Metadata::from(Source::User).at(path));
    let config = File::from_paths_metadata(sources, options);
    config.ok().flatten().unwrap_or_default()
}

pub(super) fn expand_home(value: &[u8]) -> PathBuf {
    match value.strip_prefix(b"~/") {
        Some(in_home) => contract::home().join(path::from_bytes(in_home)),
        None => path::from_bytes(value).to_owned(),
    }
}

/// Such files are often links into a folder of dotfiles.
pub(super) fn read_or_empty(path: &Path) -> Vec<u8> {
    let read = |real: PathBuf| file::head_of_regular(&real, MAX_CONFIG_BYTES);
    path.canonicalize().and_then(read).unwrap_or_default()
}

fn attributes_files(
    users: &[u8],
    repositories: &[Repository],
    notes: &[(RelPath, Note)],
    project: &mut Tree,
) -> Vec<AttributesFile> {
    let mut files = vec![AttributesFile {
        folder: RelPath::ROOT,
        bytes: users.to_vec(),
    }];
    for (path, note) in notes {
        if matches!(note, Note::AttributesFile)
            && let Ok(bytes) = project.read(path, MAX_CONFIG_BYTES)
        {
            files.push(AttributesFile {
                folder: path.parent(),
                bytes,
            });
        }
    }
    files.sort_by(|a, b| a.folder.cmp(&b.folder));
    for repository in repositories {
        files.push(AttributesFile {
            folder: repository.work_tree.clone(),
            bytes: read_or_empty(&repository.common.join("info/attributes")),
        });
    }
    files
}

/// The filters that any attributes file names. A filter's command may hold a password, so no other is shown.
fn filters_in_use(files: &[AttributesFile]) -> BTreeSet<Vec<u8>> {
    let words = files
        .iter()
        .flat_map(|file| file.bytes.split(u8::is_ascii_whitespace));
    let names = words.filter_map(|word| word.strip_prefix(b"filter="));
    names.map(<[u8]>::to_vec).collect()
}
