//! Advice on the flags that would widen a contract: its scope, its setup, its scratch and what it reveals.

use super::Adviser;
use crate::base::path::RelPath;
use crate::base::text;
use crate::model::{BlockedTarget, Finding, ProbeResult, ProbeStatus};
use std::collections::BTreeSet;

impl Adviser<'_> {
    pub(super) fn wider_scope(&self) -> Option<String> {
        let wanted = self
            .facts
            .blocked
            .iter()
            .filter_map(|write| match write.target {
                BlockedTarget::Existing => Some(write.path.clone()),
                // An editor that is refused its temporary file needs the folder.
                BlockedTarget::New => Some(write.path.parent()),
                _ => None,
            });
        let Some(flags) = self.scope_flags(wanted) else {
            let blocked = self.facts.blocked.iter();
            let guarded = blocked.filter(|write| write.target == BlockedTarget::RunByHost);
            let flags = self.scope_flags(guarded.map(|write| write.path.clone()))?;
            return Some(format!(
                "The agent was refused a write to a file that your tools or CI run unasked: only if the goal calls for that, add `{flags}`."
            ));
        };
        Some(format!(
            "The agent was refused a write: if the fix belongs there, add `{flags}`."
        ))
    }

    pub(super) fn setup(&self) -> Option<String> {
        self.facts.findings.iter().find_map(|finding| match finding {
            Finding::ChangedPackages(change) if is_plain(&change.path) => Some(format!(
                "To probe it on the new packages, use `{} --setup {} --allow-host HOST`, with your registry's host.",
                self.apply,
                text::word(change.reason.as_bytes())
            )),
            Finding::OldOutput(_) => Some(format!("To probe it on a fresh build, use `{} --setup COMMAND`, with the command that builds it.", self.apply)),
            _ => None,
        })
    }

    pub(super) fn more_scratch(&self) -> Option<String> {
        let mut blocked = self.facts.blocked.iter();
        let write = blocked
            .find(|write| write.target == BlockedTarget::Ignored && is_plain(&write.path))?;
        let word = write.path.word_from(self.cwd);
        Some(format!(
            "The agent was refused a write to an ignored file: if that is a build's output, add `--scratch {word}`."
        ))
    }

    pub(super) fn reveal(&self) -> Option<String> {
        const MAX_FLAGS: usize = 3;
        let flags = |paths: &[RelPath]| {
            let plain = paths.iter().filter(|path| is_plain(path)).take(MAX_FLAGS);
            let flags: Vec<_> = plain
                .map(|path| format!("--reveal {}", path.word_from(self.cwd)))
                .collect();
            (!flags.is_empty()).then(|| flags.join(" "))
        };
        let guards = self.facts.guards.as_ref()?;
        if let Some(flags) = flags(&self.facts.needs_reveal) {
            let is_secret = self
                .facts
                .needs_reveal
                .iter()
                .any(|path| guards.masked.contains(path));
            let what = if is_secret {
                "a hidden secret"
            } else {
                "something hidden"
            };
            return Some(format!(
                "What failed names {what}: if it needs that, and the agent may read it, add `{flags}`."
            ));
        }
        let never_passed = |probe: &ProbeResult| {
            probe.before.status == ProbeStatus::Fail && probe.after.status == ProbeStatus::Fail
        };
        let flags =
            flags(&guards.ignored).filter(|_| self.facts.probes.iter().any(never_passed))?;
        Some(format!(
            "Files that git ignores were hidden: if a probe needs one, name it, as in `{flags}`."
        ))
    }

    /// `--scope` with each of the first few `paths` that are not the user's.
    pub(super) fn scope_flags(&self, paths: impl Iterator<Item = RelPath>) -> Option<String> {
        const MAX_FLAGS: usize = 3;
        let paths: BTreeSet<_> = paths
            .filter(|path| !self.users_paths.contains(path) && is_plain(path))
            .collect();
        let flag = |path: &RelPath| format!("--scope {}", path.word_from(self.cwd));
        let flags: Vec<String> = paths.iter().take(MAX_FLAGS).map(flag).collect();
        (!flags.is_empty()).then(|| flags.join(" "))
    }
}

/// The agent chooses these names, and must not get a sentence of its own into the advice.
fn is_plain(path: &RelPath) -> bool {
    let spaces = path.bytes().iter().filter(|&&byte| byte == b' ').count();
    path.bytes().len() < 200 && spaces < 2
}
