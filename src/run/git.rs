//! Asks git about the user's own work. It runs in a read-only sandbox, since a repository's settings can name programs.

use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::plan::{Layers, Layout, Plan, View};
use crate::sandbox::{Exit, Input, Sandboxes};
use gix_hash::ObjectId;
use std::collections::{BTreeMap, HashMap};

const MAX_OUTPUT_BYTES: usize = 128 << 20;

const VARIABLES: [(&str, &str); 5] = [
    ("LC_ALL", "C"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
];
const SETTINGS: [(&str, &str); 4] = [
    // Git LFS stores each file that it is asked about, and the real `.git` is read-only here.
    ("lfs.storage", "/tmp/lfs"),
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.splitIndex", "false"),
];

/// Its arguments are the work tree and the largest size. An object that a partial clone lacks has no size.
const CAT_SMALL_OBJECTS: &str = r#"
git -C "$1" cat-file --batch-check >/tmp/headers
while read -r id type size; do
    if [ -n "$size" ] && [ "$size" -le "$2" ]; then echo "$id"; fi
done </tmp/headers | git -C "$1" cat-file --batch
"#;

/// Each path that differs from the last commit, with the id of its contents in that commit, if it is there.
pub type Status = BTreeMap<RelPath, Option<ObjectId>>;

pub struct Git<'a> {
    pub layout: &'a Layout<'a>,
    pub sandboxes: &'a Sandboxes,
    pub stop: &'a Stop,
}

impl Git<'_> {
    /// What `git status` lists in the repository at `work_tree`. `None` if git cannot say.
    pub fn status(&self, work_tree: &RelPath) -> Option<Status> {
        let folder = format!("./{}", str::from_utf8(work_tree.bytes()).ok()?);
        let flags = "status --porcelain=v2 -z --untracked-files=all --no-renames";
        let args: Vec<_> = ["-C", &folder]
            .into_iter()
            .chain(flags.split(' '))
            .collect();
        let output = self.ask(&args, Input::Nothing)?;
        let mut status = Status::new();
        for (path, id) in output
            .split(|&byte| byte == 0)
            .filter_map(parse_status_record)
        {
            // A file that is taken out of the index is listed twice.
            let entry = status.entry(work_tree.join(path.bytes())).or_default();
            *entry = entry.or(id);
        }
        Some(status)
    }

    /// The contents of those of `ids` that are at most `max_bytes` long. `None` if git cannot say.
    pub fn blobs(
        &self,
        work_tree: &RelPath,
        ids: &[ObjectId],
        max_bytes: usize,
    ) -> Option<HashMap<ObjectId, Vec<u8>>> {
        let folder = format!("./{}", str::from_utf8(work_tree.bytes()).ok()?);
        let argv = [
            "/bin/sh",
            "-ec",
            CAT_SMALL_OBJECTS,
            "sh",
            &folder,
            &max_bytes.to_string(),
        ];
        let lines: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let output = self.output_of(
            self.plan(&argv.map(str::to_owned)),
            Input::Given(lines.into()),
        )?;
        let mut blobs = HashMap::new();
        let mut rest = &output[..];
        while let Some(line_end) = memchr::memchr(b'\n', rest) {
            let (header, body) = rest.split_at(line_end + 1);
            let (id, size) = parse_object_header(header)?;
            let (contents, after) = body.split_at_checked(size)?;
            blobs.insert(id, contents.to_vec());
            rest = after.strip_prefix(b"\n")?;
        }
        Some(blobs)
    }

    /// What a checkout of the object `id` at `path`, in the repository at `work_tree`, would write.
    pub fn checked_out(
        &self,
        work_tree: &RelPath,
        path: &RelPath,
        id: ObjectId,
    ) -> Option<Vec<u8>> {
        let folder = format!("./{}", str::from_utf8(work_tree.bytes()).ok()?);
        let path = format!("--path={}", str::from_utf8(path.bytes()).ok()?);
        self.ask(
            &[
                "-C",
                &folder,
                "cat-file",
                "--filters",
                &path,
                &id.to_string(),
            ],
            Input::Nothing,
        )
    }

    /// The paths of the latest commits, the latest first.
    pub fn recently_committed(&self) -> Vec<RelPath> {
        let args: Vec<_> = "log -5 --name-only --no-renames --no-merges --format= -z"
            .split(' ')
            .collect();
        let output = self.ask(&args, Input::Nothing).unwrap_or_default();
        let paths = output.split(|&byte| byte == 0).filter_map(RelPath::parse);
        paths.filter(|path| !path.is_root()).collect()
    }

    /// What git prints, if it succeeds.
    fn ask(&self, args: &[&str], input: Input) -> Option<Vec<u8>> {
        let words = ["git"].iter().chain(args);
        let argv: Vec<String> = words.map(|&word| word.to_owned()).collect();
        self.output_of(self.plan(&argv), input)
    }

    /// The plan of a sandbox that sees the real repositories, and cannot change them.
    pub fn plan(&self, argv: &[String]) -> Plan {
        let mut plan = self.layout.plan(View::Inspect, &Layers::default(), argv);
        let env = &mut plan.command.env;
        // These could point git at another repository. They come from the user's `--env`.
        env.retain(|name, _| !name.starts_with("GIT_"));
        env.extend(VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
        env.insert("GIT_CONFIG_COUNT".into(), SETTINGS.len().to_string());
        for (index, (key, value)) in SETTINGS.into_iter().enumerate() {
            env.insert(format!("GIT_CONFIG_KEY_{index}"), key.into());
            env.insert(format!("GIT_CONFIG_VALUE_{index}"), value.into());
        }
        plan
    }

    /// All that a command prints, if it succeeds.
    pub fn output_of(&self, plan: Plan, input: Input) -> Option<Vec<u8>> {
        let mut output = Vec::new();
        self.stream(plan, input, &mut |bytes| {
            output.extend(bytes.iter().take(MAX_OUTPUT_BYTES - output.len()))
        })?;
        (output.len() < MAX_OUTPUT_BYTES).then_some(output)
    }

    /// Gives `sink` a command's output as it comes. `None` unless the command succeeds.
    pub fn stream(&self, plan: Plan, input: Input, sink: &mut dyn FnMut(&[u8])) -> Option<()> {
        let running = self.sandboxes.start(plan, input).ok()?;
        let ended = running.wait(self.stop, sink).ok()?;
        (ended.exit == Exit::Code(0)).then_some(())
    }
}

/// A record of "Porcelain Format Version 2" in git-status(1). Its path comes last, and may hold spaces.
fn parse_status_record(record: &[u8]) -> Option<(RelPath, Option<ObjectId>)> {
    let (field_count, id_field) = match record.first()? {
        b'1' => (9, Some(6)),
        // The last commit's side of a merge conflict is stage 2.
        b'u' => (11, Some(8)),
        b'?' => (2, None),
        _ => return None,
    };
    let fields: Vec<_> = record.splitn(field_count, |&byte| byte == b' ').collect();
    let path = fields.get(field_count - 1)?;
    let path = RelPath::parse(path.strip_suffix(b"/").unwrap_or(path))?;
    let id = id_field.and_then(|field| ObjectId::from_hex(fields[field]).ok());
    Some((path, id.filter(|id| !id.is_null())))
}

/// A line of `git cat-file`: an id, a type and a size.
fn parse_object_header(line: &[u8]) -> Option<(ObjectId, usize)> {
    let mut fields = str::from_utf8(line).ok()?.split_whitespace();
    let id = ObjectId::from_hex(fields.next()?.as_bytes()).ok()?;
    Some((id, fields.nth(1)?.parse().ok()?))
}
