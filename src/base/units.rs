//! Lengths of time and sizes, as people write them.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// A length of time above zero: seconds, or a number with a unit such as `90s`, `10m` or `2h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
pub struct Span(pub Duration);

/// A size above zero: bytes, or a number with a unit such as `512M` or `4G`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
pub struct Size(pub u64);

/// A number, or a string with a unit.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a number, or a string with a unit")]
enum Written {
    Number(f64),
    Text(String),
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
        let span = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            // The parser reads a comma as a decimal point, which would turn "1,000s" into one second.
            Err(_) if text.contains(',') => None,
            Err(_) => text
                .trim()
                .parse::<jiff::SignedDuration>()
                .ok()
                .and_then(|span| span.try_into().ok()),
        };
        let span = span.filter(|span| (Duration::from_millis(1)..=LONGEST).contains(span));
        span.map(Self).ok_or_else(|| {
            format!("{text:?} is not a time between 1 ms and a year, such as 90s, 10m or 2h")
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:#}",
            jiff::SignedDuration::from_millis(self.0.as_millis() as i64)
        )
    }
}

const SIZE_UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_ascii_uppercase();
        let (number, unit) = upper.split_at(
            upper
                .find(|c: char| c.is_ascii_alphabetic())
                .unwrap_or(upper.len()),
        );
        let unit = unit
            .strip_suffix("IB")
            .or(unit.strip_suffix('B'))
            .unwrap_or(unit);
        let power = SIZE_UNITS.iter().position(|known| *known == unit);
        let size = number
            .trim()
            .parse::<f64>()
            .ok()
            .zip(power)
            .map(|(number, power)| number * 1024f64.powi(power as i32));
        let size = size.filter(|size| (1.0..1e18).contains(size));
        size.map(|size| Self(size as u64))
            .ok_or_else(|| format!("{text:?} is not a size such as 512M or 4G"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.trailing_zeros() as usize / 10).min(SIZE_UNITS.len() - 1);
        write!(f, "{}{}", self.0 >> (10 * power), SIZE_UNITS[power])
    }
}

macro_rules! written {
    ($($unit:ty),*) => {$(
        impl TryFrom<Written> for $unit {
            type Error = String;

            fn try_from(written: Written) -> Result<Self, String> {
                match written {
                    Written::Number(number) => number.to_string().parse(),
                    Written::Text(text) => text.parse(),
                }
            }
        }

        impl From<$unit> for Written {
            fn from(value: $unit) -> Self {
                Self::Text(value.to_string())
            }
        }
    )*};
}
written!(Span, Size);

/// A measured time, as short as it can be said.
pub fn elapsed(milliseconds: u64) -> String {
    match milliseconds {
        ..1000 => format!("{milliseconds} ms"),
        1000..120_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        _ => format!("{} min", milliseconds / 60_000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_sizes_read_back_as_they_print() {
        for (text, milliseconds) in [
            ("90", 90_000),
            ("0.5", 500),
            ("10m", 600_000),
            ("1h 30m", 5_400_000),
            ("200ms", 200),
        ] {
            let span: Span = text.parse().unwrap();
            assert_eq!(
                (span.0.as_millis(), span.to_string().parse()),
                (milliseconds, Ok(span))
            );
        }
        for (text, bytes) in [("1000", 1000), ("64M", 64 << 20), ("1.5 GiB", 3 << 29)] {
            let size: Size = text.parse().unwrap();
            assert_eq!((size.0, size.to_string().parse()), (bytes, Ok(size)));
        }
        for bad in ["0", "-1", "soon", "", "1,000s", "inf"] {
            assert!(
                bad.parse::<Span>().is_err() && bad.parse::<Size>().is_err(),
                "{bad}"
            );
        }
    }
}
