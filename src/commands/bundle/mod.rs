//! A run as one tar file, to be reviewed and merged on another machine.
//!
//! The receipt comes first and holds the hash of every other file, so its signature covers them all.

mod allowed_signers;
mod export;
mod import;
mod signature;
mod unpack;

pub use export::export;
pub use import::import;
pub use signature::Signer;

use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::model::ChangeSet;
use serde::{Deserialize, Serialize};

const RECEIPT: &str = "receipt.json";
/// Catches damage to a receipt that is not signed.
const CHECKSUM: &str = "receipt.json.b3";
const SIGNATURE: &str = "receipt.json.sig";
const CONTRACT: &str = "contract.json";
const CHANGES: &str = "changes.json";

/// What `changes.json` holds.
#[derive(Serialize, Deserialize)]
struct ChangesFile {
    format: u32,
    changes: ChangeSet,
    conflicts: Vec<RelPath>,
}

/// What `contract.json` holds.
#[derive(Serialize, Deserialize)]
struct ContractFile {
    format: u32,
    contract: Contract,
}

/// The name that a stored file has in the bundle.
fn member_name(blob: u32) -> String {
    format!("files/{blob}")
}

/// The BLAKE3 hash of `bytes`, as the receipt lists it.
fn hash_hex(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}
