//! Lets other escrow commands look at a live run and widen it, through a socket in its work folder.
//!
//! No sandbox sees that folder, and a caller in another pid namespace is refused all the same.

use super::candidate::Candidate;
use super::race::Race;
use super::record::Record;
use super::{probes, snapshot, unfinished};
use crate::base::error::Failure;
use crate::base::path::AnyPath;
use crate::contract::HostPattern;
use crate::model::{FORMAT, ProbeReason, RunState};
use crate::store::{Run, UnfinishedRun};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

const WAIT_FOR_REQUEST: Duration = Duration::from_secs(2);
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(60);
const WAIT_WITHOUT_SIGNAL: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// To store the run as it is now in this new folder.
    Snapshot(AnyPath),
    Allow {
        hosts: Vec<HostPattern>,
        ports: Vec<u16>,
    },
}

/// A socket's path may have only 108 bytes, so this goes by way of the open folder.
fn at_socket<T>(work: &Path, open: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(work)?;
    open(format!("/proc/self/fd/{}/control", folder.as_raw_fd()))
}

/// `None` if the run's agents and probes are not running.
pub fn ask(run: &UnfinishedRun, request: &Request) -> Result<Option<()>> {
    let Ok(stream) = at_socket(run.path(), UnixStream::connect) else {
        return Ok(None);
    };
    stream.set_read_timeout(Some(WAIT_FOR_ANSWER))?;
    let exchange = || -> serde_json::Result<Result<(), String>> {
        serde_json::to_writer(&stream, request)?;
        _ = stream.shutdown(Shutdown::Write);
        serde_json::from_reader(&stream)
    };
    match exchange() {
        Ok(answer) => Ok(Some(answer.map_err(Failure::refused)?)),
        Err(error) if error.io_error_kind() == Some(io::ErrorKind::WouldBlock) => {
            Err(Failure::refused(format!(
                "run {} does not answer, and may be suspended",
                run.id()
            ))
            .into())
        }
        Err(_) => Ok(None),
    }
}

pub(super) fn listen(work: &Path) -> io::Result<UnixListener> {
    let listener = at_socket(work, UnixListener::bind)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Answers until the race is over.
pub(super) fn serve(race: &Race<'_>, listener: UnixListener) {
    while race
        .stop
        .wait_for(Some(listener.as_fd()), WAIT_WITHOUT_SIGNAL)
    {
        if let Ok((stream, _)) = listener.accept() {
            let answer = answer(race, &stream).map_err(|error| format!("{error:#}"));
            // Once the race is over, the caller is to look for the stored run.
            if answer.is_ok() || race.stop.reason().is_none() {
                _ = serde_json::to_writer(&stream, &answer);
            }
        }
    }
}

fn answer(race: &Race<'_>, stream: &UnixStream) -> Result<()> {
    stream.set_read_timeout(Some(WAIT_FOR_REQUEST))?;
    let caller = rustix::net::sockopt::socket_peercred(stream)?
        .pid
        .as_raw_nonzero();
    let is_outside =
        fs::read_link(format!("/proc/{caller}/ns/pid"))? == fs::read_link("/proc/self/ns/pid")?;
    ensure!(is_outside, "a sandbox may not ask this");
    match serde_json::from_reader(stream)? {
        Request::Snapshot(folder) => store_snapshot(race, &folder),
        Request::Allow { hosts, ports } => allow(race, hosts, ports),
    }
}

fn allow(race: &Race<'_>, hosts: Vec<HostPattern>, ports: Vec<u16>) -> Result<()> {
    let context = race.context;
    let executor = &context.executor;
    // The log outlasts a crash, which the receipt's facts do not.
    let mut log = File::options()
        .append(true)
        .create(true)
        .open(context.run.log("allowed"))?;
    let mut record = |flag: String| {
        executor.record_grant(flag.clone());
        writeln!(log, "{flag}")
    };
    for port in ports {
        ensure!(
            !context.contract.session.publish.contains(&port),
            "port {port} is published, and cannot be forwarded too"
        );
        if !context.contract.forward.contains(&port) && !executor.later.ports().contains(&port) {
            executor
                .later
                .forward(port)
                .with_context(|| format!("cannot forward port {port} into the sandbox"))?;
            record(format!("--forward {port}"))?;
        }
    }
    for host in hosts {
        record(format!("--allow-host {host}"))?;
        executor.later.allow_host(host);
    }
    Ok(())
}

fn store_snapshot(race: &Race<'_>, folder: &Path) -> Result<()> {
    let context = race.context;
    let contract = context.contract;
    let copy = Run::begin_copy(folder, context.run)?;
    let mut lanes = Vec::new();
    let layers = unfinished::last_layers(context.work, contract)?;
    for ((lane, agent), layer) in (1..).zip(contract.lanes()).zip(layers) {
        let mut candidate = match layer {
            Some((_, upper)) => snapshot::take(context, &race.originals, lane, &upper, &race.stop)?,
            None => Candidate::empty(context, lane),
        };
        let moved = candidate.changes.moved(&context.blobs, &copy.blobs()?)?;
        let own = std::mem::replace(&mut candidate.changes, moved);
        candidate.facts.leaks = super::variables::leaks(context, &own)?
            .iter()
            .map(|leak| leak.to_note())
            .collect();
        context.blobs.remove(own.files().map(|(blob, _)| blob));
        let facts = &mut candidate.facts;
        facts.is_live = true;
        facts.agent.name = agent.to_string();
        facts.probes = probes::skip_all(context, &ProbeReason::StillRunning);
        facts.network = context.executor.traffic();
        super::variables::redact_names(context, facts);
        lanes.push(candidate.into_stored(context));
    }
    let record = Record {
        format: FORMAT,
        contract: context.widened_contract(),
        lanes,
    };
    let mut status = record.first_status(1);
    status.state = RunState::Running;
    copy.copy_logs_of(context.run)?;
    copy.write_record(&record, &status)
}
