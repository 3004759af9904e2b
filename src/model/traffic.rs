//! What a sandbox sent through the gateway.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

/// What went through the gateway.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Traffic {
    pub reached: BTreeSet<String>,
    pub refused: BTreeSet<String>,
    /// Where the provider reports them.
    pub tokens: Option<Tokens>,
    /// The provider's last answer, if that was an error.
    pub provider_error: Option<String>,
}

impl Traffic {
    pub fn count(&mut self, more: Tokens) {
        let tokens = self.tokens.get_or_insert_default();
        tokens.input = tokens.input.saturating_add(more.input);
        tokens.output = tokens.output.saturating_add(more.output);
    }

    pub fn add(&mut self, other: &Self) {
        self.reached.extend(other.reached.iter().cloned());
        self.refused.extend(other.refused.iter().cloned());
        if let Some(tokens) = other.tokens {
            self.count(tokens);
        }
    }
}
