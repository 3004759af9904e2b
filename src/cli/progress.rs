//! Shows a run's progress on standard error.

use crate::base::lines::Lines;
use crate::base::progress::{Progress, note};
use crate::base::{lock, stderr, text};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const STATUS_TEMPLATE: &str = "{prefix:<32} {elapsed:>4}  {wide_msg}";
const REDRAW_INTERVAL: Duration = Duration::from_millis(500);

pub struct StderrProgress {
    lanes: Vec<Mutex<LaneDisplay>>,
    is_verbose: bool,
    started: Instant,
}

enum LaneDisplay {
    /// The only lane. Its output is shown as it comes.
    Direct { is_mid_line: bool },
    /// One of several lanes. Each whole line is shown after the lane's number.
    Prefixed(Lines),
    /// One of several lanes on a terminal. It has one line, which shows its phase and its latest output.
    StatusLine(Lines, ProgressBar),
}

impl StderrProgress {
    pub fn new(lane_count: usize, is_verbose: bool) -> Self {
        let mut lanes = Vec::new();
        if lane_count <= 1 {
            lanes.push(LaneDisplay::Direct { is_mid_line: false });
        } else if io::stderr().is_terminal() && !is_verbose {
            let board = MultiProgress::new();
            for _ in 0..lane_count {
                let bar = add_status_line(&board);
                lanes.push(LaneDisplay::StatusLine(Lines::default(), bar));
            }
        } else {
            lanes.resize_with(lane_count, || LaneDisplay::Prefixed(Lines::default()));
        }
        Self {
            lanes: lanes.into_iter().map(Mutex::new).collect(),
            is_verbose,
            started: Instant::now(),
        }
    }
}

fn add_status_line(board: &MultiProgress) -> ProgressBar {
    let style = ProgressStyle::with_template(STATUS_TEMPLATE)
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = board.add(ProgressBar::new_spinner().with_style(style));
    bar.enable_steady_tick(REDRAW_INTERVAL);
    bar
}

fn print_prefixed(lane: usize, line: &[u8]) {
    note(&format!("[{lane}] {}", text::output(line)));
}

impl Progress for StderrProgress {
    fn phase(&self, lane: usize, phase: &str) {
        match &mut *lock(&self.lanes[lane - 1]) {
            LaneDisplay::Direct { is_mid_line } => {
                let line_end = if *is_mid_line { "\n" } else { "" };
                note(&format!("{line_end}escrow: {phase}"));
                *is_mid_line = false;
            }
            LaneDisplay::Prefixed(lines) => {
                lines.finish(|line| print_prefixed(lane, line));
                note(&format!("[{lane}] escrow: {phase}"));
            }
            LaneDisplay::StatusLine(_, bar) => {
                bar.set_prefix(format!("lane {lane}: {}", text::line(phase)));
            }
        }
    }

    fn output(&self, lane: usize, bytes: &[u8]) {
        match &mut *lock(&self.lanes[lane - 1]) {
            LaneDisplay::Direct { is_mid_line } => {
                let printable = text::output(bytes);
                if !printable.is_empty() {
                    *is_mid_line = !printable.ends_with('\n');
                }
                stderr::write(printable.as_bytes());
            }
            LaneDisplay::Prefixed(lines) => lines.add(bytes, |line| print_prefixed(lane, line)),
            LaneDisplay::StatusLine(lines, bar) => lines.add(bytes, |line| {
                if !line.is_empty() {
                    bar.set_message(text::line(&text::output(line)));
                }
            }),
        }
    }

    fn detail(&self, step: &str) {
        if self.is_verbose {
            let milliseconds = self.started.elapsed().as_secs_f64() * 1000.0;
            note(&format!("escrow: {milliseconds:.1} ms: {step}"));
        }
    }
}
