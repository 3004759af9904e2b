//! Host names, validated once, and the patterns that allow them.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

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
        let (name, port) = text.rsplit_once(':').unwrap_or((text, "443"));
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match port.parse() {
            Ok(number @ 1..)
                if !port.starts_with('+') && name.len() <= 253 && name.split('.').all(is_label) =>
            {
                Ok(Self { name, port: number })
            }
            _ => Err(format!(
                "{text:?} is not a host such as pypi.org, *.example.com or example.com:8443"
            )),
        }
    }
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
    below: bool,
}

impl HostPattern {
    pub fn allows(&self, asked: &Endpoint) -> bool {
        let prefix = asked.name.strip_suffix(&self.endpoint.name);
        asked.port == self.endpoint.port
            && prefix.is_some_and(|prefix| {
                if self.below {
                    prefix.ends_with('.')
                } else {
                    prefix.is_empty()
                }
            })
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
            below: domain.is_some(),
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.below { "*." } else { "" }, self.endpoint)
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
            assert_eq!(
                pattern
                    .parse::<HostPattern>()
                    .unwrap()
                    .allows(&asked.parse().unwrap()),
                allowed,
                "{pattern} {asked}"
            );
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
