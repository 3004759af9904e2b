//! Takes away pid 1's privileges, and with them those of everything that it starts.

use super::mounts::handle;
use super::wire::{During, Fault, Step};
use crate::base::path::AnyPath;
use crate::base::tree;
use crate::model::Identity;
use caps::CapSet;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, LandlockStatus, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
};
use nix::unistd::{Gid, Uid};
use rustix::fs::{self, Mode, OFlags};
use std::io;

/// No program that is executed from here on can gain a capability. Pid 1 keeps its own.
pub fn empty_bounding_set() -> Result<(), Fault> {
    // The kernel may know capabilities that no library has a name for yet. It refuses the first number past them.
    for capability in (0..64).map(|bit| rustix::thread::CapabilitySet::from_bits_retain(1 << bit)) {
        match rustix::thread::remove_capability_from_bounding_set(capability) {
            Err(rustix::io::Errno::INVAL) => break,
            dropped => dropped.during(Step::Privileges)?,
        }
    }
    Ok(())
}

pub fn drop_privileges(identity: Identity) -> Result<(), Fault> {
    let drop_all = || {
        if identity.privileged {
            // This is refused where root's own namespace forbids it, and then root's groups are not the host's.
            _ = nix::unistd::setgroups(&[]);
        }
        let (uid, gid) = (Uid::from_raw(identity.uid), Gid::from_raw(identity.gid));
        nix::unistd::setresgid(gid, gid, gid)?;
        nix::unistd::setresuid(uid, uid, uid)?;
        // The ambient set goes with the inheritable one, and the effective set with the permitted one.
        [CapSet::Inheritable, CapSet::Permitted]
            .into_iter()
            .try_for_each(|set| caps::clear(None, set))
            .map_err(io::Error::other)?;
        nix::sys::prctl::set_no_new_privs()?;
        // The command shares this user. Only this keeps it out of pid 1's memory and descriptors.
        io::Result::Ok(nix::sys::prctl::set_dumpable(false)?)
    };
    drop_all().during(Step::Privileges)
}

/// Denies every write that is not at or below one of `writable`, and returns the kernel's Landlock ABI.
///
/// Reads are left to the mounts: what may not be read is not there.
pub fn restrict_writes(writable: &[AnyPath]) -> Result<u32, Fault> {
    const NEWEST: ABI = ABI::V9;
    let handled = AccessFs::from_write(NEWEST);
    let restrict = || -> anyhow::Result<u32> {
        // Before ABI 2, no file can be renamed or linked into another folder.
        let mut rules = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))
            .map_err(|_| anyhow::anyhow!("this kernel does not offer Landlock ABI 2 or later"))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(handled)?
            .scope(Scope::from_all(NEWEST))?
            .create()?;
        let root = fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        for path in writable {
            // A grant on a layer would not apply to the merged view, so these are opened after mounting.
            let Some(entry) = tree::found(handle(&root, path))? else {
                continue;
            };
            let mut access = handled;
            if !tree::kind(&fs::fstat(&entry)?).is_dir() {
                access &= AccessFs::from_file(NEWEST);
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
            _ => anyhow::bail!("the kernel did not enforce the rules"),
        }
    };
    restrict().map_err(io::Error::other).during(Step::Landlock)
}
