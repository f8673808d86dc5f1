//! A model whose replies are read from a file, for the demo, smoke scenarios and replay.

mod format;

use std::collections::{HashMap, HashSet};

use dashr_sdk::host::Host;
use dashr_sdk::llm::{Choice, Delta, Model, Provider, Purpose, Reply, Request, Usage};
use dashr_sdk::message::{Block, Message, Role};
use dashr_sdk::prelude::*;
use dashr_sdk::text;
use parking_lot::Mutex;

use self::format::{Line, Script, Texts};

pub const NAME: &str = "script";
const WINDOW: u64 = 200_000;

pub struct Scripted {
    host: Handle<dyn Host>,
    plays: Mutex<HashMap<String, Arc<Play>>>,
}

/// A script, and how far it has got.
struct Play {
    script: Script,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// For each agent: the child's script that it follows, if any, and its steps so far.
    agents: HashMap<String, (Option<usize>, usize)>,
    /// The entries that have been used, by section.
    claimed: HashSet<(&'static str, usize)>,
}

#[async_trait]
impl Provider for Scripted {
    async fn default_model(&self) -> Result<Option<String>> {
        Ok(None)
    }

    async fn describe(&self, choice: Choice) -> Result<Model> {
        self.play(&choice.name).await?;
        let window = choice.context_window.unwrap_or(WINDOW);
        let output = choice.max_output_tokens.unwrap_or(window.div_ceil(8));
        Ok(Model::new(NAME, choice.name, window, output).with_vision(choice.vision == Some(true)))
    }

    async fn generate(&self, request: Request) -> Result<Reply> {
        let name = &request.model.name;
        let play = self.play(name).await?;
        let failed = |why: String| Code::Failed.error(format!("the script {name} {why}"));
        let messages = &request.messages;
        let last_reply = messages.iter().rposition(|message| message.role == Role::Assistant);
        let news = transcript(&messages[last_reply.map_or(0, |place| place + 1)..]);
        let line = play.next(&request, &news).map_err(failed)?;

        let tools = serde_json::to_string(&request.preamble.tools)?;
        let whole = [request.preamble.system.clone(), tools, transcript(messages)].join("\n");
        if let Some(missing) = first_missing(&line.expect, &news) {
            let news = text::inert(&text::clip(&news, 2000));
            return Err(failed(format!("expected {missing:?}, but the model was sent:\n{news}")));
        }
        if let Some(missing) = first_missing(&line.expect_in_request, &whole) {
            return Err(failed(format!("expected {missing:?} somewhere in the request")));
        }
        if let Some(error) = &line.error {
            return Err(error.clone());
        }
        let message = Arc::new(Message::assistant(line.blocks()));
        if let Some(on_delta) = &request.on_delta {
            for delta in message.content.iter().filter_map(delta_of) {
                on_delta.call(delta).await?;
            }
        }
        let tokens = |text: &str| text.chars().count().div_ceil(4) as u64;
        let output = tokens(&transcript(std::slice::from_ref(&message)));
        let usage = Usage::new().with_input(tokens(&whole)).with_output(output);
        Ok(Reply::new(message).with_usage(usage).with_is_cut(line.cut))
    }
}

impl Scripted {
    pub fn new(host: Handle<dyn Host>) -> Self {
        Self { host, plays: Mutex::default() }
    }

    async fn play(&self, name: &str) -> Result<Arc<Play>> {
        if let Some(play) = self.plays.lock().get(name) {
            return Ok(play.clone());
        }
        let path = self.host.paths().await?.workspace.join(name);
        let bytes = tokio::fs::read(&path).await.map_err(|error| error.to_string());
        let source = bytes.and_then(|bytes| text::decode(&bytes).map_err(|why| why.to_string()));
        let script = source.and_then(|source| Script::parse(&source));
        let script = script
            .map_err(|why| Code::Config.error(format!("cannot use the script {path}: {why}")))?;
        let play = Arc::new(Play { script, progress: Mutex::default() });
        Ok(self.plays.lock().entry(name.to_owned()).or_insert(play).clone())
    }
}

impl Play {
    fn next(&self, request: &Request, news: &str) -> Result<&Line, String> {
        let (section, lines) = match &request.purpose {
            Purpose::Agent => return self.step(request, news),
            Purpose::Compaction => ("compaction", &self.script.compaction),
            Purpose::Refine => ("refine", &self.script.refine),
            _ => ("query", &self.script.query),
        };
        let last = request.messages.last().map(|message| message.text()).unwrap_or_default();
        let conditions = lines.iter().map(|line| &*line.when);
        Ok(&lines[self.progress.lock().claim(section, conditions, &last)?])
    }

    fn step(&self, request: &Request, news: &str) -> Result<&Line, String> {
        let (agent, script) = (&request.agent, &self.script);
        let mut progress = self.progress.lock();
        let (child, steps) = match progress.agents.get(&agent.id) {
            Some(known) => *known,
            None if agent.parent.is_none() => (None, 0),
            None => {
                let conditions = script.agents.iter().map(|child| &*child.when);
                (Some(progress.claim("agents", conditions, news)?), 0)
            }
        };
        progress.agents.insert(agent.id.clone(), (child, steps + 1));
        let replies = child.map_or(&script.replies, |child| &script.agents[child].replies);
        replies.get(steps).ok_or_else(|| {
            let whose =
                child.map_or("the root".into(), |it| format!("entry {} of `agents`", it + 1));
            format!("has no reply {} for {whose}, which was sent: {}", steps + 1, excerpt(news))
        })
    }
}

impl Progress {
    /// The first unused entry that matches, or else the last that does.
    fn claim<'a>(
        &mut self,
        section: &'static str,
        conditions: impl Iterator<Item = &'a str>,
        text: &str,
    ) -> Result<usize, String> {
        let mut found = None;
        for (place, _) in conditions.enumerate().filter(|(_, when)| text.contains(when)) {
            found = Some(place);
            if self.claimed.insert((section, place)) {
                break;
            }
        }
        found.ok_or_else(|| format!("has no entry of `{section}` that matches: {}", excerpt(text)))
    }
}

fn transcript(messages: &[Arc<Message>]) -> String {
    let blocks = messages.iter().flat_map(|message| &message.content);
    let texts = blocks.filter_map(|block| match block {
        Block::Text { text } | Block::Reasoning { text } => Some(text.as_str()),
        Block::ToolCall(call) => Some(&call.arguments),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn first_missing<'a>(expected: &'a Texts, text: &str) -> Option<&'a String> {
    expected.0.iter().find(|wanted| !text.contains(*wanted))
}

fn excerpt(said: &str) -> String {
    text::inert(&text::headline(said, 400))
}

fn delta_of(block: &Block) -> Option<Delta> {
    match block {
        Block::Text { text } => Some(Delta::Text(text.clone())),
        Block::Reasoning { text } => Some(Delta::Reasoning(text.clone())),
        Block::ToolCall(call) => Some(Delta::Arguments(call.arguments.clone())),
        _ => None,
    }
}
