//! One session: its launch, its root agent, and the messages that are sent to it.

use std::sync::OnceLock;

use dashr_conventions::trust;
use dashr_distro::Plan;
use dashr_sdk::agents::events::{Started, TurnEnded, TurnStarted};
use dashr_sdk::agents::{Agent, Agents, Outcome, Start, Status};
use dashr_sdk::images::Images;
use dashr_sdk::kernels::identifier;
use dashr_sdk::llm::Usage;
use dashr_sdk::message::{Block, Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, NewSession};
use dashr_sdk::user::{Notice, Submitting};
use dashr_sdk::{Latch, Mount};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell, RwLock, watch};

use crate::board::Board;
use crate::protocol::{Input, Sent};
use crate::questions::Questions;
use crate::relay::{self, Relay};
use crate::settings::Settings;
use crate::socket::{self, Listener};
use crate::{Launch, Options, setup, stored};

pub struct Host {
    pub(crate) launch: Launch,
    pub(crate) board: Arc<Board>,
    pub(crate) questions: Arc<Questions>,
    pub(crate) now: Mutex<Now>,
    /// Held for writing while a command has the root agent stopped. Messages wait meanwhile.
    pub(crate) rearranging: RwLock<()>,
    /// How the root's latest turn ended, if badly, until there is another request.
    pub(crate) failure: watch::Sender<Option<Outcome>>,
    /// Set once the root has been given work in this launch.
    pub(crate) has_worked: Latch,
    pub(crate) state_wanted: Notify,
    /// What the root spent in earlier launches.
    pub(crate) earlier: OnceCell<Usage>,
    /// Ends the requests that are running when the session closes.
    pub(crate) closing: Cancel,
    /// Each client in another process holds a receiver of this.
    pub(crate) connections: watch::Sender<()>,
    relay: OnceLock<Relay>,
}

/// What changes in the course of a session.
pub(crate) struct Now {
    pub options: Options,
    /// The stored session that the root goes on with, if it is not new.
    pub resumed: Option<Header>,
    pub plan: Option<Plan>,
    pub root: Option<Agent>,
    /// What a later launch should keep, and what the log says of that so far.
    pub settings: Settings,
    pub logged_settings: Settings,
    /// How the task ended, if closing the session cut it short.
    pub cut_short: Option<Outcome>,
    pub is_closing: bool,
    pub listener: Option<Listener>,
}

impl Host {
    /// A session that has yet to [`start`](Self::start). A client that connects now misses nothing.
    pub async fn new(mut options: Options) -> Result<Arc<Self>> {
        let asked_in = options.paths.workspace.clone();
        let (resumed, logged_settings) = stored::adopt(&mut options).await?.unzip();
        options.choice.fix_trust(&options.paths);
        if let Some(Header { id, .. }) = &resumed
            && socket::connect(&options.paths.home, id).await.is_ok_and(|live| live.is_some())
        {
            return Err(Code::Failed.error(format!(
                "the session {id} is in use; reach it with `dashr attach` or `send`, or end it with `dashr stop`"
            )));
        }
        let (board, logged_settings) =
            (Arc::<Board>::default(), logged_settings.unwrap_or_default());
        let questions = Questions { board: board.clone(), is_attended: options.is_attended };
        let questions = Arc::new(questions);
        let launch = Launch::new(options.paths.clone(), questions.clone()).await?;
        board.listen(&launch.ctx).await?;
        if launch.paths.workspace != asked_in {
            let text = format!("The session goes on in its own folder, {}", launch.paths.workspace);
            launch.ctx.emit(Notice::new(text)).await;
        }
        let now = Now {
            options,
            resumed,
            plan: None,
            root: None,
            settings: logged_settings.clone(),
            logged_settings,
            cut_short: None,
            is_closing: false,
            listener: None,
        };
        Ok(Arc::new(Self {
            launch,
            board,
            questions,
            now: Mutex::new(now),
            rearranging: RwLock::default(),
            failure: watch::Sender::default(),
            has_worked: Latch::new(),
            state_wanted: Notify::new(),
            earlier: OnceCell::new(),
            closing: Cancel::new(),
            connections: watch::Sender::default(),
            relay: OnceLock::new(),
        }))
    }

    /// Mounts the preset, and starts the root agent. Whatever comes of it, the caller must
    /// [`close`](Self::close) the session in the end.
    pub async fn start(self: &Arc<Self>) -> Result<()> {
        let (ctx, options) = (&self.launch.ctx, self.options());
        ctx.on(self.clone(), Self::started).await?;
        ctx.on(self.clone(), Self::turn_started).await?;
        ctx.ordered(i32::MIN).on(self.clone(), Self::turn_ended).await?;
        self.keep_state_fresh().await?;

        let plan = self.launch.mount(&options.choice).await?;
        let survey = setup::survey(&options.paths);
        let untrusted = setup::untrusted(&survey, &options.choice.trust(&options.paths));
        let untrusted = untrusted.map(|text| format!("{text}. {}.", trust::REMEDY));
        for warning in
            plan.warnings().iter().chain(&untrusted).chain(&setup::unused(&survey, &plan))
        {
            ctx.emit(Notice::warning(warning)).await;
        }
        let servers =
            options.mcp_servers.iter().map(|(name, config)| self.add_server(name, config));
        futures::future::join_all(servers).await;
        if let Some(schema) = &options.output_schema {
            self.add_row("output-schema", dashr_distro::OUTPUT_SCHEMA, json!({ "schema": schema }))
                .await?;
        }
        let offer = match options.is_relayed {
            true => Some(relay::prepare(&self.launch, &plan, &options.bindings).await?),
            false => None,
        };
        self.start_root(plan).await?;
        if let Some(name) = &options.name {
            self.rename(name).await?;
        }
        for binding in &options.bindings {
            binding.give(ctx, &self.root()?).await?;
        }
        if let Some(offer) = offer {
            let relay = Relay::attach(&self.launch, self.root()?, offer).await?;
            self.relay.get_or_init(|| relay);
        }
        Ok(())
    }

    /// Starts the root agent under a plan that is mounted, and opens its socket.
    pub(crate) async fn start_root(self: &Arc<Self>, plan: Plan) -> Result<()> {
        let (resumed, chosen) = {
            let now = self.now.lock();
            (now.resumed.clone(), now.options.model.clone())
        };
        let start = Start::new()
            .with_resume(resumed.map(|header| header.id))
            .with_session(NewSession::new().with_preset(plan.record()))
            .with_model(chosen.as_ref().map(|model| model.id.clone()));
        let root = self.launch.start_agent(start).await?;
        let header = root.session.header().await?;
        {
            let now = &mut *self.now.lock();
            now.settings.note_launch(&header, &plan, &now.options);
            (now.plan, now.root) = (Some(plan), Some(root));
        }
        if let Some(chosen) = chosen {
            self.use_model(chosen).await?;
        }
        self.listen();
        self.state_wanted.notify_one();
        Ok(())
    }

    pub(crate) fn options(&self) -> Options {
        self.now.lock().options.clone()
    }

    pub(crate) fn root(&self) -> Result<Agent> {
        let starting = || Code::Unavailable.error("the session has not started yet");
        self.now.lock().root.clone().ok_or_else(starting)
    }

    pub(crate) fn relay(&self) -> Result<&Relay> {
        self.relay.get().ok_or_else(|| Code::Unavailable.error("this session has its own model"))
    }

    pub(crate) async fn agents(&self) -> Result<Handle<dyn Agents>> {
        self.launch.service().await
    }

    /// Whether any agent of the tree is in a turn, or owes one.
    pub(crate) async fn is_busy(&self) -> bool {
        let state = async { self.agents().await?.state(&self.root()?.id).await };
        state.await.is_ok_and(|state| state.is_busy)
    }

    /// Runs a slash command, or else sends the text as a message.
    pub(crate) async fn send(self: &Arc<Self>, input: Input, cancel: Cancel) -> Result<Sent> {
        if let Some(commanded) = self.command(&input, cancel.clone()).await? {
            return Ok(Sent::Command(Box::new(commanded)));
        }
        let _steady = self.rearranging.read().await;
        let (agents, root) = (self.agents().await?, self.root()?);
        let to = agents.state(input.agent.as_ref().unwrap_or(&root.id)).await?;
        let submitting = Submitting::new(to.agent.clone(), &input.text).with_cancel(cancel);
        self.launch.ctx.within(&to.agent.scope).parallel(submitting).await?;
        let mut message = Message::user(source::USER, input.text);
        if !input.images.is_empty() && !to.model.vision {
            let text = format!("{} cannot see pictures, and is only told of them", to.model.id());
            self.launch.ctx.emit(Notice::warning(text)).await;
        }
        for file in input.images {
            let images = self.launch.service::<dyn Images>().await?;
            message.content.push(Block::Image(images.keep(&to.agent, file).await?));
        }
        if to.agent.id == root.id {
            self.failure.send_replace(None);
        }
        let seq = agents.send(&to.agent.id, message, input.delivery).await?;
        self.has_worked.set();
        Ok(Sent::Queued(seq))
    }

    /// A server that cannot start costs only its tools.
    async fn add_server(&self, name: &str, config: &Value) {
        let added = self.add_row(&identifier(name), dashr_distro::MCP_SERVER, config.clone()).await;
        if let Err(error) = added {
            let text = format!("the MCP server {name} is left out: {error}");
            self.launch.ctx.emit(Notice::warning(text)).await;
        }
    }

    /// Mounts a row that is no part of the preset, so that no log records it.
    async fn add_row(&self, id: &str, plugin: &str, config: Value) -> Result<()> {
        let mount = Mount::new(id, dashr_distro::bundled_plugin(plugin)?).with_config(config);
        self.launch.ctx.mount(mount).await?.rest().await.map(drop)
    }

    async fn started(self: Arc<Self>, Started { agent, ctx, .. }: Started) -> Result<()> {
        if agent.parent.is_none() {
            ctx.defer("ending", self.log_ending(agent)).await?;
        }
        Ok(())
    }

    async fn turn_started(self: Arc<Self>, TurnStarted { agent, .. }: TurnStarted) -> Result<()> {
        if agent.parent.is_some() {
            return Ok(());
        }
        self.has_worked.set();
        self.log_settings().await
    }

    async fn turn_ended(self: Arc<Self>, ended: TurnEnded) -> Result<()> {
        if ended.agent.parent.is_none() {
            let failure = Some(ended.outcome).filter(|it| it.status != Status::Completed);
            self.failure.send_replace(failure);
        }
        Ok(())
    }
}
