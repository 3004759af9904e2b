//! What the gateway lets through. These functions send nothing.

use crate::base::names::NamePattern;
use std::net::{IpAddr, Ipv4Addr};

/// Whether an address is on the open internet, and not this machine, its network or its cloud's metadata service.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_special = matches!(
                address.octets(),
                [0 | 224.., ..]
                    | [100, 64..=127, ..]
                    | [192, 0, 0, _]
                    | [198, 18 | 19, ..]
                    | [168, 63, 129, 16]
            );
            !(is_special
                || address.is_loopback()
                || address.is_private()
                || address.is_link_local()
                || address.is_documentation())
        }
        IpAddr::V6(address) => {
            let embedded = |high: u16, low: u16| {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            };
            match address.segments() {
                // NAT64 and 6to4 carry an IPv4 address.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    embedded(high, low)
                }
                // Teredo, and documentation.
                [0x2001, 0 | 0xdb8, ..] => false,
                [first, ..] => first & 0xe000 == 0x2000,
            }
        }
    }
}

/// Whether a request is for one of a provider's `METHOD /path` endpoints.
pub fn is_endpoint(endpoints: &[String], method: &str, path: &str) -> bool {
    // Escapes and dot segments could make another endpoint of it upstream.
    let is_plain = |segment: &str| {
        !segment.starts_with('.')
            && segment
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.:@".contains(&byte))
    };
    let matches = |pattern: &str| {
        pattern.split('/').count() == path.split('/').count()
            && pattern
                .split('/')
                .zip(path.split('/'))
                .all(|(pattern, segment)| {
                    is_plain(segment) && NamePattern::new(pattern).matches(segment.as_bytes())
                })
    };
    endpoints
        .iter()
        .filter_map(|endpoint| endpoint.split_once(' '))
        .any(|(allowed, pattern)| allowed == method && matches(pattern))
}

/// Whether a `NO_PROXY` list names `host`.
pub fn is_direct(list: &str, host: &str) -> bool {
    let names = |entry: &str| {
        host.strip_suffix(entry)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let mut entries = list.split([',', ' ']).filter(|entry| !entry.is_empty());
    let is_local = host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback());
    is_local
        || entries.any(|entry| {
            entry == "*" || names(&entry.trim_start_matches(['*', '.']).to_ascii_lowercase())
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_pass() {
        let private = "127.0.0.1 127.8.8.8 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 \
            255.255.255.255 168.63.129.16 :: ::1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        for (addresses, expected) in [
            (private, false),
            (
                "1.1.1.1 172.32.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808",
                true,
            ),
        ] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn only_model_endpoints_pass() {
        let endpoints = [
            "POST /v1/messages".to_owned(),
            "GET /v1/models/*".to_owned(),
        ];
        assert!(
            is_endpoint(&endpoints, "POST", "/v1/messages")
                && is_endpoint(&endpoints, "GET", "/v1/models/a-1.5")
        );
        for path in [
            "/v1/files",
            "/v1/messages",
            "/v1/models/..",
            "/v1/models/%2e%2e",
            "/v1/models/a/b",
            "//v1/models/a",
            "/v1/models/a\\b",
        ] {
            assert!(!is_endpoint(&endpoints, "GET", path), "{path}");
        }
    }

    #[test]
    fn no_proxy_matches_whole_labels() {
        assert!(
            is_direct("a.test, .corp.test", "git.corp.test")
                && is_direct("", "127.0.0.1")
                && is_direct("*", "b.test")
        );
        assert!(!is_direct("corp.test", "notcorp.test"));
    }
}
