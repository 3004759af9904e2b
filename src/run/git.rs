//! Asks git about the user's own work. It runs in a read-only sandbox, since a repository's settings can name programs.

use crate::base::file::read_config;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::model::HOME;
use crate::plan::{Layers, Layout, Op, View};
use crate::sandbox::{Exit, Input, Sandboxes};
use etcetera::BaseStrategy;
use std::path::Path;

pub struct Git<'a> {
    pub layout: &'a Layout<'a>,
    pub sandboxes: &'a Sandboxes,
    pub stop: &'a Stop,
}

impl Git<'_> {
    /// What `git status` lists. Empty if git cannot say.
    pub fn uncommitted(&self) -> Vec<RelPath> {
        self.paths(
            &[
                "status",
                "--porcelain=v1",
                "-z",
                "--untracked-files=all",
                "--no-renames",
            ],
            "XY ".len(),
        )
    }

    /// The paths of the latest commits, the latest first.
    pub fn recently_committed(&self) -> Vec<RelPath> {
        self.paths(
            &[
                "log",
                "-5",
                "--name-only",
                "--no-renames",
                "--no-merges",
                "--format=",
                "-z",
            ],
            0,
        )
    }

    fn paths(&self, args: &[&str], prefix_bytes: usize) -> Vec<RelPath> {
        let output = self.ask(args).unwrap_or_default();
        let paths = output
            .split(|&byte| byte == 0)
            .filter_map(|record| record.get(prefix_bytes..));
        paths
            .filter_map(|path| RelPath::parse(path.strip_suffix(b"/").unwrap_or(path)))
            .collect()
    }

    fn ask(&self, args: &[&str]) -> Option<Vec<u8>> {
        const MAX_BYTES: usize = 32 << 20;
        let argv: Vec<String> = ["git", "-c", "core.fsmonitor=false"]
            .iter()
            .chain(args)
            .map(|&arg| arg.to_owned())
            .collect();
        let mut plan = self.layout.plan(View::Inspect, &Layers::default(), &argv);
        // Without the user's own ignore file, their editor's files would count as their changes.
        let ignored = etcetera::choose_base_strategy()
            .ok()
            .and_then(|folders| read_config(&folders.config_dir().join("git/ignore")).ok());
        plan.mounts.extend(ignored.map(|text| Op::File {
            at: Path::new(HOME).join(".config/git/ignore").into(),
            text,
        }));
        plan.command.env.insert("LC_ALL".into(), "C".into());
        let mut output = Vec::new();
        let mut sink = |bytes: &[u8]| output.extend(bytes.iter().take(MAX_BYTES - output.len()));
        let ended = self
            .sandboxes
            .start(plan, Input::Nothing)
            .and_then(|running| running.wait(self.stop, &mut sink))
            .ok()?;
        (ended.exit == Exit::Code(0)).then_some(output)
    }
}
