//! Says for each run of a queue why it did or did not land.

use super::output::{print, print_json};
use crate::base::text;
use crate::model::{ProbeStatus, Verdict};
use crate::receipt::Receipt;
use crate::receipt::sections::{Row, short};
use crate::receipt::text::render_row;
use anyhow::Result;

const MAX_NAMED: usize = 3;

/// Returns the exit code.
pub fn print_queue(receipts: &[Receipt], as_json: bool) -> Result<u8> {
    let landed = receipts
        .iter()
        .filter(|receipt| receipt.has_landed())
        .count();
    if as_json {
        print_json(&receipts)?;
    } else if receipts.is_empty() {
        print("This project has no held run that is verified.\n")?;
    } else {
        let rows: String = receipts
            .iter()
            .map(row)
            .map(|row| render_row(&row))
            .collect();
        print(&format!(
            "{rows}\n{landed} of {} landed.\n",
            text::count(receipts.len(), "run")
        ))?;
        let next = receipts.iter().filter(|receipt| !receipt.has_landed());
        for receipt in next.chain(receipts.iter().rfind(|receipt| receipt.branch.is_some())) {
            print(&format!(
                "Next for {}: {}\n",
                receipt.run,
                text::line(&receipt.next_action)
            ))?;
        }
    }
    if let Some(interrupted) = receipts.iter().find(|receipt| receipt.interrupted) {
        return Ok(interrupted.exit_code());
    }
    let is_settled =
        |receipt: &Receipt| receipt.has_landed() || receipt.verdict == Verdict::AlreadySatisfied;
    Ok(u8::from(!receipts.iter().all(is_settled)))
}

fn row(receipt: &Receipt) -> Row {
    let fate = if receipt.has_landed() {
        "landed"
    } else {
        "not landed"
    };
    let mut why = vec![receipt.verdict.to_string()];
    why.extend(reason(receipt));
    let title = format!("{} {}", receipt.run, short(receipt.title()));
    Row::new(
        fate,
        receipt.verdict.into(),
        &title,
        &format!("({})", why.join(": ")),
    )
}

fn reason(receipt: &Receipt) -> Option<String> {
    let paths: Vec<_> = receipt
        .violations
        .iter()
        .chain(&receipt.conflicts)
        .map(|note| &note.path)
        .collect();
    let mut failed = receipt
        .probes
        .iter()
        .filter(|probe| probe.status != ProbeStatus::Pass && !probe.tolerated);
    if receipt.has_landed() {
        let merged = receipt.three_way.iter().map(|note| &note.path);
        (!receipt.three_way.is_empty())
            .then(|| format!("merged line by line in {}", text::few(merged, MAX_NAMED)))
    } else if !paths.is_empty() {
        Some(text::few(paths, MAX_NAMED))
    } else if let Some(probe) = failed.next() {
        Some(format!("{} `{}`", probe.status, text::command(&probe.argv)))
    } else {
        receipt.review.first().cloned()
    }
}
