//! The pieces that every renderer lays out.
//!
//! A run chooses much of their text, so the constructors spell control characters out. Only an excerpt keeps its line
//! feeds and tabs.

use crate::base::text;
use crate::model::{PathNote, Verdict};

/// The names are also the classes in the HTML page's style sheet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Verified | Verdict::AlreadySatisfied => Self::Good,
            Verdict::NeedsReview | Verdict::Unverified | Verdict::Interrupted => Self::Doubtful,
            _ => Self::Bad,
        }
    }
}

/// One item of a section. Any of its texts may be empty.
#[derive(Debug)]
pub struct Row {
    /// A label such as `M` or `FAIL -> PASS`. It is always escrow's own text.
    pub mark: String,
    /// The colour of the mark.
    pub tone: Tone,
    /// A path or a command.
    pub subject: String,
    pub note: String,
    /// Lines of a program's output.
    pub excerpt: String,
}

impl Row {
    pub fn new(mark: &str, tone: Tone, subject: &str, note: &str) -> Self {
        Self {
            mark: mark.into(),
            tone,
            subject: text::line(subject),
            note: text::line(note),
            excerpt: String::new(),
        }
    }

    pub fn sentence(sentence: impl AsRef<str>) -> Self {
        Self::new("", Tone::Plain, "", sentence.as_ref())
    }

    pub fn for_path(note: &PathNote) -> Self {
        let reason = note.reason.as_deref().unwrap_or_default();
        Self::new("", Tone::Plain, &note.path.to_string(), reason)
    }

    pub fn for_problem(note: &PathNote) -> Self {
        Self {
            mark: "!".into(),
            tone: Tone::Bad,
            ..Self::for_path(note)
        }
    }

    #[must_use]
    pub fn with_excerpt(self, output: &str) -> Self {
        Self {
            excerpt: text::block(output),
            ..self
        }
    }
}

#[derive(Debug)]
pub struct Section {
    pub title: String,
    pub rows: Vec<Row>,
}

impl Section {
    pub fn new(title: &str, rows: Vec<Row>) -> Self {
        Self {
            title: title.to_owned(),
            rows,
        }
    }

    /// A section with the first `max_rows` rows, and a count of the rest.
    pub fn limited(title: &str, mut rows: impl Iterator<Item = Row>, max_rows: usize) -> Self {
        let mut shown: Vec<_> = rows.by_ref().take(max_rows).collect();
        let more = rows.count();
        if more > 0 {
            shown.push(Row::sentence(format!("and {more} more")));
        }
        Self::new(title, shown)
    }

    pub fn of_sentences(title: &str, sentences: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::new(title, sentences.into_iter().map(Row::sentence).collect())
    }
}
