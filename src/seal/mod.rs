//! Turns the agent's upper layer into a change set, and sets apart what may not merge.
//!
//! The layer is hostile: no link in it is followed, and no FIFO is opened.

mod compare;
mod discard;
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
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::layers;
use crate::model::{
    Blobs, Change, ChangeBudget, ChangeLimit, ChangeSet, Discard, DiscardReason, Violation,
    ViolationReason,
};
use crate::survey::Survey;
use compare::{Comparer, Comparison};
use scan::Scan;
use std::collections::BTreeSet;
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

/// Takes what changed from the layer `upper` into `blobs`, and keeps discarded edits in the folder `discards`.
pub fn seal(
    contract: &Contract,
    survey: &Survey,
    upper: &Path,
    blobs: &Blobs,
    discards: &Path,
) -> io::Result<Sealed> {
    let (upper, top_mode) = layers::open_upper(upper)?;
    let mut sealer = Sealer {
        contract,
        survey,
        blobs,
        upper,
        top_mode,
        project: Tree::open(&contract.root)?,
        budget: ChangeBudget::default(),
    };
    sealer.seal(discards).or_else(|error| {
        let limit = ChangeLimit::in_error(&error).ok_or(error)?;
        let violation = Violation::new(RelPath::ROOT, ViolationReason::PastLimit(limit));
        Ok(Sealed {
            violations: vec![violation],
            ..Sealed::default()
        })
    })
}

struct Sealer<'a> {
    contract: &'a Contract,
    survey: &'a Survey<'a>,
    blobs: &'a Blobs,
    upper: Tree,
    /// The mode that the agent left on the top of the layer.
    top_mode: u32,
    project: Tree,
    budget: ChangeBudget,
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
        let scan = scan::scan(
            &self.survey.zones,
            &self.upper,
            self.top_mode,
            &self.project,
            &self.budget,
        )?;
        let differences = self.compare(&scan)?;
        let half_moved = self.deletions_of_half_moved_files(&scan, &differences);
        let mut violations = [scan.violations, differences.violations].concat();

        let mut left_alone: BTreeSet<RelPath> = violations
            .iter()
            .map(|violation| violation.path.clone())
            .collect();
        left_alone.extend(
            scan.scratch
                .iter()
                .chain(&differences.build_products)
                .chain(&half_moved)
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
            &self.contract.root,
            &self.survey.zones,
            &mut self.project,
        );
        violations.extend(broken_rules);
        violations.sort_by(|a, b| a.path.cmp(&b.path));
        let conflicts = differences
            .conflicts
            .into_iter()
            .filter(|path| changes.get(path).is_some())
            .collect();

        let ignored = scan
            .ignored_in_scope
            .into_iter()
            .map(|path| Discard::new(path, DiscardReason::Ignored));
        let built = differences
            .build_products
            .into_iter()
            .map(|path| Discard::new(path, DiscardReason::BuildProduct));
        let mut discarded = discard::keep(
            ignored.chain(built),
            &mut self.upper,
            &mut self.project,
            discards,
        )?;
        discarded.extend(
            half_moved
                .into_iter()
                .map(|path| Discard::new(path, DiscardReason::MovedToDiscarded)),
        );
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
            contract: self.contract,
            survey: self.survey,
            blobs: self.blobs,
            budget: &self.budget,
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

    /// The new copy of a moved binary is discarded as a build product. Then the old one has to stay.
    fn deletions_of_half_moved_files(
        &mut self,
        scan: &Scan,
        differences: &Differences,
    ) -> Vec<RelPath> {
        let discarded = differences.build_products.iter().chain(&scan.scratch);
        let discarded_files =
            discarded.filter(|path| self.upper.kind(path).is_some_and(|kind| kind.is_file()));
        let discarded_names: BTreeSet<&[u8]> = discarded_files.map(RelPath::name).collect();
        let deletions = differences
            .changes
            .iter()
            .filter(|change| change.after.is_none() && !change.was_folder());
        let half_moved = deletions.filter(|change| discarded_names.contains(change.path.name()));
        half_moved.map(|change| change.path.clone()).collect()
    }
}

fn folders_replaced_by(changes: &[Change]) -> Vec<RelPath> {
    let replacements = changes
        .iter()
        .filter(|change| change.was_folder() && change.after.is_some());
    replacements.map(|change| change.path.clone()).collect()
}
