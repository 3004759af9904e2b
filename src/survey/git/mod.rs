//! Finds the git folders of a project, and what in them would give a secret away. Git itself is not run.

pub(super) mod config;
mod index;
mod settings;

use super::walk::Note;
use super::zones::{self, Mask, Zones};
use crate::base::names::NameMap;
use crate::base::path::{self, RelPath};
use crate::base::{file, tree};
use crate::contract::Contract;
use crate::profile::{Profiles, Secret};
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Repository {
    /// The folder that holds `.git`.
    pub work_tree: RelPath,
    /// Holds `HEAD` and the index.
    pub own: PathBuf,
    /// Holds the objects and the configuration. It is `own`, but for a linked worktree.
    pub common: PathBuf,
    pub hidden: bool,
    pub(super) settings: Vec<PathBuf>,
}

pub(super) fn survey(
    contract: &Contract,
    profiles: &Profiles,
    notes: &[(RelPath, Note)],
    zones: &mut Zones,
) -> std::io::Result<Vec<Repository>> {
    let found = notes
        .iter()
        .filter(|(_, note)| matches!(note, Note::Git))
        .filter_map(|(dot_git, _)| {
            let (own, common) = locate(&dot_git.under(&contract.root), &contract.root)?;
            Some(Repository {
                work_tree: dot_git.parent(),
                own,
                common,
                hidden: false,
                settings: Vec::new(),
            })
        });
    let mut repositories: Vec<_> = found.collect();
    // Another worktree of the same repository has its own copy of what is to be hidden.
    for (paths, mask) in [
        (&contract.holdout, Mask::Holdout),
        (&contract.hide, Mask::Secret),
    ] {
        for (path, first) in paths.iter().filter_map(|path| {
            Some((
                path,
                repositories
                    .iter()
                    .rfind(|one| path.starts_with(&one.work_tree))?,
            ))
        }) {
            let twins = repositories
                .iter()
                .filter(|other| other.common == first.common);
            let copies = twins.filter_map(|other| {
                Some(other.work_tree.join(path.strip(&first.work_tree)?.bytes()))
            });
            copies
                .filter(|copy| copy.under(&contract.root).exists())
                .for_each(|copy| _ = zones.masks.entry(copy).or_insert(mask.clone()));
        }
    }
    let masked = |wanted: Mask| {
        Vec::from_iter(
            zones
                .masks
                .iter()
                .filter(|(_, mask)| **mask == wanted)
                .map(|(path, _)| path.clone()),
        )
    };
    let (secrets, holdouts) = (masked(Mask::Secret), masked(Mask::Holdout));
    let rules: NameMap<&Secret> = profiles
        .every(|profile| &profile.secrets)
        .flat_map(|rule| rule.names.iter().map(move |name| (&name[..], rule)))
        .collect();
    for Repository {
        work_tree,
        own,
        common,
        hidden,
        settings,
    } in &mut repositories
    {
        *settings = settings::find(common)?;
        let dot_git = work_tree.join(b".git");
        let wanted: Vec<_> = secrets
            .iter()
            .filter_map(|secret| secret.strip(work_tree))
            .collect();
        let secret_at = |listed: &[u8]| {
            let holds = |secret: &&RelPath| {
                listed
                    .strip_prefix(secret.bytes())
                    .is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
            };
            if let Some(secret) = wanted.iter().find(holds) {
                return Some(work_tree.join(secret.bytes()));
            }
            // Git still has a secret that was deleted from the work tree, or left out of a sparse one.
            let rule = rules
                .find(&listed[memchr::memrchr(b'/', listed).map_or(0, |slash| slash + 1)..])
                .find(|rule| !rule.folders)?;
            let path = work_tree.join(RelPath::parse(listed)?.bytes());
            let is_absent = !path.is_in_any(&contract.reveal)
                && path.under(&contract.root).symlink_metadata().is_err();
            (is_absent && zones::is_secret(rule, &path, || Some(Vec::new()))).then_some(path)
        };
        // An index that cannot be read is taken to list every secret.
        let tracked = index::find_map(own, common, secret_at)
            .unwrap_or_else(|_| wanted.first().map(|secret| work_tree.join(secret.bytes())));
        // A holdout may be in any commit, stash or loose object, tracked today or not.
        let holdout = holdouts
            .iter()
            .find(|path| path.starts_with(work_tree))
            .cloned();
        let mask = tracked
            .map(Mask::History)
            .or(holdout.map(Mask::HoldoutHistory))
            .filter(|_| !dot_git.is_in_any(&contract.reveal));
        for path in [&*own, &*common]
            .into_iter()
            .filter_map(|folder| RelPath::within(&contract.root, folder))
            .chain([dot_git.clone()])
        {
            if let Some(mask) = mask
                .as_ref()
                .filter(|_| zones.masks.get(&path).is_none_or(Mask::spares_probes))
            {
                zones.masks.insert(path, mask.clone());
            }
        }
        *hidden = zones.mask_over(&dot_git).is_some();
    }
    Ok(repositories)
}

pub(super) fn first_line(file: &Path) -> Option<PathBuf> {
    let text = file::head(
        tree::file_at(rustix::fs::CWD, path::bytes(file)).ok()?,
        4096,
    )
    .ok()?;
    Some(
        path::from_bytes(
            text.strip_prefix(b"gitdir: ")
                .unwrap_or(&text)
                .trim_ascii_end(),
        )
        .to_owned(),
    )
}

fn locate(dot_git: &Path, root: &Path) -> Option<(PathBuf, PathBuf)> {
    let pointer = first_line(dot_git);
    let own = pointer
        .as_ref()
        .map_or(dot_git.to_owned(), |pointer| {
            dot_git.with_file_name(pointer)
        })
        .canonicalize()
        .ok()?;
    let common = first_line(&own.join("commondir")).map_or(Some(own.clone()), |common| {
        own.join(common).canonicalize().ok()
    })?;
    // A file in the project must not be able to bring just any repository into the sandbox: one outside points back.
    let leads_to = |back: PathBuf, expected: &Path| {
        path::real(&own.join(back)).is_some_and(|back| back == expected)
    };
    let as_worktree = || {
        own.starts_with(&common)
            && first_line(&own.join("gitdir")).is_some_and(|back| leads_to(back, dot_git))
    };
    let as_submodule = || {
        own == common
            && config::value(&own, "core.worktree")
                .ok()
                .flatten()
                .zip(dot_git.parent())
                .is_some_and(|(back, tree)| leads_to(path::from_bytes(&back).into(), tree))
    };
    let is_ours =
        common.starts_with(root) || (!own.starts_with(root) && (as_worktree() || as_submodule()));
    (is_ours && common.join("objects").is_dir()).then_some((own, common))
}
