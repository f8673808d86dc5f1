//! What this system can enforce, and by what.

use std::sync::OnceLock;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Mode, Policy};

use crate::seatbelt;
use crate::supervisor::system;

/// Lowers the Landlock version in use, to show how an older system behaves.
const CAP_VARIABLE: &str = "DASHR_LANDLOCK_ABI";
/// Names a stand-in for `sandbox-exec`, with which Linux goes the way of macOS.
const STAND_IN_VARIABLE: &str = "DASHR_SANDBOX_EXEC";

/// What confines processes. It also decides how they are supervised.
#[derive(Clone, Serialize, Deserialize)]
pub enum Enforcement {
    /// Linux's, with its ABI number, or 0 if there is no Landlock.
    Landlock(u32),
    /// That of macOS, with the program that applies it. Nothing then relies on `/proc`.
    Seatbelt(Utf8PathBuf),
}

impl Default for Enforcement {
    fn default() -> Self {
        Self::Landlock(0)
    }
}

/// Something that an older Landlock does not do.
#[derive(Clone, Copy)]
pub struct Gap {
    /// The ABI that closes it.
    pub abi: u32,
    /// The first Linux release with that ABI.
    pub linux: &'static str,
    /// What happens without it.
    pub effect: &'static str,
}

const GAPS: [Gap; 6] = [
    Gap { abi: 2, linux: "5.19", effect: "a file cannot be renamed or linked into another folder" },
    Gap { abi: 3, linux: "6.2", effect: "files outside the sandbox can be truncated" },
    Gap { abi: 5, linux: "6.10", effect: "readable devices take control calls (ioctl)" },
    Gap { abi: 6, linux: "6.12", effect: "your other processes can be signalled" },
    Gap { abi: 6, linux: "6.12", effect: "abstract Unix sockets, such as X11's, can be reached" },
    Gap { abi: 9, linux: "7.1", effect: "Unix sockets, such as Docker's, can be reached" },
];

impl Enforcement {
    /// Asks the running system.
    pub fn here() -> Self {
        if cfg!(not(target_os = "linux")) {
            return Self::Seatbelt(seatbelt::PROGRAM.into());
        }
        if let Ok(stand_in) = std::env::var(STAND_IN_VARIABLE) {
            return Self::Seatbelt(stand_in.into());
        }
        let cap = std::env::var(CAP_VARIABLE).ok().and_then(|cap| cap.trim().parse().ok());
        Self::Landlock(system::landlock_abi().min(cap.unwrap_or(u32::MAX)))
    }

    pub fn is_seatbelt(&self) -> bool {
        matches!(self, Self::Seatbelt(_))
    }

    /// The lesser gaps of a mode that confines writes.
    pub fn gaps(&self) -> Vec<Gap> {
        GAPS.into_iter()
            .filter(|gap| matches!(self, Self::Landlock(abi) if *abi < gap.abi))
            .collect()
    }

    /// Why writes cannot be confined, if they cannot. Seatbelt is tried once.
    pub fn why_unable(&self) -> Option<String> {
        static PROBED: OnceLock<Option<String>> = OnceLock::new();
        match self {
            Self::Landlock(0) => Some("this system has no Landlock (Linux 5.13 or later)".into()),
            Self::Landlock(_) => None,
            Self::Seatbelt(program) => {
                let cause = |error: Error| format!("Seatbelt failed its test ({})", error.message);
                PROBED.get_or_init(|| seatbelt::probe(program).err().map(cause)).clone()
            }
        }
    }

    /// Why `--no-network` cannot be enforced, if it cannot.
    pub fn why_always_online(&self) -> Option<String> {
        match self {
            Self::Landlock(_) => {
                (!system::has_seccomp()).then(|| "this system has no seccomp".into())
            }
            Self::Seatbelt(_) => self.why_unable(),
        }
    }

    /// Fails if a policy cannot be enforced. The error's data then has `unenforceable`, the
    /// config key at fault, so that a front end can offer to go on without it.
    pub fn require(&self, policy: &Policy) -> Result<()> {
        let refuse = |key: &str, cause: String, remedy: &str| {
            let data = json!({ "unenforceable": key, "cause": cause, "remedy": remedy });
            Err(Code::Config.error(format!("{cause}; {remedy}")).with_data(data))
        };
        require_known(&policy.mode)?;
        if policy.mode != Mode::DangerFullAccess
            && let Some(cause) = self.why_unable()
        {
            let remedy = "to run with no sandbox, pass --sandbox danger-full-access";
            return refuse("mode", format!("{cause}, so writes cannot be confined"), remedy);
        }
        if !policy.network
            && let Some(cause) = self.why_always_online()
        {
            let remedy = "leave out --no-network, or run in a container that has no network";
            return refuse("network", format!("{cause}, so connections cannot be stopped"), remedy);
        }
        Ok(())
    }
}

impl std::fmt::Display for Enforcement {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Landlock(abi) => write!(formatter, "Landlock ABI {abi}"),
            Self::Seatbelt(_) => write!(formatter, "Seatbelt"),
        }
    }
}

pub fn require_known(mode: &Mode) -> Result<()> {
    let Mode::Other(name) = mode else { return Ok(()) };
    Err(Code::Config.error(format!(
        "`{name}` is no sandbox mode; use read-only, workspace-write or danger-full-access"
    )))
}
