//! The values that a user sets once: their own in `config.toml`, and their team's in the project's `escrow.toml`.

use crate::base::error::Failure;
use crate::base::path::{self, RelPath, shown};
use crate::base::progress::note;
use crate::base::{file, text};
use crate::contract::{Contract, Draft, Place, TEAM_FILE};
use crate::profile::existing_config_path;
use crate::store::Store;
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};

/// The user's defaults with the team's on top. Paths in both start at the project's root.
pub fn load(root: Option<&Path>) -> Result<Draft> {
    let personal = existing_config_path("config.toml")
        .map(|file| anyhow::Ok((Draft::read(&file)?, file)))
        .transpose()?;
    let personal_root = personal
        .as_ref()
        .and_then(|(draft, _)| draft.root.as_deref());
    let root = Place::find(root.or(personal_root))?.root;
    let mut defaults = match personal {
        Some((draft, file)) => anchored(draft, &root, &file)?,
        None => Draft::default(),
    };
    if let Some(TeamFile {
        mut draft,
        text,
        file,
    }) = TeamFile::read(&root)?
    {
        let mut waiting = keys(&draft)?;
        if !Store::locate()?.is_trusted(&root, &text) {
            draft = restrictions(draft);
        }
        let applied = keys(&draft)?;
        waiting.retain(|key| !applied.contains(key));
        defaults = over(defaults, anchored(draft, &root, &file)?);
        if !waiting.is_empty() {
            let line = format!(
                "{} waits for `escrow trust`: {}",
                shown(&file),
                waiting.join(", ")
            );
            note(&format!("note: {line}"));
            defaults.origins.push(line);
        }
    }
    Ok(defaults)
}

/// Puts what the user asks for now on top of `defaults`. Lists join, but for those that say what the job is.
pub fn over(mut defaults: Draft, asked: Draft) -> Draft {
    if !asked.scope.is_empty() {
        defaults.scope.clear();
    }
    if !asked.probe.is_empty() {
        defaults.probe.clear();
    }
    if !asked.setup.is_empty() {
        defaults.setup.clear();
    }
    defaults.with(asked)
}

/// The part of a draft that can only take something away from a run.
pub fn restrictions(draft: Draft) -> Draft {
    Draft {
        hide: draft.hide,
        protect: draft.protect,
        hold: draft.hold,
        origins: draft.origins,
        ..Draft::default()
    }
}

/// Adds today's restrictions to the contract of a stored run.
pub fn restrict(contract: &mut Contract) -> Result<()> {
    let defaults = load(Some(&contract.root))?;
    let place = Place::find(Some(&contract.root))?;
    for (paths, more) in [
        (&mut contract.hide, defaults.hide),
        (&mut contract.protect, defaults.protect),
    ] {
        paths.extend(
            more.iter()
                .map(|path| place.inside("a default", path))
                .collect::<Result<Vec<RelPath>, _>>()?,
        );
        paths.sort();
        paths.dedup();
    }
    contract.hold |= defaults.hold;
    Ok(())
}

/// Lets the project's file apply as it is now, and returns what it says.
pub fn trust(root: Option<&Path>) -> Result<String> {
    let root = Place::find(root)?.root;
    let Some(team) = TeamFile::read(&root)? else {
        bail!(Failure::usage(format!(
            "{} has no {TEAM_FILE}",
            shown(&root)
        )));
    };
    Store::locate()?.trust(&root, &team.text)?;
    let values = text::block(&toml::to_string(&team.draft.to_table()?)?);
    Ok(format!(
        "Trusted {}, until it changes:\n\n{values}",
        shown(&team.file)
    ))
}

struct TeamFile {
    file: PathBuf,
    text: String,
    draft: Draft,
}

impl TeamFile {
    fn read(root: &Path) -> Result<Option<Self>> {
        let file = root.join(TEAM_FILE);
        let Ok(metadata) = file.symlink_metadata() else {
            return Ok(None);
        };
        // An error quotes a line, which must not be from some other file.
        if !metadata.is_file() {
            bail!(Failure::usage(format!(
                "{} is not a regular file",
                shown(&file)
            )));
        }
        let text = file::read_config(&file)?;
        // Its root is the folder that it lies in.
        let draft = Draft {
            root: None,
            ..file::parse_toml(&shown(&file), &text)?
        };
        Ok(Some(Self { file, text, draft }))
    }
}

fn keys(draft: &Draft) -> Result<Vec<String>> {
    Ok(draft.to_table()?.into_iter().map(|(key, _)| key).collect())
}

/// `draft` with its paths made absolute, and with a line on where each of its values is from.
fn anchored(mut draft: Draft, root: &Path, file: &Path) -> Result<Draft> {
    for (key, value) in draft.to_table()? {
        // A variable's value may be a secret.
        let value = if key == "env" {
            String::new()
        } else {
            format!(" = {value}")
        };
        draft
            .origins
            .push(format!("{key}{value}, from {}", shown(file)));
    }
    let Draft {
        scope,
        scratch,
        protect,
        hide,
        reveal,
        holdout,
        read,
        ..
    } = &mut draft;
    for path in [scope, scratch, protect, hide, reveal, holdout, read]
        .into_iter()
        .flatten()
    {
        if !path.starts_with("~") {
            *path = root.join(&path);
        }
    }
    // One file serves many projects or checkouts, and not each has every path.
    let is_missing = |path: &mut PathBuf| path.is_absolute() && path.symlink_metadata().is_err();
    for list in [&mut draft.hide, &mut draft.holdout, &mut draft.read] {
        let missing = list.extract_if(.., is_missing);
        draft.origins.extend(
            missing
                .map(|path| format!("{} does not exist, and is passed over", path::shown(&path))),
        );
    }
    Ok(draft)
}
