//! `escrow doctor`

use super::SUCCESS;
use super::output::{print, print_json};
use crate::base::error::FailureKind;
use crate::base::text;
use crate::commands::doctor::{self, CheckStatus, HostCheck, HostReport};
use crate::commands::stored::open_store;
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
        let store = open_store(None)?;
        let root = Place::find(None).ok().map(|place| place.root);
        let report = doctor::examine(&store, root.as_deref())?;
        if self.json {
            print_json(&report)?;
        } else {
            print(&render(&report))?;
        }
        if report.ok {
            Ok(SUCCESS)
        } else {
            Ok(FailureKind::Host as u8)
        }
    }
}

fn render(report: &HostReport) -> String {
    let rows: String = report.checks.iter().map(render_check).collect();
    let conclusion = if report.ok {
        "escrow can sandbox here."
    } else {
        "escrow cannot sandbox here."
    };
    format!("{rows}\n{conclusion}\n")
}

fn render_check(check: &HostCheck) -> String {
    const MARK_WIDTH: usize = 9;
    const NAME_WIDTH: usize = 14;
    let (mark, tone) = match check.status {
        CheckStatus::Ok => ("ok", Tone::Good),
        CheckStatus::Failed => ("FAILED", Tone::Bad),
        CheckStatus::NotTried => ("not tried", Tone::Plain),
        CheckStatus::Note => ("note", Tone::Doubtful),
    };
    let colour = style(tone);
    let name = text::line(&check.name);
    let detail = text::line(&check.detail);
    let line = format!("{colour}{mark:<MARK_WIDTH$}{colour:#}  {name:<NAME_WIDTH$}  {detail}");
    let mut out = format!("{}\n", line.trim_end());
    if let Some(fix) = &check.fix {
        out += &format!("{:MARK_WIDTH$}  fix: {}\n", "", text::block(fix));
    }
    out
}
