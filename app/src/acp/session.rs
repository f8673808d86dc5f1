//! One session that an editor has open. After a fork or a rewind another session of the store goes
//! on behind it, and the editor's id stays.

use std::collections::{BTreeMap, HashMap};

use agent_client_protocol::v1::schema::{
    ClientCapabilities, ContentBlock, PromptResponse, SessionConfigOption, SessionModeState,
    SessionNotification, SessionUpdate, StopReason,
};
use dashr_host::protocol::{Cause, Ending, Input, Request, Sent, Since, Status as Live, Update};
use dashr_host::{Client, Host, Options, Resume, Updates, stored};
use dashr_sdk::agents::{Outcome, Status};
use dashr_sdk::llm::{Advice, Problem};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;
use dashr_transcript::export::fence;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::prompt::Prompt;
use super::updates::Translator;
use super::{Editor, options, sequels};

pub struct Session {
    /// The id that the editor knows.
    pub id: String,
    pub outbox: Outbox,
    link: Mutex<Link>,
    /// Stops the prompts that are being answered now.
    cancel: Mutex<Cancel>,
}

/// The way to the editor.
pub struct Outbox {
    pub editor: Editor,
    pub capabilities: ClientCapabilities,
    /// A permit for each update that may yet be queued.
    pub room: Arc<Semaphore>,
}

/// The session of the store that runs now.
#[derive(Clone)]
struct Link {
    host: Arc<Host>,
    client: Client,
    translator: Arc<Mutex<Translator>>,
}

impl Session {
    pub async fn open(mut options: Options, outbox: Outbox) -> Result<Arc<Self>> {
        let sequel = match &options.resume {
            Some(Resume::Id(id)) => {
                sequels::get(&options.paths.home, id).map(|it| (id.clone(), it))
            }
            _ => None,
        };
        let mut known_as = None;
        if let Some((id, sequel)) = sequel {
            let find = async |sessions: Handle<dyn Sessions>| sessions.find(&sequel).await;
            // If it has been removed, the session that it came from is all there is.
            if stored::with_sessions(&options.paths, None, find).await.is_ok() {
                (known_as, options.resume) = (Some(id), Some(Resume::Id(sequel)));
            }
        }
        let (link, updates) = Link::open(options, &outbox.capabilities).await?;
        let id = known_as.unwrap_or_else(|| link.translator.lock().root.clone());
        let session = Self { id, outbox, link: Mutex::new(link.clone()), cancel: Mutex::default() };
        let session = Arc::new(session);
        tokio::spawn(session.clone().forward(link, updates));
        Ok(session)
    }

    /// Starts to send what happens from this launch on.
    pub fn follow(&self) {
        self.link().client.watch(Since::Launch);
    }

    /// Sends all that has been said and done, and then what happens.
    pub async fn replay(&self) -> Result<()> {
        let Link { client, translator, .. } = self.link();
        translator.lock().is_replaying = true;
        let root = translator.lock().root.clone();
        client.watch(Since::Seqs(BTreeMap::from([(root, 0)])));
        client.ask::<Live>(Request::Status).await.map(drop)
    }

    pub fn options(&self) -> (Vec<SessionConfigOption>, Option<SessionModeState>) {
        let Link { translator, .. } = self.link();
        let Translator { state, models, .. } = &*translator.lock();
        (options::config(state, models), options::modes(state))
    }

    pub async fn set(&self, option: &str, value: &str) -> Result<()> {
        let Link { client, translator, .. } = self.link();
        let command = options::command(&translator.lock().state, option, value)?;
        client.ask::<Sent>(Request::Send(Input::new(command))).await?;
        let state = client.ask(Request::State).await?;
        let updates = translator.lock().hear(Update::State(state));
        self.send_all(updates).await;
        Ok(())
    }

    pub fn cancellation(&self) -> Cancel {
        self.cancel.lock().clone()
    }

    pub fn cancel(&self) {
        std::mem::take(&mut *self.cancel.lock()).cancel();
        self.link().client.tell(Request::Interrupt { agent: None });
    }

    pub async fn close(&self) {
        self.cancellation().cancel();
        self.link().host.close(Cause::Done).await;
    }

    /// Answers a prompt. That lasts until the agent and all below it have nothing left to do.
    pub async fn prompt(
        self: &Arc<Self>,
        blocks: Vec<ContentBlock>,
        cancel: Cancel,
    ) -> Result<PromptResponse> {
        let (Link { client, translator, .. }, prompt) = (self.link(), Prompt::of(blocks)?);
        let outcome = self.converse(prompt.input.clone(), &cancel).await;
        let reason = match outcome {
            _ if cancel.is_cancelled() => {
                // If the session is being closed, its agent has stopped already.
                drop(client.ask::<()>(Request::Interrupt { agent: None }).await);
                StopReason::Cancelled
            }
            outcome => self.stop_reason(outcome?).await?,
        };
        let (last, usage) = translator.lock().end_prompt();
        self.send_all(last).await;
        Ok(PromptResponse::new(reason).usage(usage))
    }

    pub async fn send(&self, update: SessionUpdate) {
        self.outbox.room.acquire().await.into_iter().for_each(|permit| permit.forget());
        // This fails only when the editor has gone, and then the server ends.
        drop(
            self.outbox.editor.send_notification(SessionNotification::new(self.id.clone(), update)),
        );
    }

    async fn converse(self: &Arc<Self>, input: Input, cancel: &Cancel) -> Result<Outcome> {
        let Link { client, translator, .. } = self.link();
        if let Sent::Command(done) = client.ask_until(Request::Send(input), cancel.clone()).await? {
            if let Some(next) = done.next {
                self.move_to(next).await?;
            }
            if !done.text.trim().is_empty() {
                let said = translator.lock().say(fence(&done.language, &done.text));
                self.send(said).await;
            }
            if !done.is_busy {
                return Ok(Outcome::new(Status::Completed));
            }
        }
        Ok(client.ask_until::<Ending>(Request::Settled, cancel.clone()).await?.outcome)
    }

    async fn stop_reason(&self, Outcome { status, error, .. }: Outcome) -> Result<StopReason> {
        let Some(error) = error else {
            let is_interrupted = status == Status::Interrupted;
            return Ok(if is_interrupted { StopReason::Cancelled } else { StopReason::EndTurn });
        };
        let limit = error.data.as_ref().and_then(|data| data["limit"].as_str());
        let reason = match (limit, Advice::of(&error).map(|advice| advice.problem)) {
            (Some("tokens" | "output"), _) => StopReason::MaxTokens,
            (_, Some(Problem::Declined)) => StopReason::Refusal,
            _ if status == Status::Limit => StopReason::MaxTurnRequests,
            _ => return Err(error),
        };
        let explained = self.link().translator.lock().aside(&error.message, true);
        self.send(explained).await;
        Ok(reason)
    }

    async fn move_to(self: &Arc<Self>, options: Options) -> Result<()> {
        let home = options.paths.home.clone();
        let (link, updates) = Link::open(options, &self.outbox.capabilities).await?;
        let root = link.translator.lock().root.clone();
        link.client.watch(Since::Now);
        let old = std::mem::replace(&mut *self.link.lock(), link.clone());
        tokio::spawn(self.clone().forward(link, updates));
        old.host.close(Cause::Done).await;
        sequels::set(&home, &self.id, &root)
    }

    async fn forward(self: Arc<Self>, link: Link, mut updates: Updates) {
        let mut asked = HashMap::new();
        while let Some(update) = updates.next().await {
            match update {
                Update::Asked { id, question } => {
                    let (session, client, resolved) =
                        (self.clone(), link.client.clone(), Cancel::new());
                    asked.insert(id, resolved.guard());
                    tokio::spawn(async move {
                        let answer = session.ask(question, resolved).await;
                        client.tell(Request::Answer { question: id, answer });
                    });
                }
                Update::Resolved { id } => drop(asked.remove(&id)),
                // Requests that are under way still get their replies.
                Update::Closed(_) => return updates.ignore(),
                update => {
                    let translated = link.translator.lock().hear(update);
                    self.send_all(translated).await;
                }
            }
        }
    }

    async fn send_all(&self, updates: Vec<SessionUpdate>) {
        for update in updates {
            self.send(update).await;
        }
    }

    fn link(&self) -> Link {
        self.link.lock().clone()
    }
}

impl Link {
    async fn open(options: Options, capabilities: &ClientCapabilities) -> Result<(Self, Updates)> {
        let host = Host::new(options).await?;
        let (asker, replies) = host.connect();
        replies.ignore();
        let started = async {
            host.start().await?;
            let (status, state) =
                (asker.ask(Request::Status).await?, asker.ask(Request::State).await?);
            let models = asker.ask(Request::Models).await.unwrap_or_default();
            Ok(Translator::new(status, state, models, capabilities))
        };
        match started.await {
            Ok(translator) => {
                let (client, updates) = host.connect();
                Ok((Self { host, client, translator: Arc::new(Mutex::new(translator)) }, updates))
            }
            Err(error) => {
                host.close(Cause::Stopped).await;
                Err(error)
            }
        }
    }
}
