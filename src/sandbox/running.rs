//! The supervisor's side of a sandbox whose command has started.

use super::limits::{Disk, Inside};
use super::terminal::Relay;
use super::wire::{self, Order, Report};
use super::{Ended, Guards, Init, Sandboxes, hosts};
use crate::base::stop::{Reason, Stop};
use crate::plan::Plan;
use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(200);
/// How long pid 1 has to end the rest and report, before it is killed itself.
const GRACE: Duration = Duration::from_secs(5);

/// What the command reads. With `Plan::terminal` it is the user's keys, whatever this says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Nothing,
    /// A copy of escrow's own standard input.
    Piped,
}

pub struct Running<'a> {
    sandboxes: &'a Sandboxes,
    init: Init,
    guards: Guards,
    disk: Disk,
    output: OwnedFd,
    /// Where escrow's standard input goes.
    input: Option<OwnedFd>,
    relay: Option<Relay>,
    /// Sockets that listen inside the sandbox, for the gateway to take.
    pub listeners: Vec<(u16, TcpListener)>,
}

impl<'a> Running<'a> {
    pub(super) fn start(
        sandboxes: &'a Sandboxes,
        init: Init,
        plan: Plan,
        input: Input,
    ) -> Result<Self> {
        let (identity, limits, terminal) =
            (sandboxes.base.identity, sandboxes.limits, plan.terminal);
        let pipe = || {
            let ends = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
            // /dev/stdout opens the pipe anew, which only its owner may.
            if identity.privileged {
                std::os::unix::fs::fchown(&ends.0, Some(identity.host_uid), None)?;
            }
            std::io::Result::Ok(ends)
        };
        let (mut output, sink) = pipe()?;
        let (source, mut input) = match input {
            // Pid 1 copies its size and modes, and closes it before the command starts.
            _ if terminal => (rustix::stdio::stdin().try_clone_to_owned()?, None),
            // The host's /dev/null would do, but root could change its mode through the descriptor.
            Input::Nothing => (pipe()?.0, None),
            Input::Piped => pipe().map(|(source, input)| (source, Some(input)))?,
        };
        let uppers = plan
            .overlays
            .iter()
            .filter_map(|overlay| Some(overlay.upper.as_ref()?.0.to_path_buf()));
        let disk = Disk::new(uppers.collect(), limits.disk);
        let order = Order {
            plan,
            limits: Inside {
                limits,
                has_cgroup: init.cgroup.is_some(),
            },
        };
        // If pid 1 has failed by now, its report is waiting to be read.
        _ = wire::send(
            &init.channel,
            &order,
            &[source.as_fd(), sink.as_fd(), sink.as_fd()],
        );
        drop((source, sink));

        let (report, handed) =
            wire::receive(&init.channel).context("the sandbox's first process ended early")?;
        let (landlock_abi, observed, ports) = match report {
            Report::Ready {
                landlock_abi,
                observed,
                ports,
            } => (landlock_abi, observed, ports),
            Report::Fault(fault) => bail!(hosts::explain(&fault)),
            Report::Done(_) => bail!("the sandbox ended before it was ready"),
        };
        let (mut handed, mut relay) = (handed.into_iter(), None);
        if terminal {
            output = handed.next().context("the sandbox sent no terminal")?;
            input = Some(output.try_clone()?);
            relay = Some(Relay::new(output.try_clone()?)?);
        }
        [&output]
            .into_iter()
            .chain(&input)
            .try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
        let listeners = ports
            .into_iter()
            .zip(handed.map(TcpListener::from))
            .collect();
        let guards = Guards {
            landlock_abi,
            observed,
            cgroup: init.cgroup.is_some(),
        };
        Ok(Self {
            sandboxes,
            init,
            guards,
            disk,
            output,
            input,
            relay,
            listeners,
        })
    }

    /// Hands `sink` the command's output as it comes, until the last process is gone.
    pub fn wait(mut self, stop: &Stop, sink: &mut dyn FnMut(&[u8])) -> Result<Ended> {
        let (started, mut next_tick) = (Instant::now(), Instant::now() + TICK);
        let mut stopped: Option<(Reason, Instant)> = None;
        let (mut buffer, mut typed, mut has_output) = (vec![0; 64 << 10], Vec::new(), true);
        loop {
            let ready = self.poll(
                stopped.is_none().then_some(stop),
                has_output,
                !typed.is_empty(),
            )?;
            if ready.output {
                has_output = self.pass_output(&mut buffer, sink).is_some();
            }
            if ready.input {
                self.pass_input(&mut buffer, &mut typed);
            }
            if let Some(relay) = self.relay.as_ref().filter(|_| ready.resized) {
                relay.resize();
            }
            if ready.report {
                break;
            }
            if let Some((_, since)) = &stopped {
                if since.elapsed() > GRACE {
                    self.init.kill();
                }
                continue;
            }
            let mut reason = stop.reason();
            if reason.is_none() && Instant::now() >= next_tick {
                reason = self
                    .cgroup_limit()
                    .or_else(|| self.disk.exceeded())
                    .map(Reason::Limit);
                next_tick = Instant::now() + TICK;
            }
            if let Some(reason) = reason {
                _ = self.init.channel.shutdown(Shutdown::Write);
                stopped = Some((reason, Instant::now()));
            }
        }
        let report = wire::receive(&self.init.channel);
        while has_output
            && self
                .pass_output(&mut buffer, sink)
                .is_some_and(|read| read > 0)
        {}
        let limit = self.cgroup_limit().or_else(|| self.disk.exceeded());
        let mut ended = match report {
            Ok((Report::Done(ended), _)) => {
                self.sandboxes.retire(self.init);
                ended
            }
            // Pid 1 was killed. Dropping it waits until the kernel has ended the rest.
            _ => {
                drop(self.init);
                let limit = Some("its sandbox was killed".to_owned());
                Ended {
                    duration_ms: started.elapsed().as_millis() as u64,
                    limit,
                    ..Ended::default()
                }
            }
        };
        ended.stopped = stopped
            .map(|(reason, _)| reason)
            .or(limit.or(ended.limit.take()).map(Reason::Limit));
        Ok(Ended {
            guards: self.guards,
            ..ended
        })
    }

    fn cgroup_limit(&self) -> Option<String> {
        self.init.cgroup.as_ref()?.exceeded(&self.sandboxes.limits)
    }

    fn poll(&self, stop: Option<&Stop>, has_output: bool, has_typed: bool) -> Result<Ready> {
        let input = self.input.as_ref().map(|input| match has_typed {
            true => (input.as_fd(), PollFlags::OUT),
            false => (rustix::stdio::stdin(), PollFlags::IN),
        });
        let slots = [
            Some((self.init.channel.as_fd(), PollFlags::IN)),
            has_output.then(|| (self.output.as_fd(), PollFlags::IN)),
            input,
            self.relay
                .as_ref()
                .map(|relay| (relay.resized, PollFlags::IN)),
        ];
        let stops = stop
            .into_iter()
            .flat_map(Stop::events)
            .map(|event| (event, PollFlags::IN));
        let mut polled: Vec<_> = slots
            .into_iter()
            .flatten()
            .chain(stops)
            .map(|(end, flags)| PollFd::from_borrowed_fd(end, flags))
            .collect();
        let patience = stop
            .and_then(Stop::time_left)
            .map_or(TICK, |left| left.min(TICK));
        match poll(&mut polled, Some(&patience.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut fired = polled.iter().map(|end| !end.revents().is_empty());
        let [report, output, input, resized] =
            slots.map(|slot| slot.and_then(|_| fired.next()).unwrap_or(false));
        Ok(Ready {
            report,
            output,
            input,
            resized,
        })
    }

    /// How many bytes there were, or `None` at the end of the output.
    fn pass_output(&mut self, buffer: &mut [u8], sink: &mut dyn FnMut(&[u8])) -> Option<usize> {
        let read = match rustix::io::read(&self.output, &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Some(0),
            read => read.ok().filter(|&read| read > 0)?,
        };
        self.relay
            .iter_mut()
            .for_each(|relay| relay.show(&buffer[..read]));
        sink(&buffer[..read]);
        Some(read)
    }

    /// Reads more input only once the last is delivered, so that a command which never reads holds nothing up.
    fn pass_input(&mut self, buffer: &mut [u8], typed: &mut Vec<u8>) {
        let Some(input) = &self.input else { return };
        let moved = match typed.is_empty() {
            true => rustix::io::read(rustix::stdio::stdin(), &mut *buffer)
                .inspect(|&read| typed.extend(&buffer[..read])),
            false => rustix::io::write(input, typed).inspect(|&written| _ = typed.drain(..written)),
        };
        if !matches!(moved, Ok(1..) | Err(Errno::AGAIN | Errno::INTR)) {
            self.input = None;
        }
    }
}

struct Ready {
    report: bool,
    output: bool,
    input: bool,
    resized: bool,
}
