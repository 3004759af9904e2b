//! SSH signatures, as `ssh-keygen -Y sign` makes and `ssh-keygen -Y verify` checks them.

use crate::base::error::Failure;
use crate::base::path::shown;
use crate::base::{file, names};
use anyhow::{Context, Result, bail};
use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};
use std::path::Path;

const NAMESPACE: &str = "escrow";

pub struct Signer(PrivateKey);

impl Signer {
    /// `passphrase` is called only for a key that has one.
    pub fn read(path: &Path, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        let unusable = |error: ssh_key::Error| {
            Failure::usage(format!("cannot sign with {}: {error}", shown(path)))
                .hint("give an Ed25519 or ECDSA P-256 private key in OpenSSH's format")
        };
        let key = PrivateKey::from_openssh(file::read_config(path)?.trim()).map_err(unusable)?;
        let key = if key.is_encrypted() {
            key.decrypt(passphrase()?)
                .map_err(|_| Failure::usage("that is not the key's passphrase"))?
        } else {
            key
        };
        key.sign(NAMESPACE, HashAlg::Sha512, b"")
            .map_err(unusable)?;
        Ok(Self(key))
    }

    pub(super) fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        Ok(self
            .0
            .sign(NAMESPACE, HashAlg::Sha512, message)?
            .to_pem(LineEnding::LF)?
            .into_bytes())
    }
}

/// Checks a receipt's signature, and says what is known of where the receipt came from.
pub fn verify(receipt: &[u8], signature: Option<&[u8]>, signers: Option<&Path>) -> Result<String> {
    let Some(signature) = signature else {
        return if signers.is_some() {
            bail!("it is not signed")
        } else {
            Ok("not signed".into())
        };
    };
    let signature = SshSig::from_pem(signature).context("its signature cannot be read")?;
    let key = PublicKey::from(signature.public_key().clone());
    key.verify(NAMESPACE, receipt, &signature)
        .ok()
        .context("its signature does not match its receipt")?;
    let fingerprint = key.fingerprint(HashAlg::Sha256);
    let Some(signers) = signers else {
        return Ok(format!(
            "signed with a key that nobody vouched for ({fingerprint})"
        ));
    };
    let text = file::read_config(signers)?;
    let principal = text
        .trim_start_matches('\u{feff}')
        .lines()
        .find_map(|line| principal_of(line, &key));
    Ok(format!(
        "signed by {}",
        principal.with_context(|| format!(
            "its key {fingerprint} is not one that {} allows",
            shown(signers)
        ))?
    ))
}

/// The principals of one line of an allowed-signers file, as `ssh-keygen(1)` lays it out, if the line allows `key` now.
fn principal_of<'a>(line: &'a str, key: &PublicKey) -> Option<&'a str> {
    let (principals, rest) = line
        .trim()
        .split_once([' ', '\t'])
        .filter(|(first, _)| !first.starts_with('#'))?;
    let (options, rest) = rest.split_at(rest.find(key.algorithm().as_str())?);
    let listed = PublicKey::from_openssh(
        &rest
            .split_whitespace()
            .take(2)
            .collect::<Vec<_>>()
            .join(" "),
    )
    .ok()?;
    let now = jiff::ZonedDateTime::now();
    let now_as = |stamp: &str| {
        if stamp.ends_with('Z') {
            now.with_time_zone(jiff::tz::TimeZone::UTC)
        } else {
            now.clone()
        }
        .strftime("%Y%m%d%H%M%S")
        .to_string()
    };
    let padded = |stamp: &str| format!("{:0<14}", stamp.trim_end_matches('Z'));
    let lists = |list: &str, negated: bool| {
        list.split(',').any(|one| {
            one.starts_with('!') == negated
                && names::NamePattern::new(one.trim_start_matches('!'))
                    .matches(NAMESPACE.as_bytes())
        })
    };
    // Each option is `name="value"`. One that is not understood, such as cert-authority, allows nothing.
    let parts: Vec<_> = options.trim().split('"').collect();
    let holds = |option: &[&str]| match (
        &option[0].trim_start_matches(',').to_ascii_lowercase()[..],
        option.get(1),
    ) {
        ("", None) => true,
        ("namespaces=", Some(list)) => lists(list, false) && !lists(list, true),
        ("valid-after=", Some(stamp)) => now_as(stamp) >= padded(stamp),
        ("valid-before=", Some(stamp)) => now_as(stamp) <= padded(stamp),
        _ => false,
    };
    (listed.key_data() == key.key_data() && parts.chunks(2).all(holds)).then_some(principals)
}
