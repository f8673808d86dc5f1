//! Carries out the person's orders through the services of the session in front.

mod commands;
mod listen;
mod rewind;
mod welcome;

use std::panic::AssertUnwindSafe;

use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::commands::{Commands, Invocation};
use dashr_sdk::host::Paths;
use dashr_sdk::llm::Model;
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;
use dashr_sdk::user::Notice;
use futures::FutureExt;
use tokio::sync::{Notify, mpsc};

use super::news::{News, Order, Ui};
use crate::flags::Flags;
use crate::launch;
use dashr_host::{Launch, Mounted};

/// What follows once the UI has closed.
pub enum Ending {
    Quit,
    Demo,
}

pub struct Driver {
    paths: Paths,
    ui: Ui,
    /// The command line, less what applied to the first session alone.
    flags: Flags,
    front: Front,
    /// What `/model` chose.
    model: Option<Model>,
    launches: Launches,
}

/// The session in front.
struct Front {
    launch: Arc<Launch>,
    mounted: Mounted,
    agent: Agent,
    /// Has the view's facts gathered again.
    refresh: Arc<Notify>,
    /// Whether its preset came from its own record, and not from a file.
    has_recorded_preset: bool,
}

/// Every launch that has not been closed, so that quitting at any moment closes them all.
#[derive(Clone, Default)]
struct Launches(Arc<parking_lot::Mutex<Vec<Arc<Launch>>>>);

impl Driver {
    /// Serves until `quit` fires or the first session cannot start, and then closes everything.
    pub async fn run(
        paths: Paths,
        flags: Flags,
        ui: Ui,
        orders: mpsc::Receiver<Order>,
        quit: Cancel,
    ) -> Result<Ending> {
        let launches = Launches::default();
        let serving =
            AssertUnwindSafe(Self::serve(paths, flags, &ui, orders, &launches)).catch_unwind();
        let ending = match quit.run(serving).await {
            Ok(Ok(ending)) => ending,
            Ok(Err(_)) => {
                Err(Code::Panic.error("dashr has a bug; please report it with DASHR_LOG=error"))
            }
            Err(_) => Ok(Ending::Quit),
        };
        ui.tell(News::Closed).await;
        launches.close_all_but(None).await;
        ending
    }

    async fn serve(
        paths: Paths,
        mut flags: Flags,
        ui: &Ui,
        mut orders: mpsc::Receiver<Order>,
        launches: &Launches,
    ) -> Result<Ending> {
        let front = loop {
            match Front::open(&paths, &flags, ui, launches).await {
                Ok(front) => break front,
                Err(error) => {
                    launches.close_all_but(None).await;
                    if let Some(ending) = welcome::mend(error, &paths, &mut flags, ui).await? {
                        return Ok(ending);
                    }
                }
            }
        };
        let flags = Flags { resume: None, continue_last: false, context: Vec::new(), ..flags };
        let mut driver =
            Self { paths, ui: ui.clone(), flags, front, model: None, launches: launches.clone() };
        while let Some(order) = orders.recv().await {
            if let Err(error) = driver.obey(order).await {
                ui.tell(News::Notice(Notice::warning(error.message))).await;
            }
        }
        Ok(Ending::Quit)
    }

    async fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Send(text, delivery) => {
                let message = Message::user(source::USER, text);
                self.agents().await?.send(&self.front.agent.id, message, delivery).await?;
            }
            // The inbox is kept, as a child's report may be in it.
            Order::Interrupt => self.agents().await?.interrupt(&self.front.agent.id, true).await?,
            Order::Command { name, arguments, .. } if commands::is_own(&name) => {
                let outcome = self.own_command(&name, &arguments).await;
                self.front.refresh.notify_one();
                self.ui.tell(News::Done(outcome)).await;
            }
            Order::Command { name, arguments, cancel } => {
                let Front { launch, agent, refresh, .. } = &self.front;
                let invocation =
                    Invocation::new(agent.clone()).with_arguments(arguments).with_cancel(cancel);
                let (running, ui, refresh) = (launch.clone(), self.ui.clone(), refresh.clone());
                // It may take long, and the person can still steer meanwhile.
                let task = async move {
                    let outcome = plugin_command(&running, &name, invocation).await;
                    refresh.notify_one();
                    ui.tell(News::Done(outcome)).await;
                    Ok(())
                };
                launch.ctx.spawn("slash command", task).await?;
            }
        }
        Ok(())
    }

    async fn agents(&self) -> Result<Handle<dyn Agents>> {
        self.front.launch.service().await
    }

    /// Puts another session in front. If it cannot start, this one stays.
    async fn switch(&mut self, flags: &Flags) -> Result<()> {
        let opened = Front::open(&self.paths, flags, &self.ui, &self.launches).await;
        let outcome = opened.map(|front| self.front = front);
        self.launches.close_all_but(Some(&self.front.launch)).await;
        outcome
    }

    /// Starts the agent in front again, after it was stopped. A session with no events is gone by
    /// then, so a new one takes its place.
    async fn restart(&mut self) -> Result<()> {
        let Front { launch, mounted, agent, .. } = &mut self.front;
        let sessions = launch.service::<dyn Sessions>().await?;
        mounted.resumed = sessions.find(&agent.id).await.ok();
        *agent = launch.start_agent(&self.flags.context, mounted).await?;
        self.keep_model().await
    }

    async fn keep_model(&self) -> Result<()> {
        let Some(model) = self.model.clone() else { return Ok(()) };
        self.agents().await?.set_model(&self.front.agent.id, model).await
    }
}

impl Front {
    async fn open(paths: &Paths, flags: &Flags, ui: &Ui, launches: &Launches) -> Result<Self> {
        let launch = Arc::new(Launch::new(paths.clone(), Arc::new(ui.clone())).await?);
        launches.0.lock().push(launch.clone());
        let refresh = listen::attach(&launch.ctx, ui).await?;
        let mounted = launch::mount(&launch, flags).await?;
        let agent = launch.start_agent(&flags.context, &mounted).await?;
        refresh.notify_one();
        let has_recorded_preset = mounted.resumed.is_some() && flags.preset.is_none();
        Ok(Self { launch, mounted, agent, refresh, has_recorded_preset })
    }
}

impl Launches {
    async fn close_all_but(&self, kept: Option<&Arc<Launch>>) {
        let open = self.0.lock().clone();
        for launch in open.iter().filter(|it| kept.is_none_or(|kept| !Arc::ptr_eq(it, kept))) {
            launch.close().await;
            self.0.lock().retain(|it| !Arc::ptr_eq(it, launch));
        }
    }
}

async fn plugin_command(launch: &Launch, name: &str, invocation: Invocation) -> Result<String> {
    let commands = launch.service::<dyn Commands>().await?.list(&invocation.agent.scope).await?;
    let command = commands.iter().find(|command| command.name == name);
    let missing =
        || Code::NotFound.error(format!("There is no /{name}; /help lists the commands."));
    command.ok_or_else(missing)?.run.call(invocation).await
}
