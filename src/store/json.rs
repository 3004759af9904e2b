//! Writes and reads the JSON that escrow stores. Every stored value names its format.

use crate::base::error::{Failure, FailureKind};
use crate::base::path::shown;
use crate::model::FORMAT;
use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// `value` as one line of JSON.
pub fn line(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// Reads a stored value. If it is damaged, or from a newer release, the error says so and names `origin`.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], origin: &Path) -> Result<T, Failure> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let origin = shown(origin);
    let damaged = |error| {
        let message = format!("{origin} is damaged, and was left alone: {error}");
        Failure::new(FailureKind::Io, message)
    };
    let Versioned { format } = serde_json::from_slice(bytes).map_err(damaged)?;
    if format != FORMAT {
        let message = format!(
            "{origin} has format {format}, and this escrow reads format {FORMAT}; it was left alone"
        );
        let failure = Failure::new(FailureKind::Io, message);
        return Err(failure.hint("use the newer escrow that wrote it"));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
