//! Progress on stderr: who is running, on what, and the tokens so far.

use std::collections::BTreeMap;

use dashr_sdk::agents::Status;
use dashr_sdk::agents::events::{Answered, Settled, Started};
use dashr_sdk::agents::records::AssistantMessage;
use dashr_sdk::llm::{Spent, Usage};
use dashr_sdk::message::{Message, ToolCall};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Appended, Record};
use dashr_sdk::text::headline;
use parking_lot::Mutex;

use super::Ending;
use crate::diagnostics;

const WIDTH: usize = 100;
/// How much of a result [`Detail::Cells`] shows.
const RESULT_LINES: usize = 12;

/// How much is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    None,
    /// A line for each remark, call and failure.
    Steps,
    /// Also each cell's code and result.
    Cells,
}

pub struct Progress {
    detail: Detail,
    agents: Mutex<BTreeMap<String, Tracked>>,
}

#[derive(Default)]
struct Tracked {
    /// What its lines start with: its depth as an indent, then its name.
    prefix: String,
    usage: Usage,
}

impl Progress {
    pub async fn attach(ctx: &Context, detail: Detail) -> Result<Arc<Self>> {
        let progress = Arc::new(Self { detail, agents: Mutex::default() });
        ctx.on(progress.clone(), Self::spent).await?;
        if detail != Detail::None {
            ctx.on(progress.clone(), Self::started).await?;
            ctx.on(progress.clone(), Self::logged).await?;
            ctx.on(progress.clone(), Self::answered).await?;
            ctx.on(progress.clone(), Self::settled).await?;
        }
        Ok(progress)
    }

    /// The tokens of the whole tree, and of each agent.
    pub fn usage(&self) -> (Usage, BTreeMap<String, Usage>) {
        let each = self.agents.lock().iter().map(|(id, agent)| (id.clone(), agent.usage)).collect();
        (self.total(), each)
    }

    /// The last line: what the run cost, and how to go on with it.
    pub fn conclude(&self, ending: &Ending) {
        let (usage, agents) = (self.total(), self.agents.lock().len());
        if self.detail == Detail::None || ending.session.is_empty() {
            return;
        }
        let word =
            if ending.outcome.status == Status::Interrupted { "interrupted · " } else { "" };
        let team = if agents > 1 { format!("{agents} agents · ") } else { String::new() };
        diagnostics::line(format_args!(
            "{word}{team}{} tokens in ({} cached), {} out · resume with --resume {}",
            count(usage.prompt()),
            count(usage.cache_read),
            count(usage.output),
            ending.session,
        ));
    }

    fn total(&self) -> Usage {
        let mut total = Usage::new();
        self.agents.lock().values().for_each(|agent| total += agent.usage);
        total
    }

    fn show(&self, agent: &str, text: &str) {
        let prefix =
            self.agents.lock().get(agent).map(|agent| agent.prefix.clone()).unwrap_or_default();
        let lines: Vec<_> = text.lines().map(|line| format!("{prefix}{line}")).collect();
        diagnostics::line(lines.join("\n"));
    }

    async fn spent(self: Arc<Self>, spent: Spent) -> Result<()> {
        self.agents.lock().entry(spent.agent).or_default().usage += spent.usage;
        Ok(())
    }

    async fn started(self: Arc<Self>, Started { agent, .. }: Started) -> Result<()> {
        let Some((_, path)) = agent.id.split_once('.') else { return Ok(()) };
        let name = format!("{path} {}", headline(&agent.label, 24));
        let prefix = format!("{}[{}] ", "  ".repeat(agent.depth as usize), name.trim_end());
        self.agents.lock().entry(agent.id.clone()).or_default().prefix = prefix;
        self.show(&agent.id, "started");
        Ok(())
    }

    async fn settled(self: Arc<Self>, Settled { agent, outcome, .. }: Settled) -> Result<()> {
        if agent.parent.is_some() {
            let own = self.agents.lock().get(&agent.id).map_or(0, |agent| agent.usage.total());
            let gist = outcome.error.map_or(outcome.text, |error| error.message);
            let status = json!(outcome.status);
            let (status, gist) = (status.as_str().unwrap_or_default(), headline(&gist, WIDTH / 2));
            self.show(&agent.id, &format!("{status}: {gist} ({} tokens)", count(own)));
        }
        Ok(())
    }

    async fn logged(self: Arc<Self>, Appended { session, event, .. }: Appended) -> Result<()> {
        if event.entry.kind == AssistantMessage::TYPE
            && let Some(reply) = &event.entry.message
        {
            self.reply(&session, reply);
        }
        Ok(())
    }

    fn reply(&self, agent: &str, reply: &Message) {
        // A reply with no calls is an answer, which is shown when it is final.
        let (remark, tokens) = (reply.text(), count(self.total().total()));
        if reply.calls().next().is_some() && !remark.trim().is_empty() {
            self.show(agent, &headline(&remark, 3 * WIDTH));
        }
        for call in reply.calls() {
            let arguments: Value = call.arguments.parse().unwrap_or_default();
            self.show(agent, &format!("● {} · {tokens} tokens so far", describe(call, &arguments)));
            if let (Detail::Cells, Some(cell)) = (self.detail, arguments["cell"].as_str()) {
                self.show(
                    agent,
                    &cell.lines().map(|line| format!("  │ {line}\n")).collect::<String>(),
                );
            }
        }
    }

    async fn answered(self: Arc<Self>, Answered { agent, result, .. }: Answered) -> Result<()> {
        if self.detail == Detail::Cells {
            let text = result.text();
            let lines = text
                .lines()
                .take(RESULT_LINES)
                .map(|line| format!("  ← {}\n", dashr_sdk::text::clip(line, WIDTH)));
            let more = text.lines().count().saturating_sub(RESULT_LINES);
            let more = (more > 0).then(|| format!("  ← ({more} more lines)"));
            self.show(&agent.id, &lines.chain(more).collect::<String>());
        } else if result.is_error {
            let text = result.text();
            self.show(
                &agent.id,
                &format!(
                    "  ✗ {}",
                    headline(text.trim_end().lines().last().unwrap_or_default(), WIDTH)
                ),
            );
        }
        Ok(())
    }
}

/// What the model said that a call is for, or else the tool and its first argument.
fn describe(call: &ToolCall, arguments: &Value) -> String {
    let first =
        arguments.as_object().and_then(|arguments| arguments.values().find_map(Value::as_str));
    let plain = || format!("{} {}", call.name, first.unwrap_or_default());
    headline(&arguments["description"].as_str().map_or_else(plain, str::to_owned), WIDTH)
}

fn count(tokens: u64) -> String {
    match tokens {
        0..1_000 => tokens.to_string(),
        1_000..1_000_000 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.2}M", tokens as f64 / 1e6),
    }
}
