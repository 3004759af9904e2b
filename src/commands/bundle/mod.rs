//! A run as one tar file, to be reviewed and merged on another machine.
//!
//! The receipt comes first and holds the hash of every other file, so its signature covers them all.

mod import;
mod signature;

pub use import::import;
pub use signature::Signer;

use crate::base::file;
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::model::ChangeSet;
use crate::model::{FORMAT, RunState};
use crate::run::record::Record;
use crate::store::{self, Run};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::io::{Read, Write};

const RECEIPT: &str = "receipt.json";
/// Catches damage to a receipt that is not signed.
const CHECKSUM: &str = "receipt.json.b3";
const SIGNATURE: &str = "receipt.json.sig";
const CONTRACT: &str = "contract.json";
const CHANGES: &str = "changes.json";

#[derive(Serialize, Deserialize)]
struct Changes {
    format: u32,
    changes: ChangeSet,
    conflicts: Vec<RelPath>,
}

#[derive(Serialize, Deserialize)]
struct Terms {
    format: u32,
    contract: Contract,
}

fn file_name(blob: u32) -> String {
    format!("files/{blob}")
}

fn hex(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

pub fn export(
    run: &Run,
    lane: Option<usize>,
    signer: Option<&Signer>,
    out: impl Write,
) -> Result<()> {
    let (record, status) = Record::load(run)?;
    let (lane, blobs) = (record.lane(lane.unwrap_or(status.lane))?, run.blobs()?);
    // A value given with --env may be a secret.
    let contract = Contract {
        env: record.contract.env_names().map(str::to_owned).collect(),
        ..record.contract.clone()
    };
    let contract = store::line(&Terms {
        format: FORMAT,
        contract,
    })?;
    let changes = store::line(&Changes {
        format: FORMAT,
        changes: lane.changes.clone(),
        conflicts: lane.conflicts.clone(),
    })?;

    let state = if status.lane == lane.receipt.lane {
        status.state
    } else {
        RunState::Held
    };
    let mut receipt = lane.receipt.clone().in_state(state);
    receipt.files = lane
        .changes
        .files()
        .map(|(blob, contents)| (file_name(blob), contents.hash.0.to_hex().to_string()))
        .collect();
    receipt.files.extend([
        (CONTRACT.to_owned(), hex(&contract)),
        (CHANGES.to_owned(), hex(&changes)),
    ]);
    let receipt = crate::base::text::json(&receipt)?.into_bytes();
    let signature = signer.map(|signer| signer.sign(&receipt)).transpose()?;

    let mut tar = tar::Builder::new(out);
    let mut add = |name: &str, size: u64, bytes: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o644);
        header.set_mtime(
            run.created()
                .map_or(0, |created| created.as_second() as u64),
        );
        tar.append_data(&mut header, name, bytes)
    };
    let checksum = format!("{}  {RECEIPT}\n", hex(&receipt)).into_bytes();
    for (name, bytes) in [
        (RECEIPT, Some(receipt)),
        (CHECKSUM, Some(checksum)),
        (SIGNATURE, signature),
        (CONTRACT, Some(contract)),
        (CHANGES, Some(changes)),
    ] {
        bytes
            .map(|bytes| add(name, bytes.len() as u64, &mut &bytes[..]))
            .transpose()?;
    }
    for (blob, contents) in lane.changes.files() {
        let mut stored = blobs.file(blob)?;
        ensure!(
            file::hash(&stored)? == contents.hash.0,
            "run {} is damaged: a stored file is not the one recorded",
            run.id()
        );
        add(&file_name(blob), contents.size, &mut stored)?;
    }
    Ok(tar.into_inner()?.flush()?)
}
