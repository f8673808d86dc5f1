//! `/try`: several forks attempt one request, the project's checks compare them, and the person
//! keeps one.

use dashr_sdk::agents::Agent;
use dashr_sdk::commands::{Command, Invocation};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Record;
use dashr_sdk::shell::Finished;
use dashr_sdk::text;
use dashr_sdk::tools::{Call, Tools};
use dashr_sdk::user::{Question, User};
use futures::future::join_all;

use crate::service::Provider;
use crate::{checks, diff};

const USAGE: &str = "N REQUEST";
const MOST: usize = 16;
const KEEP_NONE: &str = "Keep none";
/// How many lines of the checks' output are kept.
const TAIL_LINES: usize = 20;

/// All attempts have ended. The best is first.
#[derive(Serialize, Deserialize)]
struct Compared {
    request: String,
    attempts: Vec<Attempt>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attempt {
    subagent_id: String,
    label: String,
    answer: String,
    files: usize,
    added: u64,
    removed: u64,
    /// Absent if the project has no checks.
    #[serde(skip_serializing_if = "Option::is_none")]
    passed: Option<bool>,
    checks: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spawned {
    subagent_id: String,
    output: String,
}

impl Record for Compared {
    const TYPE: &'static str = "branch/compared";
}

pub fn command(provider: &Provider) -> Command {
    let description = "Have N forks attempt a request, each on a copy, and keep one";
    Command::new("try", description, Callback::with(provider.clone(), Provider::attempt_all))
        .with_usage(USAGE)
}

impl Attempt {
    fn summary(&self) -> String {
        let verdict = match self.passed {
            Some(true) => "checks pass, ",
            Some(false) => "checks FAIL, ",
            None => "",
        };
        let files = if self.files == 1 { "1 file".into() } else { format!("{} files", self.files) };
        format!("{}: {verdict}{files} (+{} -{})", self.label, self.added, self.removed)
    }

    fn report(&self) -> String {
        let failure = self.checks.lines().last().filter(|_| self.passed == Some(false));
        let failure =
            failure.map(|it| format!("\n  The checks end with: {}", text::headline(it, 200)));
        let answer = text::headline(&self.answer, 300);
        format!(
            "{} [{}]\n  {answer}{}",
            self.summary(),
            self.subagent_id,
            failure.unwrap_or_default()
        )
    }
}

impl Provider {
    async fn attempt_all(self, invocation: Invocation) -> Result<String> {
        let Invocation { agent, arguments, cancel, .. } = &invocation;
        let (count, request) = arguments.split_once(char::is_whitespace).unwrap_or_default();
        let (request, count) =
            (request.trim(), count.parse().ok().filter(|it| (1..=MOST).contains(it)));
        let Some(count) = count.filter(|_| !request.is_empty()) else {
            return Err(Code::InvalidArgs.error(format!(
                "write it as /try {USAGE}, with N up to {MOST}, such as `/try 3 make the parser faster`"
            )));
        };
        if self.agents.state(&agent.id).await?.in_turn {
            return Err(
                Code::Unavailable.error("the agent is at work; wait, or interrupt it first")
            );
        }
        let top = self.workspace(&agent.scope).await?.place.reach();
        let check = self.config.check.clone().or_else(|| checks::of_project(top.as_ref()));
        let outcomes =
            join_all((1..=count).map(|it| self.attempt(&invocation, request, it, count))).await;
        let (mut attempts, mut lines) = (Vec::new(), Vec::new());
        for (index, outcome) in outcomes.into_iter().enumerate() {
            match outcome {
                // One at a time, since they may all want the same port.
                Ok(attempt) => {
                    attempts.push(self.check(attempt, check.as_deref(), &invocation).await?)
                }
                Err(error) if cancel.is_cancelled() => return Err(error),
                Err(error) => lines.push(format!("Attempt {}: {}", index + 1, error.message)),
            }
        }
        if attempts.is_empty() {
            return Err(Code::Failed.error(lines.join("\n")));
        }
        attempts.sort_by_key(|it| (it.passed == Some(false), it.files == 0, it.added + it.removed));
        lines.splice(0..0, attempts.iter().map(Attempt::report));
        lines.extend(
            check
                .is_none()
                .then(|| "No checks were found; `branches.check` names a command.".into()),
        );
        let (report, compared) = (lines.join("\n"), Compared { request: request.into(), attempts });
        agent.session.log(&compared).await?;
        let told = format!("The user had isolated forks of you attempt this: {request}\n{report}");
        self.tell(agent, told).await?;
        let outcome = match self.choose(agent, &compared.attempts, &report, cancel).await? {
            Some(id) => self.keep(&invocation, id, &[]).await?,
            None => {
                "None is merged. `/branches diff ID` shows one, and `/branches keep ID` merges it."
                    .into()
            }
        };
        Ok(format!("{report}\n{outcome}"))
    }

    async fn attempt(
        &self,
        invocation: &Invocation,
        request: &str,
        number: usize,
        count: usize,
    ) -> Result<Attempt> {
        let label = format!("Attempt {number}");
        let advice = match number {
            1 => "Take the approach that seems best.".into(),
            _ => format!("Think of {count} good approaches, and take number {number}."),
        };
        let prompt = format!(
            "{request}\n\nThis is attempt {number} of {count}, and the user will keep one. {advice} \
             End with two sentences on what you did."
        );
        let arguments = json!({
            "prompt": prompt, "label": label, "isolate": true, "run_in_background": false, "is_step": true,
        });
        let spawned =
            self.call(&invocation.agent, "subagent_fork", arguments, &invocation.cancel).await?;
        let Spawned { subagent_id, output: answer } = serde_json::from_value(spawned)?;
        let owner = self.branch_of(&invocation.agent, &subagent_id).await?;
        let changes = owner.with(|it| Ok(diff::changes(&it.records, usize::MAX)?)).await?;
        let lines = || changes.iter().filter_map(|it| it.lines);
        let (added, removed) = (lines().map(|it| it.0).sum(), lines().map(|it| it.1).sum());
        let (files, checks) = (changes.len(), String::new());
        Ok(Attempt { subagent_id, label, answer, files, added, removed, passed: None, checks })
    }

    async fn check(
        &self,
        attempt: Attempt,
        command: Option<&str>,
        invocation: &Invocation,
    ) -> Result<Attempt> {
        let Some(command) = command else { return Ok(attempt) };
        let Invocation { agent, cancel, .. } = invocation;
        let child = self.subagents().await?.wake(&agent.id, &attempt.subagent_id).await?;
        let arguments = json!({ "command": command, "timeout": self.config.check_timeout });
        let finished = self.call(&child, "bash", arguments, cancel).await;
        if let Some(owner) = self.owner(&child) {
            // Reports and caches that the checks have left are no part of the attempt.
            let workspace = self.workspace(&child.scope).await?;
            owner.with(move |branch| branch.disregard_new(&workspace)).await?;
        }
        let (passed, printed) =
            match finished.and_then(|it| Ok(serde_json::from_value::<Finished>(it)?)) {
                Ok(it) if it.timed_out => (false, format!("{}\nThey timed out.", it.stdout.text)),
                Ok(it) => (it.exit_code == 0, it.stdout.text + &it.stderr.text),
                Err(error) if cancel.is_cancelled() => return Err(error),
                Err(error) => (false, error.message),
            };
        let lines: Vec<_> = printed.trim_end().lines().map(|it| text::clip(it, 400)).collect();
        let checks = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
        Ok(Attempt { passed: Some(passed), checks, ..attempt })
    }

    async fn call(
        &self,
        agent: &Agent,
        tool: &str,
        arguments: Value,
        cancel: &Cancel,
    ) -> Result<Value> {
        let call = Call::new(agent.clone(), tool, arguments).with_cancel(cancel.clone());
        Ok(self.ctx.service::<dyn Tools>().await?.call(call).await?.value)
    }

    /// The id of the attempt to keep, if somebody is there and wants one.
    async fn choose<'a>(
        &self,
        agent: &Agent,
        attempts: &'a [Attempt],
        report: &str,
        cancel: &Cancel,
    ) -> Result<Option<&'a str>> {
        let Some(user) = self.ctx.optional::<dyn User>().await? else { return Ok(None) };
        let options = attempts.iter().map(Attempt::summary).chain([KEEP_NONE.into()]).collect();
        let question = Question::new(&agent.id, "Keep which attempt?").with_detail(report);
        let question = question.with_options(options).with_refusals(vec![KEEP_NONE.into()]);
        // The branches stay, whatever became of the question.
        let answer = user.ask(question, cancel.clone()).await.unwrap_or_default();
        Ok(attempts.iter().find(|it| it.summary() == answer).map(|it| it.subagent_id.as_str()))
    }
}
