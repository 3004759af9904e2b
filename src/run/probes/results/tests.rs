use super::*;
use TestStatus::{Failed, Passed, Skipped};

fn read(output: &str, reports: &[&str]) -> TestResults {
    let profiles = Profiles::built_in().unwrap();
    let mut reader = ResultReader::new(&profiles);
    // Lines arrive in pieces.
    for piece in output.as_bytes().chunks(7) {
        reader.read(piece);
    }
    let empty = tempfile::tempdir().unwrap();
    let places = ReportPlaces {
        root: empty.path(),
        asked: empty.path(),
        found: reports
            .iter()
            .map(|report| Ok(report.as_bytes().to_vec()))
            .collect(),
    };
    reader.finish(places, &mut Redactors::new(&[] as &[&str])).1
}

fn assert_reads(output: &str, expected: &[(&str, TestStatus)]) {
    let results = read(output, &[]);
    let found: Vec<_> = results
        .by_id
        .iter()
        .map(|(id, result)| (id.as_str(), result.status))
        .collect();
    assert_eq!(found, expected, "{output}");
}

#[test]
fn cargo_names_tests_by_file_and_module() {
    assert_reads(
        "     Running unittests src/lib.rs (target/a)\ntest tests::a ... ok\ntest tests::b ... FAILED\ntest tests::c ... ignored, slow\n",
        &[
            ("src/lib.rs > tests::a", Passed),
            ("src/lib.rs > tests::b", Failed),
            ("src/lib.rs > tests::c", Skipped),
        ],
    );
}

#[test]
fn go_names_the_package_after_its_tests() {
    assert_reads(
        "--- PASS: TestA (0.00s)\nok  \tx/a\t0.1s\n--- FAIL: TestA (0.00s)\nFAIL\tx/b\t0.1s\n",
        &[("x/a > TestA", Passed), ("x/b > TestA", Failed)],
    );
}

#[test]
fn colours_and_the_prefix_of_a_workspace_are_no_part_of_a_name() {
    assert_reads(
        "packages/a test: 1..1\npackages/a test: \x1b[32mok 1 - adds\x1b[0m\r\n",
        &[("adds", Passed)],
    );
}

#[test]
fn a_test_that_is_printed_as_passing_after_it_failed_has_failed() {
    assert_reads("1..1\nnot ok 1 - adds\nok 1 - adds\n", &[("adds", Failed)]);
}

#[test]
fn ordinary_output_has_no_tests() {
    assert_reads("ok then\n  - an item\n  1) a step\n", &[]);
}

#[test]
fn junit_is_read_from_a_file_or_from_the_output() {
    let report = r#"<testsuite name="s"><testcase classname="c" name="a"/><testcase classname="c" name="b"><failure/></testcase></testsuite>"#;
    for results in [read("", &[report]), read(report, &[])] {
        assert_eq!(results.status("c > a"), Some(Passed));
        assert_eq!(results.status("c > b"), Some(Failed));
    }
}

#[test]
fn a_bad_report_is_unreadable_and_has_no_passes() {
    let passing = r#"<testsuite><testcase name="a"/>"#;
    let deep = "<testsuite>".repeat(100_000);
    let entities = r#"<!DOCTYPE t [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><testsuite><testcase name="&b;"/></testsuite>"#;
    for report in [passing, &deep, entities] {
        let results = read("", &[report]);
        assert!(
            results.is_empty() && results.unreadable.is_some(),
            "{results:?}"
        );
    }
}

#[test]
fn mochas_duration_is_no_count() {
    let profiles = Profiles::built_in().unwrap();
    let mut counter = TestCounter::new(profiles.every(|profile| &profile.testing.totals));
    counter.read_line(b"  2 passing (40ms)");
    assert_eq!(counter.finish().count().map(|count| count.ran), Some(2));
}
