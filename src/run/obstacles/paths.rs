//! Says what stands between a sandbox and a path of the host's, and how little would have to be shown.

use super::{MIN_WORD_BYTES, ObstacleFinder};
use crate::base::file;
use crate::base::path::{self, RelPath};
use crate::model::{Obstacle, PRIVATE};
use crate::profile::{Explain, Globs};
use crate::run::context::RunContext;
use crate::survey::{Mask, find_program, holds_private, toolchain_folder};
use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

const MAX_SCANNED_BYTES: u64 = 64 << 10;
const MAX_SCANNED_FILES: usize = 50;
/// Each costs a look at the host, and no receipt lists nearly as many.
const MAX_JUDGED: usize = 500;

impl ObstacleFinder<'_> {
    /// The obstacles to those of `wanted` that the host has. What the output names comes first.
    pub(super) fn for_paths(&self, wanted: Vec<PathBuf>) -> Vec<Obstacle> {
        let existing: BTreeSet<_> = wanted
            .iter()
            .filter(|path| path.exists())
            .map(|path| without_dots(path))
            .take(MAX_JUDGED)
            .collect();
        // A folder is often looked at only on the way to something in it.
        let leads_further = |path: &&PathBuf| {
            existing
                .iter()
                .any(|other| other != *path && other.starts_with(path))
        };
        let mut paths: Vec<_> = existing
            .iter()
            .filter(|path| !leads_further(path))
            .collect();
        paths.sort_by_key(|path| !self.is_in_output(path));
        let mut obstacles: Vec<_> = paths
            .into_iter()
            .filter_map(|path| self.for_path(path))
            .collect();

        let all = obstacles.clone();
        obstacles.retain(|obstacle| !all.iter().any(|other| is_part_of(obstacle, other)));
        obstacles
    }

    pub(super) fn is_shown(&self, path: &Path) -> bool {
        let context = self.context;
        let Some(real) = path::real(path) else {
            return true;
        };
        match RelPath::within(&context.contract.root, &real) {
            Some(inside) => !context.survey.zones.hidden.covers(&inside),
            None => {
                context
                    .survey
                    .tools
                    .sees(&real, context.system, &context.contract.root)
                    || real.starts_with("/dev")
                    || real.starts_with("/proc")
            }
        }
    }

    fn for_path(&self, path: &Path) -> Option<Obstacle> {
        let real = path.canonicalize().ok()?;
        let unavailable = self.rules().flat_map(|rules| &rules.unavailable);
        if let Some((words, _)) = unavailable
            .into_iter()
            .find(|(_, globs)| matches(globs, path) || matches(globs, &real))
        {
            return Some(Obstacle::Unavailable(words.clone()));
        }
        let is_optional = self.rules().any(|rules| matches(&rules.optional, path));
        if is_optional && !self.is_in_output(path) {
            return None;
        }
        let kind = real.metadata().ok()?.file_type();
        if kind.is_socket() {
            return Some(Obstacle::Unavailable(format!(
                "the host's socket {}",
                path::shown(path)
            )));
        }
        if real.starts_with("/dev") || real.starts_with("/sys") {
            let words = format!("the host's {}", path::shown(path));
            return self
                .output
                .contains(&path::shown(path))
                .then_some(Obstacle::Unavailable(words));
        }
        match RelPath::within(&self.context.contract.root, &real) {
            Some(inside) => self.for_project_path(&inside),
            None => self.for_host_path(path, &real),
        }
    }

    fn for_project_path(&self, path: &RelPath) -> Option<Obstacle> {
        let zones = &self.context.survey.zones;
        let hidden = &zones.hidden;
        let Some(masked) = path.descent().find(|step| hidden.masks.contains_key(step)) else {
            return hidden.ignored_over(path).cloned().map(Obstacle::Ignored);
        };
        let real = masked.under(&self.context.contract.root);
        match hidden.masks[&masked] {
            Mask::Asked | Mask::Holdout | Mask::Unsafe | Mask::GitFolder | Mask::Logins(_) => None,
            _ if self.is_listed_as_login(&real) => Some(Obstacle::Login(real.into())),
            _ => Some(Obstacle::Secret(masked)),
        }
    }

    fn for_host_path(&self, named: &Path, real: &Path) -> Option<Obstacle> {
        let context = self.context;
        let is_own_folder = PRIVATE.iter().any(|private| real == Path::new(private));
        if is_own_folder
            || real.starts_with(&context.system.state)
            || context.system.visible.covers(real)
        {
            return None;
        }
        // With the name that was asked for, the sandbox gets the links on the way too.
        let path = if named.starts_with(&*context.contract.root) {
            real
        } else {
            named
        };
        let wanted = self.part_to_show(path)?;
        if self.is_login(real) || self.is_login(&wanted) {
            return Some(Obstacle::Login(path.into()));
        }
        let is_too_wide = |real: PathBuf| {
            holds_private(&real, context.system) || context.contract.root.starts_with(real)
        };
        let is_asked_for = context
            .contract
            .read
            .iter()
            .any(|read| wanted.starts_with(&**read));
        (!is_asked_for && !path::real(&wanted).is_none_or(is_too_wide))
            .then(|| Obstacle::Outside(wanted.into()))
    }

    /// A tool's own folder in a shared one, a folder that `--env` names, a program's install, or else the path itself.
    fn part_to_show(&self, path: &Path) -> Option<PathBuf> {
        let profiles = self.context.profiles.all();
        let shared: Vec<_> = profiles
            .flat_map(|profile| profile.paths(&profile.explain.shared))
            .collect();
        if shared.iter().any(|folder| folder.starts_with(path)) {
            return None;
        }
        let in_shared = |above: &&Path| shared.iter().any(|folder| above.parent() == Some(folder));
        if let Some(own) = path.ancestors().find(in_shared) {
            return Some(own.to_owned());
        }
        let passed_on = self.context.survey.tools.own_env.values();
        if let Some(listed) = passed_on.flat_map(std::env::split_paths).find(|folder| {
            folder.is_absolute()
                && path.starts_with(folder)
                && !holds_private(folder, self.context.system)
        }) {
            return Some(listed);
        }
        if find_program(path.to_str()?, Path::new("/")).is_some() {
            let folder = toolchain_folder(path, self.context.system);
            let is_too_wide = shared.iter().any(|shared| shared.starts_with(&folder))
                || self.context.contract.root.starts_with(&folder);
            return Some(if is_too_wide { path.to_owned() } else { folder });
        }
        Some(path.to_owned())
    }

    fn is_listed_as_login(&self, path: &Path) -> bool {
        let profiles = self.context.profiles.all();
        let mut never_shown = profiles.flat_map(|profile| profile.paths(&profile.hide));
        let is_listed = |above: &Path| self.rules().any(|rules| matches(&rules.logins, above));
        path.ancestors().any(is_listed) || never_shown.any(|hidden| hidden == path)
    }

    /// By its name, or by what it holds. Of a folder of settings, the files at its top are looked at.
    fn is_login(&self, path: &Path) -> bool {
        let judge = &self.context.survey.zones.judge;
        let holds_credential = |file: &Path| {
            let start = file::head_of_regular(file, MAX_SCANNED_BYTES).unwrap_or_default();
            let is_settings = !start.contains(&0) && !start.starts_with(b"#!");
            is_settings && judge.scanner.settings_hold_credential(&start)
        };
        let name = from_top(path);
        let is_dotted = name.components().any(|part| part.starts_with(b"."));
        let mut files = path
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(MAX_SCANNED_FILES);
        self.is_listed_as_login(path)
            || name.descent().any(|folder| judge.is_secret_folder(&folder))
            || judge.has_alarming_name(&name)
            || holds_credential(path)
            || (is_dotted && files.any(|entry| holds_credential(&entry.path())))
    }

    pub(super) fn is_in_output(&self, path: &Path) -> bool {
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default();
        let is_word_part = |c: char| c.is_alphanumeric() || "._-".contains(c);
        name.len() >= MIN_WORD_BYTES
            && self
                .output
                .split(|c| !is_word_part(c))
                .any(|word| word == name)
    }

    /// The names that a test would have to spell in order to ask for `path`.
    pub(super) fn telling_names<'p>(&self, path: &'p Path) -> Vec<&'p str> {
        if !path.is_dir() {
            return Vec::from_iter(path.file_prefix().and_then(|name| name.to_str()));
        }
        // A folder's own name, such as `bin`, says little without its parent's.
        let RunContext {
            contract, system, ..
        } = self.context;
        let is_known =
            |above: &Path| contract.root.starts_with(above) || system.home.starts_with(above);
        let own_part = path.ancestors().take_while(|above| !is_known(above));
        own_part
            .take(2)
            .filter_map(|above| above.file_name()?.to_str())
            .collect()
    }

    fn rules(&self) -> impl Iterator<Item = &Explain> {
        self.context.profiles.all().map(|profile| &profile.explain)
    }
}

fn is_part_of(obstacle: &Obstacle, other: &Obstacle) -> bool {
    match (obstacle, other) {
        (Obstacle::Outside(path), Obstacle::Outside(folder)) => {
            path != folder && path.starts_with(&**folder)
        }
        _ => false,
    }
}

/// The same entry, named without `.` and `..`.
fn without_dots(path: &Path) -> PathBuf {
    if path.components().any(|part| part == Component::ParentDir) {
        return path.canonicalize().unwrap_or_else(|_| path.to_owned());
    }
    path.components().collect()
}

fn from_top(path: &Path) -> RelPath {
    RelPath::within(Path::new("/"), path).unwrap_or_default()
}

fn matches(globs: &Globs, path: &Path) -> bool {
    globs.matches(&from_top(path))
}
