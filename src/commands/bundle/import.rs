//! Stores a bundle as a held run of this project. A bundle is as hostile as an upper layer.

use super::unpack::{Unpacked, unpack};
use crate::base::error::Failure;
use crate::base::path::{self, RelPath, shown};
use crate::base::tree::{self, Tree};
use crate::contract::{Contract, Place};
use crate::model::{Blobs, Change, ChangeSet, FORMAT, Facts, Node, Violation, ViolationReason};
use crate::profile::Profiles;
use crate::receipt::{Receipt, change_rows};
use crate::run::record::{Record, StoredLane};
use crate::seal;
use crate::store::{Run, Store, WorkFolder};
use crate::survey::{Scratch, Survey, System, Zones};
use anyhow::{Error, Result};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::mem::discriminant;
use std::path::Path;

pub fn import(
    store: &Store,
    place: &Place,
    bundle: &Path,
    signers: Option<&Path>,
) -> Result<Receipt> {
    let file = File::open(bundle)
        .map_err(|error| Failure::usage(format!("cannot read {}: {error}", shown(bundle))))?;
    let here = Contract {
        root: (&place.root).into(),
        ..Contract::default()
    };
    here.check_state(store.path())?;
    let work = WorkFolder::new(store)?;
    let run = Run::begin(&work, &place.root)?;
    let blobs = run.blobs()?;
    let sent = unpack(file, signers, &blobs).map_err(|error| blame_bundle(error, bundle))?;
    let Unpacked {
        receipt,
        contract,
        changes,
        conflicts,
        signature,
    } = sent;

    let contract = without_grants(contract, here);
    let changes = with_local_modes(&changes, &contract, &blobs)?;
    let (changes, violations) = vet(store, &contract, changes, &blobs)?;
    let mut facts = as_only_lane(receipt, &signature);
    facts.violations.extend(violations);
    facts.changes = change_rows(&changes, &conflicts, &blobs)?;
    let receipt = Receipt::build(run.id(), &contract, &facts);

    let lane = StoredLane {
        receipt: receipt.clone(),
        changes,
        conflicts,
        commits: Vec::new(),
    };
    let record = Record {
        format: FORMAT,
        contract,
        lanes: vec![lane],
    };
    run.publish(store, &record, &record.first_status(1))?;
    run.sync([&record.lanes[0].changes])?;
    Ok(receipt)
}

/// An error in unpacking is the bundle's fault, unless it comes from this machine's disk.
fn blame_bundle(error: Error, bundle: &Path) -> Error {
    let errno = error
        .downcast_ref::<io::Error>()
        .and_then(io::Error::raw_os_error);
    if errno.is_some_and(|errno| errno != libc::EISDIR) {
        return error;
    }
    Failure::usage(format!(
        "{} is refused, and nothing was stored: {error:#}",
        shown(bundle)
    ))
    .into()
}

/// Only what says how to check the changes comes along. Whatever would grant something stays behind.
fn without_grants(sent: Contract, here: Contract) -> Contract {
    Contract {
        goal: sent.goal,
        cwd: sent.cwd,
        scope: sent.scope,
        probes: sent.probes,
        protect: sent.protect,
        probe_writable: sent.probe_writable,
        require_fix: sent.require_fix,
        hold: true,
        attempts: 1,
        race: 1,
        untrusted: true,
        ..here
    }
}

/// The sender's facts, as those of this run's only lane. The sender's own changes mean nothing here.
fn as_only_lane(sent: Receipt, signature: &str) -> Facts {
    let origin = format!(
        "imported, {signature}; as run {} its probes' results were the sender's word",
        sent.run
    );
    let mut facts = sent.into_facts();
    facts.attempts.retain(|attempt| attempt.lane == facts.lane);
    for attempt in &mut facts.attempts {
        attempt.lane = 1;
    }
    facts.earlier_losses.clear();
    facts.user_changes.pre_existing.clear();
    facts.user_changes.concurrent.clear();
    Facts {
        lane: 1,
        applied: None,
        origin: Some(origin),
        ..facts
    }
}

/// Gives the changes this project's own modes, which depend on each machine's umask, and the seal's rules for new ones.
fn with_local_modes(changes: &ChangeSet, contract: &Contract, blobs: &Blobs) -> Result<ChangeSet> {
    let mut project = Tree::open(&contract.root)?;
    let mut adjusted = Vec::new();
    for sent in changes.iter() {
        let mut change = sent.clone();
        if let Some(Node::File { mode, .. } | Node::Folder { mode }) = &mut change.before {
            let real = project
                .stat(&change.path)?
                .filter(|stat| !tree::kind(stat).is_symlink());
            *mode = real.map_or(*mode & 0o777, |stat| stat.st_mode & 0o7777) | 0o400;
        }
        let keeps_kind =
            sent.before.as_ref().map(discriminant) == sent.after.as_ref().map(discriminant);
        let local_mode = change
            .before
            .as_ref()
            .and_then(Node::mode)
            .filter(|_| keeps_kind);
        if let Some(Node::File { mode, .. } | Node::Folder { mode }) = &mut change.after {
            let keeps_mode = sent.before.as_ref().and_then(Node::mode) == Some(*mode);
            let wanted = local_mode.filter(|_| keeps_mode).unwrap_or(*mode);
            *mode = seal::merged_mode(wanted, local_mode, sent.is_folder());
        }
        if let Some(Node::File { mode, blob, .. }) = &change.after {
            rustix::fs::fchmod(blobs.file(*blob)?, tree::mode(*mode))?;
        }
        if change.before != change.after {
            adjusted.push(change);
        }
    }
    Ok(ChangeSet::try_from(adjusted).map_err(Failure::usage)?)
}

/// Applies the seal's rules. No run could have changed scratch, so here that is a violation too.
fn vet(
    store: &Store,
    contract: &Contract,
    changes: ChangeSet,
    blobs: &Blobs,
) -> Result<(ChangeSet, Vec<Violation>)> {
    let profiles = Profiles::load()?;
    let system = System::find(&profiles, &contract.root, store.path())?;
    let unscoped_contract = Contract {
        scope: vec![RelPath::ROOT],
        ..contract.clone()
    };
    let scoped = Survey::take(contract, &profiles, &system)?;
    let unscoped = Survey::take(&unscoped_contract, &profiles, &system)?;

    let mut violations = Vec::new();
    for change in changes.iter() {
        let is_unnamed_product = is_build_product(change, &scoped.zones, blobs)
            && !contract.scope.contains(&change.path);
        if is_scratch(change, &scoped.zones, &unscoped.zones).unwrap_or(is_unnamed_product) {
            violations.push(Violation::new(
                change.path.clone(),
                ViolationReason::ScratchHere,
            ));
        } else if is_too_long(change) {
            violations.push(Violation::new(
                change.path.clone(),
                ViolationReason::ImpossibleName,
            ));
        }
    }
    let refused: BTreeSet<_> = violations
        .iter()
        .map(|violation| violation.path.clone())
        .collect();
    let mut project = Tree::open(&contract.root)?;
    let (accepted, broken_rules) = seal::vet(
        changes.without(&refused),
        &contract.root,
        &scoped.zones,
        &mut project,
    );
    violations.extend(broken_rules);
    Ok((accepted, violations))
}

/// A scope overrides scratch, but the sender's may do so only for ignored paths. `None` for a path in no scratch.
fn is_scratch(change: &Change, scoped: &Zones<'_>, unscoped: &Zones<'_>) -> Option<bool> {
    let is_folder = change.is_folder() || change.was_folder();
    Some(match unscoped.scratch_over(&change.path, is_folder)? {
        // A cache is deleted along with its folder.
        Scratch::Cache => change.after.is_some(),
        Scratch::Named => scoped.scratch_over(&change.path, is_folder).is_some(),
        Scratch::Git | Scratch::Dependency | Scratch::Build => true,
    })
}

fn is_build_product(change: &Change, zones: &Zones<'_>, blobs: &Blobs) -> bool {
    let Some(Node::File { blob, .. }) = &change.after else {
        return false;
    };
    blobs
        .file(*blob)
        .is_ok_and(|file| zones.is_build_product(&file) && !zones.is_tracked(&change.path))
}

fn is_too_long(change: &Change) -> bool {
    const MAX_NAME_BYTES: usize = 255;
    let has_bad_target = match &change.after {
        Some(Node::Link { target }) => {
            !(1..libc::PATH_MAX as usize).contains(&path::bytes(target).len())
        }
        _ => false,
    };
    change.path.name().len() > MAX_NAME_BYTES || has_bad_target
}
