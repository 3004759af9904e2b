//! Reads a bundle, and checks that it is whole, unaltered and within the limits.

use super::{
    CHANGES, CHECKSUM, CONTRACT, ChangesFile, ContractFile, RECEIPT, SIGNATURE, hash_hex,
    member_name, signature,
};
use crate::base::path::RelPath;
use crate::base::{file, text, tree};
use crate::contract::Contract;
use crate::model::{Blobs, ChangeBudget, ChangeSet, Contents};
use crate::receipt::Receipt;
use crate::store;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::iter::Peekable;
use std::path::Path;

const MAX_PATHS: usize = 1000;
const MAX_JSON_BYTES: u64 = 128 << 20;
const MAX_ID_BYTES: usize = 16;
const TRUNCATED: &str = "it is truncated, or no tar file";

type Entries<'a> = Peekable<tar::Entries<'a, BufReader<File>>>;

pub struct Unpacked {
    pub receipt: Receipt,
    pub contract: Contract,
    pub changes: ChangeSet,
    pub conflicts: Vec<RelPath>,
    /// What is known of who signed it.
    pub signature: String,
}

/// Puts the bundle's files into `blobs`. With `signers`, it has to be signed by a key in that file.
pub fn unpack(bundle: File, signers: Option<&Path>, blobs: &Blobs) -> Result<Unpacked> {
    let mut archive = tar::Archive::new(BufReader::new(bundle));
    // A bundle has no long names or sparse files, whose headers the reader would otherwise load without limit.
    let mut entries = archive.entries()?.raw(true).peekable();
    let unpacked = read_documents(&mut entries, signers)?;
    check_documents(&unpacked.receipt, &unpacked.contract)?;
    read_files(entries, &unpacked, blobs)?;
    // A whole archive ends with two empty blocks, and the reader has stopped after the first.
    let mut last_block = [1; 512];
    let has_last_block = archive.into_inner().read_exact(&mut last_block).is_ok();
    ensure!(has_last_block && last_block == [0; 512], TRUNCATED);
    Ok(unpacked)
}

fn read_documents(entries: &mut Entries<'_>, signers: Option<&Path>) -> Result<Unpacked> {
    let receipt = read_if_next(entries, RECEIPT)?;
    let checksum = read_if_next(entries, CHECKSUM)?.unwrap_or_default();
    let signature = read_if_next(entries, SIGNATURE)?;
    let contract = read_if_next(entries, CONTRACT)?;
    let changes = read_if_next(entries, CHANGES)?;
    let (Some(receipt), Some(contract), Some(changes)) = (receipt, contract, changes) else {
        bail!("it is truncated, or no bundle of escrow's");
    };
    ensure!(
        checksum.starts_with(hash_hex(&receipt).as_bytes()),
        "its {RECEIPT} was altered"
    );
    let signature = signature::verify(&receipt, signature.as_deref(), signers)?;

    let receipt: Receipt = store::parse(&receipt, Path::new(RECEIPT))?;
    let ContractFile { contract, .. } = parse_listed(&receipt, CONTRACT, &contract)?;
    let ChangesFile {
        changes, conflicts, ..
    } = parse_listed(&receipt, CHANGES, &changes)?;
    Ok(Unpacked {
        receipt,
        contract,
        changes,
        conflicts,
        signature,
    })
}

/// The next entry's contents, if it has this name.
fn read_if_next(entries: &mut Entries<'_>, name: &str) -> Result<Option<Vec<u8>>> {
    let is_other = |entry: &tar::Entry<'_, _>| *entry.path_bytes() != *name.as_bytes();
    let Some(entry) = entries.next_if(|entry| !entry.as_ref().is_ok_and(is_other)) else {
        return Ok(None);
    };
    let entry = entry.map_err(|_| anyhow!(TRUNCATED))?;
    let size = entry.size();
    ensure!(size <= MAX_JSON_BYTES, "its {name} is larger than 128 MiB");
    let bytes = file::head(entry, size)?;
    ensure!(bytes.len() as u64 == size, TRUNCATED);
    Ok(Some(bytes))
}

/// Parses a document whose hash the receipt has to give.
fn parse_listed<T: DeserializeOwned>(receipt: &Receipt, name: &str, bytes: &[u8]) -> Result<T> {
    ensure!(
        receipt.files.get(name) == Some(&hash_hex(bytes)),
        "its {name} was altered"
    );
    Ok(store::parse(bytes, Path::new(name))?)
}

fn check_documents(receipt: &Receipt, contract: &Contract) -> Result<()> {
    let has_plain_id = receipt.run.len() <= MAX_ID_BYTES
        && receipt.run.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ensure!(has_plain_id, "its run's id is malformed");
    let paths = contract.scope.len() + contract.protect.len();
    ensure!(
        paths <= MAX_PATHS,
        "it names more than 1,000 scopes and protected paths"
    );
    ensure!(
        contract.scope.is_sorted() && contract.check_values().is_ok(),
        "its contract is malformed, or past a limit"
    );
    let in_receipt = receipt
        .probes
        .iter()
        .map(|probe| (&probe.argv, probe.expected_exit));
    let in_contract = contract
        .probes
        .iter()
        .map(|probe| (&probe.argv, probe.exit));
    ensure!(
        in_receipt.eq(in_contract),
        "its receipt and its contract name different probes"
    );
    ensure!(
        contract.probes.iter().all(|probe| !probe.argv.is_empty()),
        "its probes are malformed"
    );
    Ok(())
}

fn read_files(entries: Entries<'_>, unpacked: &Unpacked, blobs: &Blobs) -> Result<()> {
    let mut expected = expected_files(&unpacked.changes)?;
    for entry in entries {
        let mut entry = entry.map_err(|_| anyhow!(TRUNCATED))?;
        let name = text::name(&entry.path_bytes());
        let (blob, contents) = expected
            .remove(&name)
            .with_context(|| format!("it holds {name}, which its changes do not name"))?;
        ensure!(
            entry.header().entry_type().is_file() && entry.size() == contents.size,
            "its {name} was altered"
        );
        let mut stored = tree::create_at(blobs.folder(), blob.to_string().as_bytes(), 0o600)?;
        ensure!(
            io::copy(&mut entry, &mut stored)? == contents.size,
            TRUNCATED
        );
        let is_listed = unpacked
            .receipt
            .files
            .get(&name)
            .is_some_and(|hash| *hash == *contents.hash.0.to_hex());
        // This compares more than the hash: the counts of lines and invisible characters are the sender's word too.
        ensure!(
            is_listed && Contents::of(&blobs.file(blob)?)? == *contents,
            "its {name} was altered"
        );
    }
    ensure!(expected.is_empty(), TRUNCATED);
    Ok(())
}

/// The blob and the contents of each file that the bundle has to hold, by its name there.
fn expected_files(changes: &ChangeSet) -> Result<HashMap<String, (u32, &Contents)>> {
    let budget = ChangeBudget::default();
    for change in changes.iter() {
        budget.add_entry(&change.path)?;
    }
    let mut expected = HashMap::new();
    for (blob, contents) in changes.files() {
        budget.add_bytes(contents.size)?;
        let earlier = expected.insert(member_name(blob), (blob, contents));
        ensure!(earlier.is_none(), "two of its changes share a file");
    }
    Ok(expected)
}
