//! A step's model request, and the logging of all that goes into it.

use dashr_sdk::agents::events::{Step, Streamed};
use dashr_sdk::agents::records::{AssistantMessage, RequestHeader, UserMessage};
use dashr_sdk::llm::{Delta, Model, Preamble, Purpose, Reply, Request};
use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Entry;
use parking_lot::Mutex;

use crate::inbox::Item;
use crate::runner::Runner;
use crate::turn::Turn;

/// What has arrived of a reply, in case the turn is stopped before the rest does.
#[derive(Default)]
struct Partial {
    reasoning: String,
    text: String,
}

impl Turn {
    /// Gets a reply through the listeners of [`Step`], and logs it.
    pub async fn request(&self, step: u64) -> Result<Reply> {
        let Runner { ctx, agent, .. } = &*self.runner;
        let partial = Arc::new(Mutex::new(Partial::default()));
        let event =
            Step::new(agent.clone(), self.number, step, self.runner.model(), self.cancel.clone());
        let generate =
            Callback::with((self.runner.clone(), partial.clone()), |(runner, partial), step| {
                runner.generate(step, partial)
            });
        let reply = self.or_abandon(ctx.waterfall(event, generate)).await;
        let (record, message) = match &reply {
            Ok(reply) => (
                AssistantMessage::new()
                    .with_usage(reply.usage)
                    .with_cut(reply.is_cut)
                    .with_model(reply.model.clone()),
                Some(reply.message.clone()),
            ),
            Err(_) if self.cancel.is_cancelled() => {
                (AssistantMessage::new().with_interrupted(true), partial.lock().message())
            }
            Err(_) => return reply,
        };
        if let Some(message) = message {
            self.append(Entry::of(&record)?.showing(message)).await?;
        }
        reply
    }
}

impl Runner {
    /// Moves messages from the inbox to the surface, after the facts that they may rely on.
    pub async fn show(&self, input: Vec<Item>) -> Result<()> {
        if !input.is_empty() {
            self.state_facts().await?;
        }
        for Item { seq, message, .. } in input {
            let entry = Entry::of(&UserMessage::new())?.showing(message).with_sources(vec![seq]);
            self.agent.session.append(entry).await?;
        }
        Ok(())
    }

    /// The system prompt and tools. They are assembled once a turn, or again when a tool changes.
    pub async fn preamble(&self) -> Result<Arc<Preamble>> {
        let assembled = self.preamble.lock().clone();
        let assemble = || async {
            let system = self.services.prompt.system(&self.agent.scope).await?;
            let tools = self.services.tools.wire(&self.agent.scope).await?;
            Ok(Arc::new(Preamble::new().with_system(system).with_tools(tools)))
        };
        assembled.get_or_try_init(assemble).await.cloned()
    }

    pub fn forget_preamble(&self) {
        *self.preamble.lock() = Arc::default();
    }

    async fn generate(self: Arc<Self>, step: Step, partial: Arc<Mutex<Partial>>) -> Result<Reply> {
        let session = &self.agent.session;
        let preamble = self.preamble().await?;
        // A listener may have compacted them away since the step began.
        self.state_facts().await?;
        self.log_header(&step.model, &preamble).await?;
        session.flush().await?;
        let messages = session.surface().await?.into_iter().map(|node| node.message).collect();
        let on_delta =
            Callback::with((self.clone(), partial), |(runner, partial), delta| async move {
                partial.lock().add(&delta);
                runner.ctx.emit(Streamed::new(&runner.agent.id, delta)).await;
                Ok(())
            });
        let request = Request::new(step.agent, Purpose::Agent, step.model, preamble, messages);
        self.services.llm.generate(request.with_on_delta(on_delta), step.cancel).await
    }

    async fn state_facts(&self) -> Result<()> {
        for message in self.services.prompt.news(&self.agent).await? {
            self.agent.session.append(Entry::of(&UserMessage::new())?.showing(message)).await?;
        }
        Ok(())
    }

    async fn log_header(&self, model: &Model, preamble: &Arc<Preamble>) -> Result<()> {
        let current = Some((model.clone(), preamble.clone()));
        if *self.logged_header.lock() != current {
            let header =
                RequestHeader::new(model.id(), model.context_window, Preamble::clone(preamble));
            self.agent.session.log(&header.with_effort(model.effort.clone())).await?;
        }
        *self.logged_header.lock() = current;
        Ok(())
    }
}

impl Partial {
    fn add(&mut self, delta: &Delta) {
        match delta {
            Delta::Start => *self = Self::default(),
            Delta::Reasoning(more) => self.reasoning.push_str(more),
            Delta::Text(more) => self.text.push_str(more),
            _ => {}
        }
    }

    fn message(&self) -> Option<Arc<Message>> {
        let reasoning =
            (!self.reasoning.is_empty()).then(|| Block::Reasoning { text: self.reasoning.clone() });
        let text = (!self.text.is_empty()).then(|| Block::Text { text: self.text.clone() });
        let content: Vec<_> = reasoning.into_iter().chain(text).collect();
        (!content.is_empty()).then(|| Arc::new(Message::assistant(content)))
    }
}
