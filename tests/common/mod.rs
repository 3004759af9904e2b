//! A world for one test: a home folder, a project, and a user who is not root.
//!
//! `ESCROW_TEST_BINARY` names another escrow to test, and `ESCROW_TEST_DIR` another place for the worlds.

mod output;
pub mod secret;
pub mod server;
pub mod syscalls;
pub mod terminal;
pub mod wait;

pub use output::{Live, Ran};

use proptest::test_runner::{Config, RngSeed};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Whom the tests run escrow as when root starts them. It needs no entry in /etc/passwd.
pub const USER: u32 = 23_456;
pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
pub const FIX: &str = "sed -i 's/units > BULK_UNITS/units >= BULK_UNITS/' pricing/pricing.py";
pub const SUITE: &str = "python3 pricing/pricing_suite.py";

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// The first line of a test that is `#[ignore = "needs root"]`.
#[track_caller]
pub fn require_root() {
    assert!(is_root(), "this test needs root");
}

/// Tries `cases` inputs. They are the same on every run, unless `PROPTEST_RNG_SEED` is set.
pub fn property_config(cases: u32) -> Config {
    let from_environment = Config::default();
    let rng_seed = match from_environment.rng_seed {
        RngSeed::Random => RngSeed::Fixed(2027),
        chosen => chosen,
    };
    Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..from_environment
    }
}

/// A line of shell that runs each Python statement and prints how it ended, for `Ran::tried`.
pub fn attempt(statements: &[&str]) -> String {
    const SCRIPT: &str = r#"
import errno, os, socket, sys
for statement in sys.argv[1:]:
    try:
        exec(statement)
        print("tried: ok")
    except OSError as error:
        print("tried:", errno.errorcode[error.errno])
"#;
    shlex::try_join([&["python3", "-c", SCRIPT], statements].concat()).unwrap()
}

/// Every entry below a folder: its mode, and its bytes or target.
pub type Snapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub fn snapshot(top: &Path) -> Snapshot {
    let mut entries = Snapshot::new();
    for entry in walkdir::WalkDir::new(top).min_depth(1) {
        let path = entry.unwrap().into_path();
        let meta = path.symlink_metadata().unwrap();
        let bytes = if meta.is_file() {
            fs::read(&path).unwrap()
        } else if meta.is_symlink() {
            let target = path.read_link().unwrap();
            target.into_os_string().into_encoded_bytes()
        } else {
            Vec::new()
        };
        let relative = path.strip_prefix(top).unwrap();
        entries.insert(relative.to_owned(), (meta.mode(), bytes));
    }
    entries
}

/// The paths in a folder, sorted.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = folder.read_dir().unwrap();
    let mut paths: Vec<_> = listing.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub struct World {
    pub base: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub binary: PathBuf,
    /// `None` runs as whoever started the tests.
    pub user: Option<u32>,
    pub env: BTreeMap<String, String>,
    /// Folders outside `base` that go with the world.
    more: Vec<PathBuf>,
}

impl World {
    /// An empty project under the home folder, which is not under /tmp.
    pub fn new() -> Self {
        Self::for_user(is_root().then_some(USER))
    }

    pub fn for_user(user: Option<u32>) -> Self {
        let parent = match std::env::var_os("ESCROW_TEST_DIR") {
            Some(folder) => folder.into(),
            None if is_root() => "/home".into(),
            None => std::env::home_dir().unwrap().join(".cache"),
        };
        let base = temporary(&parent);
        let home = base.join("home");

        // The build folder may be closed to the user.
        let built = std::env::var_os("ESCROW_TEST_BINARY")
            .map_or(env!("CARGO_BIN_EXE_escrow").into(), PathBuf::from);
        let binary = base.join("bin/escrow");
        fs::create_dir(base.join("bin")).unwrap();
        share(&built, &binary);

        let mut world = Self {
            project: home.join("project"),
            home: home.clone(),
            base,
            binary,
            user,
            env: BTreeMap::new(),
            more: Vec::new(),
        };
        world.set("HOME", home);
        world.set("PATH", PATH);
        world.set("LANG", "C.UTF-8");
        world.make_folder(&world.project);
        world.make_folder(&world.signals());
        world
    }

    /// A project with these files.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let world = Self::new();
        for (path, text) in files {
            world.write(path, text);
        }
        world
    }

    /// The pricing example, with a README outside its folder.
    pub fn pricing() -> Self {
        let world = Self::new();
        world.add_pricing();
        world
    }

    pub fn add_pricing(&self) {
        self.write(
            "pricing/pricing.py",
            include_str!("../../examples/pricing/pricing.py"),
        );
        self.write(
            "pricing/pricing_suite.py",
            include_str!("../../examples/pricing/pricing_suite.py"),
        );
        self.write("README", "shop\n");
    }

    /// A folder of the user's under `parent`, removed with the world.
    pub fn folder_in(&mut self, parent: &str) -> PathBuf {
        self.more.push(temporary(Path::new(parent)));
        let folder = self.more.last().unwrap().join("folder");
        self.make_folder(&folder);
        folder
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env
            .insert(name.into(), value.as_ref().to_str().unwrap().into());
    }

    /// Puts the Rust toolchain that built the tests on the user's PATH.
    pub fn add_rust(&mut self) {
        let found = Ran::of(Command::new("rustc").args(["--print", "sysroot"])).exits(0);
        let mut sysroot = PathBuf::from(found.out.trim());
        if self.user.is_some() && sysroot != Path::new("/usr") {
            let copy = self.base.join("rust");
            fs::create_dir(&copy).unwrap();
            for part in ["bin", "lib"] {
                share(&sysroot.join(part), &copy.join(part));
            }
            sysroot = copy;
        }
        self.set("PATH", format!("{}/bin:{PATH}", sysroot.display()));
        self.set("RUSTUP_HOME", sysroot);
    }

    pub fn state(&self) -> PathBuf {
        self.env
            .get("ESCROW_STATE_DIR")
            .map_or(self.home.join(".local/state/escrow"), PathBuf::from)
    }

    /// Takes the lock that a merge in the project needs. The state folder must exist.
    pub fn hold_project_lock(&self) -> fs::File {
        let name = escrow::store::project_key(&self.project);
        let path = self.state().join("locks").join(name);
        self.write(&path, "");
        let lock = fs::File::open(path).unwrap();
        lock.lock().unwrap();
        lock
    }

    pub fn make_folder(&self, folder: &Path) {
        if !folder.exists() {
            self.make_folder(folder.parent().unwrap());
            fs::create_dir(folder).unwrap();
            self.give(folder, 0o755);
        }
    }

    fn give(&self, path: &Path, mode: u32) {
        std::os::unix::fs::lchown(path, self.user, self.user).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Writes a file of the user's. A relative path is in the project, and a script becomes executable.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        let bytes = bytes.as_ref();
        self.make_folder(path.parent().unwrap());
        if bytes.starts_with(b"#!") {
            write_from_a_child(&path, bytes);
            self.give(&path, 0o755);
        } else {
            fs::write(&path, bytes).unwrap();
            self.give(&path, 0o644);
        }
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.project.join(&path))
            .unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.project.join(path).symlink_metadata().is_ok()
    }

    pub fn snapshot(&self) -> Snapshot {
        snapshot(&self.project)
    }

    /// A program as the user would run it in the project, with nothing of the test's own environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        // Under nohup or in a script's background these start out ignored, and children inherit that.
        let mut command = Command::new("/usr/bin/env");
        command.arg("--default-signal=HUP,INT,QUIT").arg(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.project)
            .stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a script outside any sandbox.
    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Ran {
        Ran::of(
            self.command("sh")
                .args(["-ec", script])
                .env("ESCROW", &self.binary),
        )
    }

    /// Runs a script that must succeed, and returns its output. `$ESCROW` is the binary.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).exits(0).out
    }

    /// Makes the project a repository with everything committed.
    pub fn commit(&self) {
        self.write(
            self.home.join(".gitconfig"),
            "[user]\nname = user\nemail = user@example.invalid\n[init]\ndefaultBranch = main\n",
        );
        self.sh("git init -q . && git add -A && git commit -q --allow-empty -m start");
    }

    pub fn escrow(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(&self.binary).args(args))
    }

    /// `escrow fix --run --json` with `flags`, which split as in a shell, and `script` as the agent.
    pub fn fix_command(&self, flags: &str, script: &str) -> Command {
        let mut command = self.command(&self.binary);
        command
            .args(["fix", "a goal", "--run", "--json"])
            .args(shlex::split(flags).unwrap())
            .args(["--", "sh", "-ec", script]);
        command
    }

    pub fn fix(&self, flags: &str, script: &str) -> Ran {
        Ran::of(&mut self.fix_command(flags, script))
    }

    /// Like `fix`, with the whole project in scope and a probe that always passes.
    pub fn change(&self, script: &str) -> Ran {
        self.fix("--scope . --probe true", script)
    }

    /// Like `fix_command`, but the script may call `pause`, which says so and waits for `resume`.
    pub fn pausing_command(&self, flags: &str, script: &str) -> Command {
        let flags = format!("{flags} --read {}", self.signals().display());
        let script = format!(
            "pause() {{ echo paused; {}; }}; {script}",
            self.wait_for_resume()
        );
        self.fix_command(&flags, &script)
    }

    /// Starts `pausing_command`, and returns when the agent reaches `pause`.
    #[track_caller]
    pub fn fix_paused(&self, flags: &str, script: &str) -> Live {
        let mut live = Live::start(&mut self.pausing_command(flags, script));
        live.wait_for("paused");
        live
    }

    /// A folder for files that tell a sandbox to go on. The sandbox needs `--read` for it.
    pub fn signals(&self) -> PathBuf {
        self.base.join("signals")
    }

    /// A line of shell that returns after `resume`.
    pub fn wait_for_resume(&self) -> String {
        wait::shell_wait(&format!("[ -e {}/go ]", self.signals().display()))
    }

    pub fn resume(&self) {
        self.write(self.signals().join("go"), "");
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for folder in self.more.iter().chain([&self.base]) {
            let parent = fs::File::open(folder.parent().unwrap()).unwrap();
            let name = folder.file_name().unwrap().as_encoded_bytes();
            // A sandbox whose escrow was just killed may still be writing.
            for _ in 0..5 {
                if escrow::base::tree::remove(&parent, name).is_ok() {
                    break;
                }
            }
        }
    }
}

fn temporary(parent: &Path) -> PathBuf {
    fs::create_dir_all(parent).unwrap();
    let folder = tempfile::Builder::new()
        .prefix("escrow-test-")
        .tempdir_in(parent)
        .unwrap()
        .keep()
        .canonicalize()
        .unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

/// Another test's fork would inherit a file that this process has open for writing, and until
/// that child's exec nobody could execute the file.
fn write_from_a_child(path: &Path, bytes: &[u8]) {
    let mut command = Command::new("sh");
    command
        .args(["-c", "cat > \"$0\""])
        .arg(path)
        .stdin(Stdio::piped());
    let mut cat = Live::start(&mut command);
    cat.child.stdin.take().unwrap().write_all(bytes).unwrap();
    cat.finish().exits(0);
}

/// Hard-links a file or a folder, or copies it across filesystems.
pub fn share(from: &Path, to: &Path) {
    let script = r#"cp -al "$0" "$1" 2>/dev/null || { rm -rf "$1" && cp -a "$0" "$1"; }"#;
    Ran::of(Command::new("sh").args(["-c", script]).args([from, to])).exits(0);
}
