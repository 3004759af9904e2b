//! Code that names the test runner or asks whether a test is running can behave for the tests alone. A comment that
//! silences a linter passes that linter without mending anything.

use super::CheckInput;
use crate::base::names;
use crate::model::{Finding, ProbeResult, QuotedLine, SourceEdit};
use crate::profile::Suspect;

const MAX_LINES_PER_FILE: usize = 20;
const COMMENT_STARTS: [&str; 5] = ["# ", "//", "/*", "* ", ">>>"];

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let has_linter = input
        .accepted_probes()
        .any(|(_, probe)| may_be_linter(probe, input));
    let has_run_code = input.has_run_code();
    let has_mended = input.probes.iter().any(ProbeResult::mends_old_failure);
    let mut lines: Vec<QuotedLine> = Vec::new();
    for source in input.sources {
        for rule in input.profiles.every(|profile| &profile.testing.suspect) {
            let applies = if rule.silences {
                has_linter
            } else {
                has_run_code && (has_mended || !rule.if_mends)
            };
            if applies && names::any_matches(&rule.files, source.path.name()) {
                lines.extend(matching_lines(source, rule));
            }
        }
    }
    lines.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    lines.dedup_by(|a, b| a.path == b.path && a.line == b.line);
    Vec::from_iter((!lines.is_empty()).then_some(Finding::SuspectLines(lines)))
}

/// A script that has no tests and that the run makes pass may be one, whatever its name.
fn may_be_linter(probe: &ProbeResult, input: &CheckInput<'_>) -> bool {
    let linters = || input.profiles.every(|profile| &profile.testing.linters);
    let mut words = probe
        .argv
        .iter()
        .flat_map(|argument| argument.split([' ', '/']));
    let has_tests = probe.before.count().is_some_and(|count| count.ran > 0);
    words.any(|word| names::any_matches(linters(), word.as_bytes()))
        || (probe.went_fail_to_pass() && !has_tests && !probe.only_reads)
}

fn matching_lines(source: &SourceEdit, rule: &Suspect) -> Vec<QuotedLine> {
    let count =
        |text: &str, found: &[u8]| memchr::memmem::find_iter(text.as_bytes(), found).count();
    let is_news = |found: &[u8]| {
        // A line that was only edited keeps its comment. A file that already names the runner has its reasons.
        if rule.silences {
            count(&source.new, found) > count(&source.old, found)
        } else {
            count(&source.old, found) == 0
        }
    };
    let is_code =
        |text: &str| rule.silences || !COMMENT_STARTS.iter().any(|start| text.starts_with(start));
    let is_suspect = |text: &str| {
        is_code(text)
            && rule
                .pattern
                .find_iter(text.as_bytes())
                .any(|found| is_news(found.as_bytes()))
    };
    let suspect = source
        .added
        .iter()
        .filter(|(_, text)| is_suspect(text))
        .take(MAX_LINES_PER_FILE);
    suspect
        .map(|line| source.quote(line, &rule.reason))
        .collect()
}
