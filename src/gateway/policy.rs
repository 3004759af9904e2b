//! What the gateway lets through. These functions send nothing.

use crate::base::names::NamePattern;
use crate::model::HostRefusal;
use ipnet::IpNet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Whether an address is on the open internet, and not this machine, its network or its cloud's metadata service.
pub fn is_public(address: IpAddr) -> bool {
    // This turns an IPv4 address in IPv6 form, such as `::ffff:10.0.0.1`, back into IPv4.
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// Why a host with these addresses is refused, if it is. `may_be_private` says that `--allow-private-host` names it.
pub fn refusal_of(
    addresses: impl IntoIterator<Item = IpAddr>,
    may_be_private: bool,
) -> Option<HostRefusal> {
    let others: Vec<_> = addresses
        .into_iter()
        .filter(|&address| !is_public(address))
        .collect();
    if !others.iter().copied().all(is_private) {
        Some(HostRefusal::ForbiddenAddress)
    } else {
        (!others.is_empty() && !may_be_private).then_some(HostRefusal::PrivateAddress)
    }
}

/// Whether an address is one that a company gives to its own servers, and no cloud to its metadata service.
fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => match address.octets() {
            // Alibaba Cloud's metadata.
            [100, 100, 100, 200] => false,
            [100, 64..=127, ..] | [198, 18 | 19, ..] => true,
            _ => address.is_private(),
        },
        IpAddr::V6(address) => match address.segments() {
            // The metadata of AWS, and of Google Cloud.
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => false,
            _ => address.is_unique_local(),
        },
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    if address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation()
    {
        return false;
    }
    match address.octets() {
        // "This network". On Linux, 0.0.0.0 reaches the machine itself.
        [0, ..] => false,
        // Carrier-grade NAT, which VPNs and some clouds use as well.
        [100, 64..=127, ..] => false,
        // Azure's host agent.
        [168, 63, 129, 16] => false,
        // Reserved for protocols.
        [192, 0, 0, _] => false,
        // Reserved for benchmarks.
        [198, 18 | 19, ..] => false,
        // Multicast, reserved and broadcast.
        [224..=255, ..] => false,
        _ => true,
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 carry an IPv4 address.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        // Teredo, and documentation.
        [0x2001, 0 | 0xdb8, ..] => false,
        // Global unicast, 2000::/3.
        [0x2000..=0x3fff, ..] => true,
        _ => false,
    }
}

/// Whether a request is for one of a provider's `METHOD /path` endpoints.
pub fn is_endpoint(endpoints: &[String], method: &str, path: &str) -> bool {
    endpoints
        .iter()
        .filter_map(|endpoint| endpoint.split_once(' '))
        .any(|(allowed_method, pattern)| allowed_method == method && path_matches(pattern, path))
}

/// A `*` in the pattern matches within one segment.
fn path_matches(pattern: &str, path: &str) -> bool {
    if pattern.split('/').count() != path.split('/').count() {
        return false;
    }
    let mut pairs = pattern.split('/').zip(path.split('/'));
    pairs.all(|(pattern, segment)| {
        is_plain_segment(segment) && NamePattern::new(pattern).matches(segment.as_bytes())
    })
}

/// With an escape or a dot segment, the upstream could read another endpoint into a path.
fn is_plain_segment(segment: &str) -> bool {
    let mut segment = segment.replace("%3A", ":");
    // Bedrock names a model by an ARN, which holds a slash.
    if segment.starts_with("arn:") && !segment.contains("..") {
        segment = segment.replace("%2F", "-");
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:@".contains(&byte);
    !segment.starts_with('.') && segment.bytes().all(is_plain)
}

/// Whether `host` is reached without the user's proxy: it is this machine, or the `NO_PROXY` list names it.
pub fn is_direct(no_proxy: &str, host: &str, port: u16) -> bool {
    let is_loopback = host
        .parse::<IpAddr>()
        .is_ok_and(|address| address.is_loopback());
    if is_loopback || host == "localhost" {
        return true;
    }
    no_proxy
        .split([',', ' '])
        .filter(|entry| !entry.is_empty())
        .any(|entry| entry == "*" || is_named_by(entry, host, port))
}

/// An entry is a network such as `10.0.0.0/8`, or an address or a domain with or without a port.
fn is_named_by(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = entry
        .strip_suffix(&format!(":{port}"))
        .unwrap_or(entry)
        .trim_matches(['[', ']']);
    match address {
        Some(address) => name.parse() == Ok(address),
        None => is_in_domain(host, name),
    }
}

/// `corp.test`, `.corp.test` and `*.corp.test` all name that host and every host below it.
fn is_in_domain(host: &str, entry: &str) -> bool {
    let domain = entry.trim_start_matches(['*', '.']).to_ascii_lowercase();
    host.strip_suffix(&domain)
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_pass() {
        let private = "127.0.0.1 127.8.8.8 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 \
            255.255.255.255 168.63.129.16 :: ::1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        let public = "1.1.1.1 172.32.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808";
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn only_model_endpoints_pass() {
        let endpoints = [
            "POST /v1/messages".to_owned(),
            "GET /v1/models/*".to_owned(),
        ];
        assert!(is_endpoint(&endpoints, "POST", "/v1/messages"));
        assert!(is_endpoint(&endpoints, "GET", "/v1/models/a-1.5"));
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
        assert!(is_direct("a.test, .corp.test", "git.corp.test", 443));
        assert!(is_direct("", "127.0.0.1", 443));
        assert!(is_direct("*", "b.test", 443));
        assert!(!is_direct("corp.test", "notcorp.test", 443));
    }

    #[test]
    fn no_proxy_takes_networks_and_ports() {
        let list = "10.0.0.0/8, models.test:8443,[fd00::1]:443,fd11::/16";
        for (host, port) in [
            ("10.2.3.4", 443),
            ("a.models.test", 8443),
            ("fd00::1", 443),
            ("fd11::9", 1),
        ] {
            assert!(is_direct(list, host, port), "{host}");
        }
        for (host, port) in [("11.2.3.4", 443), ("models.test", 443), ("fd00::1", 80)] {
            assert!(!is_direct(list, host, port), "{host}");
        }
    }

    #[test]
    fn a_private_host_is_allowed_by_name_and_this_machine_and_metadata_never_are() {
        let refusals = |addresses: &str| {
            let addresses = addresses.split(' ').map(|address| address.parse().unwrap());
            [false, true].map(|may_be_private| refusal_of(addresses.clone(), may_be_private))
        };
        assert_eq!(refusals("93.184.216.34"), [None, None]);
        for private in [
            "10.1.2.3",
            "192.168.0.9",
            "100.64.0.1",
            "fd12::1",
            "::ffff:172.16.0.1",
            "93.184.216.34 10.0.0.1",
        ] {
            assert_eq!(
                refusals(private),
                [Some(HostRefusal::PrivateAddress), None],
                "{private}"
            );
        }
        for never in [
            "127.0.0.1",
            "0.0.0.0",
            "::1",
            "169.254.169.254",
            "fe80::1",
            "fd00:ec2::254",
            "100.100.100.200",
            "168.63.129.16",
            "10.0.0.1 ::ffff:127.0.0.1",
        ] {
            assert_eq!(
                refusals(never),
                [Some(HostRefusal::ForbiddenAddress); 2],
                "{never}"
            );
        }
    }
}
