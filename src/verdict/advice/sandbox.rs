//! Advice on what the sandbox kept from a probe or an agent that failed.

use super::Adviser;
use crate::base::text;
use crate::model::{Finding, Obstacle};
use crate::verdict::{Decision, obstacles};

impl Adviser<'_> {
    /// The step that gives a failed probe, or else a failed agent, what the sandbox kept from it.
    pub(super) fn around_obstacles(&self, decision: Decision) -> Option<String> {
        let is_agents_failure = matches!(
            decision,
            Decision::AgentDidNotFinish | Decision::AgentGaveUp
        );
        let is_for_skips = decision == Decision::Doubt
            && self
                .facts
                .findings
                .iter()
                .any(|finding| matches!(finding, Finding::SkippedForSandbox { .. }));
        if !is_agents_failure
            && !is_for_skips
            && !matches!(decision, Decision::ProbeFailed | Decision::ProbeSkipped)
        {
            return None;
        }
        let mut listed = obstacles::listed(self.facts);
        listed
            .retain(|listed| !listed.is_runs_wish && (is_agents_failure || listed.probe.is_some()));
        let mut flags = Vec::new();
        for flag in listed
            .iter()
            .filter_map(|listed| listed.obstacle.flag(self.cwd))
        {
            if !flags.contains(&flag) {
                flags.push(flag);
            }
        }
        if flags.is_empty() {
            return None;
        }
        let step = if is_agents_failure {
            format!("go on with {}", self.go_on_with(&flags.join(" ")))
        } else {
            self.check_again_with(&flags)
        };
        if is_for_skips {
            return Some(format!(
                "to run the skipped tests too, {step}. `{}` merges without them.",
                self.apply
            ));
        }
        let has_secret = listed
            .iter()
            .any(|listed| matches!(listed.obstacle, Obstacle::Secret(_)));
        let condition = if has_secret {
            ", and the agent's code may read a hidden secret"
        } else {
            ""
        };
        Some(format!(
            "the sandbox may be the cause. If what it kept back is needed{condition}, {step}."
        ))
    }

    /// A sentence on the first obstacle that no flag removes.
    pub(super) fn lasting_obstacles(&self) -> Option<String> {
        obstacles::listed(self.facts)
            .into_iter()
            .find_map(|listed| match listed.obstacle {
                Obstacle::Unavailable(_) if !listed.is_runs_wish => Some(format!(
                    "A probe asked for {}: do without it, or leave those tests out. A service that can listen on a TCP port can be reached with --forward.",
                    listed.obstacle
                )),
                Obstacle::Network(host) if !listed.is_runs_wish => {
                    let host = host
                        .as_deref()
                        .map_or("HOST", |host| host.strip_suffix(":443").unwrap_or(host));
                    let flags = [format!(
                        "--setup COMMAND --allow-host {}",
                        text::word(host.as_bytes())
                    )];
                    Some(format!(
                        "Probes have no network: to fetch what one needs beforehand, {}.",
                        self.check_again_with(&flags)
                    ))
                }
                _ => None,
            })
    }
}
