//! Errors that carry an exit code and a way out. Any other error is an I/O error.

use std::fmt;

/// What went wrong, numbered by its exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Refused = 1,
    Usage = 3,
    Host = 4,
    Io = 5,
    Interrupted = 130,
}

/// An error as the user sees it.
#[derive(Debug, Clone)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
    /// For a host that cannot sandbox: the check of `escrow doctor` that it fails.
    pub check: Option<&'static str>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            hint: None,
            check: None,
        }
    }

    /// A bad command line, contract or profile.
    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Usage, message)
    }

    /// A request that is well formed, and that the state of a run or of the project rules out.
    pub fn refused(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Refused, message)
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub fn hint(self, hint: impl fmt::Display) -> Self {
        Self {
            hint: Some(hint.to_string()),
            ..self
        }
    }

    /// Any error, with its causes spelled out.
    pub fn from_error(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match error.downcast::<Self>() {
            Ok(failure) => Self { message, ..failure },
            Err(_) => Self::new(FailureKind::Io, message),
        }
    }

    pub fn kind_of(error: &anyhow::Error) -> FailureKind {
        error
            .downcast_ref::<Self>()
            .map_or(FailureKind::Io, |failure| failure.kind)
    }

    /// The error and its hint, as printable lines.
    pub fn describe(&self) -> String {
        let mut lines = format!("error: {}", self.message.trim_end());
        if let Some(hint) = &self.hint {
            lines.push_str(&format!("\nhint: {hint}"));
        }
        super::text::block(&lines)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
