//! Carries out the person's orders, as a client of the session in front.

mod trust;
mod welcome;

use std::collections::HashMap;

use dashr_host::protocol::{Cause, Commanded, Request, Sent, Since, Status, Update};
use dashr_host::{Client, Options, Updates, background};
use dashr_sdk::CancelGuard;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Header;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::news::{News, Order, Parting, Ui};
use crate::flags::Flags;

/// Enough events for all the items that the view keeps, and few enough to attach at once.
const PAST_EVENTS: u64 = 1500;

/// Which session comes first.
pub enum Opening {
    Flags(Box<Flags>),
    Attach(Box<Header>),
}

/// What follows once the UI has closed.
pub enum Ending {
    /// A line for the person, unless it is empty.
    Parted(String),
    Demo,
}

pub struct Driver {
    ui: Ui,
    id: String,
    client: Client,
    updates: Updates,
    /// Dropping one withdraws that question from the view.
    asked: HashMap<u64, CancelGuard>,
    /// What is under way, as nothing may keep the driver from reading updates.
    tasks: JoinSet<Next>,
    is_empty: bool,
}

/// What a task leaves for the driver to do.
enum Next {
    Nothing,
    Finish(Result<Box<Commanded>>),
    Part(Parting),
}

impl Driver {
    /// Serves until the view or the person says how to part, or the session ends.
    pub async fn run(
        paths: Paths,
        opening: Opening,
        ui: Ui,
        orders: mpsc::Receiver<Order>,
        mut parted: oneshot::Receiver<Parting>,
    ) -> Result<Ending> {
        let opened = tokio::select! {
            opened = Self::open(&paths, opening, &ui) => opened,
            _ = &mut parted => return Ok(Ending::Parted(String::new())),
        };
        let mut driver = match opened {
            Ok(Ok(driver)) => driver,
            other => {
                ui.tell(News::Closed).await;
                return other.map(|other| other.err().unwrap_or(Ending::Demo));
            }
        };
        let parting = tokio::select! {
            parting = driver.serve(orders) => parting,
            parting = parted => Ok(parting.unwrap_or(Parting::Detach)),
        };
        ui.tell(News::Closed).await;
        Ok(Ending::Parted(driver.part(parting?).await))
    }

    /// The driver of the first session, unless the person chooses something else.
    async fn open(paths: &Paths, opening: Opening, ui: &Ui) -> Result<Result<Self, Ending>> {
        let mut flags = match opening {
            Opening::Flags(flags) => flags,
            Opening::Attach(header) => {
                let (client, updates) = background::join_or_restart(paths, &header).await?;
                return Self::new(ui, client, updates).await.map(Ok);
            }
        };
        if flags.resume.as_deref() == Some("") {
            let Some(id) = welcome::pick_session(paths, ui).await? else {
                return Ok(Err(Ending::Parted(String::new())));
            };
            flags.resume = Some(id);
        }
        if !flags.trust_workspace {
            trust::ask(paths, ui).await?;
        }
        loop {
            let options = Options { is_attended: true, ..flags.options(paths.clone())? };
            match Self::start(ui, options).await {
                Ok(driver) => return Ok(Ok(driver)),
                Err(error) => {
                    if let Some(ending) = welcome::mend(error, paths, &mut flags, ui).await? {
                        return Ok(Err(ending));
                    }
                }
            }
        }
    }

    async fn start(ui: &Ui, options: Options) -> Result<Self> {
        let (client, updates, was_live) = background::join_or_start(options).await?;
        if was_live {
            ui.say("That session is live, and keeps the model and flags that it has.").await;
        }
        Self::new(ui, client, updates).await
    }

    async fn new(ui: &Ui, client: Client, mut updates: Updates) -> Result<Self> {
        let Status { id, cwd, .. } = updates.until(client.ask(Request::Status)).await?;
        ui.tell(News::Opened(cwd)).await;
        client.watch(Since::Recent(PAST_EVENTS));
        let (asked, tasks) = (HashMap::new(), JoinSet::new());
        Ok(Self { ui: ui.clone(), id, client, updates, asked, tasks, is_empty: true })
    }

    async fn serve(&mut self, mut orders: mpsc::Receiver<Order>) -> Result<Parting> {
        loop {
            tokio::select! {
                biased;
                Some(order) = orders.recv() => self.obey(order),
                Some(next) = self.tasks.join_next() => match next? {
                    Next::Nothing => {}
                    Next::Finish(done) => self.finish(done).await,
                    Next::Part(parting) => return Ok(parting),
                },
                update = self.updates.next() => match update {
                    Some(Update::Closed(_)) => return Ok(Parting::Quit),
                    Some(update) => self.hear(update).await,
                    None => {
                        let id = &self.id;
                        return Err(Code::Failed.error(format!(
                            "the session's process has died; `dashr --resume {id}` goes on"
                        )));
                    }
                },
            }
        }
    }

    fn obey(&mut self, order: Order) {
        let ui = self.ui.clone();
        match order {
            Order::Send(input) => {
                let sent = self.client.ask::<Sent>(Request::Send(input));
                self.tasks.spawn(async move {
                    if let Err(error) = sent.await {
                        ui.warn(error.message).await;
                    }
                    Next::Nothing
                });
            }
            Order::Command(input, cancel) => {
                let sent = self.client.ask_until(Request::Send(input), cancel);
                self.tasks.spawn(async move {
                    Next::Finish(sent.await.map(|sent| match sent {
                        Sent::Command(done) => done,
                        Sent::Queued(_) => Box::default(),
                    }))
                });
            }
            Order::Complete(input, typed) => {
                let found = self.client.ask(Request::Complete(input));
                self.tasks.spawn(async move {
                    ui.tell(News::Completed(typed, found.await.unwrap_or_default())).await;
                    Next::Nothing
                });
            }
            Order::TakeBack { agent, seq, is_resent } => {
                let text = self.client.ask(Request::Withdraw { agent, seq });
                self.tasks.spawn(async move {
                    if let Ok(Some(text)) = text.await {
                        ui.tell(News::TakenBack { text, is_resent }).await;
                    }
                    Next::Nothing
                });
            }
            Order::Interrupt(agent) => self.client.tell(Request::Interrupt { agent }),
            Order::ConfirmLeaving(work) => drop(self.tasks.spawn(confirm_leaving(ui, work))),
        }
    }

    async fn hear(&mut self, update: Update) {
        match update {
            Update::Asked { id, question } => {
                let (ui, client, resolved) = (self.ui.clone(), self.client.clone(), Cancel::new());
                self.asked.insert(id, resolved.guard());
                self.tasks.spawn(async move {
                    if let Ok(answer) = resolved.run(ui.put(question, false)).await {
                        // A view that has gone dismisses nothing.
                        if !ui.0.is_closed() {
                            client.tell(Request::Answer { question: id, answer });
                        }
                    }
                    Next::Nothing
                });
            }
            Update::Resolved { id } => drop(self.asked.remove(&id)),
            update => {
                match &update {
                    Update::Agent(root) if root.parent.is_none() => self.id.clone_from(&root.id),
                    Update::Logged { .. } => self.is_empty = false,
                    _ => {}
                }
                self.ui.tell(News::Update(update)).await;
            }
        }
    }

    /// Moves to the session that a command names, if it does. If that cannot start, this one stays.
    async fn finish(&mut self, mut done: Result<Box<Commanded>>) {
        if let Some(options) = done.as_mut().ok().and_then(|done| done.next.take()) {
            match Self::start(&self.ui, options).await {
                Ok(mut next) => {
                    // The command's own words follow the transcript of the new session.
                    while let Some(update) = next.updates.next().await {
                        let is_last = matches!(update, Update::CaughtUp);
                        next.hear(update).await;
                        if is_last {
                            break;
                        }
                    }
                    std::mem::replace(self, next).part(Parting::Leave).await;
                }
                Err(error) => done = Err(error),
            }
        }
        self.ui.tell(News::Done(done)).await;
    }

    /// Waits for a session that ends to save its variables, and says how to come back.
    async fn part(mut self, parting: Parting) -> String {
        self.tasks.shutdown().await;
        let request = match parting {
            Parting::Quit => Request::Close(Cause::Done),
            Parting::Leave => Request::Leave,
            Parting::Detach => Request::Status,
        };
        let reply = self.updates.until(self.client.ask::<Value>(request)).await;
        let goes_on = parting == Parting::Detach || reply.is_ok_and(|ending| ending.is_null());
        match (self.is_empty, goes_on) {
            (true, _) => String::new(),
            (_, true) => format!("The session goes on. To come back: dashr attach {}", self.id),
            (_, false) => format!("To go on: dashr --resume {}", self.id),
        }
    }
}

async fn confirm_leaving(ui: Ui, work: String) -> Next {
    let options = ["Leave it running", "Stop it and quit", "Stay"].map(String::from).into();
    match ui.choose(&format!("{work} What should become of that?"), options).await {
        Ok(0) => Next::Part(Parting::Detach),
        Ok(1) => Next::Part(Parting::Quit),
        _ => Next::Nothing,
    }
}
