//! `bash`, `job_output`, `job_list` and `job_kill`.

use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Mode, Sandbox};
use dashr_sdk::shell::{Finished, Job, JobOutput, JobStatus, Script, Shell};
use dashr_sdk::tools::{Call, Output, SideEffect, Spec, Tool, Tools};
use dashr_sdk::user;

/// Where the shell tools stand in a catalog.
const ORDER: i32 = 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_WAIT: Duration = Duration::from_secs(600);

const BASH: &str = "Runs a command in a fresh bash; a non-zero exit is a value, not an error.

It has no terminal and no input. Long output keeps its head and tail, and names a file with the \
rest. The call returns when the shell exits, even if it leaves a process running.";
const BASH_JOBS: &str = " Start a server or a long task with run_in_background, which returns a \
job's id at once; a job has no time limit unless you give one.";

const JOB_OUTPUT: &str = "Returns what a job has printed since you last asked.

With wait, it first waits for the job to end, for at most timeout seconds (600 by default).";

const JOB_KILL: &str = "Stops a job.

It also takes the process id of something that an earlier command left running.";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Whether to offer `run_in_background` and the job tools.
    jobs: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { jobs: true }
    }
}

#[derive(Clone)]
struct Services {
    ctx: Context,
    shell: Handle<dyn Shell>,
    sandbox: Handle<dyn Sandbox>,
}

/// Offers `bash`, and the tools for its background jobs.
#[plugin(name = "bash", inject = [Sandbox, Shell, Tools], smoke = include_str!("../smoke/bash.yml"))]
async fn plugin(ctx: Context, config: Config) -> Result<()> {
    let services =
        Services { ctx: ctx.clone(), shell: ctx.service().await?, sandbox: ctx.service().await? };
    let mut spec = Spec::typed::<BashArgs, BashValue>("bash", &format!("{BASH}{BASH_JOBS}"));
    if !config.jobs {
        spec = Spec::typed::<BashArgs, Finished>("bash", BASH);
        spec.parameters["properties"]
            .as_object_mut()
            .map(|it| it.shift_remove("run_in_background"));
    }
    let anything = [SideEffect::Run, SideEffect::Write, SideEffect::Read, SideEffect::Network];
    let spec = spec.doing(&anything).with_sandboxed(true);
    let mut tools = vec![Tool::new(spec, Callback::with(services.clone(), bash))];
    if config.jobs {
        let spec = Spec::typed::<OutputArgs, JobOutput>("job_output", JOB_OUTPUT);
        let output = Tool::new(spec, Callback::with(services.clone(), job_output));
        let list = Tool::typed("job_list", "Lists the jobs.", services.clone(), job_list);
        tools.extend([output, list.concurrent()].map(|tool| tool.doing(&[SideEffect::Read])));
        let mut kill = Tool::typed("job_kill", JOB_KILL, services, job_kill);
        kill.spec.sandboxed = true;
        tools.push(kill.doing(&[SideEffect::Run]));
    }
    let registry = ctx.service::<dyn Tools>().await?;
    for tool in tools {
        registry.register(&ctx.ordered(ORDER), tool).await?;
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BashArgs {
    command: String,
    description: Option<String>,
    /// Seconds, default 120.
    timeout: Option<f64>,
    workdir: Option<String>,
    #[serde(default)]
    run_in_background: bool,
    /// Why it must run outside the sandbox; the user is asked.
    escalate: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum BashValue {
    Finished(Finished),
    Started { job_id: String },
}

async fn bash(services: Services, call: Call) -> Result<Output> {
    let args: BashArgs = call.parse()?;
    let timeout = seconds(args.timeout)?;
    let cwd =
        call.cwd.clone().unwrap_or_default().join(args.workdir.as_deref().unwrap_or_default());
    let unconfined = may_escalate(&services, &call, &args, &cwd).await?;
    let script = Script::new(call.agent, args.command).with_cwd(cwd).with_unconfined(unconfined);
    let script = script.with_verbatim(!call.is_direct);
    if args.run_in_background {
        let job_id = services.shell.start(script, timeout).await?.id;
        let text = format!("Started {job_id}. Read it with job_output.");
        return Ok(Output::of(&BashValue::Started { job_id })?.with_text(text));
    }
    let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
    let finished = services.shell.run(script, timeout, call.cancel).await?;
    let text = call.is_direct.then(|| describe(&finished, timeout));
    Ok(Output::of(&BashValue::Finished(finished))?.with_text(text))
}

/// Whether to leave the sandbox, which fails unless a person allows it.
async fn may_escalate(
    services: &Services,
    call: &Call,
    args: &BashArgs,
    cwd: &Utf8Path,
) -> Result<bool> {
    let Some(reason) = args.escalate.as_deref().filter(|it| !it.trim().is_empty()) else {
        return Ok(false);
    };
    let policy = services.sandbox.policy().await?;
    if policy.mode == Mode::DangerFullAccess && policy.network {
        return Ok(false);
    }
    let purpose = args.description.iter().map(String::as_str).chain([reason]).collect::<Vec<_>>();
    let place = if cwd == "" { String::new() } else { format!(" in {cwd}") };
    let purpose = dashr_sdk::text::headline(&purpose.join(": "), 300);
    let text = format!("Run this{place} outside the sandbox? The agent says: {purpose}");
    let approval =
        user::approve(&services.ctx, &call.agent, &text, &args.command, call.cancel.clone());
    approval.await.map_err(|error| error.context("the command did not run")).map(|()| true)
}

pub fn describe(finished: &Finished, timeout: Duration) -> String {
    let mut parts = vec![finished.stdout.text.trim_end().to_owned()];
    if !finished.stderr.text.is_empty() {
        parts.push(format!("[stderr]\n{}", finished.stderr.text.trim_end()));
    }
    if finished.timed_out {
        parts.push(format!("[timed out after {} s, and was stopped]", timeout.as_secs_f64()));
    } else if finished.exit_code != 0 {
        parts.push(format!("[exit code {}]", finished.exit_code));
    }
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() { "[no output]".to_owned() } else { parts.join("\n") }
}

fn seconds(timeout: Option<f64>) -> Result<Option<Duration>> {
    let duration = |seconds: f64| match seconds > 0.0 {
        true => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        false => Err(Code::InvalidArgs.error("timeout must be a positive number of seconds")),
    };
    timeout.map(duration).transpose()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OutputArgs {
    job_id: String,
    /// Until it ends.
    #[serde(default)]
    wait: bool,
    timeout: Option<f64>,
}

async fn job_output(services: Services, call: Call) -> Result<Output> {
    let args: OutputArgs = call.parse()?;
    let wait =
        if args.wait { seconds(args.timeout)?.unwrap_or(DEFAULT_WAIT) } else { Duration::ZERO };
    let output = services.shell.output(&args.job_id, wait, call.cancel).await?;
    Ok(Output::of(&output)?.with_text(report(&output)))
}

pub fn report(JobOutput { text, job, .. }: &JobOutput) -> String {
    format!("{}\n[{} {}]", text.trim_end(), job.id, state(job)).trim_start_matches('\n').to_owned()
}

pub fn state(job: &Job) -> String {
    match (&job.status, job.exit_code) {
        (JobStatus::Running, _) => "is running".to_owned(),
        (_, Some(code)) => format!("has completed with exit code {code}"),
        _ => "was killed".to_owned(),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoArgs {}

async fn job_list(services: Services, _: NoArgs, call: Call) -> Result<Vec<Job>> {
    services.shell.jobs(&call.agent).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KillArgs {
    /// Or a leftover process's id, as a string.
    job_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Killed {
    job: Job,
}

async fn job_kill(services: Services, args: KillArgs, _: Call) -> Result<Killed> {
    let Ok(pid) = args.job_id.trim().parse() else {
        return Ok(Killed { job: services.shell.kill(&args.job_id).await? });
    };
    services.sandbox.stop(pid).await?;
    Ok(Killed { job: Job::new(args.job_id, "", JobStatus::Killed) })
}
