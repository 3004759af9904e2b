//! `escrow doctor`

use super::{open_store, print};
use crate::base::error::FailureKind;
use crate::base::text;
use crate::commands::doctor::{self, Check, Finding};
use crate::contract::Place;
use crate::receipt::sections::Tone;
use crate::receipt::text::style;
use anyhow::Result;

/// Try each step of a sandbox on this host, and name the fix for any that fails
///
/// Exits 0 if escrow can sandbox here, and 4 if not.
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let checks = doctor::examine(
            &open_store(None)?,
            Place::find(None).ok().map(|place| place.root).as_deref(),
        )?;
        let is_fit = checks.iter().all(|check| check.status != Finding::Failed);
        let verdict = if is_fit {
            "escrow can sandbox here."
        } else {
            "escrow cannot sandbox here."
        };
        print(&match self.json {
            true => text::json(
                &serde_json::json!({"format": crate::model::FORMAT, "ok": is_fit, "checks": checks}),
            )?,
            false => format!(
                "{}\n{verdict}\n",
                checks.iter().map(row).collect::<String>()
            ),
        })?;
        Ok(if is_fit { 0 } else { FailureKind::Host as u8 })
    }
}

fn row(check: &Check) -> String {
    let (mark, tone) = match check.status {
        Finding::Ok => ("ok", Tone::Good),
        Finding::Failed => ("FAILED", Tone::Bad),
        Finding::NotTried => ("not tried", Tone::Plain),
        Finding::Note => ("note", Tone::Doubtful),
    };
    let (tone, fix) = (
        style(tone),
        check
            .fix
            .as_ref()
            .map(|fix| format!("{:11}fix: {}\n", "", text::block(fix))),
    );
    let line = format!(
        "{tone}{mark:<9}{tone:#}  {:<14}  {}",
        text::line(&check.name),
        text::line(&check.detail)
    );
    format!("{}\n{}", line.trim_end(), fix.unwrap_or_default())
}
