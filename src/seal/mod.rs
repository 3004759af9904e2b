//! Upper layer in; typed change set out. The layer is hostile: no link in it is followed, and no FIFO opened.

mod discard;
mod scan;
mod take;
mod vet;

pub use take::{is_copy, merged_mode};
pub use vet::vet;

use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::model::{Blobs, Change, ChangeBudget, ChangeSet, Node, PathNote};
use crate::survey::Survey;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use take::Taken;

/// The reason of a discard that a compiler wrote, and so is nobody's work.
pub const PRODUCT: &str = "a build product";

#[derive(Debug, Default)]
pub struct Sealed {
    /// What may merge.
    pub changes: ChangeSet,
    pub violations: Vec<PathNote>,
    /// Those of the changes whose path someone else changed too.
    pub conflicts: Vec<RelPath>,
    /// Writes to scratch in scope that is no known cache.
    pub discarded: Vec<PathNote>,
    /// Why the changes are not all that the agent did.
    pub review: Vec<String>,
}

/// Takes what changed from `upper` into `blobs`, and moves named discards into the folder `discards`.
pub fn seal(
    contract: &Contract,
    survey: &Survey,
    upper: &Path,
    blobs: &Blobs,
    discards: &Path,
) -> io::Result<Sealed> {
    match sort(contract, survey, upper, blobs, discards) {
        Err(error) if error.kind() == ChangeBudget::EXCEEDED => Ok(Sealed {
            violations: vec![PathNote::new(RelPath::ROOT, error)],
            ..Sealed::default()
        }),
        sealed => sealed,
    }
}

fn sort(
    contract: &Contract,
    survey: &Survey,
    upper: &Path,
    blobs: &Blobs,
    discards: &Path,
) -> io::Result<Sealed> {
    let (mut project, budget) = (Tree::open(&contract.root)?, ChangeBudget::default());
    let (mut upper, mut scan) = scan::scan(survey, upper, project.clone(), &budget)?;
    let taker = take::Taker {
        contract,
        survey,
        blobs,
        budget: &budget,
    };
    let taken = parallel::try_map(
        &scan.entries,
        || (upper.clone(), project.clone()),
        |(upper, project), entry| taker.take(entry, upper, project),
    )?;

    let (mut changes, mut conflicts, mut products) = (Vec::new(), BTreeSet::new(), Vec::new());
    for (entry, taken) in scan.entries.into_iter().zip(taken) {
        match taken {
            Taken::Same => {}
            Taken::Product => products.push(entry.path),
            Taken::Refused(reason) => scan.violations.push(PathNote::new(entry.path, reason)),
            Taken::Changed {
                before,
                after,
                is_stale,
            } => {
                conflicts.extend(is_stale.then(|| entry.path.clone()));
                changes.push(Change {
                    path: entry.path,
                    before,
                    after,
                });
            }
        }
    }
    // The new copy of a moved binary is dropped as a build product. Then the old one has to stay.
    let dropped: BTreeSet<_> = products
        .iter()
        .chain(&scan.scratch)
        .filter(|path| upper.kind(path).is_some_and(|kind| kind.is_file()))
        .map(RelPath::name)
        .collect();
    let is_moved = |change: &&Change| {
        change.after.is_none() && !change.was_folder() && dropped.contains(change.path.name())
    };
    let unmoved: Vec<_> = changes
        .iter()
        .filter(is_moved)
        .map(|change| change.path.clone())
        .collect();
    let left_alone = scan
        .violations
        .iter()
        .map(|flag| &flag.path)
        .chain(&scan.scratch)
        .chain(&products)
        .chain(&unmoved)
        .cloned()
        .collect();
    let replacing: Vec<_> = changes
        .iter()
        .filter(|change| change.was_folder() && change.after.is_some())
        .map(|change| change.path.clone())
        .collect();
    let changes = ChangeSet::new(changes)?.without(&left_alone);
    let unreplaced = replacing
        .into_iter()
        .filter(|path| changes.get(path).is_none());
    scan.violations.extend(unreplaced.map(|path| {
        PathNote::new(
            path,
            "it replaces a folder that holds files which must stay",
        )
    }));

    let (changes, mut violations) = vet(changes, &contract.root, &survey.zones, &mut project);
    violations.append(&mut scan.violations);
    violations.sort_by(|a, b| a.path.cmp(&b.path));
    conflicts.retain(|path| changes.get(path).is_some());
    let mut discarded = discard::keep(scan.named, products, &mut upper, &mut project, discards)?;
    discarded.extend(unmoved.into_iter().map(|path| {
        PathNote::new(
            path,
            "it was moved to where it counts as a build product or scratch, so it stays here",
        )
    }));
    let review = scan
        .repositories
        .iter()
        .map(|git| {
            format!(
                "the repository in {} was moved or removed, and its .git cannot follow",
                git.parent()
            )
        })
        .collect();
    Ok(Sealed {
        changes,
        violations,
        conflicts: conflicts.into_iter().collect(),
        discarded,
        review,
    })
}
