//! Works out which hidden paths a command failed for want of.
//!
//! Only the user's own words count, and what the probes printed on the untouched project. Otherwise the agent could ask
//! for a secret through the receipt.

use super::context::RunContext;
use crate::base::path::RelPath;
use crate::model::Facts;
use crate::survey::Mask;
use std::collections::HashSet;

/// A shorter stem is too likely to be an ordinary word of the output.
const MIN_STEM_BYTES: usize = 4;

pub fn needed(context: &RunContext<'_>, facts: &Facts) -> Vec<RelPath> {
    if context.contract.untrusted {
        return Vec::new();
    }
    let mut texts: Vec<&str> = Vec::new();
    for probe in facts
        .probes
        .iter()
        .filter(|probe| !probe.before.passed() && !probe.after.passed())
    {
        texts.extend(probe.argv.iter().map(String::as_str));
        texts.push(&probe.before.tail);
    }
    if facts.agent.exit != Some(0) {
        texts.extend(
            context
                .contract
                .agent_commands()
                .flatten()
                .map(String::as_str),
        );
    }
    let is_separator = |c: char| !c.is_alphanumeric() && !"._-+@~".contains(c);
    let words = texts.iter().flat_map(|text| text.split(is_separator));
    let words: HashSet<&[u8]> = words
        .map(|word| word.trim_end_matches('.').as_bytes())
        .collect();

    let hidden = &context.survey.zones.hidden;
    let can_be_revealed = |mask: &Mask| mask.is_secret() && *mask != Mask::Asked;
    let masked = hidden
        .masks
        .iter()
        .filter(|(_, mask)| can_be_revealed(mask));
    let paths = hidden.ignored.keys().chain(masked.map(|(path, _)| path));
    let mut needed: Vec<_> = paths
        .filter(|path| is_named(path, &words))
        .cloned()
        .collect();
    if words.contains(&b"git"[..]) || words.contains(&b"fatal"[..]) {
        needed.extend(context.repositories.gaps().into_iter().map(|gap| gap.path));
    }
    needed
}

/// A module is imported by the stem of its file's name.
fn is_named(path: &RelPath, words: &HashSet<&[u8]>) -> bool {
    let stem = path
        .name()
        .split(|&byte| byte == b'.')
        .next()
        .unwrap_or_default();
    let is_stem = |word: &&[u8]| word.split(|&byte| byte == b'.').next_back() == Some(stem);
    words.contains(path.name()) || (stem.len() >= MIN_STEM_BYTES && words.iter().any(is_stem))
}
