//! Puts questions to one of the user's repositories, and copies objects out of it. All of this runs in a sandbox.

use crate::base::path;
use crate::base::tree;
use crate::model::OUTPUT;
use crate::plan::Plan;
use crate::run::context::RunContext;
use crate::run::git::Git;
use crate::sandbox::Input;
use crate::survey::Repository;
use gix_hash::ObjectId;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The two lines for `HEAD`, one for each ref, an empty one, and then what is staged.
const DESCRIBE: &str = r#"
if head=$(git rev-parse 'HEAD^{commit}' --symbolic-full-name HEAD); then
    echo "$head"
    base=HEAD
else
    echo
    git symbolic-ref HEAD
    base=$(git hash-object -t tree /dev/null)
fi
git for-each-ref --format='%(objectname) %(objecttype)%(*objecttype) %(refname)' refs/heads refs/tags refs/remotes
echo
git diff-index --cached --raw -z "$base" --
"#;
/// Git writes a new pack beside its objects, so it is given a new folder for those, which borrows from the real one.
const USE_OUTPUT: &str = r#"
mkdir -p "$OUTPUT/objects/info" "$OUTPUT/objects/pack"
cp "$OUTPUT/alternates" "$OUTPUT/objects/info/alternates"
export GIT_OBJECT_DIRECTORY="$OUTPUT/objects"
pack() { git pack-objects -q --window=0 --delta-base-offset --missing=allow-any "$@" "$OUTPUT/objects/pack/pack" >/dev/null; }
"#;

pub struct Source<'a> {
    pub context: &'a RunContext<'a>,
    pub git: Git<'a>,
    pub repository: &'a Repository,
}

/// What a repository's refs and index say.
pub struct Description {
    /// `None` before the first commit.
    pub head: Option<ObjectId>,
    /// The full name of the current branch, unless `HEAD` is detached.
    pub branch: Option<Vec<u8>>,
    /// The branches, tags and remote branches that lead to a commit.
    pub refs: Vec<(ObjectId, Vec<u8>)>,
    /// The output of `git diff-index --raw -z`.
    pub staged: Vec<u8>,
}

impl Description {
    pub fn tips(&self) -> BTreeSet<ObjectId> {
        self.refs
            .iter()
            .map(|(id, _)| *id)
            .chain(self.head)
            .collect()
    }

    fn parse(output: &[u8]) -> Option<Self> {
        let mut rest = output;
        let mut next_line = || {
            let (line, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
            rest = &after[1..];
            Some(line)
        };
        let head = ObjectId::from_hex(next_line()?).ok();
        let branch = Some(next_line()?.to_vec()).filter(|name| name.starts_with(b"refs/"));
        let mut refs = Vec::new();
        loop {
            let line = next_line()?;
            let fields: Vec<_> = line.splitn(3, |&byte| byte == b' ').collect();
            let [id, kind, name] = fields[..] else { break };
            // A tag can also name a file or a folder, which would be in no commit's list of paths.
            if kind.ends_with(b"commit") {
                refs.push((ObjectId::from_hex(id).ok()?, name.to_vec()));
            }
        }
        Some(Self {
            head,
            branch,
            refs,
            staged: rest.to_vec(),
        })
    }
}

/// The input of `git rev-list --stdin` for what `wanted` reaches and `known` does not.
pub fn revisions(wanted: &BTreeSet<ObjectId>, known: &BTreeSet<ObjectId>) -> Input {
    let included = wanted.difference(known).map(|id| format!("{id}\n"));
    let excluded = known.iter().map(|id| format!("^{id}\n"));
    Input::Given(included.chain(excluded).collect::<String>().into())
}

impl Source<'_> {
    pub fn describe(&self) -> Option<Description> {
        Description::parse(&self.ask(DESCRIBE, Input::Nothing)?)
    }

    /// What a shell script prints, if each of its commands succeeds.
    pub fn ask(&self, script: &str, input: Input) -> Option<Vec<u8>> {
        self.git.output_of(self.plan(script), input)
    }

    /// A folder for `write` to fill.
    pub fn new_output(&self) -> Option<PathBuf> {
        let folder = self.context.layers.new_output_folder().ok()?;
        let objects = self.repository.common.join("objects");
        self.give(
            &folder,
            "alternates",
            &[path::bytes(&objects), b"\n"].concat(),
        )?;
        Some(folder)
    }

    /// Puts a file into an output folder, for the script to read.
    pub fn give(&self, folder: &Path, name: &str, bytes: &[u8]) -> Option<File> {
        let mut file = File::create_new(folder.join(name)).ok()?;
        file.write_all(bytes).ok()?;
        // The sandbox's user is another than root, whatever root's umask.
        rustix::fs::fchmod(&file, tree::mode(0o644)).ok()?;
        Some(file)
    }

    /// Like `ask`, for a script that writes to `$OUTPUT`, which is `folder`. Its command `pack` stores objects there.
    pub fn write(&self, script: &str, input: Input, folder: &Path) -> Option<Vec<u8>> {
        let mut plan = self.plan(&format!("{USE_OUTPUT}{script}"));
        plan.add_output(folder);
        plan.command.env.insert("OUTPUT".into(), OUTPUT.into());
        self.git.output_of(plan, input)
    }

    pub fn plan(&self, script: &str) -> Plan {
        let mut plan = self
            .git
            .plan(&["/bin/sh", "-ec", script].map(str::to_owned));
        plan.command.cwd = self
            .repository
            .work_tree
            .under(&self.context.contract.root)
            .into();
        // Otherwise git would pass over a damaged `.git`, and answer for a repository further up.
        plan.command.env.insert("GIT_DIR".into(), ".git".into());
        plan.command.env.insert("GIT_WORK_TREE".into(), ".".into());
        plan
    }
}
