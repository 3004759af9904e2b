//! What a command did, and assertions that show all of it when they fail.

use super::wait;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

#[derive(Clone)]
pub struct Ran {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "exit {:?}\n--- stdout\n{:.6000}\n--- stderr\n{:.6000}",
            self.code, self.out, self.err
        )
    }
}

impl Ran {
    /// Runs a command to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Live::start(command).finish()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Asserts that standard output or standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "expected {text:?} in: {self}"
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.out.contains(text) && !self.err.contains(text),
            "did not expect {text:?} in: {self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// Asserts the receipt's verdict, and the exit code that goes with it.
    #[track_caller]
    pub fn is(self, verdict: &str) -> Self {
        assert_eq!(self.json()["verdict"], verdict, "{self}");
        self.exits(match verdict {
            "verified" | "already-satisfied" => 0,
            "agent-failed" => 2,
            "interrupted" => 130,
            _ => 1,
        })
    }

    /// One key of each item in one of the receipt's lists.
    #[track_caller]
    pub fn column(&self, list: &str, key: &str) -> Vec<String> {
        let text = |item: &Value| {
            item[key]
                .as_str()
                .map_or_else(|| item[key].to_string(), str::to_owned)
        };
        self.json()[list]
            .as_array()
            .unwrap_or_else(|| panic!("no {list} in: {self}"))
            .iter()
            .map(text)
            .collect()
    }

    /// Asserts the paths in one of the receipt's lists.
    #[track_caller]
    pub fn lists(self, list: &str, paths: &[&str]) -> Self {
        assert_eq!(self.column(list, "path"), paths, "{list}: {self}");
        self
    }

    /// Asserts how each `attempt` ended: "ok", or the name of its errno.
    #[track_caller]
    pub fn tried(self, expected: &[&str]) -> Self {
        let lines = self.out.lines().chain(self.err.lines());
        let outcomes: Vec<_> = lines
            .filter_map(|line| line.strip_prefix("tried: "))
            .collect();
        assert_eq!(outcomes, expected, "{self}");
        self
    }

    pub fn id(&self) -> String {
        self.json()["run"].as_str().unwrap().to_owned()
    }
}

/// One of a command's outputs.
struct Pipe {
    /// `None` once it has ended.
    fd: Option<OwnedFd>,
    bytes: Vec<u8>,
}

impl Pipe {
    fn new(fd: impl Into<OwnedFd>) -> Self {
        Self {
            fd: Some(fd.into()),
            bytes: Vec::new(),
        }
    }

    fn read(&mut self) {
        let mut buffer = [0; 1 << 16];
        match rustix::io::read(self.fd.as_ref().unwrap(), &mut buffer).unwrap() {
            0 => self.fd = None,
            length => self.bytes.extend(&buffer[..length]),
        }
    }
}

/// A command that is still running. It is killed if the test ends first.
pub struct Live {
    pub child: Child,
    out: Pipe,
    err: Pipe,
    /// How much of standard error `wait_for` has passed.
    passed: usize,
}

impl Live {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let spawned = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self {
            out: Pipe::new(child.stdout.take().unwrap()),
            err: Pipe::new(child.stderr.take().unwrap()),
            child,
            passed: 0,
        }
    }

    fn so_far(&self) -> Ran {
        Ran {
            code: None,
            out: String::from_utf8_lossy(&self.out.bytes).into_owned(),
            err: String::from_utf8_lossy(&self.err.bytes).into_owned(),
        }
    }

    /// Reads from either output. False if both have ended.
    #[track_caller]
    fn read_more(&mut self, deadline: Instant) -> bool {
        let mut open = vec![&mut self.out, &mut self.err];
        open.retain(|pipe| pipe.fd.is_some());
        if open.is_empty() {
            return false;
        }
        let fds: Vec<_> = open
            .iter()
            .flat_map(|pipe| &pipe.fd)
            .map(AsFd::as_fd)
            .collect();
        match wait::first_readable(&fds, deadline) {
            Some(index) => open[index].read(),
            None => panic!("timed out after: {}", self.so_far()),
        }
        true
    }

    /// Reads standard error up to a line that holds `text`, and returns that line.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        let deadline = wait::deadline();
        loop {
            while let Some(end) = memchr::memchr(b'\n', &self.err.bytes[self.passed..]) {
                let line = String::from_utf8_lossy(&self.err.bytes[self.passed..][..=end]);
                self.passed += end + 1;
                if line.contains(text) {
                    return line.into_owned();
                }
            }
            let is_open = self.read_more(deadline);
            assert!(
                is_open,
                "it ended without saying {text:?}: {}",
                self.so_far()
            );
        }
    }

    /// Like `wait_for`, for lines that may come in any order.
    #[track_caller]
    pub fn wait_for_all(&mut self, texts: &[&str]) {
        let mut missing = texts.to_vec();
        while !missing.is_empty() {
            let line = self.wait_for("");
            missing.retain(|text| !line.contains(text));
        }
    }

    /// Waits for a state that the command brings about, and fails if the command ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        // A state may pass again, as a process's command line does during an `exec`.
        let mut has_held = false;
        wait::poll_until(wait::deadline(), || {
            has_held = holds();
            has_held || self.child.try_wait().unwrap().is_some()
        });
        if !has_held && !holds() {
            _ = self.child.kill();
            while self.read_more(wait::deadline()) {}
            panic!("waited in vain until {what}: {}", self.so_far());
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let deadline = wait::deadline();
        while self.read_more(deadline) {}
        let Some(status) = wait::exit_status(&mut self.child, deadline) else {
            panic!("timed out after: {}", self.so_far());
        };
        Ran {
            code: status.code(),
            ..self.so_far()
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
