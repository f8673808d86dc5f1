//! In place of what only Linux has. The plugin asks for none of what fails here.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, ErrorKind::Unsupported};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use dashr_sdk::prelude::Utf8PathBuf;
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::wait::WaitPidFlag;

use crate::plan::{Door, Plan, Program, Rules};

pub const ALL_CHILDREN: WaitPidFlag = WaitPidFlag::empty();

pub fn follow(plan: Plan) -> io::Result<()> {
    let Plan::Wrapper(plan) = plan else { return Err(Unsupported.into()) };
    super::wrapper::run(plan)
}

/// A file that the user's shell left open in the launcher must not reach a command.
#[allow(unsafe_code)]
pub fn keep_inherited_descriptors_from_children() {
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    for number in open.filter_map(|it| it.file_name().to_str()?.parse().ok()).filter(|it| *it > 2) {
        // SAFETY: this closes nothing now.
        unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

pub fn forbid_core_dump() {
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
}

pub fn landlock_abi() -> u32 {
    0
}

pub fn has_seccomp() -> bool {
    false
}

pub fn open_namespaces(namespaces: &[Utf8PathBuf]) -> io::Result<Vec<OwnedFd>> {
    namespaces.is_empty().then(Vec::new).ok_or(Unsupported.into())
}

pub fn enter_namespaces(_: &[OwnedFd]) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn confine(_: &Rules) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn ask_server(_: Door, _: Program, _: Option<File>) -> io::Result<UnixStream> {
    Err(Unsupported.into())
}

pub fn adopt_orphans(_: &CStr) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn die_with_parent() -> io::Result<()> {
    Err(Unsupported.into())
}
