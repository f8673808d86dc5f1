//! Shell commands, and jobs that run on in the background.

use std::time::Duration;

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_wire::{Cancel, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agents::Agent;

/// Runs commands in the sandbox. All of them are stopped when it is narrowed.
#[service("shell")]
pub trait Shell {
    /// Runs a command until its shell exits, even if a child keeps its output open.
    async fn run(&self, script: Script, timeout: Duration, cancel: Cancel) -> Result<Finished>;

    /// Starts a job, which lasts no longer than its agent.
    async fn start(&self, script: Script, timeout: Option<Duration>) -> Result<Job>;

    /// What a job has printed since the last call, once it has ended or `wait` has passed.
    async fn output(&self, id: &str, wait: Duration, cancel: Cancel) -> Result<JobOutput>;

    /// The end of what a job has printed. Unlike [`Self::output`], this uses nothing up.
    #[later]
    async fn tail(&self, id: &str) -> Result<JobOutput>;

    /// The jobs of an agent and of those below it, oldest first.
    async fn jobs(&self, agent: &Agent) -> Result<Vec<Job>>;

    /// Stops a job with all of its processes, and waits until they are gone.
    async fn kill(&self, id: &str) -> Result<Job>;
}

/// A command for bash.
#[data]
pub struct Script {
    /// For whom it runs. Long output is saved in this agent's folder.
    pub agent: Agent,
    /// Its source.
    pub text: String,
    /// Where it starts. A relative path starts from the workspace, as does the default.
    pub cwd: Option<Utf8PathBuf>,
    /// Whether a person has allowed it to run outside the sandbox.
    #[optional]
    pub unconfined: bool,
    /// Whether its output is for a program, and so is kept as it was. Otherwise it is tidied.
    #[optional]
    pub verbatim: bool,
}

/// How a command ended.
#[data]
#[derive(JsonSchema)]
pub struct Finished {
    /// After a signal it is 128 plus the signal's number.
    pub exit_code: i32,
    /// Whether it was stopped for taking too long.
    pub timed_out: bool,
    /// Its standard output.
    pub stdout: Stream,
    /// Its standard error.
    pub stderr: Stream,
}

/// What a command printed on one stream.
#[data]
#[derive(JsonSchema)]
pub struct Stream {
    /// All of it, or its head and tail.
    pub text: String,
    /// Whether the middle was left out.
    pub truncated: bool,
    /// The file that has the rest, or the bytes of output that is not UTF-8.
    pub spill_path: Option<String>,
}

/// A command in the background.
#[data]
#[derive(PartialEq, JsonSchema)]
pub struct Job {
    /// Its name in the agent tree.
    pub id: String,
    /// The start of its command.
    pub command: String,
    /// Whether it has ended, and how.
    pub status: JobStatus,
    /// Set once it has completed.
    pub exit_code: Option<i32>,
}

/// Whether a job has ended, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobStatus {
    /// It has not ended.
    Running,
    /// Its shell has exited.
    Completed,
    /// It was stopped.
    Killed,
    /// A status that this version does not know.
    #[serde(untagged)]
    #[schemars(skip)]
    Other(String),
}

/// A job's news.
#[data]
#[derive(JsonSchema)]
pub struct JobOutput {
    /// What is new on both of its streams.
    pub text: String,
    /// The job now.
    pub job: Job,
}

/// A job has ended that nobody was waiting for or had stopped.
#[data]
pub struct JobEnded {
    /// Who started it.
    pub agent: Agent,
    /// The job as it ended.
    pub job: Job,
}

impl dashr_registry::Event for JobEnded {
    const NAME: &'static str = "shell/job-ended";
    type Reply = ();
}
