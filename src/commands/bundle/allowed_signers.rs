//! Reads an allowed-signers file, as `ssh-keygen(1)` describes it. A line is `PRINCIPALS [OPTIONS] KEY-TYPE KEY`.

use super::signature::NAMESPACE;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use ssh_key::PublicKey;

const BYTE_ORDER_MARK: char = '\u{feff}';
const STAMP_FORMAT: &str = "%Y%m%d%H%M%S";
const STAMP_DIGITS: usize = 14;

/// The principals of the first line that allows `key` at the time `now`.
pub fn find<'a>(file: &'a str, key: &PublicKey, now: &ZonedDateTime) -> Option<&'a str> {
    let mut lines = file.trim_start_matches(BYTE_ORDER_MARK).lines();
    lines.find_map(|line| principals_if_allowed(line, key, now))
}

fn principals_if_allowed<'a>(
    line: &'a str,
    key: &PublicKey,
    now: &ZonedDateTime,
) -> Option<&'a str> {
    let line = line.trim();
    let (principals, rest) = match line.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None if line.starts_with('#') => return None,
        None => line.split_once([' ', '\t'])?,
    };
    // Options may hold spaces, so the key's type is what marks their end.
    let key_start = rest.find(key.algorithm().as_str())?;
    let (options, listed_key) = rest.split_at(key_start);
    let is_allowed = is_same_key(listed_key, key) && options_allow(options, now);
    is_allowed.then_some(principals)
}

/// `listed` is a key's type and its base 64, and perhaps a comment.
fn is_same_key(listed: &str, key: &PublicKey) -> bool {
    let fields: Vec<_> = listed.split_whitespace().take(2).collect();
    PublicKey::from_openssh(&fields.join(" "))
        .is_ok_and(|listed| listed.key_data() == key.key_data())
}

/// Options are `name="value"`, with commas between them. Cut at the quotes, they give names and values in turn.
fn options_allow(options: &str, now: &ZonedDateTime) -> bool {
    let parts: Vec<_> = options.trim().split('"').collect();
    let has_open_quote = parts.len() % 2 == 0;
    if has_open_quote {
        return false;
    }
    parts.chunks(2).all(|option| {
        let name = option[0].trim_start_matches(',').to_ascii_lowercase();
        option_allows(&name, option.get(1).copied(), now)
    })
}

fn option_allows(name: &str, value: Option<&str>, now: &ZonedDateTime) -> bool {
    match (name, value) {
        // This is what follows the last closing quote.
        ("", None) => true,
        ("namespaces=", Some(patterns)) => includes_our_namespace(patterns),
        ("valid-after=", Some(stamp)) => {
            parse_time(stamp, now).is_some_and(|start| now.timestamp() >= start)
        }
        ("valid-before=", Some(stamp)) => {
            parse_time(stamp, now).is_some_and(|end| now.timestamp() <= end)
        }
        // An option that is not understood, such as `cert-authority`, allows nothing.
        _ => false,
    }
}

/// One pattern must match, and none that starts with `!` may.
fn includes_our_namespace(patterns: &str) -> bool {
    let mut is_included = false;
    for pattern in patterns.split(',') {
        if !matches_our_namespace(pattern.strip_prefix('!').unwrap_or(pattern)) {
            continue;
        }
        if pattern.starts_with('!') {
            return false;
        }
        is_included = true;
    }
    is_included
}

/// In ssh's patterns `*` stands for any text, and `?` for one character.
fn matches_our_namespace(pattern: &str) -> bool {
    let expression = regex_lite::escape(pattern)
        .replace(r"\*", ".*")
        .replace(r"\?", ".");
    regex_lite::Regex::new(&format!("^{expression}$"))
        .is_ok_and(|pattern| pattern.is_match(NAMESPACE))
}

/// A stamp is `YYYYMMDD[HHMM[SS]][Z]`. It is in the time zone of `now`, unless it ends in `Z`.
fn parse_time(stamp: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let (digits, zone) = match stamp.strip_suffix('Z') {
        Some(digits) => (digits, TimeZone::UTC),
        None => (stamp, now.time_zone().clone()),
    };
    let is_all_digits = digits.bytes().all(|byte| byte.is_ascii_digit());
    if !is_all_digits || ![8, 12, STAMP_DIGITS].contains(&digits.len()) {
        return None;
    }
    let padded = format!("{digits:0<STAMP_DIGITS$}");
    let time = DateTime::strptime(STAMP_FORMAT, padded).ok()?;
    zone.to_timestamp(time).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::property;
    use jiff::SignedDuration;
    use jiff::tz::offset;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use ssh_key::public::{Ed25519PublicKey, KeyData};

    const NOW_IN_SECONDS: i64 = 1_800_000_000;
    /// Options, each with whether it allows a signature.
    const OPTIONS: &[(&str, bool)] = &[
        (r#"namespaces="escrow""#, true),
        (r#"NAMESPACES="git,escrow""#, true),
        (r#"namespaces="es*,!git""#, true),
        (r#"namespaces="with space,*""#, true),
        (r#"namespaces="git""#, false),
        (r#"namespaces="escrowed""#, false),
        (r#"namespaces="*,!escrow""#, false),
        (r#"namespaces="*,!escro?""#, false),
        (r#"namespaces="e?crow""#, true),
        (r#"namespaces="!git""#, false),
        (r#"namespaces="""#, false),
        (r#"unknown="escrow""#, false),
        ("cert-authority", false),
        (r#"valid-after="20200101""#, true),
        (r#"valid-before="209901011200Z""#, true),
        (r#"valid-before="never""#, false),
        (r#"valid-before="2099""#, false),
        (r#"valid-before="20991301""#, false),
        (r#"valid-after="2027-12-01""#, false),
        (r#"valid-after="""#, false),
    ];

    /// Local time is two hours ahead of UTC, so that a stamp read in the wrong zone shows.
    fn now() -> ZonedDateTime {
        let now = Timestamp::from_second(NOW_IN_SECONDS).unwrap();
        ZonedDateTime::new(now, TimeZone::fixed(offset(2)))
    }

    fn key(bytes: [u8; 32]) -> PublicKey {
        KeyData::Ed25519(Ed25519PublicKey(bytes)).into()
    }

    prop_compose! {
        fn time_option()(
            seconds in prop_oneof![-1..=1_i64, -9000..9000_i64, -99_000_000..99_000_000_i64],
            is_start: bool,
            is_utc: bool,
        ) -> (String, bool) {
            let time = now().checked_add(SignedDuration::from_secs(seconds)).unwrap();
            let stamp = if is_utc {
                format!("{}Z", time.timestamp().strftime(STAMP_FORMAT))
            } else {
                time.strftime(STAMP_FORMAT).to_string()
            };
            if is_start {
                (format!("valid-after=\"{stamp}\""), seconds <= 0)
            } else {
                (format!("valid-before=\"{stamp}\""), seconds >= 0)
            }
        }
    }

    fn option() -> impl Strategy<Value = (String, bool)> {
        let listed = select(OPTIONS).prop_map(|(text, allows)| (text.to_owned(), allows));
        prop_oneof![listed, time_option()]
    }

    #[test]
    fn a_quote_that_is_not_closed_allows_nothing() {
        assert!(options_allow(r#"namespaces="escrow""#, &now()));
        assert!(!options_allow(r#"namespaces="escrow"#, &now()));
    }

    #[test]
    fn a_quoted_principal_may_hold_a_space() {
        let key = key([7; 32]);
        let line = format!("\"Build Server\" {}", key.to_openssh().unwrap());
        assert_eq!(find(&line, &key, &now()), Some("Build Server"));
    }

    proptest! {
        #![proptest_config(property::config(512))]

        #[test]
        fn a_line_allows_exactly_when_its_key_and_all_options_do(
            principals in "[a-z@.*,]{1,12}",
            options in vec(option(), 0..4),
            signing: [u8; 32],
            other: Option<[u8; 32]>,
            gap in "[ \t]{1,2}",
            comment in "( [a-z\"@ ]{0,8})?",
        ) {
            let listed = other.unwrap_or(signing);
            let is_allowed = listed == signing && options.iter().all(|(_, allows)| *allows);
            let options: Vec<_> = options.into_iter().map(|(text, _)| text).collect();
            let listed = key(listed).to_openssh().unwrap();
            let line = format!("{principals}{gap}{}{gap}{listed}{comment}", options.join(","));

            let expected = is_allowed.then_some(&principals[..]);
            prop_assert_eq!(find(&line, &key(signing), &now()), expected);
            let commented_out = format!("#{line}");
            prop_assert_eq!(find(&commented_out, &key(signing), &now()), None);
        }

        #[test]
        fn arbitrary_text_allows_nothing(before: String, after: String, signing: [u8; 32]) {
            for text in [format!("{before}\n{after}"), format!("{before} ssh-ed25519 {after}")] {
                prop_assert_eq!(find(&text, &key(signing), &now()), None);
            }
        }

        #[test]
        fn arbitrary_options_allow_nothing(options in "[a-z]\\PC*", signing: [u8; 32]) {
            let key = key(signing);
            let line = format!("ci {options} {}", key.to_openssh().unwrap());
            prop_assert_eq!(find(&line, &key, &now()), None);
        }
    }
}
