//! Tells the model what it may do and why something failed, and the person what is not enforced.

use dashr_sdk::agents::events::TurnStarted;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::sandbox::Mode;
use dashr_sdk::tools::{Call, Output};
use dashr_sdk::user::Notice;

use crate::service::Confined;

const HOW_TO_ASK: &str = "If the task needs it, run it through bash with escalate set to your \
                          reason, which the user must approve";
/// How programs word `EACCES`, which is all that they see of Landlock.
const REFUSED: [&str; 6] = [
    "] Permission denied",
    ": Permission denied",
    "Permission denied (os",
    "(Permission denied)",
    ": permission denied",
    "EACCES:",
];
const NOT_PERMITTED: &str = "Operation not permitted";
/// What follows when a `kill` of an earlier command's server has failed quietly.
const PORT_TAKEN: [&str; 2] = ["Address already in use", "address already in use"];
/// Name lookups fail before any connection is tried.
const NO_LOOKUP: [&str; 3] = ["Could not resolve", "failure in name resolution", "EAI_AGAIN"];

pub async fn register(ctx: &Context, sandbox: Confined) -> Result<()> {
    let text = Callback::with(sandbox.clone(), |sandbox, _| async move {
        Ok(Some(format!("Sandbox: {}", describe(&sandbox))))
    });
    ctx.service::<dyn Prompt>().await?.fact(ctx, Fact::new("sandbox", text)).await?;
    ctx.wrap(sandbox.clone(), annotate).await?;
    ctx.once(|_: TurnStarted| warn_of_gaps(sandbox)).await?;
    Ok(())
}

/// Why a tool may not write a path.
pub fn refusal(sandbox: &Confined, path: &Utf8Path) -> String {
    if sandbox.is_narrowed() {
        return format!("{path} cannot be written: {}", describe(sandbox));
    }
    let (why, flag) = if sandbox.policy_now().mode == Mode::ReadOnly {
        ("the sandbox is read-only", "--sandbox workspace-write")
    } else if sandbox.layout.protected.iter().any(|own| path.starts_with(own)) {
        return format!("{path} is DASHR's own state, which the sandbox protects. {HOW_TO_ASK}");
    } else {
        ("it is outside the sandbox's writable folders, so use the workspace", "--add-dir")
    };
    format!("{path} cannot be written: {why}. {HOW_TO_ASK}, or ask them to start with {flag}")
}

fn describe(sandbox: &Confined) -> String {
    let policy = sandbox.policy_now();
    let added: String = sandbox.layout.folders.iter().skip(1).map(|it| format!(", {it}")).collect();
    let files = match policy.mode {
        Mode::DangerFullAccess => "writes are not confined".to_owned(),
        Mode::WorkspaceWrite => {
            format!("only the workspace{added} and $TMPDIR (not /tmp) are writable")
        }
        _ if sandbox.is_narrowed() => "read-only while planning; only $TMPDIR is writable".into(),
        _ => "read-only; only $TMPDIR is writable".into(),
    };
    let network = if policy.network { "" } else { "; cells and commands have no network" };
    format!("{files}{network}.")
}

/// Adds the likely cause to a result that shows a denial, as a cell's or a command's may.
async fn annotate(sandbox: Confined, call: Call, next: Next<Call>) -> Result<Output> {
    let mut output = next.run().await?;
    // What a file tool returns is the file's text, which only happens to hold such words.
    if call.is_direct
        && !matches!(call.name.as_str(), "read" | "edit" | "grep" | "recall")
        && let Some(text) = &mut output.text
        && let Some(note) = note(&sandbox, text)
    {
        text.push_str(&format!("\n[{note}]"));
    }
    Ok(output)
}

fn note(sandbox: &Confined, text: &str) -> Option<String> {
    let policy = sandbox.policy_now();
    let shows = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let confines_files = policy.mode != Mode::DangerFullAccess;
    let is_failed_kill = |line: &str| line.contains("kill") && line.contains(NOT_PERMITTED);
    let is_about_signals =
        text.lines().any(is_failed_kill) || shows(&["[Errno 1] Operation"]) || shows(&PORT_TAKEN);
    if confines_files && is_about_signals {
        return Some(format!(
            "In the sandbox a process has no privileges, and can signal only what it started. \
             job_kill also takes the process id of what an earlier command left running. \
             {HOW_TO_ASK}."
        ));
    }
    let is_offline = !policy.network && (shows(&REFUSED) || shows(&NO_LOOKUP));
    if !(is_offline || confines_files && shows(&REFUSED)) {
        return None;
    }
    let mut note = format!("The sandbox may be the cause: {}", describe(sandbox));
    let enclosed: Vec<_> = sandbox.layout.enclosed().map(|path| path.as_str()).collect();
    if policy.mode == Mode::WorkspaceWrite && !enclosed.is_empty() {
        note += &format!(
            " To protect {}, a process cannot create or remove entries directly in the folders \
             above, or open one that is newer than itself. Work in a subfolder, which the write \
             tool can make.",
            enclosed.join(" and ")
        );
    }
    let flag = if is_offline { "without --no-network" } else { "with --add-dir or --sandbox" };
    Some(format!("{note} {HOW_TO_ASK}, or ask them to start {flag}."))
}

/// Shows each gap once on a machine. If that cannot be remembered, it is shown each time.
async fn warn_of_gaps(sandbox: Confined) -> Result<()> {
    let folder = sandbox.layout.paths.home.join("warned");
    let marker = |abi: u32| folder.join(format!("landlock-below-{abi}"));
    let mut gaps = sandbox.enforcement.gaps();
    gaps.retain(|gap| !marker(gap.abi).exists());
    if gaps.is_empty() || sandbox.policy_now().mode == Mode::DangerFullAccess {
        return Ok(());
    }
    let effects: Vec<_> = gaps.iter().map(|gap| gap.effect).collect();
    let text = format!(
        "This Linux has an older Landlock, so in the sandbox {}. `dashr doctor` lists this again.",
        effects.join("; ")
    );
    sandbox.ctx.emit(Notice::warning(text)).await;
    for gap in gaps {
        let _ = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(marker(gap.abi), ""));
    }
    Ok(())
}
