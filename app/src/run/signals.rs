//! The signals that end a run in good order.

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

fn ignores_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (HANG_UP - 1)) != 0)
}
