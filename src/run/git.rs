//! Asks git about the user's own work. It runs in a read-only sandbox, since a repository's settings can name programs.

use crate::base::file::read_config;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::model::HOME;
use crate::plan::{Layers, Layout, Op, View};
use crate::sandbox::{Exit, Input, Sandboxes};
use etcetera::BaseStrategy;
use std::path::Path;

const MAX_OUTPUT_BYTES: usize = 32 << 20;

pub struct Git<'a> {
    pub layout: &'a Layout<'a>,
    pub sandboxes: &'a Sandboxes,
    pub stop: &'a Stop,
}

impl Git<'_> {
    /// What `git status` lists. Empty if git cannot say.
    pub fn uncommitted(&self) -> Vec<RelPath> {
        let output = self.ask(&[
            "status",
            "--porcelain=v1",
            "-z",
            "--untracked-files=all",
            "--no-renames",
        ]);
        // Each record starts with two letters for the state, and a space.
        paths_in(&output.unwrap_or_default(), "XY ".len())
    }

    /// The paths of the latest commits, the latest first.
    pub fn recently_committed(&self) -> Vec<RelPath> {
        let output = self.ask(&[
            "log",
            "-5",
            "--name-only",
            "--no-renames",
            "--no-merges",
            "--format=",
            "-z",
        ]);
        paths_in(&output.unwrap_or_default(), 0)
    }

    /// What git prints, if it succeeds.
    fn ask(&self, args: &[&str]) -> Option<Vec<u8>> {
        let words = ["git", "-c", "core.fsmonitor=false"].iter().chain(args);
        let argv: Vec<String> = words.map(|&word| word.to_owned()).collect();
        let mut plan = self.layout.plan(View::Inspect, &Layers::default(), &argv);
        // Without the user's own ignore file, their editor's files would count as their changes.
        if let Some(text) = users_ignore_file() {
            plan.mounts.push(Op::File {
                at: Path::new(HOME).join(".config/git/ignore").into(),
                text,
            });
        }
        plan.command.env.insert("LC_ALL".into(), "C".into());
        let mut output = Vec::new();
        let mut sink =
            |bytes: &[u8]| output.extend(bytes.iter().take(MAX_OUTPUT_BYTES - output.len()));
        let running = self.sandboxes.start(plan, Input::Nothing).ok()?;
        let ended = running.wait(self.stop, &mut sink).ok()?;
        (ended.exit == Exit::Code(0)).then_some(output)
    }
}

fn users_ignore_file() -> Option<String> {
    let folders = etcetera::choose_base_strategy().ok()?;
    read_config(&folders.config_dir().join("git/ignore")).ok()
}

/// The paths in records that end in NUL, and that each start with `prefix_bytes` of something else.
fn paths_in(output: &[u8], prefix_bytes: usize) -> Vec<RelPath> {
    let paths = output
        .split(|&byte| byte == 0)
        .filter_map(|record| record.get(prefix_bytes..));
    paths
        .filter_map(|path| RelPath::parse(path.strip_suffix(b"/").unwrap_or(path)))
        .collect()
}
