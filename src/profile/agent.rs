//! What a profile says about an agent CLI. A *variable* here is one of the user's, or a value from their settings.

use super::Credential;
use crate::base::names::NamePattern;
use crate::base::path::RelPath;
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
    /// What `{prompt-args}` stands for, if an interactive session has an opening prompt.
    #[serde(default)]
    pub prompt_args: Vec<String>,
    /// What `{resume-args}` stands for, if there is a conversation to resume.
    #[serde(default)]
    pub resume_args: Vec<String>,
    pub conversation: Option<Conversation>,
    /// The file in its home that it always reads. An interactive session's brief is added to it.
    pub instructions: Option<RelPath>,
    #[serde(default)]
    pub brings: Vec<Brought>,
    /// For an agent that prints JSON lines: pointers to the strings worth showing, where `*` stands for each item.
    #[serde(default)]
    pub progress: Vec<String>,
    /// The user's own settings for it. A later file overrides an earlier one.
    #[serde(default)]
    pub settings: Vec<SettingsFile>,
    /// The variables that name the user's model. The first that is set counts.
    #[serde(default)]
    pub model_variables: Vec<String>,
    /// Variables that it gets as they are.
    #[serde(default)]
    pub pass: Vec<NamePattern>,
    /// Set-ups that escrow cannot follow.
    #[serde(default, rename = "refusal")]
    pub refusals: Vec<Refusal>,
    /// More placeholders, whose text depends on `--allow-provider-tools`.
    #[serde(default)]
    pub provider_tools: BTreeMap<String, Switch>,
    /// The providers that it can use, the preferred one first.
    #[serde(default, rename = "route")]
    pub routes: Vec<Route>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SettingsFile {
    /// Several may stand between `|`. Each that exists is read.
    pub file: String,
    pub format: SettingsFormat,
    /// A JSON pointer to a table of variables.
    pub variables: Option<String>,
    /// Names for single values, each with its pointers between `|`. They are read in order, and may use one another.
    #[serde(default)]
    pub values: toml::Table,
    /// Whether a variable that is set already stays as it is.
    #[serde(default)]
    pub is_fallback: bool,
    /// The texts before and after the name in a value that stands for a variable.
    pub reference: Option<[String; 2]>,
    /// The same for a value that stands for the contents of a file.
    pub file_reference: Option<[String; 2]>,
}

/// Where an agent keeps what it has said.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conversation {
    /// In its home.
    pub folder: RelPath,
    /// There is something to resume once a file of such a name is in it.
    pub files: NamePattern,
}

/// A file or a folder of the user's, of which the agent gets a copy.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Brought {
    /// Of choices between `|`, the first that exists.
    pub from: String,
    /// In its home.
    pub to: RelPath,
    /// Set for a file of settings, which comes without its credentials.
    pub format: Option<SettingsFormat>,
    /// The top-level keys that stay behind.
    #[serde(default)]
    pub without: Vec<NamePattern>,
    /// The top-level key that holds MCP servers by name.
    pub mcp_servers: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SettingsFormat {
    Json,
    Toml,
    Yaml,
    Dotenv,
}

/// Variables, each with a pattern for its value, or with `!` and a pattern that the value must not match.
pub type Conditions = BTreeMap<String, String>;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Refusal {
    pub if_any: Conditions,
    #[serde(default)]
    pub unless_any: Conditions,
    pub why: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub off: String,
    pub on: String,
}

/// How to point an agent at one provider.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Route {
    pub provider: String,
    /// A route that has these is taken if one holds, and never otherwise.
    pub if_any: Conditions,
    /// If one of these holds, the user has an account on this route that escrow cannot use.
    pub unless_any: Conditions,
    /// A model that starts with one of these goes this way.
    pub model_prefixes: Vec<String>,
    pub default_model: Option<String>,
    /// Whether the CLI has no usable model of its own choice here.
    pub needs_model: bool,
    /// More variables, for the provider's templates. Of choices between `|`, the first whose variables are set counts.
    pub variables: BTreeMap<String, String>,
    /// These replace the provider's.
    pub url_variables: Option<Vec<String>>,
    /// Whether one of them has to be set, since the key is not one for the provider's own server.
    pub needs_own_url: bool,
    pub env: BTreeMap<String, String>,
    /// Variables that only this agent takes a key from, tried after the provider's.
    #[serde(rename = "credential")]
    pub credentials: Vec<Credential>,
    pub own_credentials_only: bool,
    /// If all of these hold, the server is one of the user's own, and gets none of those credentials.
    pub keyless_if_all: Conditions,
    /// What such a server gets instead, if it is set.
    pub gateway_credential: Option<Credential>,
    pub login: Option<Login>,
    /// Variables that hold more headers, as a table or as lines of `name: value`.
    pub header_variables: Vec<String>,
    /// The same, where each value is the name of a variable.
    pub indirect_header_variables: Vec<String>,
    /// Single headers, each with its variable.
    pub headers: BTreeMap<String, String>,
    /// A variable that holds a table of parameters for each request's query.
    pub query_variable: Option<String>,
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
    /// More variables for the agent, each with a pointer. They must be no secret.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub region_check: Option<RegionCheck>,
}

/// A question to the issuer, before anything else is sent: whether the account is bound to a region.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RegionCheck {
    /// On the issuer's host.
    pub path: String,
    /// The header that has the account's id.
    pub account_header: String,
    /// Keys of the account in the answer, each with the values that bind it to nothing.
    pub unbound: BTreeMap<String, Vec<String>>,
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
