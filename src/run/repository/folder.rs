//! Lays a repository out as a `.git` folder in a layer, as gitrepository-layout(5) describes it.

use super::index::{IndexCopy, copy_with_time};
use super::parts::pack_files;
use crate::base::file::{self, MAX_CONFIG_BYTES};
use crate::base::path::{self, RelPath};
use crate::base::tree;
use crate::layers::Layer;
use crate::survey::{Repository, Zones};
use gix_hash::{Kind as HashKind, ObjectId};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// All that a repository made for a run holds.
pub struct GitFolder {
    pub branch: Option<Vec<u8>>,
    pub head: Option<ObjectId>,
    pub refs: Vec<(ObjectId, Vec<u8>)>,
    /// The contents of the file `shallow`.
    pub shallow: Vec<u8>,
    pub index: IndexCopy,
    /// Folders of packs.
    pub packs: Vec<PathBuf>,
    pub lfs_objects: BTreeSet<String>,
    /// Where the objects of Git LFS are kept on the state folder's filesystem.
    pub lfs_cache: PathBuf,
    /// The paths that git is to pass over, since they are hidden.
    pub excluded: Vec<RelPath>,
}

impl GitFolder {
    pub fn write(&self, layer: &mut Layer, repository: &Repository) -> io::Result<()> {
        let top = repository.dot_git();
        let at = |name: &str| top.join(name.as_bytes());
        for folder in ["objects/pack", "objects/info", "refs/heads", "refs/tags"] {
            layer.folder(&at(folder))?;
        }
        for (name, bytes) in self.small_files(repository) {
            if !bytes.is_empty() {
                layer.file(&at(name), &bytes)?;
            }
        }
        if let Some(index) = &self.index.file {
            copy_with_time(index, &layer.empty_file(&at("index"))?)?;
        }
        let mut linked = BTreeSet::new();
        for packs in self.packs.iter().chain(&self.index.packs) {
            for pack in pack_files(packs)? {
                let place = at("objects/pack")
                    .join(pack.file_name().unwrap_or_default().as_encoded_bytes());
                // Two empty packs have one name.
                if linked.insert(place.clone()) {
                    layer.hard_link(&place, &pack)?;
                }
            }
        }
        for id in &self.lfs_objects {
            let place = format!("lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]);
            if let Some(cached) = self.cache_lfs_object(&repository.common.join(&place), id)? {
                layer.hard_link(&at(&place), &cached)?;
            }
        }
        Ok(())
    }

    fn small_files(&self, repository: &Repository) -> [(&'static str, Vec<u8>); 6] {
        let read =
            |path: PathBuf| file::head_of_regular(&path, MAX_CONFIG_BYTES).unwrap_or_default();
        let head = match (&self.branch, self.head) {
            (Some(branch), _) => [b"ref: ", &branch[..], b"\n"].concat(),
            (None, id) => id.map(|id| format!("{id}\n").into()).unwrap_or_default(),
        };
        let refs = self
            .refs
            .iter()
            .flat_map(|(id, name)| [format!("{id} ").as_bytes(), name, b"\n"].concat());
        let mut exclude = read(repository.common.join("info/exclude"));
        exclude.extend(self.excluded.iter().flat_map(exclude_line));
        [
            ("HEAD", head),
            ("packed-refs", refs.collect()),
            ("shallow", self.shallow.clone()),
            ("info/exclude", exclude),
            (
                "info/attributes",
                read(repository.common.join("info/attributes")),
            ),
            (
                "info/sparse-checkout",
                read(repository.own.join("info/sparse-checkout")),
            ),
        ]
    }

    /// `None` for an object that was never downloaded.
    fn cache_lfs_object(&self, real: &Path, id: &str) -> io::Result<Option<PathBuf>> {
        let cached = self.lfs_cache.join(id);
        if cached.exists() {
            return Ok(Some(cached));
        }
        let Ok(object) = tree::file_at(rustix::fs::CWD, path::bytes(real)) else {
            return Ok(None);
        };
        fs::create_dir_all(&self.lfs_cache)?;
        if fs::hard_link(real, &cached).is_err() {
            let draft = cached.with_extension("new");
            let copy = File::create(&draft)?;
            file::copy(&object, &copy)?;
            copy.sync_all()?;
            fs::rename(draft, &cached)?;
        }
        Ok(Some(cached))
    }
}

/// A submodule that has one commit in place of its history would otherwise always look modified.
pub fn config(repository: &Repository, zones: &Zones, has_replaced_submodule: bool) -> String {
    let format = match repository.hash_kind() {
        HashKind::Sha256 => "1\n[extensions]\n\tobjectformat = sha256",
        _ => "0",
    };
    let shared = repository.shared_config(|filter| !zones.is_secret_filter(filter.as_bytes()));
    let mut text =
        format!("[core]\n\tbare = false\n\trepositoryformatversion = {format}\n{shared}");
    if has_replaced_submodule {
        text += "[diff]\n\tignoreSubmodules = all\n";
    }
    text
}

/// A pattern for exactly this path. A line end cannot be escaped, so any character may stand there.
fn exclude_line(path: &RelPath) -> Vec<u8> {
    let mut line = b"\n/".to_vec();
    for &byte in path.bytes() {
        match byte {
            b'\n' | b'\r' => line.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line
}
