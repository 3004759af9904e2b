//! Reads one runner's results from a probe's output, by the rules of its profile.

use super::{MAX_TESTS, record};
use crate::model::{TestResults, TestStatus};
use crate::profile::{LineMeaning, LineRule, Runner};
use memchr::memmem::Finder;
use regex::bytes::Captures;

pub struct LineReader<'a> {
    runner: &'a Runner,
    /// Each rule, with a searcher for the text that its lines hold.
    rules: Vec<(Finder<'a>, &'a LineRule)>,
    has_signature: bool,
    is_in_recap: bool,
    file: String,
    /// The titles above the current line, each with its indentation.
    headings: Vec<(usize, String)>,
    /// The suite and the name of a test whose result is still to come.
    started: Option<(String, String)>,
    /// The tests whose file may still be named below them.
    pending: Vec<(Vec<String>, TestStatus, String)>,
    /// How many tests were announced, and how many were reported without indentation.
    planned: usize,
    reported: usize,
    results: TestResults,
}

impl<'a> LineReader<'a> {
    pub fn new(runner: &'a Runner) -> Self {
        Self {
            runner,
            rules: runner
                .lines
                .iter()
                .map(|rule| (Finder::new(&rule.holds), rule))
                .collect(),
            has_signature: runner
                .lines
                .iter()
                .all(|rule| rule.is != LineMeaning::Signature),
            is_in_recap: false,
            file: String::new(),
            headings: Vec::new(),
            started: None,
            pending: Vec::new(),
            planned: 0,
            reported: 0,
            results: TestResults::default(),
        }
    }

    /// Rules are tried in order, until one says what the line is. A signature or a start leaves that open.
    pub fn read_line(&mut self, line: &[u8]) {
        for index in 0..self.rules.len() {
            let (finder, rule) = &self.rules[index];
            let Some(found) = finder.find(line).and_then(|_| rule.pattern.captures(line)) else {
                continue;
            };
            let meaning = rule.is;
            let name = name_in(&found, rule);
            self.follow(
                meaning,
                name,
                &found,
                line.len() - line.trim_ascii_start().len(),
            );
            if !matches!(meaning, LineMeaning::Signature | LineMeaning::Start) {
                return;
            }
        }
    }

    pub fn is_pass(&self, line: &[u8]) -> bool {
        let mut passes = self
            .rules
            .iter()
            .filter(|(_, rule)| rule.is == LineMeaning::Passed);
        self.has_signature
            && passes
                .any(|(finder, rule)| finder.find(line).is_some() && rule.pattern.is_match(line))
    }

    fn follow(
        &mut self,
        meaning: LineMeaning,
        name: Option<String>,
        found: &Captures<'_>,
        indentation: usize,
    ) {
        let status = match meaning {
            LineMeaning::Passed => TestStatus::Passed,
            LineMeaning::Failed => TestStatus::Failed,
            LineMeaning::Skipped => TestStatus::Skipped,
            _ => return self.move_on(meaning, name.unwrap_or_default(), found, indentation),
        };
        self.reported += usize::from(indentation == 0);
        // A pass shows that another run of the same runner has begun.
        self.is_in_recap &= status != TestStatus::Passed;
        let named = name.map(|name| (group(found, "suite"), name));
        let Some((suite, name)) = named.or(self.started.take()) else {
            return;
        };
        if self.is_in_recap || self.pending.len() > MAX_TESTS {
            return;
        }
        self.headings.retain(|(depth, _)| *depth < indentation);
        let mut parts = vec![self.file.clone()];
        parts.extend(self.headings.iter().map(|(_, title)| title.clone()));
        // Python repeats a test's name at the end of its class.
        parts.push(
            suite
                .strip_suffix(&format!(".{name}"))
                .unwrap_or(&suite)
                .to_owned(),
        );
        parts.push(name);
        self.pending.push((parts, status, group(found, "reason")));
    }

    fn move_on(
        &mut self,
        meaning: LineMeaning,
        name: String,
        found: &Captures<'_>,
        indentation: usize,
    ) {
        match meaning {
            LineMeaning::Signature => self.has_signature = true,
            LineMeaning::Plan => {
                self.planned = self.planned.saturating_add(name.parse().unwrap_or(0))
            }
            LineMeaning::Recap => {
                self.is_in_recap = true;
                self.headings.clear();
            }
            LineMeaning::Start => self.started = Some((group(found, "suite"), name)),
            LineMeaning::File => self.file = name,
            LineMeaning::FileAbove => self.record_pending(&name),
            LineMeaning::Heading => {
                self.headings.retain(|(depth, _)| *depth < indentation);
                self.headings.push((indentation, name));
            }
            LineMeaning::Passed | LineMeaning::Failed | LineMeaning::Skipped => {}
        }
    }

    fn record_pending(&mut self, file: &str) {
        for (parts, status, reason) in self.pending.drain(..) {
            let parts: Vec<_> = [file]
                .into_iter()
                .chain(parts.iter().map(String::as_str))
                .collect();
            record(&mut self.results, self.runner, &parts, status, &reason);
        }
    }

    pub fn finish(mut self) -> (&'a Runner, TestResults) {
        if !self.has_signature {
            return (self.runner, TestResults::default());
        }
        self.record_pending("");
        if self.reported < self.planned {
            let (planned, reported) = (self.planned, self.reported);
            self.results.unreadable = Some(format!(
                "it announces {planned} tests and reports {reported}"
            ));
        }
        (self.runner, self.results)
    }
}

fn group(found: &Captures<'_>, name: &str) -> String {
    let bytes = found.name(name).map(|group| group.as_bytes());
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}

fn name_in(found: &Captures<'_>, rule: &LineRule) -> Option<String> {
    let has_named_groups = rule.pattern.capture_names().any(|name| name.is_some());
    let name = if has_named_groups {
        found.name("name")
    } else {
        found.get(1)
    };
    Some(String::from_utf8_lossy(name?.as_bytes()).into_owned())
}
