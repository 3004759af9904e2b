//! Finds the secrets and ignored files that have come into the project since the survey.
//!
//! Later sandboxes are kept from them, and the receipt names those that the agent could have read.

use super::Survey;
use super::baseline::Folder;
use super::secrets::{self, MAX_SCANNED_BYTES, Standing};
use super::zones::{Hidden, Mask, Sight};
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Entry, Locked, Step};
use rustix::fs::{FileType, Stat};

#[derive(Debug, Default)]
pub struct Arrivals {
    pub hidden: Hidden,
    /// The masked files that were saved again. An editor may have left a copy beside one for a moment.
    pub saved: Vec<RelPath>,
}

pub fn since_survey(survey: &Survey<'_>, project: &Tree) -> Arrivals {
    let folders: Vec<_> = survey.baseline.folders.iter().collect();
    let changed = parallel::map(&folders, |(path, folder)| {
        has_changed(survey, project, path, folder)
    });

    let mut finder = Finder {
        survey,
        project: project.clone(),
        found: Arrivals::default(),
    };
    let mut changed_folders: Vec<_> = folders
        .into_iter()
        .zip(changed)
        .filter(|(_, is_changed)| *is_changed)
        .map(|(folder, _)| folder)
        .collect();
    // A folder has to be judged before what it holds.
    changed_folders.sort_by_key(|(path, _)| *path);
    for (path, folder) in changed_folders {
        finder.look_into(path, folder);
    }
    for path in &survey.zones.scanned {
        finder.look_at_scanned(path);
    }
    finder.found
}

fn has_changed(survey: &Survey<'_>, project: &Tree, path: &RelPath, folder: &Folder) -> bool {
    let stat = project.clone().stat(path).ok().flatten();
    stat.is_some_and(|stat| !folder.is(&stat) || survey.baseline.start.saw_change(&stat))
}

struct Finder<'a> {
    survey: &'a Survey<'a>,
    project: Tree,
    found: Arrivals,
}

impl Finder<'_> {
    fn look_into(&mut self, path: &RelPath, folder: &Folder) {
        let survey = self.survey;
        if survey.zones.hidden.covers(path) || self.found.hidden.covers(path) {
            return;
        }
        let is_same_folder = self
            .project
            .stat(path)
            .is_ok_and(|stat| stat.is_some_and(|stat| folder.is(&stat)));
        // Whatever is found before an error is still true.
        _ = walk::entries(&self.project.clone(), path, Locked::Skip, |entry| {
            let Some(stat) = tree::stat_at(entry.parent, entry.path.name())? else {
                return Ok(Step::Skip);
            };
            let is_in_old_folder = is_same_folder && entry.path.parent() == *path;
            let is_old = match survey.baseline.folders.get(&entry.path) {
                Some(surveyed) => surveyed.is(&stat),
                None => {
                    is_in_old_folder
                        && folder.has(entry.path.name())
                        && !survey.baseline.start.saw_change(&stat)
                }
            };
            Ok(if is_old {
                Step::Skip
            } else {
                self.judge(entry, &stat)
            })
        });
    }

    fn judge(&mut self, entry: &Entry<'_>, stat: &Stat) -> Step {
        let zones = &self.survey.zones;
        let path = &entry.path;
        if zones.hidden.masks.get(path).is_some_and(Mask::is_secret) && entry.kind.is_file() {
            self.found.saved.push(path.clone());
        }
        let is_settled = zones.mask_over(path).is_some()
            || zones.hidden.covers(path)
            || self.found.hidden.covers(path)
            || zones.harmless.contains(path);
        if is_settled
            || zones.is_revealed(path)
            || zones.scratch.contains_key(path)
            || entry.kind.is_symlink()
        {
            return Step::Skip;
        }
        if let Some(mask) = self.mask_for(entry, stat) {
            self.found.hidden.masks.insert(path.clone(), mask);
            return Step::Skip;
        }
        if entry.kind.is_dir() {
            self.follow_moved_folder(path, stat);
        }
        if zones.standing(path, entry.kind.is_dir()) != Standing::Ignored
            || self.is_in_shown_whole(path)
        {
            return Step::Enter;
        }
        self.judge_ignored(path, entry.kind)
    }

    fn mask_for(&mut self, entry: &Entry<'_>, stat: &Stat) -> Option<Mask> {
        let zones = &self.survey.zones;
        if matches!(entry.kind, FileType::Socket | FileType::Fifo) {
            return Some(Mask::Unsafe);
        }
        if entry.path.name() == b".git" {
            return Some(Mask::GitFolder);
        }
        let by_identity = zones.hidden_files.mask_of(stat).cloned();
        by_identity.or_else(|| zones.mask_by_name(&entry.path, &entry.path, &mut self.project))
    }

    /// Whether `path` lies in an ignored folder that is shown with all that it holds.
    fn is_in_shown_whole(&mut self, path: &RelPath) -> bool {
        let zones = &self.survey.zones;
        path.parent().descent().any(|folder| {
            zones.standing(&folder, true) == Standing::Ignored
                && zones.sight_of_ignored(&folder, FileType::Directory, &mut self.project)
                    == Sight::Shown
        })
    }

    fn judge_ignored(&mut self, path: &RelPath, kind: FileType) -> Step {
        let zones = &self.survey.zones;
        let exists = |path: &RelPath| self.project.clone().kind(path).is_some();
        if kind.is_dir() && zones.new_scratch(path, exists).is_some() {
            return Step::Skip;
        }
        match zones.sight_of_ignored(path, kind, &mut self.project) {
            Sight::InPart => return Step::Enter,
            Sight::Shown | Sight::Compiled | Sight::Scanned => {}
            Sight::Hidden if !self.holds_credential(path) => {
                self.found
                    .hidden
                    .ignored
                    .insert(path.clone(), kind.is_dir());
            }
            Sight::Hidden | Sight::Credential => {
                self.found
                    .hidden
                    .masks
                    .insert(path.clone(), Mask::Credential);
            }
        }
        Step::Skip
    }

    /// Whether the file at `path` holds a credential, or one of the first few in the folder at `path`.
    fn holds_credential(&mut self, path: &RelPath) -> bool {
        const MAX_FILES_READ: usize = 200;
        let mut files = vec![path.clone()];
        _ = walk::entries(&self.project, path, Locked::Skip, |entry| {
            files.push(entry.path.clone());
            Ok(if files.len() < MAX_FILES_READ {
                Step::Enter
            } else {
                Step::Stop
            })
        });
        let zones = &self.survey.zones;
        files.iter().any(|file| {
            let contents = self.project.read(file, MAX_SCANNED_BYTES).ok();
            secrets::whole(contents.as_deref())
                .is_some_and(|bytes| zones.judge.scanner.settings_hold_credential(bytes))
                || zones.mask_by_name(file, file, &mut self.project).is_some()
        })
    }

    /// If the folder at `path` is one that the survey saw elsewhere, its masks move with it.
    fn follow_moved_folder(&mut self, path: &RelPath, stat: &Stat) {
        let Survey {
            zones, baseline, ..
        } = self.survey;
        for masked in zones.hidden.paths() {
            let is_this_folder = |above: &RelPath| {
                baseline
                    .folders
                    .get(above)
                    .is_some_and(|folder| folder.is(stat))
            };
            let Some(old_place) = masked.ancestors().find(is_this_folder) else {
                continue;
            };
            let new_place = path.join(masked.strip(&old_place).unwrap_or_default().bytes());
            // A new folder may have got the number of one that was removed.
            let is_new = self
                .project
                .folder(path)
                .is_ok_and(|folder| baseline.start.saw_birth(folder).unwrap_or(false));
            if !is_new && self.project.kind(&new_place).is_some() {
                let mask = zones.hidden.masks.get(masked).cloned();
                self.found
                    .hidden
                    .masks
                    .insert(new_place, mask.unwrap_or(Mask::Copy));
            }
        }
    }

    /// A file that is written in place leaves its folder as it was.
    fn look_at_scanned(&mut self, path: &RelPath) {
        if let Ok(Some(stat)) = self.project.stat(path)
            && self.survey.baseline.start.saw_change(&stat)
            && !self.found.hidden.covers(path)
        {
            self.judge_ignored(path, tree::kind(&stat));
        }
    }
}
