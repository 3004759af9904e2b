//! Chooses the obstacles that a receipt lists, and those that its advice may act on.

use crate::model::{Facts, Obstacle};

pub struct Listed<'a> {
    /// From 1. `None` for the agent.
    pub probe: Option<usize>,
    pub obstacle: &'a Obstacle,
    /// Whether only the run's own code asked for it. No advice comes of that: the agent could ask for anything so.
    pub is_runs_wish: bool,
}

/// None for a run whose agent and probes all did well, with no test skipped for the sandbox's sake.
pub fn listed(facts: &Facts) -> Vec<Listed<'_>> {
    let mut listed = Vec::new();
    for (number, probe) in (1..)
        .zip(&facts.probes)
        .filter(|(_, probe)| !probe.after.is_accepted())
    {
        let before = &probe.before.obstacles;
        // The run's changes get no proxy to say which host they tried.
        let hosts_named_before = before
            .iter()
            .filter(|obstacle| matches!(obstacle, Obstacle::Network(Some(_))));
        for obstacle in &probe.after.obstacles {
            let mut same: Vec<_> = hosts_named_before
                .clone()
                .filter(|_| *obstacle == Obstacle::Network(None))
                .collect();
            if same.is_empty() {
                same.push(obstacle);
            }
            listed.extend(same.into_iter().map(|obstacle| Listed {
                probe: Some(number),
                obstacle,
                is_runs_wish: !before.contains(obstacle),
            }));
        }
    }
    for (number, probe) in (1..).zip(&facts.probes) {
        listed.extend(probe.behind_skips().iter().map(|obstacle| Listed {
            probe: Some(number),
            obstacle,
            is_runs_wish: false,
        }));
    }
    let has_failed =
        facts.agent.exit != Some(0) || facts.probes.iter().any(|probe| !probe.after.is_accepted());
    if has_failed && facts.applied.is_none() {
        listed.extend(facts.agent.obstacles.iter().map(|obstacle| Listed {
            probe: None,
            obstacle,
            is_runs_wish: false,
        }));
    }
    listed
}
