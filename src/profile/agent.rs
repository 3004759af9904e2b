//! What a profile says about an agent CLI or a model provider.

use serde::Deserialize;
use std::collections::BTreeMap;

/// How to start an agent CLI.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentProfile {
    pub program: String,
    /// Arguments for a run with a goal. The word `{model-args}` stands for `model_args`, if there is a model.
    pub args: Vec<String>,
    /// Arguments for `escrow run`.
    #[serde(default)]
    pub interactive_args: Vec<String>,
    #[serde(default)]
    pub model_args: Vec<String>,
    /// For an agent that prints JSON lines: pointers to the strings worth showing, where `*` stands for each item.
    #[serde(default)]
    pub progress: Vec<String>,
    /// The providers that it can use, the preferred one first.
    #[serde(default, rename = "route")]
    pub routes: Vec<Route>,
}

/// How to point an agent at one provider.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Route {
    pub provider: String,
    /// A model that starts with one of these goes this way.
    #[serde(default)]
    pub model_prefixes: Vec<String>,
    pub default_model: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Variables that only this agent takes a key from, tried after the provider's.
    #[serde(default, rename = "credential")]
    pub credentials: Vec<Credential>,
    pub login: Option<Login>,
}

/// A model provider's API, as far as the gateway lets an agent use it.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Provider {
    pub url: String,
    /// Variables in which the user may name another base URL.
    pub url_variables: Vec<String>,
    /// The start of every endpoint that a base URL already stands for.
    #[serde(default)]
    pub base_path: String,
    /// `METHOD /path`, where `*` stands for part of one segment.
    pub endpoints: Vec<String>,
    #[serde(rename = "credential")]
    pub credentials: Vec<Credential>,
    /// The JSON keys that count tokens. Within each inner list the largest counts, and the lists add up.
    #[serde(default)]
    pub input_tokens: Vec<Vec<String>>,
    #[serde(default)]
    pub output_tokens: Vec<Vec<String>>,
}

/// Where the user keeps a key, and how it is sent to the provider.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Credential {
    pub variable: String,
    /// `authorization` gets a `Bearer` in front of the key.
    pub header: String,
}

/// A subscription login that the agent keeps in a JSON file. It is read, and never refreshed.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Login {
    pub file: String,
    /// JSON pointers into the file. With no `expires` (in milliseconds), the token's own `exp` claim counts.
    pub token: String,
    pub expires: Option<String>,
    /// Where the same file keeps an API key instead.
    pub api_key: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The variable in which the agent gets its placeholder.
    pub variable: String,
    /// The base URL, where it is not the provider's.
    pub url: Option<String>,
    /// How the user renews a login that has expired.
    pub renew: String,
}

/// Replaces each `{name}` of `values` in one pass, so that a value is never taken for a template.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut parts = template.split('{');
    let mut out = parts.next().unwrap_or_default().to_owned();
    let value_of = |name: &str| values.iter().find(|(known, _)| *known == name);
    for after_brace in parts {
        if let Some((name, rest)) = after_brace.split_once('}')
            && let Some((_, value)) = value_of(name)
        {
            out.push_str(value);
            out.push_str(rest);
        } else {
            out.push('{');
            out.push_str(after_brace);
        }
    }
    out
}
