//! SSH signatures, as `ssh-keygen -Y sign` makes and `ssh-keygen -Y verify` checks them.

use super::allowed_signers;
use crate::base::error::Failure;
use crate::base::file;
use crate::base::path::shown;
use anyhow::{Context, Result, bail, ensure};
use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};
use std::path::Path;

/// It is signed along with the message, so that a signature made for another purpose does not count here.
pub(super) const NAMESPACE: &str = "escrow";

pub struct Signer(PrivateKey);

impl Signer {
    /// `passphrase` is called only for a key that has one.
    pub fn read(path: &Path, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        let unusable = |error: ssh_key::Error| {
            Failure::usage(format!("cannot sign with {}: {error}", shown(path)))
                .hint("give an Ed25519 or ECDSA P-256 private key in OpenSSH's format")
        };
        let text = file::read_config(path)?;
        let mut key = PrivateKey::from_openssh(text.trim()).map_err(unusable)?;
        if key.is_encrypted() {
            key = key
                .decrypt(passphrase()?)
                .map_err(|_| Failure::usage("that is not the key's passphrase"))?;
        }
        // A key of an unsupported kind can be read, and fails only when it signs.
        key.sign(NAMESPACE, HashAlg::Sha512, b"")
            .map_err(unusable)?;
        Ok(Self(key))
    }

    pub(super) fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let signature = self.0.sign(NAMESPACE, HashAlg::Sha512, message)?;
        Ok(signature.to_pem(LineEnding::LF)?.into_bytes())
    }
}

/// Checks a receipt's signature, and says what is known of where the receipt came from.
///
/// With `signers`, an allowed-signers file, the receipt must be signed by a key that the file allows.
pub fn verify(receipt: &[u8], signature: Option<&[u8]>, signers: Option<&Path>) -> Result<String> {
    let Some(signature) = signature else {
        ensure!(signers.is_none(), "it is not signed");
        return Ok("not signed".into());
    };
    let signature = SshSig::from_pem(signature).context("its signature cannot be read")?;
    let key = PublicKey::from(signature.public_key().clone());
    if key.verify(NAMESPACE, receipt, &signature).is_err() {
        bail!("its signature does not match its receipt");
    }

    let fingerprint = key.fingerprint(HashAlg::Sha256);
    let Some(signers) = signers else {
        return Ok(format!(
            "signed with a key that nobody vouched for ({fingerprint})"
        ));
    };
    let text = file::read_config(signers)?;
    let now = jiff::ZonedDateTime::now();
    let Some(principals) = allowed_signers::find(&text, &key, &now) else {
        let signers = shown(signers);
        bail!("its key {fingerprint} is not one that {signers} allows");
    };
    Ok(format!("signed by {principals}"))
}
