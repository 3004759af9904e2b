//! Takes away pid 1's privileges, and with them those of everything that it starts.

use super::mount::open_entry;
use crate::base::path::AnyPath;
use crate::base::tree;
use crate::model::Identity;
use crate::sandbox::fault::{During, Fault, SetupStep};
use anyhow::{anyhow, bail};
use caps::CapSet;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, LandlockStatus, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
};
use nix::sys::prctl;
use nix::unistd::{self, Gid, Uid};
use rustix::fs::{self, Mode, OFlags};
use std::io;

/// Before this, no file can be renamed or linked into another folder.
const OLDEST_ABI: ABI = ABI::V2;
const NEWEST_ABI: ABI = ABI::V9;

/// No program that is executed from here on can gain a capability. Pid 1 keeps its own, to build the root.
pub fn empty_bounding_set() -> Result<(), Fault> {
    clear_capabilities(CapSet::Bounding).during(SetupStep::Privileges)
}

pub fn drop_privileges(identity: Identity) -> Result<(), Fault> {
    become_user(identity).during(SetupStep::Privileges)?;
    // The ambient set goes with the inheritable one, and the effective set with the permitted one.
    clear_capabilities(CapSet::Inheritable).during(SetupStep::Privileges)?;
    clear_capabilities(CapSet::Permitted).during(SetupStep::Privileges)?;
    prctl::set_no_new_privs().during(SetupStep::Privileges)?;
    // The command has the same user. Only this keeps it out of pid 1's memory and descriptors.
    prctl::set_dumpable(false).during(SetupStep::Privileges)
}

fn clear_capabilities(set: CapSet) -> io::Result<()> {
    caps::clear(None, set).map_err(io::Error::other)
}

fn become_user(identity: Identity) -> nix::Result<()> {
    if identity.privileged {
        // This is refused where root's own namespace forbids it, and then root's groups are not the host's.
        _ = unistd::setgroups(&[]);
    }
    let gid = Gid::from_raw(identity.gid);
    unistd::setresgid(gid, gid, gid)?;
    let uid = Uid::from_raw(identity.uid);
    unistd::setresuid(uid, uid, uid)
}

/// Denies every write that is not at or below one of `writable`, and returns the kernel's Landlock ABI.
///
/// Reads are left to the mounts: what may not be read is not there.
pub fn restrict_writes(writable: &[AnyPath]) -> Result<u32, Fault> {
    enforce_landlock(writable)
        .map_err(io::Error::other)
        .during(SetupStep::Landlock)
}

fn enforce_landlock(writable: &[AnyPath]) -> anyhow::Result<u32> {
    let write_access = AccessFs::from_write(NEWEST_ABI);
    let required = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(OLDEST_ABI))
        .map_err(|_| anyhow!("this kernel does not offer Landlock ABI 2 or later"))?;
    let mut rules = required
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(write_access)?
        .scope(Scope::from_all(NEWEST_ABI))?
        .create()?;
    let root = fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    for path in writable {
        // A grant on a layer would not apply to the merged view, so these are opened after mounting.
        let Some(entry) = tree::found(open_entry(&root, path))? else {
            continue;
        };
        let mut access = write_access;
        if !tree::kind(&fs::fstat(&entry)?).is_dir() {
            access &= AccessFs::from_file(NEWEST_ABI);
        }
        rules = rules.add_rule(PathBeneath::new(entry, access))?;
    }
    let status = rules.restrict_self()?;
    match status.landlock {
        LandlockStatus::Available {
            effective_abi,
            kernel_abi,
        } if status.ruleset != RulesetStatus::NotEnforced => {
            Ok(kernel_abi.map_or(effective_abi as u32, |abi| abi as u32))
        }
        _ => bail!("the kernel did not enforce the rules"),
    }
}
