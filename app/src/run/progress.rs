//! Progress on stderr: who is running, on what, and the tokens so far.

use std::collections::BTreeMap;

use dashr_host::protocol::{Ending, Member, Update, total};
use dashr_sdk::agents::records::TurnEnd;
use dashr_sdk::agents::{Outcome, Status};
use dashr_sdk::llm::Usage;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Logged;
use dashr_sdk::text::{clip, headline};
use dashr_transcript::{CallOutcome, Item, Reader, rounded};

use super::Style;
use crate::diagnostics;

const WIDTH: usize = 100;
/// How much of a result [`Style::Cells`] shows.
const RESULT_LINES: usize = 12;

pub struct Progress {
    style: Style,
    root: String,
    agents: BTreeMap<String, Tracked>,
}

#[derive(Default)]
struct Tracked {
    /// What its lines start with: its depth as an indent, then its name.
    prefix: String,
    usage: Usage,
    reader: Reader,
}

impl Progress {
    pub fn new(style: Style) -> Self {
        Self { style, root: String::new(), agents: BTreeMap::new() }
    }

    pub fn hear(&mut self, update: &Update) {
        match update {
            Update::Agent(member) => self.member(member),
            Update::Logged { agent, event } if self.is_shown() => self.logged(agent, event),
            _ => {}
        }
    }

    pub fn ending(&self, outcome: Outcome, value: Option<Value>) -> Ending {
        let spenders = self.agents.iter().filter(|(_, agent)| agent.usage != Usage::new());
        let agents = spenders.map(|(id, agent)| (id.clone(), agent.usage)).collect();
        Ending { session: self.root.clone(), outcome, value, agents }
    }

    /// The last line: what the run cost, and how to go on with it.
    pub fn conclude(&self, ending: &Ending) {
        if self.style != Style::Steps || ending.session.is_empty() {
            return;
        }
        let (usage, agents) = (ending.usage(), self.agents.len());
        let word =
            if ending.outcome.status == Status::Interrupted { "interrupted · " } else { "" };
        let team = if agents > 1 { format!("{agents} agents · ") } else { String::new() };
        diagnostics::line(format_args!(
            "{word}{team}{} tokens in ({} cached), {} out{} · resume with --resume {}",
            rounded(usage.prompt()),
            rounded(usage.cache_read),
            rounded(usage.output),
            usage.cost.map(|cost| format!(" · {cost}")).unwrap_or_default(),
            ending.session,
        ));
    }

    fn is_shown(&self) -> bool {
        matches!(self.style, Style::Steps | Style::Cells)
    }

    fn member(&mut self, Member { id, parent, depth, label, usage }: &Member) {
        let is_new = !self.agents.contains_key(id);
        let agent = self.agents.entry(id.clone()).or_default();
        agent.usage = *usage;
        match id.split_once('.').filter(|_| parent.is_some()) {
            Some((_, path)) if is_new => {
                let name = format!("{path} {}", headline(label, 24));
                agent.prefix = format!("{}[{}] ", "  ".repeat(*depth as usize), name.trim_end());
                self.show(id, "started");
            }
            Some(_) => {}
            None => self.root.clone_from(id),
        }
    }

    fn logged(&mut self, id: &str, event: &Logged) {
        let Some(agent) = self.agents.get_mut(id) else { return };
        let (usage, items) = (agent.usage, agent.reader.read(event));
        // A reply with no calls is an answer, which is shown when it is final.
        let has_calls = event.entry.message.as_ref().is_some_and(|it| it.calls().next().is_some());
        for item in items {
            match item {
                Item::Answer(remark) if has_calls => self.show(id, &headline(&remark, 3 * WIDTH)),
                Item::Call(call) => {
                    let tokens = rounded(total(self.agents.values().map(|it| &it.usage)).total());
                    let title = clip(&call.title(), WIDTH);
                    self.show(id, &format!("● {title} · {tokens} tokens so far"));
                    let code =
                        call.code().filter(|_| self.style == Style::Cells).unwrap_or_default();
                    self.show(
                        id,
                        &code.lines().map(|it| format!("  │ {it}\n")).collect::<String>(),
                    );
                }
                Item::Result(outcome) => self.result(id, &outcome),
                _ => {}
            }
        }
        if let Some(TurnEnd { outcome, .. }) = event.entry.record().filter(|_| id != self.root) {
            let status = json!(outcome.status);
            let gist = headline(&outcome.error.map_or(outcome.text, |it| it.message), WIDTH / 2);
            let cost = usage.cost.map(|cost| format!(", {cost}")).unwrap_or_default();
            let (status, tokens) = (status.as_str().unwrap_or_default(), rounded(usage.total()));
            self.show(id, &format!("{status}: {gist} ({tokens} tokens{cost})"));
        }
    }

    fn result(&self, id: &str, CallOutcome { text, is_error, .. }: &CallOutcome) {
        if self.style == Style::Cells {
            let lines =
                text.lines().take(RESULT_LINES).map(|it| format!("  ← {}\n", clip(it, WIDTH)));
            let more = text.lines().count().saturating_sub(RESULT_LINES);
            let more = (more > 0).then(|| format!("  ← ({more} more lines)"));
            self.show(id, &lines.chain(more).collect::<String>());
        } else if *is_error {
            let last = text.trim_end().lines().last().unwrap_or_default();
            self.show(id, &format!("  ✗ {}", headline(last, WIDTH)));
        }
    }

    fn show(&self, id: &str, text: &str) {
        let Some(Tracked { prefix, .. }) = self.agents.get(id).filter(|_| self.is_shown()) else {
            return;
        };
        text.lines().for_each(|line| diagnostics::line(format_args!("{prefix}{line}")));
    }
}
