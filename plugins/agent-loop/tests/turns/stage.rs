//! The real loop, log, prompt and tools in one registry, with the test in the model's place.
//!
//! Each request waits until the test answers it, so the test decides every order of events.

use std::time::Duration;

use dashr_sdk::agents::{Agent, Agents, Delivery, Outcome, Start};
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::llm::{Choice, Llm, Model, Provider, Reply, Request};
use dashr_sdk::message::{Block, Message, Role, ToolCall, source};
use dashr_sdk::prelude::*;
use dashr_sdk::testkit::Bench;
use tokio::sync::{mpsc, oneshot};
use {dashr_agent_loop as _, dashr_llm as _, dashr_prompt as _};
use {dashr_session as _, dashr_tools as _};

/// Only a test that is failing waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

pub struct Stage {
    pub bench: Bench,
    pub agents: Handle<dyn Agents>,
    pub root: Agent,
    /// Stops the root agent.
    pub lifetime: Effect,
    requests: mpsc::UnboundedReceiver<Asked>,
    /// Those that came while the test waited for another agent's.
    passed_over: Vec<Asked>,
    _home: tempfile::TempDir,
}

/// A request that waits for its reply.
pub struct Asked {
    pub request: Request,
    reply: oneshot::Sender<Result<Reply>>,
}

struct Launcher(Paths);

struct Prompter(mpsc::UnboundedSender<Asked>);

impl Stage {
    /// An idle root agent, with these plugins beside the loop.
    pub async fn with(plugins: &[(&str, Value)]) -> Self {
        let (bench, home) = (Bench::new().await.unwrap(), tempfile::tempdir().unwrap());
        let (ctx, folder) = (bench.ctx(), home.path().to_str().unwrap());
        let launcher = Launcher(Paths::new(folder, folder, folder, "dashr"));
        ctx.provide::<dyn Host>(Arc::new(launcher)).await.unwrap();
        for plugin in ["session", "llm", "prompt", "tools", "commands", "agent-loop"] {
            bench.mount(plugin, json!({})).await.unwrap();
        }
        for (plugin, config) in plugins {
            bench.mount(plugin, config.clone()).await.unwrap();
        }
        let (asked, requests) = mpsc::unbounded_channel();
        let llm = bench.service::<dyn Llm>().await.unwrap();
        llm.register(&ctx, "test", Handle::new(Arc::new(Prompter(asked)))).await.unwrap();
        let agents = bench.service::<dyn Agents>().await.unwrap();
        let (ctx, lifetime) = ctx.child("root").await.unwrap();
        let root = agents.start(&ctx, Start::new()).await.unwrap();
        Self { bench, agents, root, lifetime, requests, passed_over: Vec::new(), _home: home }
    }

    /// Sends the root a message from the person, and returns its seq.
    pub async fn send(&self, text: &str, delivery: Delivery) -> u64 {
        self.agents.send(&self.root.id, Message::user(source::USER, text), delivery).await.unwrap()
    }

    /// Starts a turn, and returns its first request.
    pub async fn begin(&mut self, text: &str) -> Asked {
        self.send(text, Delivery::FollowUp).await;
        self.asked().await
    }

    /// The root's next request.
    pub async fn asked(&mut self) -> Asked {
        self.asked_where(|request| request.agent.parent.is_none()).await
    }

    /// The next request that fits.
    pub async fn asked_where(&mut self, fits: impl Fn(&Request) -> bool) -> Asked {
        loop {
            if let Some(at) = self.passed_over.iter().position(|it| fits(&it.request)) {
                return self.passed_over.remove(at);
            }
            self.passed_over.push(soon(self.requests.recv()).await.unwrap());
        }
    }

    /// Waits until the whole tree has nothing left to do.
    pub async fn settled(&self) -> Outcome {
        soon(self.agents.settled(&self.root.id, Cancel::new())).await.unwrap()
    }

    /// Fails if a request was never looked at, or a listener, a task or a disposer failed.
    pub async fn finish(mut self) {
        self.settled().await;
        assert!(self.passed_over.is_empty() && self.requests.try_recv().is_err());
        self.lifetime.dispose().await;
        self.bench.finish().await.unwrap();
    }
}

impl Asked {
    pub fn texts(&self) -> Vec<String> {
        self.request.messages.iter().map(|message| message.text()).collect()
    }

    /// The texts since the model's last reply.
    pub fn news(&self) -> Vec<String> {
        let last_reply = self.request.messages.iter().rposition(|it| it.role == Role::Assistant);
        self.texts().split_off(last_reply.map_or(0, |at| at + 1))
    }

    pub fn answer(self, reply: Result<Reply>) {
        assert!(self.reply.send(reply).is_ok(), "the request was given up");
    }

    pub fn say(self, text: &str) {
        self.answer(Ok(Reply::new(Message::assistant(vec![Block::Text { text: text.into() }]))));
    }

    /// Replies with calls, each of a tool with its arguments.
    pub fn call(self, calls: &[(&str, Value)]) {
        let step = self.request.messages.len();
        let block = |(place, (tool, arguments)): (usize, &(&str, Value))| {
            // A text stands for itself, so that it can be any broken JSON.
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
            Block::ToolCall(ToolCall::new(format!("call_{step}_{place}"), *tool, arguments))
        };
        let message = Message::assistant(calls.iter().enumerate().map(block).collect());
        self.answer(Ok(Reply::new(message)));
    }
}

pub async fn soon<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, event).await.unwrap()
}

/// Each text holds its part, and there are as many of both.
#[track_caller]
pub fn hold(texts: &[String], parts: &[&str]) {
    let fit = texts.iter().zip(parts).all(|(text, part)| text.contains(part));
    assert!(fit && texts.len() == parts.len(), "{texts:#?} should hold {parts:#?}");
}

#[async_trait]
impl Host for Launcher {
    async fn paths(&self) -> Result<Paths> {
        Ok(self.0.clone())
    }

    async fn key(&self, _: &str, _: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

#[async_trait]
impl Provider for Prompter {
    async fn default_model(&self) -> Result<Option<String>> {
        Ok(Some("model".into()))
    }

    async fn describe(&self, choice: Choice) -> Result<Model> {
        Ok(Model::new("test", choice.name, 100_000, 1_000))
    }

    async fn generate(&self, request: Request) -> Result<Reply> {
        let (reply, replied) = oneshot::channel();
        self.0.send(Asked { request, reply }).map_err(|_| Error::cancelled())?;
        replied.await.map_err(|_| Error::cancelled())?
    }
}
