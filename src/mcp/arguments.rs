//! What a caller may send to each tool. The comments on the fields are the descriptions that the model reads.

use crate::base::error::Failure;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::num::NonZeroUsize;
use std::path::PathBuf;

pub fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, Failure> {
    serde_json::from_value(arguments).map_err(Failure::usage)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoArguments {}

// Every field that is missing here is one that a caller cannot set, such as the network or the variables.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContractArguments {
    /// What should be true, in the user's own words
    pub goal: String,
    /// The folders or files that the agent may change
    pub scope: Vec<PathBuf>,
    /// Commands that pass once the goal is met. They never reach a shell
    pub probes: Vec<String>,
    /// The name of an agent profile, such as claude
    pub agent: Option<String>,
    /// The agent's model
    pub model: Option<String>,
    /// Verify, but do not merge
    #[serde(default)]
    pub hold: bool,
    /// Tries, each with feedback from the last
    pub attempts: Option<NonZeroUsize>,
    /// Paths that stay read-only inside the scope
    #[serde(default)]
    pub protect: Vec<PathBuf>,
    /// Tests that the probes can read and the agent cannot
    #[serde(default)]
    pub holdout: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DigestArgument {
    /// The digest that preview returned
    pub digest: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunArgument {
    /// A run's id. The default is the latest
    pub run: Option<String>,
}
