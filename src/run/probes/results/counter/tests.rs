use super::super::plain;
use super::*;
use crate::base::lines::Lines;
use crate::base::property;
use crate::profile::Profiles;
use proptest::prelude::*;
use std::sync::LazyLock;

static PROFILES: LazyLock<Profiles> = LazyLock::new(|| Profiles::built_in().unwrap());

/// Counts output that arrives in pieces of this size.
fn totals_in_pieces(output: &[u8], size: usize) -> TestTotals {
    let mut counter = TestCounter::new(PROFILES.every(|profile| &profile.testing.totals));
    let mut lines = Lines::default();
    for piece in output.chunks(size) {
        lines.add(piece, |line| counter.read_line(&plain(line)));
    }
    lines.finish(|line| counter.read_line(&plain(line)));
    counter.finish()
}

fn totals(output: &str) -> TestTotals {
    totals_in_pieces(output.as_bytes(), usize::MAX)
}

#[test]
fn each_runners_totals_are_read() {
    for (output, ran, skipped) in [
        (
            "=========== 1 failed, 2 passed, 3 skipped, 1 warning in 0.02s ===========",
            3,
            3,
        ),
        (
            "\x1b[32m2 passed\x1b[0m, 1 xfailed\x1b[32m in 61.01s (0:01:01)\x1b[0m",
            2,
            1,
        ),
        ("no tests ran in 0.00s", 0, 0),
        (
            "SUBFAILED(x=3) t.py::T::a - no\nSUBFAILED(x=4) t.py::T::a - no\n2 failed, 1 passed, 1 subtests passed in 0.1s",
            1,
            0,
        ),
        (
            "Ran 5 tests in 0.001s\n\nFAILED (failures=1, skipped=2)",
            3,
            2,
        ),
        (
            "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s\ntest result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured",
            4,
            1,
        ),
        (
            "     Summary [   0.004s] 3 tests run: 2 passed, 1 failed, 1 skipped",
            3,
            1,
        ),
        (
            "=== RUN   TestA\n--- PASS: TestA (0.00s)\n--- SKIP: TestB (0.00s)\n--- FAIL: TestC (0.00s)\nFAIL",
            2,
            1,
        ),
        (
            " Test Files  1 failed (1)\n      Tests  1 failed | 2 passed | 1 skipped (4)",
            3,
            1,
        ),
        (
            "Test Suites: 1 passed, 1 total\nTests:       1 skipped, 1 todo, 2 passed, 4 total",
            2,
            2,
        ),
        (
            "# tests 3\n# suites 0\n# pass 2\n# fail 0\n# cancelled 0\n# skipped 1\n# todo 0",
            2,
            1,
        ),
        (
            "[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1, Time elapsed: 0.03 s\n[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1",
            2,
            1,
        ),
    ] {
        assert_eq!(
            totals(output).count(),
            Some(TestCount { ran, skipped }),
            "{output}"
        );
    }
    assert_eq!(totals("built 3 targets in 2s\nall good").count(), None);
}

/// What one of five runners prints for these numbers.
fn summary(runner: u8, passed: u64, failed: u64, skipped: u64) -> String {
    let all = passed + failed + skipped;
    match runner {
        0 => format!(
            "=== {failed} failed, \x1b[32m{passed} passed\x1b[0m, {skipped} skipped in 0.02s ==="
        ),
        1 => format!("Ran {all} tests in 0.1s\n\nFAILED (failures={failed}, skipped={skipped})"),
        2 => format!(
            "test result: FAILED. {passed} passed; {failed} failed; {skipped} ignored; 0 measured"
        ),
        3 => format!(
            "Tests:       {failed} failed, {skipped} skipped, {passed} passed, {all} total\r"
        ),
        _ => format!("[INFO] Tests run: {all}, Failures: {failed}, Errors: 0, Skipped: {skipped}"),
    }
}

proptest! {
    #![proptest_config(property::config(200))]

    #[test]
    fn suites_add_up_whatever_lies_between_them_and_wherever_the_output_is_cut(
        suites in prop::collection::vec((0..5u8, 0..100_000u64, 0..50u64, 0..50u64, "[a-z_/. ]{0,40}"), 1..6),
        size in 1..200usize,
    ) {
        let mut output = String::new();
        let mut expected = Vec::new();
        for (runner, passed, failed, skipped, noise) in suites {
            output += &format!("log: {noise}\n{}\n", summary(runner, passed, failed, skipped));
            expected.push(TestCount { ran: passed + failed, skipped });
        }
        prop_assert_eq!(totals_in_pieces(output.as_bytes(), size).suites, expected);
    }

    #[test]
    fn bytes_without_a_digit_count_no_test_and_huge_numbers_do_not_overflow(
        mut bytes in prop::collection::vec(any::<u8>(), 0..2000),
        number in u64::MAX / 2..,
    ) {
        bytes.retain(|byte| !byte.is_ascii_digit());
        prop_assert_eq!(totals_in_pieces(&bytes, 64).count(), None);
        let huge = format!("{number} passed in 1s\n").repeat(3);
        prop_assert_eq!(totals(&huge).count().map(|count| count.ran), Some(u64::MAX));
    }
}
