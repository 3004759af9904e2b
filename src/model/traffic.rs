//! What a sandbox sent through the gateway.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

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
    /// Why each of those was refused.
    #[serde(default)]
    pub refusal_reasons: BTreeMap<String, HostRefusal>,
    /// What `escrow allow` added while the run was live, as flags.
    #[serde(default)]
    pub allowed_later: BTreeSet<String>,
    /// The models that answered.
    #[serde(default)]
    pub models: BTreeSet<String>,
    /// The parts of requests that were refused, because they would have had the provider act or read for the agent.
    #[serde(default)]
    pub refused_provider_tools: BTreeSet<String>,
    /// The model's answers that had no count of tokens.
    #[serde(default)]
    pub uncounted_answers: u64,
    /// Where the provider reports them.
    pub tokens: Option<Tokens>,
    /// The provider's last answer, if that was an error.
    pub provider_error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HostRefusal {
    NotAllowed,
    PrivateAddress,
    ForbiddenAddress,
}

impl fmt::Display for HostRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotAllowed => "no --allow-host names it",
            Self::PrivateAddress => "it has a private address, which needs --allow-private-host",
            Self::ForbiddenAddress => {
                "it has a loopback, link-local or reserved address, which no flag allows"
            }
        })
    }
}

/// Where an agent's requests go.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RouteReport {
    pub provider: String,
    pub host: String,
    /// Its kind, and where it came from.
    pub credential: String,
    /// Absent where the agent chooses it.
    pub model: Option<String>,
    /// Whether `--allow-provider-tools` was given.
    pub provider_tools: bool,
}

impl fmt::Display for RouteReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            provider,
            host,
            credential,
            ..
        } = self;
        let model = self.model.as_deref().unwrap_or("the agent's default model");
        write!(f, "{model} at {provider} ({host}), with {credential}")?;
        if self.provider_tools {
            f.write_str("; the provider's own tools are allowed")?;
        }
        Ok(())
    }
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
        self.refusal_reasons.extend(other.refusal_reasons.clone());
        self.allowed_later
            .extend(other.allowed_later.iter().cloned());
        self.models.extend(other.models.iter().cloned());
        self.refused_provider_tools
            .extend(other.refused_provider_tools.iter().cloned());
        self.uncounted_answers += other.uncounted_answers;
        if let Some(tokens) = other.tokens {
            self.count(tokens);
        }
    }
}
