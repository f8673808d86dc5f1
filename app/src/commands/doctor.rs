//! `dashr doctor`: what works here, and the fix for what does not.

mod keys;
mod model;
mod sandbox;
mod setup;

use std::num::NonZeroU64;
use std::process::ExitCode;

use dashr_distro::Store;
use dashr_host::Launch;
use dashr_sdk::Service;
use dashr_sdk::host::Paths;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::prelude::*;
use nix::unistd::{AccessFlags, access};

use crate::flags::Flags;
use crate::launch;
use crate::{diagnostics, stdout};

#[derive(clap::Args)]
pub struct Args {
    /// Print {"ok", "checks": [{"subject", "status", "detail", "fix"?}]}
    #[arg(long)]
    json: bool,
    /// The preset to check [env: DASHR_PRESET] [default: your default.yml, else rlm]
    #[arg(long, value_name = "NAME|PATH")]
    preset: Option<String>,
    /// One config value, read as YAML; repeatable
    #[arg(long, value_name = "ROW.KEY=VALUE")]
    set: Vec<String>,
    /// Hold a short conversation with this model instead, at a cost of about 1,000 tokens
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// Where its API is, instead of the provider's own URL
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<String>,
    /// Its context window, in tokens
    #[arg(long, value_name = "N", requires = "model")]
    context_window: Option<NonZeroU64>,
    /// How hard it should think, such as low or high
    #[arg(long, value_name = "LEVEL", requires = "model")]
    effort: Option<String>,
}

#[derive(Serialize)]
struct Check {
    subject: String,
    status: Status,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// DASHR runs, with something missing.
    Warning,
    /// DASHR cannot do its job until this is fixed.
    Fault,
}

impl Check {
    fn ok(subject: &str, detail: impl Into<String>) -> Self {
        Self {
            subject: subject.to_lowercase(),
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn warning(subject: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Warning, fix: Some(fix.into()), ..Self::ok(subject, detail) }
    }

    fn fault(subject: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Fault, ..Self::warning(subject, detail, fix) }
    }

    /// An error that the person can mend has the two parts of its message in its data.
    fn error(subject: &str, error: &Error) -> Self {
        let part = |name: &str| error.data.as_ref()?[name].as_str();
        match part("cause").zip(part("remedy")) {
            Some((cause, remedy)) => Self::fault(subject, cause, remedy),
            None => Self { status: Status::Fault, ..Self::ok(subject, &error.message) },
        }
    }

    fn is_fault(&self) -> bool {
        self.status == Status::Fault
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let paths = dashr_host::paths(None)?;
    let Args { json, preset, model, base_url, context_window, effort, set } = args;
    let flags = Flags { preset, model, base_url, context_window, effort, set, ..Flags::default() };
    let checks = match flags.model {
        Some(_) => model::conversation(&paths, &flags).await,
        None => machine(&paths, flags).await?,
    };
    let is_ok = !checks.iter().any(Check::is_fault);
    if json {
        stdout::json(&json!({ "ok": is_ok, "checks": checks }))?;
    } else {
        checks.iter().try_for_each(print)?;
    }
    Ok(if is_ok { ExitCode::SUCCESS } else { diagnostics::FAILED.into() })
}

/// Everything but a conversation with the model.
async fn machine(paths: &Paths, flags: Flags) -> Result<Vec<Check>> {
    let mut checks = vec![folder("DASHR_HOME", &paths.home), folder("DASHR_CACHE", &paths.cache)];
    let plan = dashr_distro::plan(paths, &flags.choice()?.selection(paths)?).await;
    checks.push(match &plan {
        Ok(plan) => {
            Check::ok("preset", format!("{}, with {} rows", plan.name(), plan.rows().len()))
        }
        Err(error) => Check::error("preset", error),
    });
    checks.extend(plugins(&paths.home));
    checks.extend(setup::checks(paths, &flags.choice()?, plan.as_ref().ok()));
    // A broken preset should not hide the rest, so the shipped default stands in for it.
    let flags =
        if plan.is_ok() { flags } else { Flags { preset: Some("rlm".into()), ..Flags::default() } };
    checks.extend(keys::checks(paths, &flags).await);
    let of_sandbox = sandbox::checks(paths, &flags).await;
    // The project's Python may run only in the sandbox.
    let can_confine = !of_sandbox.iter().any(Check::is_fault);
    checks.extend(of_sandbox);
    if can_confine {
        checks.extend(probe("python", paths, &flags, Some(<dyn Kernels>::NAME), kernel).await);
    }
    checks.push(git());
    Ok(checks)
}

fn print(check: &Check) -> std::io::Result<()> {
    let status = match check.status {
        Status::Ok => "ok",
        Status::Warning => "warn",
        Status::Fault => "FAULT",
    };
    let indent = " ".repeat(19);
    let indented = |text: &str| text.trim_end().replace('\n', &format!("\n{indent}"));
    let detail = indented(&check.detail);
    stdout::line(format_args!("{status:<6}{:<12} {detail}", check.subject))?;
    check
        .fix
        .iter()
        .try_for_each(|fix| stdout::line(format_args!("{indent}fix: {}", indented(fix))))
}

/// Mounts the rows behind one service, and looks at the result.
async fn probe(
    subject: &str,
    paths: &Paths,
    flags: &Flags,
    service: Option<&str>,
    look: impl AsyncFnOnce(&Launch) -> Result<Vec<Check>>,
) -> Vec<Check> {
    let checked = async {
        let launch = launch::headless(paths.clone()).await?;
        let checked = async {
            launch.mount_only(&flags.choice()?, service.as_slice()).await?;
            look(&launch).await
        };
        let checked = checked.await;
        launch.close().await;
        checked
    };
    checked.await.unwrap_or_else(|error| vec![Check::error(subject, &error)])
}

async fn kernel(launch: &Launch) -> Result<Vec<Check>> {
    let Some(kernels) = launch.ctx.optional::<dyn Kernels>().await? else {
        return Ok(vec![Check::ok("python", "this preset needs none")]);
    };
    let findings = kernels.health().await?.into_iter().map(|finding| match finding.fix {
        Some(fix) => Check::fault(&finding.subject, finding.detail, fix),
        None => Check::ok(&finding.subject, finding.detail),
    });
    Ok(findings.collect())
}

fn folder(variable: &str, path: &Utf8Path) -> Check {
    let subject = variable.trim_start_matches("DASHR_");
    let nearest = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    if nearest.is_dir() && access(nearest.as_std_path(), AccessFlags::W_OK).is_ok() {
        return Check::ok(subject, path.as_str());
    }
    Check::fault(subject, format!("{path} cannot be written"), format!("set {variable} elsewhere"))
}

fn plugins(home: &Utf8Path) -> Vec<Check> {
    let store = Store::new(home);
    let added = match store.list() {
        Ok(added) => added,
        Err(error) => return vec![Check::error("plugins", &error)],
    };
    let counts = format!("{} bundled, {} added", dashr_sdk::linked().len(), added.len());
    let each = added.iter().map(|plugin| match store.verify(plugin) {
        Ok(()) => {
            Check::ok("plugin", format!("{} {} matches its hash", plugin.name, plugin.version))
        }
        Err(error) => Check::error("plugin", &error),
    });
    [Check::ok("plugins", counts)].into_iter().chain(each).collect()
}

fn git() -> Check {
    match std::process::Command::new("git").arg("--version").output() {
        Ok(ran) if ran.status.success() => {
            Check::ok("git", String::from_utf8_lossy(&ran.stdout).trim())
        }
        _ => Check::warning(
            "git",
            "it does not run, so there is no --worktree, and tracked files that a rule ignores are missed",
            "install git",
        ),
    }
}
