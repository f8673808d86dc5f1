//! What the sandbox enforces here. A confined command tries it, as a version number can mislead.

use std::time::Duration;

use dashr_sandbox::Enforcement;
use dashr_sdk::Service;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Mode, Policy, Process, Sandbox};

use super::{Check, probe};
use crate::flags::Flags;
use dashr_host::Launch;

const PATIENCE: Duration = Duration::from_secs(30);
const TRY_WRITES: &str = r#"for file in "$@"; do (: > "$file") 2> /dev/null; done"#;

pub async fn checks(paths: &Paths, flags: &Flags) -> Vec<Check> {
    let mut checks = probe("sandbox", paths, flags, Some(<dyn Sandbox>::NAME), try_writes).await;
    let enforcement = Enforcement::here();
    if enforcement.abi == 0 {
        return checks;
    }
    let strictest = Policy::new(Mode::ReadOnly, false);
    let stops_tcp = enforcement.require(&strictest).is_ok();
    let upgrade = |linux: &str| format!("use Linux {linux} or later");
    checks.push(match stops_tcp {
        true => Check::ok("sandbox", "--no-network can be enforced"),
        false => Check::warning("sandbox", "--no-network is refused", upgrade("6.7")),
    });
    let gaps = enforcement.gaps();
    checks.extend(gaps.iter().map(|gap| Check::warning("sandbox", gap.effect, upgrade(gap.linux))));
    checks
}

async fn try_writes(launch: &Launch) -> Result<Vec<Check>> {
    let sandbox = launch.service::<dyn Sandbox>().await?;
    let mode = sandbox.policy().await?.mode;
    if mode == Mode::DangerFullAccess {
        let detail = "the preset's mode is danger-full-access, so writes are not confined";
        return Ok(vec![Check::warning("sandbox", detail, "set sandbox.mode to workspace-write")]);
    }
    // No mode opens DASHR's own folders, wherever the workspace is.
    std::fs::create_dir_all(&launch.paths.cache)?;
    let forbidden = tempfile::tempdir_in(&launch.paths.cache)?;
    let outside = forbidden.path().join("probe");
    let inside = sandbox.scratch().await?.join("probe");
    let args =
        ["-c", TRY_WRITES, "sh", inside.as_str(), &outside.to_string_lossy()].map(String::from);
    let process = sandbox.wrap(Process::new("sh").with_args(args.into())).await?;
    let mut command = tokio::process::Command::from(process.command());
    let ran = tokio::time::timeout(PATIENCE, command.kill_on_drop(true).output()).await;
    let ran =
        ran.map_err(|_| Code::Failed.error("a confined command hung; please report this"))??;

    let setting = format!(
        "{} on Landlock ABI {}",
        json!(mode).as_str().unwrap_or_default(),
        Enforcement::here().abi
    );
    let fix = "run in a container, with --sandbox danger-full-access";
    Ok(vec![if !inside.exists() {
        let said = String::from_utf8_lossy(&ran.stderr);
        Check::fault("sandbox", format!("{setting}: a confined command cannot work. {said}"), fix)
    } else if outside.exists() {
        Check::fault("sandbox", format!("{setting}: a write outside was NOT stopped"), fix)
    } else {
        Check::ok("sandbox", format!("{setting}: a test command's write outside was stopped"))
    }])
}
