//! The receipt for a terminal. The output stream strips the colours where they are not wanted.

use super::Receipt;
use super::sections::{Row, Section, Tone, sections};
use crate::base::text;
use clap::builder::styling::{AnsiColor, Style};
use std::fmt::Write;

const BOLD: Style = Style::new().bold();

pub fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Doubtful => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    }
}

pub fn render(receipt: &Receipt) -> String {
    const WIDTH: usize = 78;
    const MAX_CHANGES: usize = 50;
    let (verdict, title, run) = (
        receipt.verdict.to_string().to_uppercase(),
        text::line(receipt.title()),
        text::line(&receipt.run),
    );
    let gap = WIDTH
        .saturating_sub(verdict.len() + title.chars().count() + run.len() + 6)
        .max(2);
    let (tone, body) = (
        style(receipt.verdict.into()).bold(),
        render_sections(&sections(receipt, MAX_CHANGES)),
    );
    let (next, decided_by) = (
        text::line(&receipt.next_action),
        text::line(&receipt.decided_by),
    );
    format!(
        "{tone}{verdict}{tone:#}  {title}{:gap$}run {run}\n\n{body}\n{BOLD}Next:{BOLD:#} {next}\n{decided_by}\n",
        ""
    )
}

pub fn render_sections(sections: &[Section]) -> String {
    let mut out = String::new();
    for section in sections {
        _ = writeln!(out, "{BOLD}{}{BOLD:#}", section.title);
        section.rows.iter().for_each(|row| out += &render_row(row));
    }
    out
}

pub fn render_row(row: &Row) -> String {
    let tone = style(row.tone);
    let mark = match row.mark.len() {
        0 => String::new(),
        1 => format!("{tone}{}{tone:#} ", row.mark),
        _ => format!("{tone}{}{tone:#}  ", row.mark),
    };
    let gap = if row.subject.is_empty() || row.note.is_empty() {
        ""
    } else {
        "  "
    };
    // The bar keeps a program's output from passing for a line of the receipt.
    row.excerpt.lines().fold(
        format!("  {mark}{}{gap}{}\n", row.subject, row.note),
        |out, line| format!("{out}    | {line}\n"),
    )
}
