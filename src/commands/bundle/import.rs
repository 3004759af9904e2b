//! Checks a bundle and stores it as a held run. A bundle is as hostile as an upper layer.

use super::{
    CHANGES, CHECKSUM, CONTRACT, Changes, RECEIPT, SIGNATURE, Terms, file_name, hex, signature,
};
use crate::base::error::Failure;
use crate::base::path::{self, RelPath, shown};
use crate::base::text;
use crate::base::tree::{self, Tree};
use crate::contract::{Contract, Place};
use crate::model::{Blobs, Change, ChangeBudget, ChangeSet, Contents, Node, PathNote};
use crate::model::{FORMAT, RunState};
use crate::profile::Profiles;
use crate::receipt::Receipt;
use crate::run::record::{Record, StoredLane};
use crate::seal;
use crate::store::{self, Run, Store, WorkFolder};
use crate::survey::{Scratch, Survey, System};
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

const MAX_PATHS: usize = 1000;
const MAX_JSON_BYTES: u64 = 128 << 20;

struct Unpacked {
    receipt: Receipt,
    contract: Contract,
    changes: Changes,
    origin: String,
}

pub fn import(
    store: &Store,
    place: &Place,
    bundle: &Path,
    signers: Option<&Path>,
) -> Result<Receipt> {
    let file = File::open(bundle)
        .map_err(|error| Failure::usage(format!("cannot read {}: {error}", shown(bundle))))?;
    Contract {
        root: (&place.root).into(),
        ..Contract::default()
    }
    .check_state(store.path())?;
    let work = WorkFolder::new(store)?;
    let run = Run::begin(&work, &place.root)?;
    let blobs = run.blobs()?;
    let Unpacked {
        receipt: theirs,
        contract,
        changes,
        origin,
    } = unpack(file, signers, &blobs).map_err(|error| {
        let is_local = error.downcast_ref::<io::Error>().is_some_and(|error| {
            error
                .raw_os_error()
                .is_some_and(|errno| errno != libc::EISDIR)
        });
        if is_local {
            error
        } else {
            Failure::usage(format!(
                "{} is refused, and nothing was stored: {error:#}",
                shown(bundle)
            ))
            .into()
        }
    })?;

    // Only what to check comes along. Whatever would grant something stays behind.
    let Contract {
        goal,
        cwd,
        scope,
        probes,
        protect,
        probe_writable,
        ..
    } = contract;
    let root = (&place.root).into();
    let contract = Contract {
        goal,
        root,
        cwd,
        scope,
        probes,
        protect,
        probe_writable,
        hold: true,
        attempts: 1,
        race: 1,
        untrusted: true,
        ..Contract::default()
    };
    let (accepted, violations) = vet(
        store,
        &contract,
        rebase(changes.changes, &contract, &blobs)?,
        &blobs,
    )?;

    let origin = format!(
        "imported, {origin}; as run {} its probes' results were the sender's word",
        theirs.run
    );
    let mut receipt = Receipt {
        run: run.id().to_owned(),
        goal: contract.goal.clone(),
        root: contract.root.clone(),
        cwd: contract.cwd.clone(),
        scope: contract.scope.clone(),
        lane: 1,
        applied: None,
        origin: Some(origin),
        files: Default::default(),
        pre_existing: Vec::new(),
        concurrent: Vec::new(),
        ..theirs
    };
    // Advice must not come from the sender either.
    receipt
        .probes
        .iter_mut()
        .for_each(|probe| probe.needs_read = None);
    // A bundle holds one lane of a race, which is the only lane here.
    receipt
        .attempts
        .retain(|attempt| attempt.lane == theirs.lane);
    receipt
        .attempts
        .iter_mut()
        .for_each(|attempt| attempt.lane = 1);
    receipt.violations.extend(violations);
    receipt.describe(&accepted, &changes.conflicts, &blobs)?;
    receipt.conclude();
    receipt.settle(RunState::Held);
    let record = Record {
        format: FORMAT,
        contract,
        lanes: vec![StoredLane {
            receipt: receipt.clone(),
            changes: accepted,
            conflicts: changes.conflicts,
        }],
    };
    run.publish(store, &record, &record.first_status(1))?;
    run.sync([&record.lanes[0].changes])?;
    Ok(receipt)
}

fn unpack(file: File, signers: Option<&Path>, blobs: &Blobs) -> Result<Unpacked> {
    const CUT: &str = "it is truncated, or no tar file";
    let mut archive = tar::Archive::new(BufReader::new(file));
    // Raw entries: a bundle has no long names or sparse files, whose headers would be read without limit.
    let mut entries = archive
        .entries()?
        .raw(true)
        .map(|entry| entry.ok().context(CUT))
        .peekable();
    let mut document = |name: &str| {
        let is_it = |entry: &Result<tar::Entry<_>>| {
            entry
                .as_ref()
                .map_or(true, |entry| *entry.path_bytes() == *name.as_bytes())
        };
        let Some(entry) = entries.next_if(is_it).transpose()? else {
            return Ok(None);
        };
        let size = entry.size();
        ensure!(size <= MAX_JSON_BYTES, "its {name} is larger than 128 MiB");
        let bytes = crate::base::file::head(entry, size)?;
        ensure!(bytes.len() as u64 == size, CUT);
        Ok(Some(bytes))
    };
    let (receipt, checksum, signed, contract, changes) = (
        document(RECEIPT)?,
        document(CHECKSUM)?,
        document(SIGNATURE)?,
        document(CONTRACT)?,
        document(CHANGES)?,
    );
    let (receipt, contract, changes) = receipt
        .zip(contract)
        .zip(changes)
        .map(|((a, b), c)| (a, b, c))
        .context("it is truncated, or no bundle of escrow's")?;
    ensure!(
        checksum.is_some_and(|checksum| checksum.starts_with(hex(&receipt).as_bytes())),
        "its {RECEIPT} was altered"
    );
    let origin = signature::verify(&receipt, signed.as_deref(), signers)?;

    let receipt: Receipt = store::parse(&receipt, Path::new(RECEIPT))?;
    for (name, bytes) in [(CONTRACT, &contract), (CHANGES, &changes)] {
        ensure!(
            receipt.files.get(name) == Some(&hex(bytes)),
            "its {name} was altered"
        );
    }
    let (Terms { contract, .. }, changes): (_, Changes) = (
        store::parse(&contract, Path::new(CONTRACT))?,
        store::parse(&changes, Path::new(CHANGES))?,
    );
    ensure!(
        receipt.run.len() <= 16 && receipt.run.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        "its run's id is malformed"
    );
    ensure!(
        contract.scope.len() + contract.protect.len() <= MAX_PATHS,
        "it names more than 1,000 scopes and protected paths"
    );
    ensure!(
        contract.scope.is_sorted() && contract.check_values().is_ok(),
        "its contract is malformed, or past a limit"
    );
    let claimed = receipt
        .probes
        .iter()
        .map(|probe| (&probe.argv, probe.expected_exit));
    ensure!(
        claimed.eq(contract
            .probes
            .iter()
            .map(|probe| (&probe.argv, probe.exit))),
        "its receipt and its contract name different probes"
    );
    ensure!(
        contract.probes.iter().all(|probe| !probe.argv.is_empty()),
        "its probes are malformed"
    );

    let (budget, mut expected) = (ChangeBudget::default(), HashMap::new());
    changes
        .changes
        .iter()
        .try_for_each(|change| budget.add_entry(&change.path))?;
    for (blob, contents) in changes.changes.files() {
        budget.add_bytes(contents.size)?;
        ensure!(
            expected
                .insert(file_name(blob).into_bytes(), (blob, contents))
                .is_none(),
            "two of its changes share a file"
        );
    }
    for entry in entries {
        let mut entry = entry?;
        let name = text::name(&entry.path_bytes());
        let (blob, contents) = expected
            .remove(&*entry.path_bytes())
            .with_context(|| format!("it holds {name}, which its changes do not name"))?;
        ensure!(
            entry.header().entry_type().is_file() && entry.size() == contents.size,
            "its {name} was altered"
        );
        let copied = io::copy(
            &mut entry,
            &mut tree::create_at(blobs.folder(), blob.to_string().as_bytes(), 0o600)?,
        )?;
        ensure!(copied == contents.size, CUT);
        // Not only the hash: the count of invisible characters, too, is the sender's word until now.
        let is_listed = receipt
            .files
            .get(&name)
            .is_some_and(|hash| *hash == *contents.hash.0.to_hex());
        ensure!(
            is_listed && Contents::of(&blobs.file(blob)?)? == *contents,
            "its {name} was altered"
        );
    }
    // A whole archive ends with two empty blocks, and the reader stops at the first.
    let mut end = [1; 512];
    ensure!(
        expected.is_empty() && archive.into_inner().read_exact(&mut end).is_ok() && end == [0; 512],
        CUT
    );
    Ok(Unpacked {
        receipt,
        contract,
        changes,
        origin,
    })
}

/// Gives the changes this project's own modes, which depend on each machine's umask, and the seal's rules for new ones.
fn rebase(changes: ChangeSet, contract: &Contract, blobs: &Blobs) -> Result<ChangeSet> {
    let (mut project, mut rebased) = (Tree::open(&contract.root)?, Vec::new());
    for Change {
        path,
        mut before,
        mut after,
    } in changes.iter().cloned()
    {
        let (sent, mut local) = (before.as_ref().and_then(Node::mode), None);
        if let Some(Node::File { mode, .. } | Node::Folder { mode }) = &mut before {
            let real = project
                .stat(&path)?
                .filter(|stat| !tree::kind(stat).is_symlink());
            *mode = real.map_or(*mode & 0o777, |stat| stat.st_mode & 0o7777) | 0o400;
            local = Some(*mode);
        }
        let is_same_kind = before.as_ref().map(std::mem::discriminant)
            == after.as_ref().map(std::mem::discriminant);
        let is_folder = after.as_ref().is_some_and(Node::is_folder);
        if let Some(Node::File { mode, .. } | Node::Folder { mode }) = &mut after {
            let local = local.filter(|_| is_same_kind);
            *mode = seal::merged_mode(
                local.filter(|_| sent == Some(*mode)).unwrap_or(*mode),
                local,
                is_folder,
            );
        }
        if let Some(Node::File { mode, blob, .. }) = &after {
            rustix::fs::fchmod(blobs.file(*blob)?, tree::mode(*mode))?;
        }
        rebased.extend((before != after).then_some(Change {
            path,
            before,
            after,
        }));
    }
    rebased
        .try_into()
        .map_err(|cause: String| Failure::usage(cause).into())
}

/// The seal's rules. No run could have changed scratch, so here that is a violation too.
fn vet(
    store: &Store,
    contract: &Contract,
    changes: ChangeSet,
    blobs: &Blobs,
) -> Result<(ChangeSet, Vec<PathNote>)> {
    let profiles = Profiles::load()?;
    let system = System::find(&profiles, &contract.root, store.path())?;
    // A scope overrides scratch, and the sender's may do so only for ignored paths.
    let whole = Contract {
        scope: vec![RelPath::ROOT],
        ..contract.clone()
    };
    let (own, plain) = (
        Survey::take(contract, &profiles, &system)?,
        Survey::take(&whole, &profiles, &system)?,
    );
    let is_scratch = |change: &&Change| {
        let (path, is_folder) = (&change.path, change.is_folder() || change.was_folder());
        let is_product = || match &change.after {
            Some(Node::File { blob, .. }) => blobs
                .file(*blob)
                .is_ok_and(|file| own.zones.is_build_product(&file)),
            _ => false,
        };
        match plain.zones.scratch_over(path, is_folder) {
            // A cache goes with its folder.
            Some(Scratch::Cache) => change.after.is_some(),
            Some(Scratch::Named) => own.zones.scratch_over(path, is_folder).is_some(),
            Some(_) => true,
            None => is_product() && !contract.scope.contains(path),
        }
    };
    let is_too_long = |change: &&Change| {
        change.path.name().len() > 255
            || matches!(&change.after, Some(Node::Link { target }) if !(1..4096).contains(&path::bytes(target).len()))
    };
    let mut violations: Vec<_> = changes
        .iter()
        .filter(is_scratch)
        .map(|change| PathNote::new(change.path.clone(), "it is scratch in this project"))
        .collect();
    violations.extend(
        changes
            .iter()
            .filter(is_too_long)
            .map(|change| PathNote::new(change.path.clone(), "no filesystem could hold it")),
    );
    let dropped: BTreeSet<_> = violations.iter().map(|flag| flag.path.clone()).collect();
    let (accepted, more) = seal::vet(
        changes.without(&dropped),
        &contract.root,
        &own.zones,
        &mut Tree::open(&contract.root)?,
    );
    violations.extend(more);
    Ok((accepted, violations))
}
