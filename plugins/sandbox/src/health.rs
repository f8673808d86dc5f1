//! What the sandbox enforces here. A confined command tries it, as a version number can mislead.

use std::time::Duration;

use dashr_sdk::kernels::Finding;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Mode, Process, Sandbox};

use crate::seatbelt::TRY_WRITES;
use crate::service::Confined;

const PATIENCE: Duration = Duration::from_secs(30);
const GIVE_UP: &str = "run in a container, with --sandbox danger-full-access";

pub async fn findings(sandbox: &Confined) -> Result<Vec<Finding>> {
    let mode = sandbox.policy_now().mode;
    if mode == Mode::DangerFullAccess {
        let detail = "the preset's mode is danger-full-access, so writes are not confined";
        return Ok(vec![gap(detail, "set sandbox.mode to workspace-write")]);
    }
    let (mode, enforcement) = (json!(mode), &sandbox.enforcement);
    let setting = format!("{} on {enforcement}", mode.as_str().unwrap_or_default());
    try_writes(sandbox).await.map_err(|error| error.context(&setting))?;
    let mut findings = vec![
        fine(format!("{setting}: a test command's write outside was stopped")),
        match &sandbox.confinement().await?.no_view {
            None => fine(
                "a private view is in force: what commands write in /tmp, or in caches, stays in it",
            ),
            Some(_) if enforcement.is_seatbelt() => fine("the real /tmp and most caches are open"),
            Some(cause) => gap(
                format!("there is no private view ({cause}), so the real /tmp and caches are open"),
                "allow user namespaces, and leave sandbox.private_view on",
            ),
        },
        match enforcement.why_always_online() {
            None => fine("--no-network can be enforced"),
            Some(_) => gap("--no-network is refused", "use a Linux that has seccomp"),
        },
    ];
    let older = enforcement.gaps().into_iter();
    findings.extend(older.map(|it| gap(it.effect, &format!("use Linux {} or later", it.linux))));
    Ok(findings)
}

fn fine(detail: impl Into<String>) -> Finding {
    Finding::new("sandbox", detail)
}

fn gap(detail: impl Into<String>, fix: &str) -> Finding {
    fine(detail).with_fix(fix.to_owned())
}

async fn try_writes(sandbox: &Confined) -> Result<()> {
    // No mode opens DASHR's own folders, wherever the workspace is.
    let cache = &sandbox.layout.paths.cache;
    std::fs::create_dir_all(cache)?;
    let forbidden = tempfile::tempdir_in(cache)?;
    let (inside, outside) =
        (sandbox.scratch().await?.join("probe"), forbidden.path().join("probe"));
    let args =
        ["-c", TRY_WRITES, "sh", inside.as_str(), &outside.to_string_lossy()].map(String::from);
    let process = sandbox.wrap(Process::new("sh").with_args(args.into())).await?;
    let mut command = tokio::process::Command::from(process.command());
    let ran = tokio::time::timeout(PATIENCE, command.kill_on_drop(true).output()).await;
    let ran =
        ran.map_err(|_| Code::Failed.error("a confined command hung; please report this"))??;
    if !inside.exists() {
        let said = dashr_sdk::text::headline(&String::from_utf8_lossy(&ran.stderr), 300);
        return Err(
            Code::Failed.error(format!("a confined command cannot work ({said}); {GIVE_UP}"))
        );
    }
    if outside.exists() {
        return Err(Code::Failed.error(format!("a write outside was NOT stopped; {GIVE_UP}")));
    }
    Ok(())
}
