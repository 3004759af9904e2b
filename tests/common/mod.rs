//! A world for one test: a home folder, a project, and a user who is not root.
//!
//! `ESCROW_TEST_BINARY` names another escrow to test, and `ESCROW_TEST_DIR` another place for the worlds.

mod output;
pub mod server;
pub mod syscalls;
pub mod terminal;

pub use output::{Live, Ran};

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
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
    rustix::process::geteuid().is_root()
}

/// Whether a test that needs root can go on. If not it says so, past the test runner's capture.
pub fn has_root(test: &str) -> bool {
    if !is_root() {
        _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("NOT RUN, since it needs root: {test}\n").as_bytes(),
        );
    }
    is_root()
}

/// Every entry below a folder: its mode, and its bytes or target.
pub type Snapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub fn snapshot(top: &Path) -> Snapshot {
    let describe = |path: PathBuf| {
        let meta = path.symlink_metadata().unwrap();
        let link = || {
            path.read_link()
                .unwrap_or_default()
                .into_os_string()
                .into_encoded_bytes()
        };
        let bytes = if meta.is_file() {
            fs::read(&path).unwrap()
        } else {
            link()
        };
        (
            path.strip_prefix(top).unwrap().to_owned(),
            (meta.mode(), bytes),
        )
    };
    // The process that deletes a run's scratch may still be at it.
    let is_scratch =
        |path: &Path| path.ends_with("work") && path.with_file_name("escrow-state").exists();
    let entries = walkdir::WalkDir::new(top)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| !is_scratch(entry.path()));
    entries
        .map(|entry| describe(entry.unwrap().into_path()))
        .collect()
}

pub struct World {
    pub base: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub binary: PathBuf,
    /// `None` runs as whoever started the tests.
    pub user: Option<u32>,
    pub env: BTreeMap<String, String>,
    more: Vec<PathBuf>,
}

impl World {
    /// An empty project under the home folder, which is not under /tmp.
    pub fn new() -> Self {
        Self::for_user(is_root().then_some(USER))
    }

    pub fn for_user(user: Option<u32>) -> Self {
        let default = || {
            if is_root() {
                "/home".into()
            } else {
                std::env::home_dir().unwrap().join(".cache")
            }
        };
        let base =
            temporary(&std::env::var_os("ESCROW_TEST_DIR").map_or_else(default, PathBuf::from));
        let built = std::env::var_os("ESCROW_TEST_BINARY")
            .map_or(env!("CARGO_BIN_EXE_escrow").into(), PathBuf::from);
        let (home, binary) = (base.join("home"), base.join("bin/escrow"));
        // The build folder may be closed to the user.
        fs::create_dir(base.join("bin")).unwrap();
        share(&built, &binary);
        let env = [
            ("HOME", home.to_str().unwrap()),
            ("PATH", PATH),
            ("LANG", "C.UTF-8"),
        ]
        .map(|(name, value)| (name.into(), value.into()));
        let world = Self {
            project: home.join("project"),
            home,
            base,
            binary,
            user,
            env: env.into(),
            more: Vec::new(),
        };
        world.make_folder(&world.project);
        world.make_folder(&world.base.join("signals"));
        world
    }

    /// A project with these files.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let world = Self::new();
        files
            .iter()
            .for_each(|(path, text)| world.write(path, text));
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
        let found = Command::new("rustc")
            .args(["--print", "sysroot"])
            .output()
            .unwrap();
        let mut sysroot = PathBuf::from(String::from_utf8(found.stdout).unwrap().trim());
        if self.user.is_some() && sysroot != Path::new("/usr") {
            let copy = self.base.join("rust");
            fs::create_dir(&copy).unwrap();
            ["bin", "lib"]
                .iter()
                .for_each(|part| share(&sysroot.join(part), &copy.join(part)));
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
        self.make_folder(path.parent().unwrap());
        if bytes.as_ref().starts_with(b"#!") {
            // A file that this process has open for writing cannot be executed while another test forks.
            let mut cat = Command::new("sh")
                .args(["-c", "cat > \"$0\""])
                .arg(&path)
                .stdin(Stdio::piped())
                .spawn()
                .unwrap();
            std::io::Write::write_all(&mut cat.stdin.take().unwrap(), bytes.as_ref()).unwrap();
            assert!(cat.wait().unwrap().success());
            return self.give(&path, 0o755);
        }
        fs::write(&path, bytes).unwrap();
        self.give(&path, 0o644);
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
        let mut command = Command::new(program);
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

    /// Like `fix`, but it returns when the agent reaches `pause` in its script. That waits for `resume`.
    pub fn fix_paused(&self, flags: &str, script: &str) -> Live {
        let signals = self.base.join("signals");
        let pause = format!("pause() {{ echo paused; {}; }}; ", self.wait_for_resume());
        let mut live = Live::start(&mut self.fix_command(
            &format!("{flags} --read {}", signals.display()),
            &(pause + script),
        ));
        live.wait_for("paused");
        live
    }

    /// A line of shell that returns after `resume`.
    pub fn wait_for_resume(&self) -> String {
        format!(
            "until [ -e {}/signals/go ]; do sleep 0.02; done",
            self.base.display()
        )
    }

    pub fn resume(&self) {
        self.write(self.base.join("signals/go"), "");
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for folder in self.more.iter().chain([&self.base]) {
            let (parent, name) = (
                fs::File::open(folder.parent().unwrap()).unwrap(),
                folder.file_name().unwrap().as_encoded_bytes(),
            );
            // The process that deletes a run's scratch may still be at it.
            _ = (0..5).find(|_| escrow::base::tree::remove(&parent, name).is_ok());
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

/// Hard-links a file or a folder, or copies it across filesystems.
pub fn share(from: &Path, to: &Path) {
    let script = "cp -al \"$0\" \"$1\" 2>/dev/null || { rm -rf \"$1\" && cp -a \"$0\" \"$1\"; }";
    assert!(
        Command::new("sh")
            .args(["-c", script])
            .args([from, to])
            .status()
            .unwrap()
            .success()
    );
}
