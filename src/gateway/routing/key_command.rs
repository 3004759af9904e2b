//! Gets a key from a command of the user's. It runs outside any sandbox, so it starts in the home folder and not in the project.

use super::login::jwt_expiry_in_seconds;
use crate::base::{file, lock, text};
use jiff::{SignedDuration, Timestamp};
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_USE: SignedDuration = SignedDuration::from_mins(5);
const EXPIRY_MARGIN_SECONDS: i64 = 30;
const MAX_KEY_BYTES: u64 = 16 << 10;

pub struct KeyCommand {
    line: String,
    /// The last key, and when to ask for another.
    last: Mutex<Option<(String, Timestamp)>>,
}

impl KeyCommand {
    pub fn new(line: String) -> Self {
        Self {
            line,
            last: Mutex::default(),
        }
    }

    pub fn key(&self) -> Result<String, String> {
        let mut last = lock(&self.last);
        let now = Timestamp::now();
        if let Some((key, until)) = &*last
            && now < *until
        {
            return Ok(key.clone());
        }
        let key = self.run()?;
        let usual = now + LONGEST_USE;
        let expiry = jwt_expiry_in_seconds(&key).and_then(|expiry| {
            Timestamp::from_second(expiry.saturating_sub(EXPIRY_MARGIN_SECONDS)).ok()
        });
        *last = Some((
            key.clone(),
            expiry.map_or(usual, |expiry| expiry.min(usual)),
        ));
        Ok(key)
    }

    pub fn forget_key(&self) {
        *lock(&self.last) = None;
    }

    /// Neither the command nor its output is quoted in an error. Its own errors go to the user's terminal.
    fn run(&self) -> Result<String, String> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &self.line])
            .current_dir(crate::contract::home());
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| format!("could not start: {error}"))?;
        let stdout = child.stdout.take().ok_or("has no output")?;
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || sender.send(file::head(stdout, MAX_KEY_BYTES)));
        let Ok(Ok(output)) = output.recv_timeout(PATIENCE) else {
            _ = child.kill();
            _ = child.wait();
            return Err(format!(
                "did not end within {}",
                text::count(PATIENCE.as_secs() as usize, "second")
            ));
        };
        let status = child.wait().map_err(|error| error.to_string())?;
        let key = output.trim_ascii();
        if !status.success() {
            Err(format!("failed ({status})"))
        } else if key.is_empty() || !key.iter().all(u8::is_ascii_graphic) {
            Err("printed something that is no key".to_owned())
        } else {
            Ok(String::from_utf8_lossy_owned(key.to_vec()))
        }
    }
}
