//! One agent between its turns: what wakes it, what stops it, and when it has settled.

use dashr_sdk::agents::events::Settled;
use dashr_sdk::agents::records::{Dropped, Queued, TurnStart};
use dashr_sdk::agents::{Agent, Delivery, Outcome, State, Status};
use dashr_sdk::llm::{Model, Preamble};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Entry;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};

use crate::inbox::{self, Inbox, Item};
use crate::turn::Turn;
use crate::{Services, grace};

pub struct Runner {
    /// The loop's own context, in the agent's scope.
    pub ctx: Context,
    pub agent: Agent,
    pub services: Services,
    pub preamble: Mutex<Arc<OnceCell<Arc<Preamble>>>>,
    pub logged_header: Mutex<Option<(Model, Arc<Preamble>)>>,
    /// Held through a turn, or through maintenance.
    pub reserved: tokio::sync::Mutex<()>,
    parent: Option<Arc<Runner>>,
    activity: watch::Sender<Activity>,
}

struct Activity {
    model: Model,
    inbox: Inbox,
    turns: u64,
    /// Stops the turn that is running, if one is.
    cancel: Option<Cancel>,
    outcome: Outcome,
    is_busy: bool,
    busy_descendants: usize,
    is_stopped: bool,
}

impl Runner {
    pub async fn new(
        ctx: Context,
        services: Services,
        agent: Agent,
        model: Model,
        parent: Option<Arc<Self>>,
    ) -> Result<Self> {
        let activity = Activity {
            model,
            inbox: Inbox::restore(&*agent.session).await?,
            turns: agent.session.last::<TurnStart>().await?.map_or(0, |start| start.turn),
            cancel: None,
            outcome: Outcome::new(Status::Completed),
            is_busy: false,
            busy_descendants: 0,
            is_stopped: false,
        };
        Ok(Self {
            ctx,
            agent,
            services,
            preamble: Mutex::default(),
            logged_header: Mutex::default(),
            reserved: tokio::sync::Mutex::default(),
            parent,
            activity: watch::Sender::new(activity),
        })
    }

    /// Runs the turns that are owed, and then waits for the agents below, for ever.
    pub async fn drive(self: Arc<Self>) -> Result<()> {
        loop {
            self.until(|now| now.is_busy && (now.inbox.wakes() || now.busy_descendants == 0)).await;
            if self.run_owed_turn().await {
                continue;
            }
            let outcome = self.activity.borrow().outcome.clone();
            self.ctx.emit(Settled::new(self.agent.clone(), outcome)).await;
            self.change(|now| self.set_busy(now, now.inbox.wakes()));
        }
    }

    async fn run_owed_turn(self: &Arc<Self>) -> bool {
        let _reserved = self.reserved.lock().await;
        let begun = self.change(|now| {
            now.inbox.wakes().then(|| {
                now.turns += 1;
                let cancel = now.cancel.insert(Cancel::new()).clone();
                (Turn { runner: self.clone(), number: now.turns, cancel }, now.inbox.claim(true))
            })
        });
        let Some((turn, opening)) = begun else { return false };
        self.forget_preamble();
        let outcome = turn.run(opening).await;
        self.change(|now| (now.cancel, now.outcome) = (None, outcome));
        true
    }

    pub async fn send(&self, message: Message, delivery: Delivery) -> Result<u64> {
        if self.activity.borrow().inbox.len() >= inbox::CAPACITY {
            let (id, capacity) = (&self.agent.id, inbox::CAPACITY);
            return Err(Code::Limit.error(format!(
                "the agent {id} has {capacity} unread messages; let it read them first"
            )));
        }
        let record = Queued::new(delivery, message);
        let seq = self.agent.session.log(&record).await?;
        self.change(|now| {
            if !now.is_stopped {
                now.inbox.push(Item {
                    seq,
                    message: Arc::new(record.queued),
                    delivery: record.delivery,
                });
                self.set_busy(now, now.is_busy || now.inbox.wakes());
            }
        });
        Ok(seq)
    }

    pub async fn withdraw(&self, seq: u64) -> Result<Option<Message>> {
        let Some(item) = self.change(|now| now.inbox.remove(seq)) else { return Ok(None) };
        self.agent.session.append(Entry::of(&Dropped::new())?.with_sources(vec![seq])).await?;
        Ok(Some(Arc::unwrap_or_clone(item.message)))
    }

    pub async fn interrupt(&self, keep_inbox: bool) -> Result<()> {
        let (turn, dropped) = self.change(|now| {
            match &now.cancel {
                Some(cancel) => cancel.cancel(),
                None if now.inbox.wakes() => now.outcome = Outcome::new(Status::Interrupted),
                None => {}
            }
            now.inbox.quieten();
            (now.turns, if keep_inbox { Vec::new() } else { now.inbox.clear() })
        });
        self.until(|now| now.cancel.is_none() || now.turns > turn).await;
        if !dropped.is_empty() {
            let logging =
                self.agent.session.append(Entry::of(&Dropped::new())?.with_sources(dropped));
            tokio::time::timeout(grace::FOR_LISTENERS, logging).await.ok().transpose()?;
        }
        Ok(())
    }

    /// Ends the agent's work for good. What it has not read stays in its log for a resume.
    pub async fn stop(self: Arc<Self>) -> Result<()> {
        self.change(|now| now.is_stopped = true);
        self.interrupt(true).await?;
        self.change(|now| self.set_busy(now, false));
        Ok(())
    }

    pub async fn settled(&self) -> Outcome {
        self.until(|now| !now.is_busy && now.busy_descendants == 0).await;
        self.activity.borrow().outcome.clone()
    }

    pub fn state(&self) -> State {
        let now = self.activity.borrow();
        State::new(self.agent.clone(), now.model.clone())
            .with_in_turn(now.cancel.is_some())
            .with_is_busy(now.is_busy || now.busy_descendants > 0)
    }

    pub fn model(&self) -> Model {
        self.activity.borrow().model.clone()
    }

    pub fn set_model(&self, model: Model) {
        self.change(|now| now.model = model);
    }

    pub fn claim_for_step(&self) -> Vec<Item> {
        self.change(|now| now.inbox.claim(false))
    }

    pub fn is_steered(&self) -> bool {
        self.activity.borrow().inbox.steers()
    }

    /// The ancestors are told under this agent's lock, so they never see a change out of order.
    fn set_busy(&self, now: &mut Activity, is_busy: bool) {
        if std::mem::replace(&mut now.is_busy, is_busy) == is_busy {
            return;
        }
        for ancestor in std::iter::successors(self.parent.as_ref(), |runner| runner.parent.as_ref())
        {
            ancestor.change(|above| {
                if is_busy { above.busy_descendants += 1 } else { above.busy_descendants -= 1 }
            });
        }
    }

    fn change<T: Default>(&self, change: impl FnOnce(&mut Activity) -> T) -> T {
        let mut value = T::default();
        self.activity.send_modify(|now| value = change(now));
        value
    }

    async fn until(&self, condition: impl FnMut(&Activity) -> bool) {
        // The sender is in `self`, so the wait cannot fail.
        drop(self.activity.subscribe().wait_for(condition).await);
    }
}
