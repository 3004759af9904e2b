//! A sandbox whose command has started.

use super::disk::{DiskMeter, Writers};
use super::process::InitProcess;
use super::streams::{Input, Streams};
use super::{InnerNetwork, Sandboxes, hosts, suspend};
use crate::base::path::RelPath;
use crate::base::stop::{Reason, Stop};
use crate::model::Trace;
use crate::plan::Plan;
use crate::sandbox::messages::{Exit, Order, Report, Resource};
use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

const LIMIT_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// How long pid 1 has to end the rest and report, before it is killed itself.
const GRACE: Duration = Duration::from_secs(5);

/// How a sandbox ended. No process of the command's is left.
#[derive(Debug)]
pub struct Ended {
    pub exit: Exit,
    pub duration_ms: u64,
    /// Paths in the project at which a write was refused.
    pub blocked: BTreeSet<RelPath>,
    /// Only where the plan asked for one, and no outer sandbox was in the way.
    pub trace: Option<Trace>,
    /// Why the command was stopped, if it did not end by itself.
    pub stopped: Option<Reason>,
    pub guards: Enforced,
}

/// What was in force in one sandbox.
#[derive(Debug, Clone, Copy)]
pub struct Enforced {
    pub landlock_abi: u32,
    /// Whether refused writes were recorded.
    pub observed: bool,
    pub cgroup: bool,
}

pub struct Running<'a> {
    sandboxes: &'a Sandboxes,
    init: InitProcess,
    guards: Enforced,
    disk: DiskMeter,
    streams: Streams,
    /// Sockets that listen inside the sandbox, for the gateway to take.
    pub listeners: Vec<(u16, TcpListener)>,
}

/// What is waiting to be handled.
struct Events {
    report: bool,
    output: bool,
    input: bool,
    resize: bool,
}

impl<'a> Running<'a> {
    pub(super) fn start(
        sandboxes: &'a Sandboxes,
        init: InitProcess,
        plan: Plan,
        input: Input,
    ) -> Result<Self> {
        let has_terminal = plan.terminal;
        let has_cgroup = init.cgroup.is_some();
        let (mut streams, inner) = Streams::open(input, has_terminal, sandboxes.base.identity)?;
        let disk = DiskMeter::new(&plan, sandboxes.limits.disk);
        let order = Order {
            plan,
            limits: sandboxes.limits,
            has_cgroup,
        };
        let output = inner.output.as_fd();
        let mut descriptors = vec![inner.input.as_fd(), output, output];
        descriptors.extend(sandboxes.held_file.as_ref().map(AsFd::as_fd));
        suspend::with_escrow(&init.channel, || init.send(&order, &descriptors))
            .context("cannot start a sandbox")?;
        drop(inner);

        let (report, handed_over) = init
            .receive()
            .context("the sandbox's first process ended early")?;
        let (landlock_abi, observed, ports) = match report {
            Report::Ready {
                landlock_abi,
                observed,
                ports,
            } => (landlock_abi, observed, ports),
            Report::Fault(fault) => bail!(hosts::explain(&fault)),
            Report::Done(_) => bail!("the sandbox ended before it was ready"),
        };
        let mut handed_over = handed_over.into_iter();
        if has_terminal {
            streams.use_terminal(handed_over.next().context("the sandbox sent no terminal")?)?;
        }
        let listeners = ports
            .into_iter()
            .zip(handed_over.map(TcpListener::from))
            .collect();
        let guards = Enforced {
            landlock_abi,
            observed,
            cgroup: has_cgroup,
        };
        Ok(Self {
            sandboxes,
            init,
            guards,
            disk,
            streams,
            listeners,
        })
    }

    pub fn network(&self) -> InnerNetwork {
        InnerNetwork(Arc::downgrade(&self.init.channel))
    }

    /// Hands `sink` the command's output as it comes, until the last process is gone.
    pub fn wait(mut self, stop: &Stop, sink: &mut dyn FnMut(&[u8])) -> Result<Ended> {
        let started = Instant::now();
        let mut stopped = self.run_until_stopped(stop, sink)?;
        if stopped.is_some() {
            self.end(sink)?;
        }
        let report = self.init.receive();
        while self.streams.pass_output(sink) {}
        // A command can pass a limit and exit between two checks.
        stopped = stopped.or_else(|| self.exceeded_limit(Writers::Gone));

        let guards = self.guards;
        if let Ok((Report::Fault(fault), _)) = &report {
            bail!(hosts::explain(fault));
        }
        if let Ok((Report::Done(done), _)) = report {
            let stopped = stopped.or(done.exceeded.map(|resource| self.describe(resource)));
            self.sandboxes.retire(self.init);
            return Ok(Ended {
                exit: done.exit,
                duration_ms: done.duration_ms,
                blocked: done.blocked,
                trace: done.trace,
                stopped,
                guards,
            });
        }
        if let Err(error) = report
            && !matches!(
                error.kind(),
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
            )
        {
            return Err(error).context("cannot read the sandbox's report");
        }
        // Pid 1 was killed. Dropping it waits until the kernel has ended the rest.
        drop(self.init);
        Ok(Ended {
            exit: Exit::KILLED,
            duration_ms: started.elapsed().as_millis() as u64,
            blocked: BTreeSet::new(),
            trace: None,
            stopped: stopped.or(Some(Reason::Limit("its sandbox was killed".to_owned()))),
            guards,
        })
    }

    /// Returns why the command has to be stopped, or `None` once pid 1 has reported by itself.
    fn run_until_stopped(
        &mut self,
        stop: &Stop,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<Option<Reason>> {
        let mut next_check = Instant::now() + LIMIT_CHECK_INTERVAL;
        while !self.handle_events(Some(stop), sink)? {
            if let Some(reason) = stop.reason() {
                return Ok(Some(reason));
            }
            if Instant::now() >= next_check {
                if let Some(reason) = self.exceeded_limit(Writers::Running) {
                    return Ok(Some(reason));
                }
                next_check = Instant::now() + LIMIT_CHECK_INTERVAL;
            }
        }
        Ok(None)
    }

    /// Ends the command, and returns once pid 1 has reported or is dead.
    fn end(&mut self, sink: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.init.ask_to_end();
        let asked = Instant::now();
        while !self.handle_events(None, sink)? {
            if asked.elapsed() > GRACE {
                self.init.kill();
            }
        }
        Ok(())
    }

    /// Waits briefly for something to happen, and moves the streams along. Returns whether pid 1's report is there.
    fn handle_events(&mut self, stop: Option<&Stop>, sink: &mut dyn FnMut(&[u8])) -> Result<bool> {
        let events = self.poll(stop)?;
        if events.output {
            self.streams.pass_output(sink);
        }
        if events.input {
            self.streams.pass_input();
        }
        if events.resize {
            self.streams.pass_resize();
        }
        Ok(events.report)
    }

    fn poll(&self, stop: Option<&Stop>) -> Result<Events> {
        let mut watched = Vec::new();
        let mut watch = |event: Option<_>| {
            let (descriptor, flags) = event?;
            watched.push(PollFd::from_borrowed_fd(descriptor, flags));
            Some(watched.len() - 1)
        };
        let report = watch(Some((self.init.channel.as_fd(), PollFlags::IN)));
        let output = watch(self.streams.output_event());
        let input = watch(self.streams.input_event());
        let resize = watch(self.streams.resize_event());
        for event in stop.into_iter().flat_map(Stop::events) {
            watch(Some((event, PollFlags::IN)));
        }
        let patience = stop
            .and_then(Stop::time_left)
            .unwrap_or(Duration::MAX)
            .min(LIMIT_CHECK_INTERVAL);
        match poll(&mut watched, Some(&patience.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let fired =
            |index: Option<usize>| index.is_some_and(|index| !watched[index].revents().is_empty());
        Ok(Events {
            report: fired(report),
            output: fired(output),
            input: fired(input),
            resize: fired(resize),
        })
    }

    /// Checks the limits that can be seen from outside.
    fn exceeded_limit(&mut self, writers: Writers) -> Option<Reason> {
        if let Some(resource) = self
            .init
            .cgroup
            .as_ref()
            .and_then(|cgroup| cgroup.exceeded())
        {
            return Some(self.describe(resource));
        }
        let resource = self.disk.exceeded(writers)?;
        Some(self.describe(resource))
    }

    fn describe(&self, exceeded: Resource) -> Reason {
        Reason::Limit(exceeded.describe_excess(&self.sandboxes.limits))
    }
}
