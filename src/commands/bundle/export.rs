//! Writes a stored run as a bundle.

use super::{
    CHANGES, CHECKSUM, CONTRACT, ChangesFile, ContractFile, RECEIPT, SIGNATURE, Signer, hash_hex,
    member_name,
};
use crate::base::error::Failure;
use crate::base::path::shown;
use crate::base::{file, text};
use crate::contract::{Contract, Session};
use crate::model::{FORMAT, RunState};
use crate::run::record::{Record, StoredLane};
use crate::store::{self, HistoryLine, Run};
use anyhow::{Context, Result, bail, ensure};
use std::fs::Permissions;
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// That of any new file, before the umask.
const BUNDLE_MODE: u32 = 0o666;
const MEMBER_MODE: u32 = 0o644;

/// Writes one lane of `run` to the file `output`, which appears whole or not at all.
pub fn export(
    run: &Run,
    lane: Option<usize>,
    signer: Option<&Signer>,
    output: &Path,
) -> Result<()> {
    // The final rename would replace a device such as /dev/stdout.
    if output.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        let message = format!("--output {} is not a regular file", shown(output));
        bail!(Failure::usage(message));
    }
    let cannot_write = || format!("cannot write {}", shown(output));
    // The parent of a bare name is the empty path, which the dot turns into the current folder.
    let folder = output.parent().unwrap_or(Path::new(".")).join(".");
    let mut temporary = tempfile::Builder::new()
        .permissions(Permissions::from_mode(BUNDLE_MODE))
        .tempfile_in(folder)
        .with_context(cannot_write)?;
    write_tar(run, lane, signer, BufWriter::new(&mut temporary))?;
    temporary.persist(output).with_context(cannot_write)?;
    Ok(())
}

fn write_tar(
    run: &Run,
    lane: Option<usize>,
    signer: Option<&Signer>,
    out: impl Write,
) -> Result<()> {
    let (record, status) = Record::load(run)?;
    let lane = record.lane(lane.unwrap_or(status.lane))?;
    lane.check_shareable()?;
    let blobs = run.blobs()?;

    let mut tar = tar::Builder::new(out);
    for (name, bytes) in documents(&record.contract, lane, &status, signer)? {
        tar.append_data(&mut header(run, bytes.len() as u64), name, &bytes[..])?;
    }
    for (blob, contents) in lane.changes.files() {
        let stored = blobs.file(blob)?;
        ensure!(
            file::hash(&stored)? == contents.hash.0,
            "run {} is damaged: a stored file is not the one recorded",
            run.id()
        );
        tar.append_data(&mut header(run, contents.size), member_name(blob), stored)?;
    }
    tar.into_inner()?.flush()?;
    Ok(())
}

fn header(run: &Run, size: u64) -> tar::Header {
    let created = run.created().unwrap_or_default();
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(MEMBER_MODE);
    header.set_mtime(created.as_second() as u64);
    header
}

/// The names and bytes of all that comes before the stored files, in order.
fn documents(
    contract: &Contract,
    lane: &StoredLane,
    status: &HistoryLine,
    signer: Option<&Signer>,
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let contract = store::line(&ContractFile {
        format: FORMAT,
        contract: without_variable_values(contract),
    })?;
    let changes = store::line(&ChangesFile {
        format: FORMAT,
        changes: lane.changes.clone(),
        conflicts: lane.conflicts.clone(),
    })?;
    let receipt = receipt_with_hashes(lane, status, &contract, &changes)?;
    let checksum = format!("{}  {RECEIPT}\n", hash_hex(&receipt)).into_bytes();
    let signature = signer.map(|signer| signer.sign(&receipt)).transpose()?;

    let mut documents = vec![(RECEIPT, receipt), (CHECKSUM, checksum)];
    if let Some(signature) = signature {
        documents.push((SIGNATURE, signature));
    }
    documents.push((CONTRACT, contract));
    documents.push((CHANGES, changes));
    Ok(documents)
}

/// A value given with `--env` may be a secret.
fn without_variable_values(contract: &Contract) -> Contract {
    Contract {
        // A prompt is part of the conversation, which no bundle holds.
        session: Session::default(),
        env: contract.env_names().map(str::to_owned).collect(),
        ..contract.clone()
    }
}

fn receipt_with_hashes(
    lane: &StoredLane,
    status: &HistoryLine,
    contract: &[u8],
    changes: &[u8],
) -> Result<Vec<u8>> {
    // The run's state is that of one lane. No other lane is in the project.
    let state = if status.lane == lane.receipt.lane {
        status.state
    } else {
        RunState::Held
    };
    let mut receipt = lane.receipt.clone().in_state(state);
    receipt.files = lane
        .changes
        .files()
        .map(|(blob, contents)| (member_name(blob), contents.hash.0.to_hex().to_string()))
        .collect();
    receipt
        .files
        .insert(CONTRACT.to_owned(), hash_hex(contract));
    receipt.files.insert(CHANGES.to_owned(), hash_hex(changes));
    Ok(text::json(&receipt)?.into_bytes())
}
