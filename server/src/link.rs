//! Following a session across its launches, and reading a log where its updates leave a gap.

use std::time::Duration;

use dashr_host::protocol::{Request, Subscription, Update};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Logged, Query, Session};
use tokio::sync::mpsc;

use crate::app::App;

/// How often an ended session is looked at, since any process can start it again.
const POLL: Duration = Duration::from_millis(500);
const BACKLOG: usize = 1024;
const PAGE: usize = 256;

pub enum Heard {
    /// The session is live, and its updates follow.
    Joined,
    Update(Box<Update>),
    /// It is not live, and its logs may have grown.
    Ended,
}

/// What is heard of a session, for as long as somebody receives it.
pub fn follow(app: Arc<App>, root: Header, subscription: Subscription) -> mpsc::Receiver<Heard> {
    let (sender, receiver) = mpsc::channel(BACKLOG);
    tokio::spawn(async move {
        tokio::select! {
            _ = relay(&app, &root, &subscription, &sender) => {}
            () = sender.closed() => {}
        }
    });
    receiver
}

async fn relay(
    app: &App,
    root: &Header,
    subscription: &Subscription,
    sender: &mpsc::Sender<Heard>,
) -> Result<(), mpsc::error::SendError<Heard>> {
    let mut known = None;
    loop {
        let started = app.started.notified();
        if let Ok(Some((client, mut updates))) = app.connect(root).await {
            client.tell(Request::Subscribe(subscription.clone()));
            sender.send(Heard::Joined).await?;
            while let Some(update) = updates.next().await
                && !matches!(update, Update::Closed(_))
            {
                sender.send(Heard::Update(Box::new(update))).await?;
            }
            known = None;
        }
        // A whole launch can fit between two looks.
        let now = Some(json!(app.sessions.about(&root.id).await.ok()));
        if std::mem::replace(&mut known, now.clone()) != now {
            sender.send(Heard::Ended).await?;
        }
        drop(tokio::time::timeout(POLL, started).await);
    }
}

/// How far one reader has come in one agent's log.
pub struct Cursor {
    pub agent: String,
    /// The seq that it needs next.
    pub next: u64,
    /// The log as it was when the reader began to catch up.
    pub view: Option<Handle<dyn Session>>,
}

impl Cursor {
    /// The next events from the stored log, or nothing once the reader has caught up with it.
    pub async fn read(&mut self, app: &App) -> Result<Option<Vec<Logged>>> {
        let view = match self.view.take() {
            Some(view) => view,
            None => app.sessions.view(&self.agent).await?,
        };
        let page = view.read(Query::new().with_from(self.next).with_limit(PAGE)).await?;
        let Some(last) = page.last() else { return Ok(None) };
        (self.next, self.view) = (last.seq + 1, Some(view));
        Ok(Some(page))
    }
}
