//! The receipt for a pull request. Whatever a run wrote stands in code spans and fences, where it is only text.

use super::Receipt;
use super::sections::{Row, sections};
use crate::base::text;

const MAX_CHANGES: usize = 300;
/// Markdown takes no fewer backticks than this for the start of a block.
const MIN_FENCE_LENGTH: usize = 3;

pub fn render(receipt: &Receipt) -> String {
    let verdict = receipt.verdict.to_string().to_uppercase();
    let title = code_span(&text::line(receipt.title()));
    let mut out = format!("## {verdict}: {title}\n\n");
    if let Some(evidence) = &receipt.evidence_summary {
        out += &format!("{}\n\n", sentence(&text::line(evidence)));
    }
    for section in sections(receipt, MAX_CHANGES) {
        let items: String = section.rows.iter().map(list_item).collect();
        out += &format!("### {}\n\n{items}\n", section.title);
    }
    let next = sentence(&text::line(&receipt.next_action));
    let decided_by = sentence(&text::line(&receipt.decided_by));
    let run = code_span(&text::line(&receipt.run));
    out += &format!("**Next:** {next}\n\n{decided_by} escrow run {run}.\n");
    out
}

fn list_item(row: &Row) -> String {
    let mut parts = vec![
        bold(&row.mark),
        code_span(&row.subject),
        sentence(&row.note),
    ];
    parts.retain(|part| !part.is_empty());
    let mut item = format!("- {}\n", parts.join(" "));
    if !row.excerpt.is_empty() {
        let length = MIN_FENCE_LENGTH.max(longest_backtick_run(&row.excerpt) + 1);
        let fence = "`".repeat(length);
        item += &format!("  {fence}\n");
        for line in row.excerpt.lines() {
            item += &format!("  {line}\n");
        }
        item += &format!("  {fence}\n");
    }
    item
}

fn bold(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    format!("**{text}**")
}

fn code_span(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let delimiter = "`".repeat(longest_backtick_run(text) + 1);
    // Markdown strips one space from each end, and a backtick at an end would join the delimiter.
    let needs_padding = text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']);
    let padding = if needs_padding { " " } else { "" };
    format!("{delimiter}{padding}{text}{padding}{delimiter}")
}

/// A delimiter that is longer than this cannot be closed from inside `text`.
fn longest_backtick_run(text: &str) -> usize {
    let runs = text.split(|c| c != '`');
    runs.map(str::len).max().unwrap_or(0)
}

/// A sentence of escrow's, which has commands between backticks and may quote names that a run chose.
fn sentence(text: &str) -> String {
    let mut out = String::new();
    for (index, part) in text.split('`').enumerate() {
        let is_between_backticks = index % 2 == 1;
        let part = if is_between_backticks {
            code_span(part)
        } else {
            prose(part)
        };
        // A space keeps two spans from running into one another.
        if out.ends_with('`') && part.starts_with('`') {
            out.push(' ');
        }
        out += &part;
    }
    out
}

/// Any word that could be markup, a mention or a link becomes code.
fn prose(text: &str) -> String {
    let mut words = Vec::new();
    for word in text.split(' ') {
        if is_harmless(word) {
            words.push(word.to_owned());
        } else {
            words.push(code_span(word));
        }
    }
    words.join(" ")
}

fn is_harmless(word: &str) -> bool {
    let bare = word
        .trim_start_matches('(')
        .trim_end_matches([',', '.', ';', ':', ')']);
    let is_ordinary = bare
        .chars()
        .all(|c| c.is_alphanumeric() || "-+'".contains(c));
    let is_number = bare.parse::<f64>().is_ok();
    is_ordinary || is_number || bare == "->"
}
