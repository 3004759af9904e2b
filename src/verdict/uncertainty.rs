//! What a reader of the receipt should know, although it does not change the verdict. Each line stands only when true.

use crate::base::stop::Reason;
use crate::base::text::{self, few};
use crate::model::{
    AgentOutcome, AgentStop, ChangeRow, Facts, Guards, Planted, ProbeResult, ProbeStatus,
    TestResult, TestStatus,
};
use std::collections::BTreeMap;

/// How many items a line names before it says "and more".
const MAX_NAMED: usize = 3;

pub fn uncertainty(facts: &Facts) -> Vec<String> {
    let mut lines = skipped_probes(facts);
    lines.extend(about_probes(facts));
    // A bundle's probes have not run here yet.
    let has_own_results = facts.origin.is_none() || facts.applied.is_some();
    for (number, probe) in (1..).zip(&facts.probes).filter(|_| has_own_results) {
        lines.extend(
            about_tests(probe)
                .into_iter()
                .map(|line| format!("probe {number}: {line}")),
        );
    }
    lines.extend(about_agent(&facts.agent));
    if facts.network.uncounted_answers > 0 {
        let answers = text::count(facts.network.uncounted_answers as usize, "answer");
        lines.push(format!(
            "{answers} of the model came with no count of tokens, so the total is too low"
        ));
    }
    lines.extend(about_changes(facts));
    if facts.user_changes.pre_existing_is_unknown {
        lines.push("git status failed, so your uncommitted changes are unknown".into());
    }
    if let Some(guards) = &facts.guards {
        lines.extend(about_guards(guards));
    }
    lines
}

/// One line for each reason.
fn skipped_probes(facts: &Facts) -> Vec<String> {
    let mut by_reason = BTreeMap::<String, Vec<String>>::new();
    for probe in &facts.probes {
        if probe.after.status == ProbeStatus::Skipped
            && let Some(reason) = &probe.after.reason
        {
            let command = format!("`{}`", text::command(&probe.argv));
            by_reason
                .entry(reason.to_string())
                .or_default()
                .push(command);
        }
    }
    let describe =
        |(reason, commands)| format!("SKIPPED {}: {reason}", few::<String>(commands, MAX_NAMED));
    by_reason.into_iter().map(describe).collect()
}

fn about_probes(facts: &Facts) -> Vec<String> {
    let mut lines = Vec::new();
    let all_pass = facts.are_probes_accepted();
    let has_old_failures = facts
        .probes
        .iter()
        .any(|probe| probe.after.is_tolerated && probe.of_run.is_none());
    if all_pass && has_old_failures {
        lines.push(
            "tests that failed before the run still fail, as --no-new-failures allows".into(),
        );
    } else if all_pass && !facts.any_went_fail_to_pass() {
        lines.push("no probe failed before the run, so they show that nothing broke, not that the goal was met".into());
    } else if all_pass && (facts.changes.is_empty() || facts.passes_without_run) {
        lines.push("the probes pass now, but not because of this run".into());
    }
    let changed_meanwhile = facts.user_changes.during_probes.len();
    if changed_meanwhile > 0 {
        lines.push(format!(
            "others changed {} while the probes ran",
            text::count(changed_meanwhile, "file")
        ));
    }
    let tries = facts
        .attempts
        .iter()
        .filter(|attempt| attempt.probed)
        .count();
    if all_pass && tries > 1 {
        lines.push(format!(
            "{tries} attempts saw the probes, and more tries make a lucky pass likelier"
        ));
    }
    if facts.allow_test_changes && !facts.test_changes.is_empty() {
        let tests = few(&facts.test_changes, MAX_NAMED);
        lines.push(format!(
            "--allow-test-changes let the run change its own tests: {tests}"
        ));
    }
    lines
}

fn about_tests(probe: &ProbeResult) -> Vec<String> {
    let mut lines = Vec::new();
    let ProbeResult {
        after,
        confirmation,
        ..
    } = probe;
    let is_runner = probe.names_runner || after.count().is_some();
    if let Some(cause) = after
        .tests
        .unreadable
        .as_ref()
        .filter(|_| !after.is_accepted())
    {
        lines.push(format!("its tests could not be read: {cause}"));
    } else if is_runner && after.is_accepted() && after.tests.is_empty() {
        lines.push("its tests could not be read one by one".to_owned());
    }
    if !probe.unchecked_programs.is_empty() {
        let programs = few(&probe.unchecked_programs, MAX_NAMED);
        lines.push(format!(
            "escrow cannot tell whether this leads to the same program as outside: {programs}"
        ));
    }
    if !after.is_accepted() {
        return lines;
    }
    let skipped: Vec<_> = after
        .tests
        .by_id
        .iter()
        .filter(|(_, result)| result.status == TestStatus::Skipped)
        .collect();
    let with_reason = |(id, result): &(&String, &TestResult)| {
        if result.reason.is_empty() {
            (*id).clone()
        } else {
            format!("{id} ({})", result.reason)
        }
    };
    if !skipped.is_empty() {
        lines.push(format!(
            "skipped, so nothing is known of what they cover: {}",
            few(skipped.iter().map(with_reason), MAX_NAMED)
        ));
    }
    let flaky = probe.flaky();
    if !flaky.is_empty() {
        lines.push(format!(
            "flaky, with both results on one tree, and so no evidence: {}",
            few(&flaky, MAX_NAMED)
        ));
    }
    if confirmation.is_probe_flaky {
        lines.push("it is flaky, with both results on one tree, and so no evidence".to_owned());
    }
    if confirmation.was_too_slow {
        let unplanted = match confirmation.planted {
            Planted::NotTried => " and no test was planted",
            _ => "",
        };
        lines.push(format!(
            "it is slow and its tests cannot be selected, so the fix was not confirmed{unplanted}"
        ));
    }
    if confirmation.planted == Planted::NotRun {
        lines.push("no planted test could check that the runner still fails".to_owned());
    }
    if probe.runs_only_new_tests && probe.before.tests.ran().next().is_none() {
        lines.push("the only tests are the run's own".to_owned());
    }
    if !probe.old_output.is_empty() {
        lines.push(format!(
            "it had output that was built before the changes: {}",
            few(&probe.old_output, MAX_NAMED)
        ));
    }
    lines
}

fn about_agent(agent: &AgentOutcome) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(exit) = agent.exit
        && exit != 0
        && agent.stopped.is_none()
    {
        lines.push(format!("the agent exited {exit}"));
    }
    if agent
        .route
        .as_ref()
        .is_some_and(|route| route.provider_tools)
    {
        lines.push("--allow-provider-tools let the agent reach the web and stored files through its provider".into());
    }
    // A refusal that ended the run is told as the reason for that.
    let is_out_of_time = matches!(agent.stopped, Some(AgentStop::Stopped(Reason::TimedOut(_))));
    if let Some(error) = &agent.provider_error
        && (agent.stopped.is_none() || is_out_of_time)
    {
        lines.push(format!(
            "the agent's last call to its model failed: {error}"
        ));
    }
    if !agent.left_in_git.is_empty() {
        let names: Vec<&str> = agent
            .left_in_git
            .iter()
            .map(|leftover| leftover.name())
            .collect();
        lines.push(format!(
            "the agent left a {} in .git, which was thrown away",
            names.join(" and a ")
        ));
    }
    lines
}

fn about_changes(facts: &Facts) -> Vec<String> {
    let paths_where = |is_so: fn(&ChangeRow) -> bool| -> Vec<_> {
        facts
            .changes
            .iter()
            .filter(|row| is_so(row))
            .map(|row| &row.path)
            .collect()
    };
    let kinds = [
        ("edits in scope were discarded", facts.lost_edits()),
        (
            "binary files were added or changed",
            paths_where(|row| row.binary),
        ),
        (
            "files became executable",
            paths_where(|row| row.new_executable),
        ),
        (
            "invisible Unicode controls were added",
            paths_where(|row| row.invisible_unicode),
        ),
    ];
    let present = kinds.into_iter().filter(|(_, paths)| !paths.is_empty());
    present
        .map(|(what, paths)| format!("{what}: {}", few(paths, MAX_NAMED)))
        .collect()
}

fn about_guards(guards: &Guards) -> Vec<String> {
    const FIRST_ABI_WITH_TRUNCATION: u32 = 3;
    let mut lines = Vec::new();
    if !guards.writes_observed {
        lines.push("blocked attempts were not observed, since escrow itself runs in a sandbox that watches calls".into());
    }
    for gap in guards.without_history.iter().take(MAX_NAMED) {
        let why = gap.reason.as_deref().unwrap_or_default();
        lines.push(format!("{} was not whole in the sandbox: {why}", gap.path));
    }
    let mut weaker = Vec::new();
    if !guards.landlock_enforces_scope {
        weaker.push(
            "the project is under a temporary folder, so the scope is enforced without Landlock"
                .into(),
        );
    }
    if !guards.crowded_folders.is_empty() {
        let folders = few(&guards.crowded_folders, MAX_NAMED);
        weaker.push(format!(
            "{folders} has too many entries to make read-only, so a write outside the scope there is caught only \
             when the agent ends"
        ));
    }
    if !guards.unsearched.is_empty() {
        let folders = few(&guards.unsearched, MAX_NAMED);
        weaker.push(format!("{folders} is too large to search whole, so a secret or a socket in it may be within reach"));
    }
    if !guards.unfrozen.is_empty() {
        let folders = few(&guards.unfrozen, MAX_NAMED);
        weaker.push(format!(
            "{folders} has too many entries for a mask in it to outlast a rename"
        ));
    }
    if guards.landlock_abi < FIRST_ABI_WITH_TRUNCATION {
        weaker.push("with Landlock ABI 2, only the mounts stop truncation".into());
    }
    lines.extend(
        weaker
            .iter()
            .map(|what: &String| format!("a weaker guard: {what}")),
    );
    lines
}
