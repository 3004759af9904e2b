//! One commit of what is visible, for a repository whose history holds something hidden.

use super::parts::Part;
use super::source::Source;
use super::versions::{Versions, listed_entries};
use super::withheld::Withheld;
use crate::base::path::RelPath;
use crate::sandbox::Input;
use crate::store::GitCache;
use gix_hash::ObjectId;

const PREFIX: &str = "snapshot-";
/// The agent and the probes may need one each, and so may a second worktree.
const MAX_KEPT: usize = 4;
const COMMIT: &str = r#"
export GIT_INDEX_FILE=/tmp/index
git -c core.sparseCheckout=false update-index -z --index-info
tree=$(git -c core.sparseCheckout=false write-tree --missing-ok)
git commit-tree --no-gpg-sign -m "The project's last commit, without its history and its hidden files" "$tree" >/tmp/commit
pack --revs </tmp/commit
cat /tmp/commit
"#;

/// The part's only tip is the new commit. `held` are the hidden paths that the history may hold.
pub fn of(
    source: &Source<'_>,
    cache: &GitCache,
    head: ObjectId,
    withheld: &Withheld,
    held: &[RelPath],
) -> Option<Part> {
    let key =
        blake3::hash(format!("{head} {held:?} {:?}", source.context.contract.reveal).as_bytes());
    let name = format!("{PREFIX}{key}");
    if let Some(part) = Part::load(cache, &name) {
        return Some(part);
    }
    make_room(cache, &name)?;

    let listing = source.ask(&format!("git ls-tree -r -z {head}"), Input::Nothing)?;
    let mut versions = Versions::default();
    versions.read_listing(&listing);
    let left_out = withheld.take_from(&mut versions, source)?;
    let mut entries = Vec::new();
    for (header, path) in listed_entries(&listing) {
        if RelPath::parse(path).is_some_and(|path| versions.by_path.contains_key(&path)) {
            entries.extend([header, b"\t", path, b"\0"].concat());
        }
    }
    let output = source.new_output()?;
    let commit = source.write(COMMIT, Input::Given(entries), &output)?;

    let mut part = Part::new(
        cache,
        &name,
        &[ObjectId::from_hex(commit.trim_ascii()).ok()?].into(),
    );
    part.paths = left_out;
    part.lfs_objects = versions.lfs_objects(source)?;
    part.take_packs(&output)?;
    part.save()?;
    Some(part)
}

/// Removes the oldest snapshots, and what is left of the one with this `name`.
fn make_room(cache: &GitCache, name: &str) -> Option<()> {
    cache.remove(name).ok()?;
    let mut names = cache.names().ok()?;
    names.retain(|name| name.starts_with(PREFIX));
    names.sort_by_cached_key(|name| {
        cache
            .path()
            .join(name)
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
    });
    for name in names.iter().rev().skip(MAX_KEPT - 1) {
        cache.remove(name).ok()?;
    }
    Some(())
}
