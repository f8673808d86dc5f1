//! An agent's log as server-sent events. However many watch a session, it has one client here, and
//! a watcher that falls behind goes on from the stored log.

use std::collections::HashMap;

use dashr_host::protocol::{Ending, EventLine, Request, Since, Subscription, Update};
use dashr_host::stored;
use dashr_sdk::llm::Delta;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Header;
use parking_lot::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::api::{Events, LastEventId, Outlet};
use crate::app::{App, Found};
use crate::link::{self, Cursor, Heard};
use crate::messages::Question;

const RECENT: usize = 512;

#[derive(Default)]
pub struct Hubs(Mutex<HashMap<String, broadcast::WeakSender<Arc<News>>>>);

/// What every watcher of a session is told, as JSON that is made once.
enum News {
    Logged {
        agent: String,
        seq: u64,
        line: String,
    },
    /// It is in no log. With no agent it is for the watchers of all.
    Passing {
        agent: Option<String>,
        line: String,
    },
    /// Events may have been logged unheard.
    Gap,
}

#[derive(Deserialize, JsonSchema)]
pub struct Wanted {
    id: String,
    /// The first seq. `Last-Event-ID` overrides it.
    #[serde(default)]
    from: u64,
    /// Whether to end with a `result`, as `run --json` does, once the whole tree has settled.
    #[serde(default)]
    wait: bool,
}

/// An event as `run --json` prints it, with its `seq` as the id. What is in no log has neither:
/// `live/reply`, `live/output`, `live/question`, `live/resolved`, `live/notice` and `result`.
#[derive(Serialize, JsonSchema)]
pub struct Event {
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    data: Value,
}

pub async fn stream(app: Arc<App>, wanted: Wanted, last: LastEventId) -> Result<Events<Event>> {
    let Found { agent, root } = app.find(&wanted.id).await?;
    let mut news = app.hubs.subscribe(&app, &root);
    let next = last.0.map_or(wanted.from, |seq| seq.saturating_add(1));
    let view = Some(app.sessions.view(&agent.id).await?);
    let mut cursor = Cursor { agent: agent.id, next, view };
    Ok(Events::of(|outlet| async move {
        catch_up(&app, &mut cursor, &outlet).await?;
        let settled = async {
            if wanted.wait { ending(&app, &root).await } else { std::future::pending().await }
        };
        tokio::pin!(settled);
        let ending = loop {
            let heard = tokio::select! {
                biased;
                heard = news.recv() => heard,
                ending = &mut settled => break ending?,
            };
            match heard.as_deref() {
                Ok(News::Logged { agent, seq, .. })
                    if *agent != cursor.agent || *seq < cursor.next => {}
                Ok(News::Logged { seq, line, .. }) if *seq == cursor.next => {
                    cursor.next += 1;
                    outlet.send(Some(*seq), line).await?;
                }
                Ok(News::Passing { agent, line }) => {
                    if agent.as_ref().is_none_or(|it| *it == cursor.agent) {
                        outlet.send(None, line).await?;
                    }
                }
                Err(RecvError::Closed) => return Ok(()),
                Err(RecvError::Lagged(_)) => {
                    // What it has missed of a reply would now come after the whole reply.
                    news = news.resubscribe();
                    catch_up(&app, &mut cursor, &outlet).await?;
                }
                Ok(_) => catch_up(&app, &mut cursor, &outlet).await?,
            }
        };
        catch_up(&app, &mut cursor, &outlet).await?;
        outlet.send(None, &ending.result().to_string()).await
    }))
}

async fn catch_up(app: &App, cursor: &mut Cursor, outlet: &Outlet) -> Result<()> {
    while let Some(page) = cursor.read(app).await? {
        for event in &page {
            let line = serde_json::to_string(&EventLine { session: &cursor.agent, event })?;
            outlet.send(Some(event.seq), &line).await?;
        }
    }
    Ok(())
}

async fn ending(app: &App, root: &Header) -> Result<Ending> {
    match app.ask_if_live(root, Request::Settled).await {
        Ok(Some(ending)) => Ok(ending),
        // If it dies meanwhile, its log says how far it came.
        _ => stored::ending(&*app.sessions, &root.id).await,
    }
}

impl Hubs {
    fn subscribe(&self, app: &Arc<App>, root: &Header) -> broadcast::Receiver<Arc<News>> {
        let hubs = &mut *self.0.lock();
        if let Some(sender) = hubs.get(&root.id).and_then(broadcast::WeakSender::upgrade) {
            return sender.subscribe();
        }
        let (sender, receiver) = broadcast::channel(RECENT);
        hubs.insert(root.id.clone(), sender.downgrade());
        tokio::spawn(run_hub(app.clone(), root.clone(), sender));
        receiver
    }
}

async fn run_hub(app: Arc<App>, root: Header, sender: broadcast::Sender<Arc<News>>) {
    let subscription = Subscription { since: Since::Now, is_live: true, answers: false };
    let mut heard = link::follow(app.clone(), root.clone(), subscription);
    loop {
        tokio::select! {
            Some(heard) = heard.recv() => drop(news_of(heard).map(|it| sender.send(Arc::new(it)))),
            () = sender.closed() => {
                let hubs = &mut *app.hubs.0.lock();
                if sender.receiver_count() == 0 {
                    hubs.remove(&root.id);
                    return;
                }
            }
        }
    }
}

fn news_of(heard: Heard) -> Option<News> {
    let update = match heard {
        Heard::Joined => return None,
        Heard::Ended => return Some(News::Gap),
        Heard::Update(update) => *update,
    };
    let (kind, session, data) = match update {
        Update::CaughtUp => return Some(News::Gap),
        Update::Logged { agent, event } => {
            let line = serde_json::to_string(&EventLine { session: &agent, event: &event }).ok()?;
            return Some(News::Logged { agent, seq: event.seq, line });
        }
        Update::Delta { agent, delta: Delta::Start } => {
            ("live/reply", Some(agent), json!({ "restart": true }))
        }
        Update::Delta { agent, delta } => ("live/reply", Some(agent), json!(delta)),
        Update::Printed(printed) => ("live/output", Some(printed.agent.clone()), json!(printed)),
        Update::Asked { id, question } => {
            ("live/question", None, json!(Question::new(id, question)))
        }
        Update::Resolved { id } => ("live/resolved", None, json!({ "id": id })),
        Update::Notice(notice) => ("live/notice", None, json!(notice)),
        _ => return None,
    };
    let line = json!(Event { kind, session: session.clone(), data }).to_string();
    Some(News::Passing { agent: session, line })
}
