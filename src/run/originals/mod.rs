//! What the files in scope held when the run started. That is the base of a three-way merge.
//!
//! Git's objects have it for a clean file. Any other is copied: the first few before the agent starts, and the rest
//! beside it.

mod saves;

use super::context::RunContext;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::tree::{self, Tree};
use crate::base::{file, lock};
use crate::merge::MAX_MERGED_BYTES;
use crate::model::Node;
use gix_hash::ObjectId;
use rustix::fs::{FileType, Stat};
use saves::Save;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

const TAKEN_BEFORE_THE_AGENT: usize = 256;
const MAX_COPIED_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 100_000;
/// Past this, a file that git does not have is known by its time stamps alone.
const MAX_HASHED_BYTES: u64 = 1 << 30;

pub struct Originals<'a> {
    context: &'a RunContext<'a>,
    /// All the copies, one after another.
    copies: File,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: HashMap<RelPath, Original>,
    /// What others have saved at a path since, the latest last.
    saves: HashMap<RelPath, Vec<Save>>,
    copied_bytes: u64,
    hashed_bytes: u64,
}

#[derive(Clone)]
enum Original {
    File {
        mode: u32,
        size: u64,
        source: Source,
    },
    Link(Node),
}

#[derive(Clone, Copy)]
enum Source {
    Git(ObjectId),
    Copy {
        offset: u64,
    },
    /// It is too large to copy. This tells only whether it is still the same.
    Hash(blake3::Hash),
}

pub enum Base {
    Known(Option<Node>),
    /// Someone has changed it, and what it held is lost.
    Lost,
    /// There is no record of it.
    Unknown,
}

impl<'a> Originals<'a> {
    pub fn new(context: &'a RunContext<'a>) -> io::Result<Self> {
        Ok(Self {
            context,
            copies: tempfile::tempfile_in(context.work.path())?,
            state: Mutex::default(),
        })
    }

    /// Takes the first few files, and returns the job of taking the rest until `stop` fires.
    pub fn start(&self) -> io::Result<impl FnOnce(&Stop) + Send> {
        let mut project = Tree::open(&self.context.contract.root)?;
        let sources = self.files_in_scope().filter(|path| self.is_source(path));
        let mut paths = sources.take(MAX_FILES);
        // A file that cannot be taken has no record, which is safe.
        for path in paths.by_ref().take(TAKEN_BEFORE_THE_AGENT) {
            _ = self.take(&mut project, path);
        }
        Ok(move |stop: &Stop| {
            for path in paths.take_while(|_| stop.reason().is_none()) {
                _ = self.take(&mut project, path);
            }
            self.watch_for_saves(project, stop);
        })
    }

    /// Returns where the copy is, or `None` past a limit.
    fn copy(
        &self,
        state: &mut State,
        project: &mut Tree,
        path: &RelPath,
        size: u64,
    ) -> io::Result<Option<u64>> {
        let offset = state.copied_bytes;
        if size > MAX_MERGED_BYTES || offset + size > MAX_COPIED_BYTES {
            return Ok(None);
        }
        let bytes = project.read(path, size + 1)?;
        if bytes.len() as u64 != size {
            return Err(io::ErrorKind::Interrupted.into());
        }
        self.copies.write_all_at(&bytes, offset)?;
        state.copied_bytes += size;
        Ok(Some(offset))
    }

    fn read_copy(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size as usize];
        self.copies.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// They include those that are masked or scratch by their own names.
    fn files_in_scope(&self) -> impl Iterator<Item = RelPath> + Send {
        let survey = self.context.survey;
        let zones = &survey.zones;
        let folders = survey.baseline.folders.iter();
        let folders = folders
            .filter(|(path, _)| zones.in_scope(path) || zones.leads_to_scope(path))
            .filter(|(path, _)| zones.scratch_over(path, true).is_none());
        let files = folders.flat_map(|(path, folder)| {
            let files = folder.entries().filter(|(_, is_folder)| !is_folder);
            files.map(|(name, _)| path.join(name))
        });
        files.filter(|path| zones.in_scope(path))
    }

    fn is_source(&self, path: &RelPath) -> bool {
        let zones = &self.context.survey.zones;
        zones.mask_over(path).is_none() && zones.untracked_scratch_at(path, false).is_none()
    }

    fn take(&self, project: &mut Tree, path: RelPath) -> io::Result<()> {
        let baseline = &self.context.survey.baseline;
        let stat = project.stat(&path)?.ok_or(io::ErrorKind::NotFound)?;
        let original = match tree::kind(&stat) {
            FileType::Symlink => Original::Link(Node::Link {
                target: project.link(&path)?.into(),
            }),
            _ => Original::File {
                mode: stat.st_mode & 0o7777,
                size: stat.st_size as u64,
                source: self.source_of(project, &path, &stat)?,
            },
        };
        // This is asked last, so that a save during the copy counts too.
        let now = project.stat(&path)?;
        if !baseline.touched(project, &path, now.as_ref())? {
            lock(&self.state).known.insert(path, original);
        }
        Ok(())
    }

    fn source_of(&self, project: &mut Tree, path: &RelPath, stat: &Stat) -> io::Result<Source> {
        let repository = self.context.survey.repository_of(path);
        if let Some(id) = repository.and_then(|repository| repository.id_if_clean(path, stat)) {
            return Ok(Source::Git(id));
        }
        let size = stat.st_size as u64;
        let mut state = lock(&self.state);
        if let Some(offset) = self.copy(&mut state, project, path, size)? {
            return Ok(Source::Copy { offset });
        }
        if size > MAX_COPIED_BYTES || state.hashed_bytes + size > MAX_HASHED_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        state.hashed_bytes += size;
        drop(state);
        Ok(Source::Hash(file::hash(&project.file(path)?)?))
    }

    /// What stood at `path` at the start, among the run's files. `now` is what stands there now.
    pub fn base(&self, path: &RelPath, now: &Option<Node>, stop: &Stop) -> io::Result<Base> {
        let baseline = &self.context.survey.baseline;
        if let Some(folder) = baseline.folders.get(path) {
            return Ok(Base::Known(Some(Node::Folder { mode: folder.mode })));
        }
        let original = lock(&self.state).known.get(path).cloned();
        match original {
            Some(Original::Link(link)) => Ok(Base::Known(Some(link))),
            Some(Original::File { mode, size, source }) => {
                self.file(path, (mode, size, source), now, stop)
            }
            None if baseline.lacked(path) => Ok(Base::Known(None)),
            None => Ok(Base::Unknown),
        }
    }

    fn file(
        &self,
        path: &RelPath,
        (mode, size, source): (u32, u64, Source),
        now: &Option<Node>,
        stop: &Stop,
    ) -> io::Result<Base> {
        let blobs = &self.context.blobs;
        let copy = match source {
            Source::Copy { offset } => Some(self.read_copy(offset, size)?),
            Source::Git(_) | Source::Hash(_) => None,
        };
        if let Some(node @ Node::File { contents, blob, .. }) = now {
            let is_same = match source {
                Source::Git(id) => blobs.git_id(node, id.kind())? == id,
                Source::Copy { .. } => copy.as_deref().map(blake3::hash) == Some(contents.hash.0),
                Source::Hash(hash) => hash == contents.hash.0,
            };
            if is_same {
                return Ok(Base::Known(Some(Node::File {
                    mode,
                    contents: *contents,
                    blob: *blob,
                })));
            }
        }
        let bytes = match source {
            Source::Copy { .. } => copy,
            Source::Git(id) => self.checked_out(path, id, size, stop),
            Source::Hash(_) => return Ok(Base::Lost),
        };
        Ok(match bytes {
            Some(bytes) => Base::Known(Some(blobs.add_file(&bytes[..], mode)?)),
            None => Base::Unknown,
        })
    }

    /// An object as git would write it to `path`. It counts only if it has the size that the file had.
    fn checked_out(&self, path: &RelPath, id: ObjectId, size: u64, stop: &Stop) -> Option<Vec<u8>> {
        let work_tree = &self.context.survey.repository_of(path)?.work_tree;
        let git = self.context.git(stop);
        let bytes = git.checked_out(work_tree, &path.strip(work_tree)?, id)?;
        if bytes.len() as u64 == size {
            return Some(bytes);
        }
        // Git may drop carriage returns on the way in, and not add them on the way out.
        let lines: Vec<_> = bytes.split(|&byte| byte == b'\n').collect();
        Some(lines.join(&b"\r\n"[..])).filter(|bytes| bytes.len() as u64 == size)
    }
}
