//! `escrow profile`

use super::SUCCESS;
use super::output::print;
use crate::base::error::Failure;
use crate::base::{path, text};
use crate::commands::stored::open_store;
use crate::profile::{Profile, Profiles};
use anyhow::Result;

/// List or print the profiles of agents, providers and toolchains
///
/// Your own go in $XDG_CONFIG_HOME/escrow/profiles/NAME.toml. One with a built-in name replaces that one.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<ProfileAction>,
}

#[derive(clap::Subcommand)]
enum ProfileAction {
    /// List them
    List,
    /// Print one as TOML
    Show { name: String },
}

impl Args {
    pub fn run(self) -> Result<u8> {
        // Like every command, this one recovers any merge that was cut off.
        open_store(None)?;
        let profiles = Profiles::load()?;
        let out = match self.action {
            Some(ProfileAction::Show { name }) => source_of(&profiles, &name)?,
            Some(ProfileAction::List) | None => profiles.all().map(row).collect(),
        };
        print(&text::block(&out))?;
        Ok(SUCCESS)
    }
}

fn source_of(profiles: &Profiles, name: &str) -> Result<String, Failure> {
    const BYTE_ORDER_MARK: char = '\u{feff}';
    let Some(profile) = profiles.named(name) else {
        let message = format!("there is no profile {name:?}");
        return Err(Failure::usage(message).hint("escrow profile list shows them"));
    };
    // What an editor on Windows adds would be printed as escapes.
    let source = profile.text.trim_start_matches(BYTE_ORDER_MARK);
    Ok(source.replace("\r\n", "\n"))
}

fn row(profile: &Profile) -> String {
    let kind = if profile.agent.is_some() {
        "agent"
    } else if profile.provider.is_some() {
        "provider"
    } else {
        "toolchain"
    };
    let file = match &profile.file {
        Some(file) => format!("  ({})", path::shown(file)),
        None => String::new(),
    };
    format!("{:<10}  {kind:<9}  {}{file}\n", profile.name, profile.about)
}
