//! Reads a runner's report, in JUnit XML or in JSON. The code under test may have written it, so it is not trusted.

use super::record;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Locked, Step};
use crate::layers::open_upper;
use crate::model::{TestResults, TestStatus};
use crate::profile::{JsonReport, Runner};
use memchr::memmem;
use quick_xml::events::Event;
use serde_json::Value;
use std::io;
use std::path::Path;

const MAX_REPORT_BYTES: u64 = 64 << 20;
const MAX_ALL_REPORT_BYTES: usize = 256 << 20;
const MAX_ENTRIES_SEARCHED: usize = 100_000;
/// The parser calls itself for each suite in a suite.
const MAX_NESTING: usize = 64;
/// A report is known by its start.
const HEAD_BYTES: usize = 1024;

fn is_report_name(name: &[u8]) -> bool {
    name.ends_with(b".xml")
}

pub fn is_junit(bytes: &[u8]) -> bool {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    memmem::find(head, b"<testsuite").is_some()
        || memmem::find(head, b"<!DOCTYPE").is_some()
            && memmem::find(bytes, b"<testsuite").is_some()
}

/// Whether output that starts with `bytes` may turn out to be a report.
pub fn may_be_junit(bytes: &[u8]) -> bool {
    let start = bytes.trim_ascii_start().first();
    start.is_none_or(|&byte| byte == b'<') && bytes.len() as u64 <= MAX_REPORT_BYTES
}

/// The JUnit reports in the layer that took a probe's writes to the project.
pub fn written_in(upper: &Path) -> Vec<io::Result<Vec<u8>>> {
    let mut reports = Vec::new();
    let Ok((layer, _)) = open_upper(upper, 0o700) else {
        return reports;
    };
    let mut entries = 0;
    let mut bytes_read = 0;
    let walked = walk::entries(&layer, &RelPath::ROOT, Locked::UnlockToWrite, |entry| {
        entries += 1;
        if entry.kind.is_file() && is_report_name(entry.path.name()) {
            let bytes = layer
                .clone()
                .read(&entry.path, MAX_REPORT_BYTES)
                .unwrap_or_default();
            bytes_read += bytes.len();
            reports.extend(is_junit(&bytes).then_some(Ok(bytes)));
        }
        if bytes_read > MAX_ALL_REPORT_BYTES {
            return Err(io::Error::other("its reports have more than 256 MiB"));
        }
        Ok(if entries < MAX_ENTRIES_SEARCHED {
            Step::Enter
        } else {
            Step::Stop
        })
    });
    reports.extend(walked.err().map(Err));
    reports
}

/// The results in the report that `runner` was asked to write into `folder`, if it did.
pub fn asked_of(runner: &Runner, folder: &Path, root: &Path) -> TestResults {
    let Some(name) = runner
        .report
        .as_ref()
        .and_then(|name| RelPath::parse(name.as_bytes()))
    else {
        return TestResults::default();
    };
    let read =
        tree::found(Tree::open(folder).and_then(|mut folder| folder.read(&name, MAX_REPORT_BYTES)));
    match (read.transpose(), &runner.json) {
        (None, _) => TestResults::default(),
        (Some(report), None) => read_junit(runner, report),
        (Some(report), Some(layout)) => or_unreadable(report, |bytes, results| {
            read_json(runner, layout, root, bytes, results)
        }),
    }
}

fn or_unreadable(
    report: io::Result<Vec<u8>>,
    read: impl FnOnce(&[u8], &mut TestResults) -> Result<(), &'static str>,
) -> TestResults {
    let mut results = TestResults::default();
    let cause = match report {
        Ok(bytes) if bytes.len() as u64 >= MAX_REPORT_BYTES => {
            Some("its report has 64 MiB or more".to_owned())
        }
        Ok(bytes) => read(&bytes, &mut results).err().map(str::to_owned),
        Err(error) => Some(error.to_string()),
    };
    results.unreadable = cause.or(results.unreadable);
    results
}

pub fn read_junit(runner: &Runner, report: io::Result<Vec<u8>>) -> TestResults {
    or_unreadable(report, |bytes, results| {
        let prolog = &bytes[..memmem::find(bytes, b"<testsuite").unwrap_or(bytes.len())];
        if memmem::find(prolog, b"<!ENTITY").is_some() {
            return Err("its report defines entities");
        }
        if is_nested_too_deeply(bytes) {
            return Err("its report nests more than 64 elements");
        }
        let report = junit_parser::from_reader(&wrapped(bytes, prolog.len())[..])
            .or(Err("its report is not JUnit XML"))?;
        let mut suites: Vec<_> = report.suites.iter().collect();
        while let Some(suite) = suites.pop() {
            suites.extend(&suite.suites);
            for case in &suite.cases {
                // An error with an empty class is a file that did not load, whoever asked for the report.
                if case.status.is_error() && case.classname.as_deref() == Some("") {
                    results.has_broken_file = true;
                    continue;
                }
                let (status, reason) = match &case.status {
                    junit_parser::TestStatus::Success => (TestStatus::Passed, ""),
                    junit_parser::TestStatus::Skipped(skip) => {
                        (TestStatus::Skipped, skip.message.as_str())
                    }
                    junit_parser::TestStatus::Error(_) | junit_parser::TestStatus::Failure(_) => {
                        (TestStatus::Failed, "")
                    }
                };
                let class = case.classname.as_deref().unwrap_or(&suite.name);
                record(
                    results,
                    runner,
                    &[class, &case.original_name],
                    status,
                    reason,
                );
            }
        }
        Ok(())
    })
}

/// Node puts tests directly into `<testsuites>`, where the parser would pass over them. So that becomes a suite.
fn wrapped(bytes: &[u8], start: usize) -> Vec<u8> {
    const OPEN: &[u8] = b"<testsuites";
    const CLOSE: &[u8] = b"</testsuites>";
    let body = bytes[start..]
        .strip_prefix(OPEN)
        .and_then(|body| Some(&body[..memmem::rfind(body, CLOSE)?]));
    match body {
        Some(body) => [b"<testsuite", body, b"</testsuite>"].concat(),
        None => bytes.to_vec(),
    }
}

fn is_nested_too_deeply(bytes: &[u8]) -> bool {
    let mut reader = quick_xml::Reader::from_reader(bytes);
    let mut depth = 0;
    loop {
        match reader.read_event() {
            Ok(Event::Start(_)) if depth > MAX_NESTING => return true,
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}

fn read_json(
    runner: &Runner,
    layout: &JsonReport,
    root: &Path,
    bytes: &[u8],
    results: &mut TestResults,
) -> Result<(), &'static str> {
    const MALFORMED: &str = "its report is not the JSON that was asked for";
    let report: Value = serde_json::from_slice(bytes).or(Err(MALFORMED))?;
    let files = match &layout.files {
        Some(pointer) => list_at(&report, pointer).ok_or(MALFORMED)?,
        None => std::slice::from_ref(&report),
    };
    for file in files {
        let tests = list_at(file, &layout.tests).ok_or(MALFORMED)?;
        results.has_broken_file |= tests.is_empty() && text_at(file, &layout.status) == "failed";
        for test in tests {
            let holder = if layout.files.is_some() { file } else { test };
            let path = Path::new(text_at(holder, &layout.file_name));
            let mut parts = vec![
                path.strip_prefix(root)
                    .unwrap_or(path)
                    .to_str()
                    .unwrap_or_default(),
            ];
            let suites = layout
                .suites
                .as_ref()
                .and_then(|pointer| list_at(test, pointer));
            parts.extend(suites.into_iter().flatten().filter_map(Value::as_str));
            parts.push(text_at(test, &layout.name));
            let status = match text_at(test, &layout.status) {
                "passed" => TestStatus::Passed,
                "failed" => TestStatus::Failed,
                _ => TestStatus::Skipped,
            };
            let reason = layout
                .reason
                .as_ref()
                .map_or("", |pointer| text_at(test, pointer));
            record(results, runner, &parts, status, reason);
        }
    }
    Ok(())
}

fn list_at<'v>(value: &'v Value, pointer: &str) -> Option<&'v [Value]> {
    Some(value.pointer(pointer)?.as_array()?)
}

fn text_at<'v>(value: &'v Value, pointer: &str) -> &'v str {
    value
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}
