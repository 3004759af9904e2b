//! Host names, validated once, and the patterns that allow them.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

const DEFAULT_PORT: &str = "443";
const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// A DNS name or an IPv4 address, in lower case, with a port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    name: String,
    port: u16,
}

impl Endpoint {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, port) = text.rsplit_once(':').unwrap_or((text, DEFAULT_PORT));
        // A final dot names the same host.
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        match parse_port(port) {
            Some(port) if is_host_name(&name) => Ok(Self { name, port }),
            _ => Err(format!(
                "{text:?} is not a host such as pypi.org, *.example.com or example.com:8443"
            )),
        }
    }
}

fn parse_port(text: &str) -> Option<u16> {
    // Rust's parser of numbers would accept a leading plus.
    if text.starts_with('+') {
        return None;
    }
    text.parse().ok().filter(|&port| port != 0)
}

fn is_host_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label)
}

fn is_label(label: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    (1..=MAX_LABEL_BYTES).contains(&label.len()) && label.bytes().all(is_allowed)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

/// `NAME` or `*.DOMAIN`, with `:PORT` unless it is 443.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    endpoint: Endpoint,
    is_wildcard: bool,
}

impl HostPattern {
    pub fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    /// A wildcard allows every name below its domain, and not the domain itself.
    pub fn allows(&self, asked: &Endpoint) -> bool {
        if asked.port != self.endpoint.port {
            return false;
        }
        if !self.is_wildcard {
            return asked.name == self.endpoint.name;
        }
        let subdomain = asked.name.strip_suffix(&self.endpoint.name);
        subdomain.is_some_and(|subdomain| subdomain.ends_with('.'))
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let domain = text.strip_prefix("*.");
        let endpoint: Endpoint = domain.unwrap_or(text).parse()?;
        if domain.is_some() && !endpoint.name.contains('.') {
            return Err(format!("{text:?} would allow a whole top-level domain"));
        }
        Ok(Self {
            endpoint,
            is_wildcard: domain.is_some(),
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wildcard = if self.is_wildcard { "*." } else { "" };
        write!(f, "{wildcard}{}", self.endpoint)
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_by_whole_labels_and_port() {
        for (pattern, asked, allowed) in [
            ("example.com", "EXAMPLE.com.:443", true),
            ("example.com", "example.com:80", false),
            ("example.com", "a.example.com:443", false),
            ("example.com", "badexample.com:443", false),
            ("*.example.com:8443", "a.b.example.com:8443", true),
            ("*.example.com", "example.com:443", false),
            ("*.example.com", "badexample.com:443", false),
            ("*.example.com", "a.example.com.bad.test:443", false),
        ] {
            let pattern: HostPattern = pattern.parse().unwrap();
            let asked: Endpoint = asked.parse().unwrap();
            assert_eq!(pattern.allows(&asked), allowed, "{pattern} {asked}");
        }
    }

    #[test]
    fn anything_but_a_plain_name_is_refused() {
        for bad in [
            "",
            "*",
            "*.com",
            "a.*.com",
            "https://a.com",
            "a.com/x",
            "a..com",
            "a.com:0",
            "u@a.com",
            "bad\0.a.com",
            "[::1]:1",
            "é.com",
        ] {
            assert!(bad.parse::<HostPattern>().is_err(), "{bad:?}");
        }
    }
}
