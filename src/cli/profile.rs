//! `escrow profile`

use super::{open_store, print};
use crate::base::error::Failure;
use crate::base::{path, text};
use crate::profile::{Profile, Profiles};
use anyhow::Result;

/// List or print the profiles of agents, providers and toolchains
///
/// Your own go in $XDG_CONFIG_HOME/escrow/profiles/NAME.toml. One with a built-in name replaces that one.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List them
    List,
    /// Print one as TOML
    Show { name: String },
}

impl Args {
    pub fn run(self) -> Result<u8> {
        open_store(None)?;
        let profiles = Profiles::load()?;
        let text = match self.action {
            Some(Action::Show { name }) => {
                let unknown = || {
                    Failure::usage(format!("there is no profile {name:?}"))
                        .hint("escrow profile list shows them")
                };
                profiles
                    .named(&name)
                    .ok_or_else(unknown)?
                    .text
                    .trim_start_matches('\u{feff}')
                    .replace("\r\n", "\n")
            }
            Some(Action::List) | None => profiles.all().map(row).collect(),
        };
        print(&text::block(&text)).map(|()| 0)
    }
}

fn row(profile: &Profile) -> String {
    let kind = match (&profile.agent, &profile.provider) {
        (Some(_), _) => "agent",
        (_, Some(_)) => "provider",
        _ => "toolchain",
    };
    let file = profile
        .file
        .as_ref()
        .map(|file| format!("  ({})", path::shown(file)))
        .unwrap_or_default();
    format!("{:<10}  {kind:<9}  {}{file}\n", profile.name, profile.about)
}
