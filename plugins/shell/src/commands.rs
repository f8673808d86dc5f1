//! `/sh` and `/jobs`, and the word to the model that a job has ended.

use std::time::Duration;

use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::shell::{JobEnded, Script, Shell};
use dashr_sdk::tools::Output;

use crate::tools::{describe, report, state};

const LANGUAGE: &str = "bash";
/// The person is there to stop it sooner.
const TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const JOBS_USAGE: &str = "[ID | stop ID]";

#[derive(Clone)]
struct Services {
    ctx: Context,
    agents: Handle<dyn Agents>,
    shell: Handle<dyn Shell>,
}

/// Lets the person run commands and look after jobs, and tells the model when a job ends.
#[plugin(name = "shell-commands", inject = [Agents, Commands, Shell])]
async fn shell_commands(ctx: Context) -> Result<()> {
    let services =
        Services { ctx: ctx.clone(), agents: ctx.service().await?, shell: ctx.service().await? };
    let commands = ctx.service::<dyn Commands>().await?;
    let run = Callback::with(services.clone(), Services::sh);
    let sh = Command::new("sh", "Run a command in the sandbox; the model is told", run);
    commands.register(&ctx, sh.with_usage("COMMAND").with_runs(LANGUAGE.to_owned())).await?;
    let run = Callback::with(services.clone(), Services::jobs);
    let jobs = Command::new("jobs", "List the jobs, show one's output, or stop it", run);
    commands.register(&ctx, jobs.with_usage(JOBS_USAGE)).await?;
    let ended = |services: Services, JobEnded { agent, job, .. }| async move {
        services.tell(&agent, format!("{} {}: {}", job.id, state(&job), job.command)).await
    };
    ctx.on(services, ended).await.map(drop)
}

impl Services {
    async fn sh(self, invocation: Invocation) -> Result<String> {
        let Invocation { agent, arguments, cancel, .. } = &invocation;
        if arguments.is_empty() {
            return Err(Code::InvalidArgs.error("give /sh a command, such as `/sh git status`"));
        }
        let run = async |_| {
            let script = Script::new(agent.clone(), arguments);
            let finished = self.shell.run(script, TIMEOUT, cancel.clone()).await?;
            let output = Output::new(Value::Null).with_text(describe(&finished, TIMEOUT));
            Ok(output.with_is_error(finished.exit_code != 0))
        };
        invocation.run_program(&self.ctx, LANGUAGE, "command", run).await
    }

    async fn jobs(self, Invocation { agent, arguments, .. }: Invocation) -> Result<String> {
        let id = |given: &str| format!("job-{}", given.trim_start_matches("job-"));
        match arguments.to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
            [] => {
                let jobs = self.shell.jobs(&agent).await?;
                let lines =
                    jobs.iter().map(|it| format!("{} {}: {}\n", it.id, state(it), it.command));
                Ok(if jobs.is_empty() { "There is no job.".into() } else { lines.collect() })
            }
            ["stop" | "kill", given] => {
                let job = self.shell.kill(&id(given)).await?;
                self.tell(&agent, format!("The user stopped {}: {}", job.id, job.command)).await?;
                Ok(format!("{} {}.", job.id, state(&job)))
            }
            [given] if given != "stop" => Ok(report(&self.shell.tail(&id(given)).await?)),
            _ => Err(Code::InvalidArgs.error(format!("write it as /jobs {JOBS_USAGE}"))),
        }
    }

    /// It wakes nobody: the model reads it at its next step.
    async fn tell(&self, agent: &Agent, text: String) -> Result<()> {
        self.agents.send(&agent.id, Message::user("jobs", text), Delivery::Inject).await.map(drop)
    }
}
