//! Chooses the toolchain profiles that apply to a run.

use super::walk::Note;
use crate::base::names;
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::profile::{Profile, Profiles};
use std::collections::BTreeSet;

/// What may stand before or after a program's name in a shell script.
pub(super) const WORD_SEPARATORS: [char; 6] = [' ', '\n', ';', '&', '|', '('];

/// Those whose files are in the project, those whose programs the contract names, and those that apply to any
/// project on this host.
pub(super) fn in_use<'a>(
    contract: &Contract,
    profiles: &'a Profiles,
    notes: &[(RelPath, Note)],
) -> Vec<&'a Profile> {
    let mut with_files = BTreeSet::new();
    for (_, note) in notes {
        if let Note::Manifest(profile) | Note::Source(profile) = note {
            with_files.insert(&profile.name);
        }
    }
    let programs = possible_programs(contract);
    let is_named = |profile: &Profile| {
        programs
            .iter()
            .any(|name| names::any_matches(&profile.programs, name.as_bytes()))
    };
    let is_installed =
        |profile: &Profile| profile.paths(&profile.if_exists).any(|path| path.exists());
    profiles
        .all()
        .filter(|profile| {
            profile.always
                || with_files.contains(&profile.name)
                || is_named(profile)
                || is_installed(profile)
        })
        .collect()
}

/// Any word of a command may be a program, as in `sh -c "cargo test"` and `timeout 60 pytest`.
fn possible_programs(contract: &Contract) -> BTreeSet<&str> {
    let commands = contract.trusted_commands().chain(contract.agent_commands());
    commands
        .flatten()
        .flat_map(|argument| argument.split(WORD_SEPARATORS))
        .filter_map(|word| word.rsplit('/').next())
        .collect()
}
