//! Errors that carry an exit code and a way out. Any other error is an I/O error.

use std::fmt;

/// What went wrong, numbered by its exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Refused = 1,
    Usage = 3,
    Host = 4,
    Io = 5,
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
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
        Self {
            message,
            ..error
                .downcast::<Self>()
                .unwrap_or(Self::new(FailureKind::Io, ""))
        }
    }

    /// The error and its hint, as printable lines.
    pub fn describe(&self) -> String {
        let hint = self
            .hint
            .as_ref()
            .map(|hint| format!("\nhint: {hint}"))
            .unwrap_or_default();
        super::text::block(&format!("error: {}{hint}", self.message.trim_end()))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
