//! The signals that end a run in good order.

use nix::libc;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub const INTERRUPT: u8 = 2;
pub const HANG_UP: u8 = 1;
const TERMINATE: u8 = 15;

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// Absent under `nohup`, whose point is that a hang-up changes nothing.
    hang_up: Option<Signal>,
}

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: (!ignores_hang_up()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// The number of the next signal.
    pub async fn next(&mut self) -> u8 {
        tokio::select! {
            _ = self.interrupt.recv() => INTERRUPT,
            _ = self.terminate.recv() => TERMINATE,
            Some(()) = async { self.hang_up.as_mut()?.recv().await } => HANG_UP,
        }
    }
}

#[allow(unsafe_code)]
fn ignores_hang_up() -> bool {
    // SAFETY: zeros are a valid action, and given no new one the call only writes the old.
    let action = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action);
        action
    };
    action.sa_sigaction == libc::SIG_IGN
}
