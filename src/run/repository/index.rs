//! A copy of the index without the hidden paths, and the objects of what is staged.

use super::parts::packs_in;
use super::source::{Description, Source};
use super::versions::Versions;
use super::withheld::Withheld;
use crate::base::path::{self, RelPath};
use crate::base::{file, tree};
use crate::sandbox::Input;
use std::fs::File;
use std::path::{Path, PathBuf};

const NAME: &str = "index";
/// A sparse index names folders by their ids, which a commit without the hidden files does not have.
const REWRITE: &str = r#"
GIT_INDEX_FILE="$OUTPUT/index" git -c index.sparse=false update-index --no-split-index --no-untracked-cache \
    --clear-resolve-undo --force-write-index --force-remove -z --stdin
if [ -s "$OUTPUT/staged" ]; then pack <"$OUTPUT/staged"; fi
"#;

pub struct IndexCopy {
    /// `None` if the repository has no index yet.
    pub file: Option<File>,
    pub packs: Option<PathBuf>,
    pub lfs_objects: Vec<String>,
}

/// `left_out` are the paths that the run's commit lacks, if it is not the user's own.
pub fn copy(
    source: &Source<'_>,
    description: &Description,
    withheld: &Withheld,
    left_out: Option<&[RelPath]>,
) -> Option<IndexCopy> {
    let real = open_index(&source.repository.own);
    let is_usable =
        description.staged.is_empty() && left_out.is_none() && source.repository.has_plain_index();
    let Some(real) = real.as_ref().filter(|_| !is_usable) else {
        return Some(IndexCopy {
            file: real,
            packs: None,
            lfs_objects: Vec::new(),
        });
    };

    let mut staged = Versions::default();
    staged.read_diff(&description.staged);
    if staged.has_unmerged {
        staged.read_listing(&source.ask("git ls-files --unmerged -z", Input::Nothing)?);
    }
    let mut removed = withheld.take_from(&mut staged, source)?;
    removed.extend(
        left_out
            .unwrap_or_default()
            .iter()
            .filter(|path| !staged.by_path.contains_key(path))
            .cloned(),
    );
    let removed: Vec<u8> = removed
        .iter()
        .flat_map(|path| [path.bytes(), b"\0"].concat())
        .collect();
    let ids: String = staged.ids().iter().map(|id| format!("{id}\n")).collect();

    let output = source.new_output()?;
    source.give(&output, "staged", ids.as_bytes())?;
    copy_with_time(real, &source.give(&output, NAME, b"")?).ok()?;
    source.write(REWRITE, Input::Given(removed), &output)?;
    Some(IndexCopy {
        file: Some(open_index(&output)?),
        packs: Some(packs_in(&output).ok()?),
        lfs_objects: staged.lfs_objects(source)?,
    })
}

fn open_index(folder: &Path) -> Option<File> {
    tree::file_at(rustix::fs::CWD, path::bytes(&folder.join(NAME))).ok()
}

/// Git distrusts its record of each file that is no older than the index, so a copy has to keep the index's time.
pub fn copy_with_time(index: &File, to: &File) -> std::io::Result<()> {
    file::copy(index, to)?;
    to.set_modified(index.metadata()?.modified()?)
}
