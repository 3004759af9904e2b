//! A probe, and the ways in which a command may be written.

use crate::base::units::Span;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, de};
use std::str::FromStr;
use std::time::Duration;

/// Whoever types one of these expects a shell, and would get a command that does something else.
const SHELL_CHARACTERS: &str = ";|&<>`$\n";

/// A command that passes once the goal is met.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub argv: Vec<String>,
    /// The exit code that is a pass.
    pub exit: u8,
    pub timeout: Span,
}

impl Probe {
    /// The time for a probe or a setup command, where the contract gives none.
    pub const TIMEOUT: Span = Span(Duration::from_secs(600));
}

/// A command: an argv list, or a string that splits on POSIX quoting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[schemars(extend("type" = ["array", "string"]))]
pub struct Words(pub Vec<String>);

impl Words {
    fn new(argv: Vec<String>) -> Result<Self, String> {
        if argv.iter().any(|word| word.contains('\0')) {
            return Err("the command holds a NUL".into());
        }
        if argv.first().is_none_or(|program| program.trim().is_empty()) {
            return Err("the command is empty".into());
        }
        Ok(Self(argv))
    }
}

impl FromStr for Words {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(c) = text.chars().find(|c| SHELL_CHARACTERS.contains(*c)) {
            return Err(format!(
                "{c:?} means something to a shell, and this command never reaches one; \
                 give its words as a list, as in --probe-argv '[\"go\", \"test\", \"-skip\", \"A|B\"]' \
                 or argv = [...] in a contract file (--contract), or put it in a script"
            ));
        }
        // shlex takes a word that starts with `#` for a comment. The text has no `$`, so that can stand in for it.
        let disguised = text.replace('#', "$");
        let words = shlex::split(&disguised).ok_or("its quotes are unbalanced")?;
        Self::new(words.iter().map(|word| word.replace('$', "#")).collect())
    }
}

/// A probe: a command, or a table that also gives its expected exit code and its time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum ProbeDraft {
    Plain(Words),
    Table(ProbeTable),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProbeTable {
    argv: Words,
    /// The exit code that is a pass
    #[serde(default)]
    exit: u8,
    timeout: Option<Span>,
}

impl ProbeDraft {
    /// Reads the value of `--probe-argv`.
    pub fn from_json(text: &str) -> Result<Self, String> {
        let argv = serde_json::from_str(text).map_err(|error| {
            format!("{error}; give a JSON list of strings, such as [\"go\", \"test\"]")
        })?;
        Words::new(argv).map(Self::Plain)
    }

    /// Fills in what was left out. `timeout` is the contract's, for a probe with none of its own.
    pub fn finish(self, timeout: Option<Span>) -> Probe {
        let default_timeout = timeout.unwrap_or(Probe::TIMEOUT);
        match self {
            Self::Plain(words) => Probe {
                argv: words.0,
                exit: 0,
                timeout: default_timeout,
            },
            Self::Table(table) => Probe {
                argv: table.argv.0,
                exit: table.exit,
                timeout: table.timeout.unwrap_or(default_timeout),
            },
        }
    }
}

impl FromStr for ProbeDraft {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Plain)
    }
}

/// Reads a probe in any of its forms. Serde's untagged enum would lose the cause and the line of an error.
struct ProbeVisitor;

impl<'de> de::Visitor<'de> for ProbeVisitor {
    type Value = ProbeDraft;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a command as a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ProbeDraft, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, words: A) -> Result<ProbeDraft, A::Error> {
        let argv = Vec::deserialize(SeqAccessDeserializer::new(words))?;
        let words = Words::new(argv).map_err(de::Error::custom)?;
        Ok(ProbeDraft::Plain(words))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<ProbeDraft, A::Error> {
        ProbeTable::deserialize(MapAccessDeserializer::new(table)).map(ProbeDraft::Table)
    }
}

impl<'de> Deserialize<'de> for ProbeDraft {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ProbeVisitor)
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ProbeDraft::deserialize(deserializer)? {
            ProbeDraft::Plain(words) => Ok(words),
            ProbeDraft::Table(_) => {
                Err(de::Error::invalid_type(de::Unexpected::Map, &ProbeVisitor))
            }
        }
    }
}
