//! What only Linux has: Landlock, namespaces, and parents for orphans.

mod confine;
mod network;
mod offline;
mod reader;
mod server;
mod spawner;
mod view;

use std::ffi::CStr;
use std::io;

use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::WaitPidFlag;

pub use self::confine::{apply as confine, landlock_abi};
pub use self::offline::has_seccomp;
pub use self::spawner::ask as ask_server;
pub use self::view::copy::{enter as enter_namespaces, open as open_namespaces};
use crate::plan::Plan;

/// Also those that were made with no signal for their parent.
pub const ALL_CHILDREN: WaitPidFlag = WaitPidFlag::__WALL;

pub fn follow(plan: Plan) -> io::Result<()> {
    match plan {
        Plan::Wrapper(plan) => super::wrapper::run(plan),
        Plan::Server(plan) => server::run(&plan),
        Plan::Copy => view::copy::serve(view::copy::build),
        Plan::Cover => view::copy::serve(view::copy::cover),
        Plan::Reader { stop, pipes } => reader::run(&stop, &pipes),
    }
}

/// Landlock does not judge a file that is already open, so one that the user's shell left open
/// in the launcher must not reach a command.
#[allow(unsafe_code)]
pub fn keep_inherited_descriptors_from_children() {
    // SAFETY: this closes nothing now, and every Linux that has Landlock has the call.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
}

/// Takes a name in `ps`, and becomes the parent of the orphans below.
pub fn adopt_orphans(name: &CStr) -> io::Result<()> {
    prctl::set_name(name)?;
    Ok(prctl::set_child_subreaper(true)?)
}

/// A supervisor has one thread, so this fires only if that is killed.
pub fn die_with_parent() -> io::Result<()> {
    Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
}

pub fn forbid_core_dump() {
    let _ = prctl::set_dumpable(false);
}
