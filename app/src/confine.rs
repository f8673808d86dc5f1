//! The launcher as the supervisor of a command.

/// Never returns if the sandbox started this process. No thread may be running yet.
pub fn run_if_asked() {
    dashr_sandbox::supervise_if_asked();
}
