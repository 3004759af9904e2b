//! A probe, and the ways in which a command may be written.

use crate::base::units::Span;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, de};
use std::str::FromStr;
use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub argv: Vec<String>,
    /// The exit code that is a pass.
    pub exit: u8,
    pub timeout: Span,
}

impl Probe {
    pub const TIMEOUT: Span = Span(Duration::from_secs(600));
}

/// A command: an argv list, or a string that splits on POSIX quoting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[schemars(extend("type" = ["array", "string"]))]
pub struct Words(pub Vec<String>);

impl Words {
    fn new(argv: Vec<String>) -> Result<Self, String> {
        match argv.first() {
            Some(_) if argv.iter().any(|word| word.contains('\0')) => {
                Err("the command holds a NUL".into())
            }
            Some(program) if !program.trim().is_empty() => Ok(Self(argv)),
            _ => Err("the command is empty".into()),
        }
    }
}

impl FromStr for Words {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(c) = text.trim().chars().find(|c| ";|&<>`$\n".contains(*c)) {
            return Err(format!(
                "{c:?} means something to a shell, and this command never reaches one; \
                 put it in a contract file (--contract) as argv = [...], or in a script"
            ));
        }
        // The splitter would drop a word that starts with `#`, and the rest with it.
        let words =
            shlex::split(&text.trim().replace('#', "$")).ok_or("its quotes are unbalanced")?;
        Self::new(
            words
                .into_iter()
                .map(|word| word.replace('$', "#"))
                .collect(),
        )
    }
}

/// A probe: a command, or a table that also gives its expected exit code and its time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum ProbeDraft {
    Plain(Words),
    Table(Table),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ProbeTable")]
pub struct Table {
    argv: Words,
    /// The exit code that is a pass
    #[serde(default)]
    exit: u8,
    timeout: Option<Span>,
}

impl ProbeDraft {
    pub fn finish(self, timeout: Option<Span>) -> Probe {
        let Table {
            argv,
            exit,
            timeout: own,
        } = match self {
            Self::Plain(argv) => Table {
                argv,
                exit: 0,
                timeout: None,
            },
            Self::Table(table) => table,
        };
        Probe {
            argv: argv.0,
            exit,
            timeout: own.or(timeout).unwrap_or(Probe::TIMEOUT),
        }
    }
}

impl FromStr for ProbeDraft {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Plain)
    }
}

/// Written out because an untagged enum would lose the cause and the line of an error.
struct AnyForm;

impl<'de> de::Visitor<'de> for AnyForm {
    type Value = ProbeDraft;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a command as a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ProbeDraft, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, words: A) -> Result<ProbeDraft, A::Error> {
        Words::new(Vec::deserialize(SeqAccessDeserializer::new(words))?)
            .map(ProbeDraft::Plain)
            .map_err(de::Error::custom)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<ProbeDraft, A::Error> {
        Table::deserialize(MapAccessDeserializer::new(table)).map(ProbeDraft::Table)
    }
}

impl<'de> Deserialize<'de> for ProbeDraft {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyForm)
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ProbeDraft::deserialize(deserializer)? {
            ProbeDraft::Plain(words) => Ok(words),
            ProbeDraft::Table(_) => Err(de::Error::invalid_type(de::Unexpected::Map, &AnyForm)),
        }
    }
}
