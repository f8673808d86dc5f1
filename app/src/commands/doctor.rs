//! `dashr doctor`: what works here, and the fix for what does not.

mod sandbox;

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use dashr_distro::Store;
use dashr_sandbox::{CREDENTIALS_FILE, PROVIDER_KEYS};
use dashr_sdk::Service;
use dashr_sdk::host::Paths;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::llm::Llm;
use dashr_sdk::prelude::*;
use nix::unistd::{AccessFlags, access};

use crate::flags::Flags;
use crate::launch;
use crate::{diagnostics, stdout};
use dashr_distro::credentials;
use dashr_host::Launch;

#[derive(clap::Args)]
pub struct Args {
    /// Print {"ok", "checks": [{"subject", "status", "detail", "fix"?}]}
    #[arg(long)]
    json: bool,
    /// The preset to check [env: DASHR_PRESET] [default: your default.yml, else rlm]
    #[arg(long, value_name = "NAME|PATH")]
    preset: Option<String>,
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

    /// Our errors name the cause, and after a semicolon the remedy.
    fn error(subject: &str, error: &Error) -> Self {
        match error.message.split_once("; ").filter(|_| !error.message.contains('\n')) {
            Some((cause, remedy)) => Self::fault(subject, cause, remedy),
            None => Self { status: Status::Fault, ..Self::ok(subject, &error.message) },
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let paths = dashr_host::paths(None)?;
    let flags = Flags { preset: args.preset, ..Flags::default() };
    let mut checks = vec![folder("DASHR_HOME", &paths.home), folder("DASHR_CACHE", &paths.cache)];
    checks.extend(keys(&paths.home));
    let plan = dashr_distro::plan(&paths, &flags.choice()?.selection()?).await;
    checks.push(match &plan {
        Ok(plan) => {
            Check::ok("preset", format!("{}, with {} rows", plan.name(), plan.rows().len()))
        }
        Err(error) => Check::error("preset", error),
    });
    checks.extend(plugins(&paths.home));
    // A broken preset should not hide the rest, so the shipped default stands in for it.
    let flags = if plan.is_ok() { flags } else { Flags { preset: Some("rlm".into()), ..flags } };
    // Providers are rows that nothing depends on, so the model's check mounts all. No agent runs,
    // and a sandbox that cannot start is its own finding.
    let unconfined = Flags { sandbox: Some("danger-full-access".into()), ..flags.clone() };
    checks.extend(probe("model", &paths, &unconfined, None, model).await);
    checks.extend(sandbox::checks(&paths, &flags).await);
    checks.extend(probe("python", &paths, &unconfined, Some(<dyn Kernels>::NAME), kernel).await);
    checks.push(git());

    let is_ok = checks.iter().all(|check| check.status != Status::Fault);
    if args.json {
        stdout::json(&json!({ "ok": is_ok, "checks": checks }))?;
    } else {
        checks.iter().try_for_each(print)?;
    }
    Ok(if is_ok { ExitCode::SUCCESS } else { diagnostics::FAILED.into() })
}

fn print(check: &Check) -> std::io::Result<()> {
    let status = match check.status {
        Status::Ok => "ok",
        Status::Warning => "warn",
        Status::Fault => "FAULT",
    };
    let indent = " ".repeat(19);
    let detail = check.detail.trim_end().replace('\n', &format!("\n{indent}"));
    stdout::line(format_args!("{status:<6}{:<12} {detail}", check.subject))?;
    check.fix.iter().try_for_each(|fix| stdout::line(format_args!("{indent}fix: {fix}")))
}

/// Mounts the rows behind one service, or else all of them, and looks at the result.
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
            match service {
                Some(service) => launch.mount_only(&flags.choice()?, &[service]).await?,
                None => drop(launch::mount(&launch, flags).await?),
            }
            look(&launch).await
        };
        let checked = checked.await;
        launch.close().await;
        checked
    };
    checked.await.unwrap_or_else(|error| vec![Check::error(subject, &error)])
}

async fn model(launch: &Launch) -> Result<Vec<Check>> {
    let model = launch.service::<dyn Llm>().await?.model(None).await?;
    Ok(vec![Check::ok("model", format!("{}; nothing was sent to it", model.id()))])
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

fn keys(home: &Utf8Path) -> Vec<Check> {
    let (mut checks, mut missing) = (Vec::new(), Vec::new());
    for (provider, variable) in PROVIDER_KEYS {
        let is_set = std::env::var(variable).is_ok_and(|key| !key.trim().is_empty());
        match credentials::stored_key(home, provider) {
            Err(error) => return vec![Check::error("keys", &error)],
            Ok(_) if is_set => {
                checks.push(Check::ok("key", format!("{provider}, from {variable}")))
            }
            Ok(Some(_)) => checks.push(Check::ok("key", format!("{provider}, stored"))),
            Ok(None) => missing.push(provider),
        }
    }
    if checks.is_empty() {
        let detail = format!("none for {}", missing.join(", "));
        checks.push(Check::warning("keys", detail, "run `dashr login PROVIDER`"));
    }
    let file = home.join(CREDENTIALS_FILE);
    if file.metadata().is_ok_and(|it| it.permissions().mode() & 0o077 != 0) {
        let detail = format!("other users have access to {file}");
        checks.push(Check::warning("keys", detail, "give it mode 600 with chmod"));
    }
    checks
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
        _ => Check::warning("git", "it does not run, so there are no checkpoints", "install git"),
    }
}
