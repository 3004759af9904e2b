//! Why a host cannot sandbox, and the fix.

use super::{Fault, Step};
use crate::base::error::{Failure, Kind};

fn sysctl(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?.trim().to_owned())
}

pub fn explain(fault: &Fault) -> Failure {
    let is = |name: &str, value: &str| sysctl(name).is_some_and(|set| set == value);
    let hint = match fault.step {
        _ if matches!(fault.errno, Some(libc::EDQUOT | libc::EIO | libc::EMFILE)) => {
            return Failure::new(Kind::Io, fault);
        }
        Step::Overlay if fault.errno == Some(libc::ENOSPC) => return Failure::new(Kind::Io, fault),
        Step::UserNamespace if is("user.max_user_namespaces", "0") => "sudo sysctl -w user.max_user_namespaces=15000",
        Step::Landlock => "use Linux 5.19 or later, with landlock in the lsm= boot parameter",
        _ => "escrow doctor tries each step and names the fix",
    };
    Failure::new(Kind::Host, fault).hint(hint)
}
