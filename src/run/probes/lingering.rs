//! Ends a probe that was meant to fail, has counted a failure, and then does not exit.
//!
//! A test that fails on the old code often leaves a server open, and some runners then wait for it for ever.

use crate::base::lock;
use crate::base::stop::{Reason, Stop};
use crate::model::ProbeOutcome;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const MIN_PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(200);

pub struct Lingering {
    patience: Duration,
    /// The time of the last output, once a failure has been counted.
    silent_since: Mutex<Option<Instant>>,
}

impl Lingering {
    /// The probe may be silent for longer than a whole run of it took in `usual`.
    pub fn new(usual: &ProbeOutcome) -> Self {
        Self {
            patience: MIN_PATIENCE + Duration::from_millis(usual.duration_ms),
            silent_since: Mutex::default(),
        }
    }

    pub fn reason() -> Reason {
        Reason::Limit("it failed, and did not exit".to_owned())
    }

    pub fn note_output_after_failure(&self) {
        *lock(&self.silent_since) = Some(Instant::now());
    }

    /// Returns once `stop` has fired.
    pub fn watch(&self, stop: &Stop) {
        while stop.sleep(PAUSE) {
            let silent_since = *lock(&self.silent_since);
            if silent_since.is_some_and(|since| since.elapsed() > self.patience) {
                stop.fire(Self::reason());
            }
        }
    }
}
