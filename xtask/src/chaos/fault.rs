//! The faults, and the processes that they strike.

use dashr_testbed::{Signal, descendants};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillLauncher,
    SignalLauncher,
    KillKernel,
    KillTemplate,
    KillSupervisor,
    CutStream,
    TornTail,
    FullDisk,
    Detach,
    DeadClient,
    KillSession,
    KillSaving,
    KillRewind,
    KillPrune,
    KillBranch,
}

impl Fault {
    /// Seeds take the faults in turn, so that a small sample has them all.
    pub fn of(seed: u64) -> Self {
        const ALL: [Fault; 15] = [
            Fault::KillLauncher,
            Fault::SignalLauncher,
            Fault::KillKernel,
            Fault::KillTemplate,
            Fault::KillSupervisor,
            Fault::CutStream,
            Fault::TornTail,
            Fault::FullDisk,
            Fault::Detach,
            Fault::DeadClient,
            Fault::KillSession,
            Fault::KillSaving,
            Fault::KillRewind,
            Fault::KillPrune,
            Fault::KillBranch,
        ];
        ALL[(seed % ALL.len() as u64) as usize]
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::KillLauncher => "kill -9 of the launcher",
            Self::SignalLauncher => "SIGINT, SIGTERM or SIGHUP",
            Self::KillKernel => "kill -9 of a kernel",
            Self::KillTemplate => "kill -9 of the template",
            Self::KillSupervisor => "kill -9 of a supervisor",
            Self::CutStream => "cut stream",
            Self::TornTail => "torn log tail",
            Self::FullDisk => "full disk",
            Self::Detach => "/detach or a lost terminal",
            Self::DeadClient => "dead or frozen client",
            Self::KillSession => "kill -9 of a background session",
            Self::KillSaving => "kill -9 during snapshots and checkpoints",
            Self::KillRewind => "kill -9 during a rewind",
            Self::KillPrune => "kill -9 during pruning",
            Self::KillBranch => "kill -9 during a branch and its merge",
        }
    }

    pub fn needs_kernel(self) -> bool {
        matches!(self, Self::KillKernel | Self::KillTemplate)
    }

    /// Whether it strikes a background session, for which `dashr wait` stands in as the launcher.
    pub fn needs_background(self) -> bool {
        matches!(self, Self::Detach | Self::DeadClient | Self::KillSession)
    }

    /// Whether it is a signal that is sent at some moment of the run.
    pub fn is_timed(self) -> bool {
        !matches!(self, Self::CutStream | Self::FullDisk)
    }

    /// The exit codes that a launcher may have after it. No code means death by the signal.
    pub fn exit_codes(self) -> &'static [Option<i32>] {
        match self {
            Self::KillLauncher | Self::TornTail => &[None],
            // A signal can arrive before the launcher has begun to handle it.
            Self::SignalLauncher => &[Some(129), Some(130), Some(143), None],
            Self::FullDisk | Self::KillSession => &[Some(1)],
            _ => &[Some(0)],
        }
    }

    /// The process to signal, if one of its kind is running now.
    pub fn victim(self, launcher: u32, random: &mut fastrand::Rng) -> Option<(u32, Signal)> {
        let names: &[&str] = match self {
            Self::KillTemplate => &["dashr-template"],
            Self::KillKernel => &["dashr-kernel"],
            Self::KillSupervisor => {
                &["dashr-wrapper", "sandbox-keeper", "sandbox-server", "sandbox-spawner"]
            }
            Self::SignalLauncher => {
                let signal = random.choice([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
                return Some((launcher, signal?));
            }
            _ => return Some((launcher, Signal::SIGKILL)),
        };
        let mut candidates = descendants(launcher);
        candidates.retain(|pid| names.contains(&name(*pid).as_str()));
        random.choice(candidates).map(|pid| (pid, Signal::SIGKILL))
    }
}

pub fn name(pid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim().to_owned()
}
