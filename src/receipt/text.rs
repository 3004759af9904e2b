//! The receipt for a terminal. The output stream strips the colours where they are not wanted.

use super::Receipt;
use super::sections::{Row, Section, Tone, sections};
use crate::base::text;
use crate::model::RunState;
use clap::builder::styling::{AnsiColor, Style};

const BOLD: Style = Style::new().bold();
const HEADLINE_WIDTH: usize = 78;
const MAX_CHANGES: usize = 50;

pub fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Doubtful => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    }
}

pub fn render(receipt: &Receipt) -> String {
    let mut headline = headline(receipt);
    if let Some(evidence) = &receipt.evidence_summary {
        headline += &format!("\n{}", text::line(evidence));
    }
    let body = render_sections(&sections(receipt, MAX_CHANGES));
    let next = text::line(&receipt.next_action);
    let decided_by = text::line(&receipt.decided_by);
    format!("{headline}\n\n{body}\n{BOLD}Next:{BOLD:#} {next}\n{decided_by}\n")
}

/// The verdict and the title on the left, and the run's id on the right.
fn headline(receipt: &Receipt) -> String {
    const MIN_GAP: usize = 2;
    let (verdict, tone) = match receipt.state {
        RunState::Running => ("RUNNING".to_owned(), Tone::Plain),
        RunState::Empty if receipt.awaits_review() => ("NO CHANGES".to_owned(), Tone::Plain),
        _ if receipt.awaits_review() => ("READY FOR REVIEW".to_owned(), Tone::Plain),
        _ => (
            receipt.verdict.to_string().to_uppercase(),
            receipt.verdict.into(),
        ),
    };
    let title = format!("  {}", text::line(receipt.title()));
    let turn = if receipt.turn > 1 {
        format!(", turn {}", receipt.turn)
    } else {
        String::new()
    };
    let run = format!("run {}{turn}", text::line(&receipt.run));
    let used = verdict.len() + title.chars().count() + run.len();
    let gap = " ".repeat(HEADLINE_WIDTH.saturating_sub(used).max(MIN_GAP));
    let colour = style(tone).bold();
    format!("{colour}{verdict}{colour:#}{title}{gap}{run}")
}

pub fn render_sections(sections: &[Section]) -> String {
    let mut out = String::new();
    for section in sections {
        out += &format!("{BOLD}{}{BOLD:#}\n", section.title);
        for row in &section.rows {
            out += &render_row(row);
        }
    }
    out
}

pub fn render_row(row: &Row) -> String {
    let mut out = String::from("  ");
    if !row.mark.is_empty() {
        let colour = style(row.tone);
        let gap = if row.mark.len() == 1 { " " } else { "  " };
        out += &format!("{colour}{}{colour:#}{gap}", row.mark);
    }
    out += &row.subject;
    if !row.subject.is_empty() && !row.note.is_empty() {
        out += "  ";
    }
    out += &row.note;
    out += "\n";
    for line in row.excerpt.lines() {
        // The bar keeps a program's output from passing for a line of the receipt.
        out += &format!("    | {line}\n");
    }
    out
}
