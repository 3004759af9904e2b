//! What a profile says about a model provider's API, as far as the gateway lets an agent use it.

use crate::base::names::NamePattern;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Provider {
    /// It may hold `${NAME}`, and so may an endpoint.
    pub url: String,
    /// Variables in which the user may name another base URL.
    pub url_variables: Vec<String>,
    /// Hosts that `url` may spell, each with the one that serves it.
    #[serde(default)]
    pub host_aliases: BTreeMap<String, String>,
    /// The start of every endpoint that a base URL already stands for.
    #[serde(default)]
    pub base_path: String,
    /// `METHOD /path`, where `*` stands for part of one segment.
    pub endpoints: Vec<String>,
    /// The endings of those that run no model, as a GET never does.
    #[serde(default)]
    pub free_endpoints: Vec<String>,
    #[serde(rename = "credential")]
    pub credentials: Vec<Credential>,
    /// The names in `[dialects]` of the kinds of request that it takes.
    #[serde(default)]
    pub dialects: Vec<String>,
    /// The JSON keys that count tokens. Within each inner list the largest counts, and the lists add up.
    #[serde(default)]
    pub input_tokens: Vec<Vec<String>>,
    #[serde(default)]
    pub output_tokens: Vec<Vec<String>>,
    /// A JSON key whose value, in base 64, holds each event of a stream.
    pub encoded_events: Option<String>,
}

/// Where the user keeps a key, and how it is sent to the provider.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Credential {
    /// It holds the key, or else the same name with `_COMMAND` holds a command that prints it.
    pub variable: String,
    /// `authorization` gets a `Bearer` in front of the key.
    pub header: String,
    pub second_header: Option<String>,
    /// The command to run if neither variable is set.
    pub command: Option<String>,
    /// The variable in which the agent gets its placeholder, where that is not `variable`. With an empty name it gets none.
    pub placeholder: Option<String>,
    /// Whether it is sent along with the others that have this, instead of in their place.
    #[serde(default)]
    pub together: bool,
    /// Whether it may go only to the provider's own URL.
    #[serde(default)]
    pub is_login: bool,
}

/// What the requests and answers of one kind of API look like.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Dialect {
    /// The parts of a request that would have the provider act or read for the agent.
    pub limits: Vec<RequestLimit>,
    /// Keys whose values are the agent's own data. `**` does not look into them.
    pub opaque: Vec<String>,
    /// Where an answer, or an event in it, has the ids that the provider made.
    pub ids: Vec<String>,
    /// The ending of an endpoint, and the pointer that has to be true there for a stream to have counts of tokens.
    pub stream_usage: BTreeMap<String, String>,
    /// Words in an error that no retry mends, whatever its status.
    pub lasting_errors: Vec<String>,
    /// The same for a refusal of one model, after which the agent may try another.
    pub model_errors: Vec<String>,
}

/// With none of its options, a limit refuses whatever is at `at`.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RequestLimit {
    /// Keys between slashes. A list stands for each of its items, and `**` for any keys.
    pub at: String,
    /// The texts that may be there.
    pub only: Vec<NamePattern>,
    /// The texts that may not.
    pub never: Vec<NamePattern>,
    /// The keys that an object there may have.
    pub only_keys: Vec<String>,
    /// An id that the provider made for this run may be there.
    pub own_ids: bool,
    /// The limit holds only in an object whose `type` is one of these. An empty one stands for none.
    pub in_types: Vec<String>,
}
