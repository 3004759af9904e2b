//! Notes what a command looks for, so that escrow can tell the sandbox's part in a failure. It answers no call.

use super::caller::{self, Request};
use super::calls::{ADDRESS_CALLS, LOOKING_CALLS, LookupKind, WriteKind, path_in};
use crate::base::path::AnyPath;
use crate::model::{HOME, PathUse, RefusedCall, Trace};
use crate::plan::Tracing;
use crate::sys::seccomp::Call;
use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

/// For all paths together. The trace has to fit into one message, whatever escapes they need.
const MAX_PATH_BYTES: usize = 4 << 20;
const MAX_ADDRESSES: usize = 1000;
const MAX_MADE: usize = 20_000;
const MAX_HELPED: usize = 1000;

pub struct Tracer {
    tracing: Tracing,
    trace: Trace,
    noted: HashSet<(AnyPath, PathUse)>,
    noted_bytes: usize,
    own_ports: BTreeSet<u16>,
    /// What the command made for itself, and so did not miss.
    made: HashSet<PathBuf>,
}

enum Address {
    Internet(SocketAddr),
    File(Vec<u8>),
}

impl Tracer {
    pub fn new(tracing: Tracing) -> Self {
        Self {
            tracing,
            trace: Trace::default(),
            noted: HashSet::new(),
            noted_bytes: 0,
            own_ports: BTreeSet::new(),
            made: HashSet::new(),
        }
    }

    pub fn finish(mut self) -> Trace {
        let is_own = |address: &SocketAddr| {
            address.ip().is_loopback() && self.own_ports.contains(&address.port())
        };
        self.trace.addresses.retain(|address| !is_own(address));
        let is_made = |path: &Path| {
            let is_temporary = path.starts_with("/tmp") || path.starts_with("/var/tmp");
            self.made.contains(path)
                || (is_temporary && path.ancestors().any(|above| self.made.contains(above)))
        };
        self.trace
            .paths
            .retain(|(path, used)| *used != PathUse::Missed || !is_made(path));
        self.trace
    }

    /// `write` is what the call asks to change, if anything.
    pub fn see(&mut self, call: &Call, write: Option<&Request>) {
        if call.pid == 1 {
            return;
        }
        if let Some(write) = write {
            self.trace.wrote |= self.would_be_refused(write);
            self.see_made(write);
        }
        if ADDRESS_CALLS.contains(&call.number) {
            self.see_address(call);
        } else if let Some(&(_, kind, arguments)) = LOOKING_CALLS
            .iter()
            .find(|(number, ..)| *number == call.number)
            && let Some(path) = caller::absolute_path(call, arguments)
        {
            self.see_path(path, kind);
        }
    }

    pub fn see_refused(&mut self, call: RefusedCall) {
        self.trace.refused_calls.insert(call);
    }

    pub fn see_helped(&mut self, real: &Path) {
        if self.trace.helped.len() < MAX_HELPED {
            self.trace.helped.insert(real.into());
        }
    }

    /// Whether a read-only probe would fail where this one succeeds.
    fn would_be_refused(&self, write: &Request) -> bool {
        let view = &self.tracing.read_only;
        match write {
            Request::Write(kind, entry) => {
                let Some(path) = view.in_project(&entry.path) else {
                    return false;
                };
                let is_allowed = if kind.is_in_place() {
                    view.is_writable(&path)
                } else {
                    view.can_replace(&path)
                };
                !is_allowed && kind.could_succeed(entry.path.symlink_metadata().is_ok())
            }
            Request::Rename { from, to, .. } => {
                let (Some(from), Some(to)) =
                    (view.in_project(&from.path), view.in_project(&to.path))
                else {
                    return false;
                };
                !view.can_replace(&from)
                    || !view.can_replace(&to)
                    || view.mount_over(&from) != view.mount_over(&to)
            }
        }
    }

    fn see_made(&mut self, write: &Request) {
        let entry = match write {
            Request::Write(kind, entry) if kind.could_succeed(false) => entry,
            Request::Rename { to, .. } => to,
            Request::Write(..) => return,
        };
        // A database that is opened for writing is made empty where it is missing.
        let is_opened_at_home = matches!(write, Request::Write(WriteKind::AlterOrMake, _))
            && entry.path.starts_with(HOME);
        if self.made.len() < MAX_MADE
            && !is_opened_at_home
            && entry.path.symlink_metadata().is_err()
        {
            self.made.insert(entry.path.clone());
        }
    }

    fn see_path(&mut self, path: PathBuf, kind: LookupKind) {
        let is_unnoted = self
            .tracing
            .unnoted
            .iter()
            .any(|folder| path.starts_with(&**folder));
        if is_unnoted && kind != LookupKind::Execute {
            return;
        }
        let used = match path.metadata() {
            Ok(_) if kind == LookupKind::Execute => PathUse::Executed,
            Ok(_) if self.tracing.is_wide => PathUse::Found,
            Ok(found) if kind == LookupKind::Open && found.is_file() && found.len() == 0 => {
                PathUse::ReadEmpty
            }
            Err(_) if !is_unnoted && !self.tracing.is_wide => PathUse::Missed,
            _ => return,
        };
        let entry = (AnyPath::from(path), used);
        if self.noted_bytes < MAX_PATH_BYTES && self.noted.insert(entry.clone()) {
            self.noted_bytes += entry.0.as_os_str().len();
            self.trace.paths.push(entry);
        }
    }

    fn see_address(&mut self, call: &Call) {
        let is_bind = call.number == libc::SYS_bind;
        match read_address(call) {
            Some(Address::Internet(address)) if is_bind => {
                self.own_ports.insert(address.port());
            }
            Some(Address::Internet(address)) if self.trace.addresses.len() < MAX_ADDRESSES => {
                self.trace.addresses.insert(address);
            }
            Some(Address::File(written)) if !is_bind && !written.is_empty() => {
                if let Some(path) = caller::from_start_folder(call, path_in(1), &written) {
                    self.see_path(path, LookupKind::Open);
                }
            }
            _ => {}
        }
    }
}

/// The layouts are those of ip(7), ipv6(7) and unix(7).
fn read_address(call: &Call) -> Option<Address> {
    let mut bytes = vec![0; size_of::<libc::sockaddr_un>().min(call.args[2] as usize)];
    caller::read_memory(call, call.args[1], &mut bytes)?;
    let (family, rest) = bytes.split_first_chunk()?;
    let address: IpAddr = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_UNIX => {
            return Some(Address::File(
                rest.split(|&byte| byte == 0).next()?.to_vec(),
            ));
        }
        libc::AF_INET => (*rest.get(2..)?.first_chunk::<4>()?).into(),
        libc::AF_INET6 => (*rest.get(6..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    let port = u16::from_be_bytes(*rest.first_chunk()?);
    Some(Address::Internet(SocketAddr::new(
        address.to_canonical(),
        port,
    )))
}
