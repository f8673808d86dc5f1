//! What this system can enforce.

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Mode, Policy};

/// Lowers the Landlock version in use, to show how an older system behaves.
const CAP_VARIABLE: &str = "DASHR_LANDLOCK_ABI";

/// The version of Landlock that is in use.
#[derive(Clone, Copy)]
pub struct Enforcement {
    /// Its ABI number, or 0 if there is no Landlock.
    pub abi: u32,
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
        #[cfg(target_os = "linux")]
        let abi = crate::supervisor::landlock_abi();
        #[cfg(not(target_os = "linux"))]
        let abi = 0;
        let cap = std::env::var(CAP_VARIABLE).ok().and_then(|cap| cap.trim().parse().ok());
        Self { abi: abi.min(cap.unwrap_or(u32::MAX)) }
    }

    /// The lesser gaps of a mode that confines writes.
    pub fn gaps(self) -> Vec<Gap> {
        GAPS.into_iter().filter(|gap| self.abi < gap.abi).collect()
    }

    /// Fails if a policy cannot be enforced. The error's data then has `unenforceable`, the
    /// config key at fault, so that a front end can offer to go on without it.
    pub fn require(self, policy: &Policy) -> Result<()> {
        let refuse = |key: &str, cause: &str, remedy: &str| {
            let data = json!({ "unenforceable": key, "cause": cause, "remedy": remedy });
            Err(Code::Config.error(format!("{cause}; {remedy}")).with_data(data))
        };
        match &policy.mode {
            Mode::ReadOnly | Mode::WorkspaceWrite if self.abi == 0 => refuse(
                "mode",
                "this system has no Landlock (Linux 5.13 or later), so writes cannot be confined",
                "to run with no sandbox, pass --sandbox danger-full-access",
            ),
            Mode::Other(name) => Err(Code::Config.error(format!(
                "`{name}` is no sandbox mode; use read-only, workspace-write or danger-full-access"
            ))),
            _ if !policy.network && !can_stop_sockets() => refuse(
                "network",
                "this system has no seccomp, so connections cannot be stopped",
                "leave out --no-network, or run in a container that has no network",
            ),
            _ => Ok(()),
        }
    }
}

/// Whether `--no-network` can be enforced.
pub fn can_stop_sockets() -> bool {
    #[cfg(target_os = "linux")]
    return crate::supervisor::has_seccomp();
    #[cfg(not(target_os = "linux"))]
    false
}
