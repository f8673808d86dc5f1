//! Refuses every socket that could reach a network.
//!
//! Landlock knows TCP, and UDP only lately. It lets ICMP, SCTP and Multipath TCP through.

use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

/// On x86-64 each call has a second number with this bit set.
const X32: i64 = 0x4000_0000;

/// Whether this system can filter a process's calls.
pub fn has_seccomp() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("\nSeccomp:") && TargetArch::try_from(std::env::consts::ARCH).is_ok()
}

pub fn apply() -> Result<(), seccompiler::Error> {
    let is_not = |family: i32| {
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64)
    };
    let is_remote = SeccompRule::new(vec![is_not(libc::AF_UNIX)?, is_not(libc::AF_NETLINK)?])?;
    // A ring can open a socket without the call.
    let calls = [(libc::SYS_socket, vec![is_remote]), (libc::SYS_io_uring_setup, Vec::new())];
    let rules =
        calls.into_iter().flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]);
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules.collect(), SeccompAction::Allow, refusal, architecture)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
