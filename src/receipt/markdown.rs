//! The receipt for a pull request. Whatever a run wrote stands in code spans and fences, where it is only text.

use super::Receipt;
use super::sections::{Row, sections};
use crate::base::text;
use std::fmt::Write;

/// A run of backticks longer than any in `text`.
fn fence(text: &str, shortest: usize) -> String {
    "`".repeat(
        text.split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(shortest - 1)
            + 1,
    )
}

fn code(text: &str) -> String {
    let (fence, padding) = (
        fence(text, 1),
        if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) {
            " "
        } else {
            ""
        },
    );
    if text.is_empty() {
        String::new()
    } else {
        format!("{fence}{padding}{text}{padding}{fence}")
    }
}

/// A sentence of escrow's, which may quote names. Any word that could be markup, a mention or a link becomes code.
fn sentence(text: &str) -> String {
    let is_plain = |word: &str| {
        let bare = word
            .trim_start_matches('(')
            .trim_end_matches([',', '.', ';', ':', ')']);
        bare.chars()
            .all(|c| c.is_alphanumeric() || "-+'".contains(c))
            || bare == "->"
            || bare.parse::<f64>().is_ok()
    };
    let words = |text: &str| {
        text.split(' ')
            .map(|word| {
                if is_plain(word) {
                    word.to_owned()
                } else {
                    code(word)
                }
            })
            .collect::<Vec<_>>()
            .join(" ")
    };
    // A space keeps two spans from running into one another.
    let parts = text.split('`').enumerate().map(|(index, part)| {
        if index % 2 == 1 {
            code(part)
        } else {
            words(part)
        }
    });
    parts.fold(String::new(), |out, part| {
        if out.ends_with('`') && part.starts_with('`') {
            format!("{out} {part}")
        } else {
            out + &part
        }
    })
}

fn item(row: &Row) -> String {
    let mark = if row.mark.is_empty() {
        String::new()
    } else {
        format!("**{}**", row.mark)
    };
    let parts = [mark, code(&row.subject), sentence(&row.note)];
    let mut out = format!(
        "- {}\n",
        parts
            .iter()
            .filter(|part| !part.is_empty())
            .cloned()
            .collect::<Vec<_>>()
            .join(" ")
    );
    if !row.excerpt.is_empty() {
        let fence = fence(&row.excerpt, 3);
        [&fence[..]]
            .into_iter()
            .chain(row.excerpt.lines())
            .chain([&fence[..]])
            .for_each(|line| _ = writeln!(out, "  {line}"));
    }
    out
}

pub fn render(receipt: &Receipt) -> String {
    const MAX_CHANGES: usize = 300;
    let mut out = format!(
        "## {}: {}\n\n",
        receipt.verdict.to_string().to_uppercase(),
        code(&text::line(receipt.title()))
    );
    for section in sections(receipt, MAX_CHANGES) {
        _ = writeln!(
            out,
            "### {}\n\n{}",
            section.title,
            section.rows.iter().map(item).collect::<String>()
        );
    }
    let (next, decided_by) = (
        sentence(&text::line(&receipt.next_action)),
        sentence(&text::line(&receipt.decided_by)),
    );
    format!(
        "{out}**Next:** {next}\n\n{decided_by} escrow run {}.\n",
        code(&text::line(&receipt.run))
    )
}
