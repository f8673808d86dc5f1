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
/// How programs word `EACCES` and `EROFS`, which are all that they see of the sandbox.
const REFUSED: [&str; 8] = [
    "] Permission denied",
    ": Permission denied",
    "Permission denied (os",
    "(Permission denied)",
    ": permission denied",
    "EACCES:",
    "Read-only file system",
    "read-only file system",
];
const NOT_PERMITTED: &str = "Operation not permitted";
/// Name lookups fail before any connection is tried.
const NO_LOOKUP: [&str; 3] = ["Could not resolve", "failure in name resolution", "EAI_AGAIN"];

pub async fn register(ctx: &Context, sandbox: Confined) -> Result<()> {
    let text = Callback::with(sandbox.clone(), |sandbox, _| async move {
        Ok(Some(format!("Sandbox: {}", describe(&sandbox))))
    });
    ctx.service::<dyn Prompt>().await?.fact(ctx, Fact::new("sandbox", text)).await?;
    ctx.wrap(sandbox.clone(), annotate).await?;
    ctx.once(|_: TurnStarted| async move {
        warn_of_readable(&sandbox).await?;
        warn_of_gaps(sandbox).await
    })
    .await?;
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
        let is_of_git = path.iter().any(|name| name == ".git");
        let what = if is_of_git { "one of git's hooks or settings" } else { "DASHR's own state" };
        return format!("{path} is {what}, which the sandbox protects. {HOW_TO_ASK}");
    } else {
        ("it is outside the sandbox's writable folders, so use the workspace", "--add-dir")
    };
    format!("{path} cannot be written: {why}. {HOW_TO_ASK}, or ask them to start with {flag}")
}

/// What the policy allows, for the model.
pub fn describe(sandbox: &Confined) -> String {
    let policy = sandbox.policy_now();
    if policy.runs_nothing {
        return "read-only while planning. This system cannot confine a cell or a command, so none \
                runs now. Call the tools that read, directly."
            .into();
    }
    let added: String = sandbox.layout.folders.iter().skip(1).map(|it| format!(", {it}")).collect();
    let files = match policy.mode {
        Mode::DangerFullAccess => "writes are not confined".to_owned(),
        Mode::WorkspaceWrite => format!(
            "only the workspace{added} and $TMPDIR are writable; writes to /tmp and ~/.* may not \
             reach the user"
        ),
        _ if sandbox.is_narrowed() => "read-only while planning; only $TMPDIR is writable".into(),
        _ => "read-only; only $TMPDIR is writable".into(),
    };
    let network = match (policy.network, &sandbox.hosts) {
        (false, _) => "; cells and commands have no network",
        (true, Some(_)) => "; cells and commands reach only some hosts, through $HTTPS_PROXY",
        (true, None) => "",
    };
    format!("{files}{network}.")
}

/// Adds what a result does not show: the likely cause of a denial, and files that are not where
/// they seem to be.
async fn annotate(sandbox: Confined, call: Call, next: Next<Call>) -> Result<Output> {
    if !call.is_direct {
        return next.run().await;
    }
    // A kernel has been running since before the call, and must see what has changed since.
    sandbox.running().await?;
    let mut output = next.run().await?;
    // A command that succeeded has coped, and a file's text only happens to hold such words.
    let has_coped = output.value.get("exitCode").is_some_and(|code| code == 0)
        || matches!(call.name.as_str(), "read" | "edit" | "grep" | "recall");
    if let Some(text) = &mut output.text {
        let denial = if has_coped { None } else { note(&sandbox, text) };
        for note in denial.into_iter().chain(strays(&sandbox)).chain(refused_hosts(&sandbox)) {
            text.push_str(&format!("\n[{note}]"));
        }
    }
    Ok(output)
}

fn refused_hosts(sandbox: &Confined) -> Option<String> {
    let hosts = dashr_sdk::text::headline(&sandbox.hosts.as_ref()?.take_refused().join(", "), 300);
    (!hosts.is_empty()).then(|| {
        format!("The sandbox refused {hosts}, which `sandbox.allow_hosts` lacks. {HOW_TO_ASK}.")
    })
}

fn strays(sandbox: &Confined) -> Option<String> {
    let strays = sandbox.alive()?.new_strays();
    let named: Vec<_> = strays.iter().take(5).map(|path| path.as_str()).collect();
    (!named.is_empty()).then(|| {
        format!(
            "Only in the sandbox's private view, where the user will not find it: {}. Put what is \
             for them in the workspace.",
            named.join(", ")
        )
    })
}

fn note(sandbox: &Confined, text: &str) -> Option<String> {
    let policy = sandbox.policy_now();
    let shows = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let confines_files = policy.mode != Mode::DangerFullAccess;
    let is_failed_kill = |line: &str| line.contains("kill") && line.contains(NOT_PERMITTED);
    // Seatbelt answers every refusal so.
    let is_seatbelt = sandbox.enforcement.is_seatbelt();
    if confines_files && is_seatbelt && text.lines().any(is_failed_kill) {
        return Some("A command can signal only its own processes; give job_kill the id.".into());
    }
    let lacks_rights = text.lines().any(is_failed_kill) || shows(&["[Errno 1] Operation"]);
    if confines_files && !is_seatbelt && lacks_rights {
        return Some(format!(
            "In the sandbox a process has no privileges, and can signal only what this session \
             started. {HOW_TO_ASK}."
        ));
    }
    let is_refused = shows(&REFUSED) || is_seatbelt && shows(&[NOT_PERMITTED]);
    let is_offline = !policy.network && (is_refused || shows(&NO_LOOKUP));
    if !(is_offline || confines_files && is_refused) {
        return None;
    }
    let mut note = format!("The sandbox may be the cause: {}", describe(sandbox));
    if sandbox.hiding.is_active() {
        note += " The user has also denied some files for reading; leave those alone.";
    }
    let enclosed: Vec<_> = sandbox.layout.enclosed().map(|path| path.as_str()).collect();
    let has_view = sandbox.alive().is_some_and(|it| it.no_view.is_none());
    if policy.mode == Mode::WorkspaceWrite && !enclosed.is_empty() && !has_view && !is_seatbelt {
        note += &format!(
            " To protect {}, a process cannot create or remove entries directly in the folders \
             above. Work in a subfolder, which the write \
             tool can make.",
            enclosed.join(" and ")
        );
    }
    let flag = if is_offline { "without --no-network" } else { "with --add-dir or --sandbox" };
    Some(format!("{note} {HOW_TO_ASK}, or ask them to start {flag}."))
}

/// Says if cells and commands can read what tools cannot.
async fn warn_of_readable(sandbox: &Confined) -> Result<()> {
    if !sandbox.hiding.is_active() {
        return Ok(());
    }
    let gap = sandbox.hiding.now(&sandbox.layout).await?.gap.clone();
    if let Some(cause) = sandbox.why_no_view().await?.or(gap) {
        let text = format!(
            "Files that are denied for reading are kept from tools, but cells and commands may \
             still read them, as {cause}."
        );
        sandbox.ctx.emit(Notice::warning(text)).await;
    }
    Ok(())
}

/// Shows each gap once on a machine. If that cannot be remembered, it is shown each time.
async fn warn_of_gaps(sandbox: Confined) -> Result<()> {
    let folder = sandbox.layout.paths.home.join("warned");
    let marker = |abi: u32| folder.join(format!("landlock-below-{abi}"));
    let mut gaps = sandbox.enforcement.gaps();
    gaps.retain(|gap| !marker(gap.abi).exists());
    let policy = sandbox.policy_now();
    if gaps.is_empty() || policy.mode == Mode::DangerFullAccess || policy.runs_nothing {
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
