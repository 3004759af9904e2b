//! What a command did, and assertions that show all of it when they fail.

use serde_json::Value;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Command, Stdio};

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
    pub fn of(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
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

    pub fn id(&self) -> String {
        self.json()["run"].as_str().unwrap().to_owned()
    }
}

/// A command that is still running. It is killed if the test ends first.
pub struct Live {
    pub child: Child,
    err: BufReader<ChildStderr>,
    seen: String,
}

impl Live {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            err: BufReader::new(child.stderr.take().unwrap()),
            child,
            seen: String::new(),
        }
    }

    /// Reads standard error up to a line that holds `text`, and returns that line.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        loop {
            let start = self.seen.len();
            assert_ne!(
                self.err.read_line(&mut self.seen).unwrap(),
                0,
                "it ended without saying {text:?}:\n{}",
                self.seen
            );
            if self.seen[start..].contains(text) {
                return self.seen[start..].to_owned();
            }
        }
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    pub fn finish(mut self) -> Ran {
        let (mut out, mut stdout) = (String::new(), self.child.stdout.take().unwrap());
        std::thread::scope(|threads| {
            threads.spawn(|| stdout.read_to_string(&mut out).unwrap());
            self.err.read_to_string(&mut self.seen).unwrap();
        });
        Ran {
            code: self.child.wait().unwrap().code(),
            out,
            err: std::mem::take(&mut self.seen),
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
