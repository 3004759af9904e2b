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

const MIN_SPAN: Duration = Duration::from_millis(1);
const MAX_SPAN: Duration = Duration::from_secs(365 * 24 * 3600);

/// Each unit is 1024 times the one before.
const SIZE_UNITS: [&str; 5] = ["", "K", "M", "G", "T"];
const BITS_PER_UNIT: usize = 10;
/// Every size below this fits an `i64`.
const SIZE_LIMIT: f64 = 1e18;

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse_duration(text.trim()) {
            Some(duration) if (MIN_SPAN..=MAX_SPAN).contains(&duration) => Ok(Self(duration)),
            _ => Err(format!(
                "{text:?} is not a time between 1 ms and a year, such as 90s, 10m or 2h"
            )),
        }
    }
}

fn parse_duration(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    // jiff reads a comma as a decimal point, which would turn "1,000s" into one second.
    if text.contains(',') {
        return None;
    }
    let signed: jiff::SignedDuration = text.parse().ok()?;
    signed.try_into().ok()
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let duration = jiff::SignedDuration::from_millis(self.0.as_millis() as i64);
        write!(f, "{duration:#}")
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse_bytes(text.trim()) {
            Some(bytes) if (1.0..SIZE_LIMIT).contains(&bytes) => Ok(Self(bytes as u64)),
            _ => Err(format!("{text:?} is not a size such as 512M or 4G")),
        }
    }
}

/// `M`, `MB` and `MiB` all mean the same, in either case.
fn parse_bytes(text: &str) -> Option<f64> {
    let text = text.to_ascii_uppercase();
    let first_letter = text.find(|c: char| c.is_ascii_alphabetic());
    let (number, unit) = text.split_at(first_letter.unwrap_or(text.len()));
    let number: f64 = number.trim().parse().ok()?;
    let unit = unit
        .strip_suffix("IB")
        .or(unit.strip_suffix('B'))
        .unwrap_or(unit);
    let power = SIZE_UNITS.iter().position(|known| *known == unit)?;
    Some(number * 1024f64.powi(power as i32))
}

impl fmt::Display for Size {
    /// Uses the largest unit that divides the size, so that it reads back exactly.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.trailing_zeros() as usize / BITS_PER_UNIT;
        let power = power.min(SIZE_UNITS.len() - 1);
        let number = self.0 >> (BITS_PER_UNIT * power);
        write!(f, "{number}{}", SIZE_UNITS[power])
    }
}

impl Written {
    fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Number(number) => number.to_string().parse(),
            Self::Text(text) => text.parse(),
        }
    }
}

impl TryFrom<Written> for Span {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        written.parse()
    }
}

impl From<Span> for Written {
    fn from(span: Span) -> Self {
        Self::Text(span.to_string())
    }
}

impl TryFrom<Written> for Size {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        written.parse()
    }
}

impl From<Size> for Written {
    fn from(size: Size) -> Self {
        Self::Text(size.to_string())
    }
}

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
            assert_eq!(span.0.as_millis(), milliseconds);
            assert_eq!(span.to_string().parse(), Ok(span));
        }
        for (text, bytes) in [("1000", 1000), ("64M", 64 << 20), ("1.5 GiB", 3 << 29)] {
            let size: Size = text.parse().unwrap();
            assert_eq!(size.0, bytes);
            assert_eq!(size.to_string().parse(), Ok(size));
        }
        for bad in ["0", "-1", "soon", "", "1,000s", "inf"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
            assert!(bad.parse::<Size>().is_err(), "{bad}");
        }
    }
}
