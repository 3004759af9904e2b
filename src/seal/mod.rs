//! Turns the agent's upper layer into a change set, and sets apart what may not merge.
//!
//! The layer is hostile: no link in it is followed, and no FIFO is opened. It is left so that a second seal gives
//! the same result, since the first may be cut off.

mod compare;
mod discard;
mod excess;
mod mode;
mod scan;
#[cfg(test)]
mod tests;
mod vet;

pub use compare::is_same_file;
pub use mode::merged_mode;
pub use vet::vet;

use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::tree::{self, Tree};
use crate::contract::Contract;
use crate::layers;
use crate::model::{
    Blobs, Change, ChangeBudget, ChangeSet, Contents, Discard, DiscardReason, Hash, Node,
    Violation, ViolationReason,
};
use crate::survey::{Baseline, Zones};
use compare::{Comparer, Comparison};
use discard::Keeper;
use scan::Scan;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;

#[derive(Debug, Default)]
pub struct Sealed {
    /// What may merge.
    pub changes: ChangeSet,
    pub violations: Vec<Violation>,
    /// Those of the changes whose path someone else changed too, sorted.
    pub conflicts: Vec<RelPath>,
    /// Edits in scope that do not merge, other than those to known caches.
    pub discarded: Vec<Discard>,
    /// The folders of nested repositories that were moved or removed.
    pub moved_repositories: Vec<RelPath>,
}

/// What a layer is judged by, and where its files go.
#[derive(Clone, Copy)]
pub struct Seal<'a> {
    pub contract: &'a Contract,
    pub zones: &'a Zones<'a>,
    /// The project as it was when the agent started.
    pub baseline: &'a Baseline,
    pub blobs: &'a Blobs,
    pub patience: &'a Patience,
}

impl Seal<'_> {
    /// Takes what changed from the layer `upper`, and keeps discarded edits in the folder `discards`.
    pub fn run(self, upper: &Path, discards: &Path) -> io::Result<Sealed> {
        let (upper, top_mode) = layers::open_upper(upper, 0o500)?;
        let mut sealer = Sealer {
            seal: self,
            upper,
            top_mode,
            project: Tree::open(&self.contract.root)?,
        };
        sealer.seal(discards)
    }
}

struct Sealer<'a> {
    seal: Seal<'a>,
    upper: Tree,
    /// The mode that the agent left on the top of the layer.
    top_mode: u32,
    project: Tree,
}

/// The entries of the layer that differ from the project's.
#[derive(Default)]
struct Differences {
    changes: Vec<Change>,
    conflicts: BTreeSet<RelPath>,
    build_products: Vec<RelPath>,
    violations: Vec<Violation>,
}

impl Sealer<'_> {
    fn seal(&mut self, discards: &Path) -> io::Result<Sealed> {
        let zones = self.seal.zones;
        let mut scan = scan::scan(
            zones,
            &self.upper,
            self.top_mode,
            &self.project,
            self.seal.patience,
        )?;
        let disk_limit = self.seal.contract.limits().disk.0;
        let oversized =
            excess::take_oversized(&mut scan.entries, &self.upper, &self.project, disk_limit)?;
        let differences = self.compare(&scan)?;
        let not_merged = scan
            .scratch
            .iter()
            .chain(&differences.build_products)
            .chain(oversized.over_disk_limit.iter().map(|found| &found.path))
            .chain(oversized.violations.iter().map(|found| &found.path));
        let half_moved = self.deletions_of_half_moved_files(not_merged, &differences.changes)?;
        let mut violations = [
            scan.violations,
            oversized.violations,
            differences.violations,
        ]
        .concat();

        let mut left_alone: BTreeSet<RelPath> = violations
            .iter()
            .map(|violation| violation.path.clone())
            .collect();
        left_alone.extend(
            scan.scratch
                .iter()
                .chain(&differences.build_products)
                .chain(&half_moved)
                .chain(oversized.over_disk_limit.iter().map(|found| &found.path))
                .cloned(),
        );
        let replaced_folders = folders_replaced_by(&differences.changes);
        let changes = ChangeSet::new(differences.changes)?.without(&left_alone);
        for folder in replaced_folders {
            if changes.get(&folder).is_none() {
                violations.push(Violation::new(
                    folder,
                    ViolationReason::ReplacesFolderThatStays,
                ));
            }
        }

        let (changes, broken_rules) = vet(
            changes,
            &self.seal.contract.root,
            self.seal.zones,
            &mut self.project,
        );
        violations.extend(broken_rules);
        violations.sort_by(|a, b| a.path.cmp(&b.path));
        let conflicts = differences
            .conflicts
            .into_iter()
            .filter(|path| changes.get(path).is_some())
            .collect();

        let mut to_name = scan.to_name;
        for path in differences.build_products {
            to_name.push(Discard::new(path, DiscardReason::BuildProduct));
        }
        let mut keeper = Keeper {
            zones,
            upper: self.upper.clone(),
            project: self.project.clone(),
            into: discards,
            patience: self.seal.patience,
            budget: ChangeBudget::default(),
            disk_left: oversized.disk_left,
        };
        let mut discarded = keeper.keep(to_name)?;
        discarded.extend(oversized.over_disk_limit);
        for path in half_moved {
            discarded.push(Discard::new(path, DiscardReason::MovedToDiscarded));
        }
        discarded.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Sealed {
            changes,
            violations,
            conflicts,
            discarded,
            moved_repositories: scan.moved_repositories,
        })
    }

    fn compare(&self, scan: &Scan) -> io::Result<Differences> {
        let new_comparer = || Comparer {
            seal: self.seal,
            upper: self.upper.clone(),
            project: self.project.clone(),
        };
        let comparisons = parallel::try_map(&scan.entries, new_comparer, Comparer::compare)?;
        let mut differences = Differences::default();
        for (entry, comparison) in scan.entries.iter().zip(comparisons) {
            let path = entry.path.clone();
            match comparison {
                Comparison::Same => {}
                Comparison::BuildProduct => differences.build_products.push(path),
                Comparison::Refused(reason) => {
                    differences.violations.push(Violation::new(path, reason))
                }
                Comparison::Changed {
                    before,
                    after,
                    is_conflict,
                } => {
                    if is_conflict {
                        differences.conflicts.insert(path.clone());
                    }
                    differences.changes.push(Change {
                        path,
                        before,
                        after,
                    });
                }
            }
        }
        Ok(differences)
    }

    /// A file that was moved to where it is discarded has to stay where it was. Only equal contents show a move.
    fn deletions_of_half_moved_files<'p>(
        &mut self,
        not_merged: impl Iterator<Item = &'p RelPath>,
        changes: &[Change],
    ) -> io::Result<Vec<RelPath>> {
        let mut deleted_by_size = HashMap::<u64, Vec<(&RelPath, Hash)>>::new();
        for change in changes {
            if let (Some(Node::File { contents, .. }), None) = (&change.before, &change.after) {
                let same_size = deleted_by_size.entry(contents.size).or_default();
                same_size.push((&change.path, contents.hash));
            }
        }
        let mut half_moved = BTreeSet::new();
        for copy in not_merged {
            let stat = self
                .upper
                .stat(copy)?
                .filter(|stat| tree::kind(stat).is_file());
            let Some(same_size) = stat.and_then(|stat| deleted_by_size.get(&(stat.st_size as u64)))
            else {
                continue;
            };
            let (file, _) = compare::open_in_layer(&mut self.upper, copy)?;
            let contents = Contents::read(&file, self.seal.patience)?;
            for (path, hash) in same_size {
                // All empty files are equal, so there the name has to be equal too.
                if *hash == contents.hash && (contents.size > 0 || path.name() == copy.name()) {
                    half_moved.insert((*path).clone());
                }
            }
        }
        Ok(half_moved.into_iter().collect())
    }
}

fn folders_replaced_by(changes: &[Change]) -> Vec<RelPath> {
    let replacements = changes
        .iter()
        .filter(|change| change.was_folder() && change.after.is_some());
    replacements.map(|change| change.path.clone()).collect()
}
