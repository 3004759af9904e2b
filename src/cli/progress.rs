//! Shows a run's progress on standard error.

use crate::base::lines::Lines;
use crate::base::progress::{Progress, note};
use crate::base::{lock, text};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Progress on standard error: as it comes for one lane; for several, a live line each on a terminal and prefixed
/// lines in a pipe.
pub struct Stderr {
    lanes: Vec<Mutex<Lane>>,
    verbose: Option<Instant>,
}

#[derive(Default)]
struct Lane {
    lines: Lines,
    is_mid_line: bool,
    live: Option<ProgressBar>,
}

impl Stderr {
    pub fn new(lanes: usize, verbose: bool) -> Self {
        let board =
            (lanes > 1 && std::io::stderr().is_terminal() && !verbose).then(MultiProgress::new);
        let live = |board: &MultiProgress| {
            let style = ProgressStyle::with_template("{prefix:<32} {elapsed:>4}  {wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let line = board.add(ProgressBar::new_spinner().with_style(style));
            line.enable_steady_tick(Duration::from_millis(500));
            line
        };
        let lanes = (0..lanes.max(1))
            .map(|_| {
                Mutex::new(Lane {
                    live: board.as_ref().map(live),
                    ..Lane::default()
                })
            })
            .collect();
        Self {
            lanes,
            verbose: verbose.then(Instant::now),
        }
    }
}

impl Progress for Stderr {
    fn phase(&self, number: usize, phase: &str) {
        let mut lane = lock(&self.lanes[number - 1]);
        match &lane.live {
            Some(live) => live.set_prefix(format!("lane {number}: {}", text::line(phase))),
            None if self.lanes.len() > 1 => {
                lane.lines
                    .finish(|line| note(&format!("[{number}] {}", text::output(line))));
                note(&format!("[{number}] escrow: {phase}"));
            }
            None => note(&format!(
                "{}escrow: {phase}",
                if std::mem::take(&mut lane.is_mid_line) {
                    "\n"
                } else {
                    ""
                }
            )),
        }
    }

    fn output(&self, number: usize, bytes: &[u8]) {
        let Lane {
            lines,
            is_mid_line,
            live,
        } = &mut *lock(&self.lanes[number - 1]);
        if self.lanes.len() == 1 {
            let shown = text::output(bytes);
            *is_mid_line = shown
                .chars()
                .next_back()
                .map_or(*is_mid_line, |last| last != '\n');
            _ = std::io::stderr().write_all(shown.as_bytes());
            return;
        }
        lines.add(bytes, |line| match live {
            Some(live) if !line.is_empty() => live.set_message(text::line(&text::output(line))),
            Some(_) => {}
            None => note(&format!("[{number}] {}", text::output(line))),
        });
    }

    fn detail(&self, step: &str) {
        if let Some(start) = self.verbose {
            note(&format!(
                "escrow: {:.1} ms: {step}",
                start.elapsed().as_secs_f64() * 1000.0
            ));
        }
    }
}
