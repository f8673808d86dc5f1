//! One agent's conversation as HTML, a few steps at a time. A part that grows is sent again under
//! its key, so a page that takes the stream up again from any part has no gap and no repeat.

use std::collections::HashMap;
use std::mem::discriminant;
use std::time::Duration;

use dashr_host::protocol::{Since, Subscription, Update};
use dashr_sdk::agents::records::{CallResult, Queued, StepStart};
use dashr_sdk::commands::{UserCall, UserResult};
use dashr_sdk::kernels::Displayed;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Query, Record, Session};
use dashr_transcript::{Parts, html};

use crate::api::{Events, Json, Outlet};
use crate::app::{App, Found};
use crate::link::{self, Cursor, Heard};
use crate::scene::{AgentRow, Draft, Scene, SessionState};

/// How many steps are sent at first, and each time that the person scrolls up.
const STEPS: usize = 30;
const MAX_NESTED: usize = 200;
/// How many of each agent's events tell what it is doing.
const RECENT: u64 = 24;
/// How many events around a range are read, for the parts that cross its ends.
const OVERLAP: usize = 16;
const FRAME: Duration = Duration::from_millis(40);

#[derive(Deserialize, JsonSchema)]
pub struct Wanted {
    id: String,
    /// The seq of the first part that is wanted. By default, one near the end.
    from: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Earlier {
    id: String,
    /// The `start` of the parts that are known.
    before: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Range {
    /// The seq from which on parts have been sent. At 0 there are no earlier ones.
    start: u64,
    parts: Vec<Drawn>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drawn {
    /// With `place`, this is its key, and gives its order.
    seq: u64,
    place: usize,
    html: String,
    /// Whether it may be sent again.
    is_open: bool,
}

/// Parts are added to those that are known. Each of the next three replaces the last of its type.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", content = "data", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Frame {
    Parts(Range),
    State(Box<SessionState>),
    Agents(Vec<AgentRow>),
    Draft(Draft),
    Notice { text: String, is_warning: bool },
}

struct Stream {
    app: Arc<App>,
    outlet: Outlet,
    cursor: Cursor,
    start: u64,
    parts: Parts,
    scene: Scene,
    /// What was last sent, of each type that replaces.
    sent: HashMap<std::mem::Discriminant<Frame>, String>,
}

pub async fn earlier(
    app: Arc<App>,
    Earlier { id, before }: Earlier,
    (): (),
) -> Result<Json<Range>> {
    let log = app.sessions.view(&app.find(&id).await?.agent.id).await?;
    let (start, mut parts) = begin(&*log, Some(before), STEPS).await?;
    let events = log.read(Query::new().with_from(start).with_before(before)).await?;
    events.iter().for_each(|event| parts.read(event));
    if parts.has_open_run() {
        let ends = of_types(&[Displayed::TYPE, CallResult::TYPE, UserResult::TYPE]);
        let events = log.read(ends.with_from(before).with_limit(OVERLAP)).await?;
        events.iter().for_each(|event| parts.read(event));
    }
    let mut range = draw(&mut parts, start);
    range.parts.retain(|it| it.seq < before);
    Ok(Json(range))
}

pub async fn stream(app: Arc<App>, Wanted { id, from }: Wanted, (): ()) -> Result<Events<Frame>> {
    let Found { agent, root } = app.find(&id).await?;
    let subscription = Subscription { since: Since::Recent(RECENT), is_live: true, answers: true };
    let mut heard = link::follow(app.clone(), root.clone(), subscription);
    // Whatever is logged after this look is heard of.
    let is_live = matches!(heard.recv().await, Some(Heard::Joined));
    let log = app.sessions.view(&agent.id).await?;
    let steps = if from.is_some() { 1 } else { STEPS };
    let (start, parts) = begin(&*log, from.map(|it| it.saturating_add(1)), steps).await?;
    let scene = Scene::new(root.id, agent.id.clone(), is_live);
    let cursor = Cursor { agent: agent.id, next: start, view: Some(log) };
    Ok(Events::of(|outlet| async move {
        let mut stream = Stream { app, outlet, cursor, start, parts, scene, sent: HashMap::new() };
        stream.catch_up().await?;
        stream.send_parts(true).await?;
        stream.scene.read_stored(&stream.app).await?;
        loop {
            stream.flush().await?;
            tokio::time::sleep(FRAME).await;
            let mut all = Vec::new();
            if heard.recv_many(&mut all, 1024).await == 0 {
                return Ok(());
            }
            for it in all {
                stream.hear(it).await?;
            }
        }
    }))
}

impl Stream {
    async fn hear(&mut self, heard: Heard) -> Result<()> {
        let update = match heard {
            Heard::Update(update) => *update,
            Heard::Joined => {
                self.scene.restart(true);
                return Ok(());
            }
            Heard::Ended => {
                self.scene.restart(false);
                self.catch_up().await?;
                return self.scene.read_stored(&self.app).await;
            }
        };
        match &update {
            Update::Logged { agent, event } if *agent == self.cursor.agent => {
                if event.seq == self.cursor.next {
                    self.cursor.next += 1;
                    self.parts.read(event);
                } else if event.seq > self.cursor.next {
                    self.catch_up().await?;
                }
            }
            Update::Notice(notice) => {
                let frame =
                    Frame::Notice { text: notice.text.clone(), is_warning: notice.is_warning };
                self.outlet.send(None, &json!(frame).to_string()).await?;
            }
            _ => {}
        }
        self.scene.hear(update);
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<()> {
        while let Some(page) = self.cursor.read(&self.app).await? {
            page.iter().for_each(|event| self.parts.read(event));
        }
        Ok(())
    }

    async fn send_parts(&mut self, even_if_none: bool) -> Result<()> {
        let range = draw(&mut self.parts, self.start);
        if range.parts.is_empty() && !even_if_none {
            return Ok(());
        }
        self.outlet.send(None, &serde_json::to_string(&Frame::Parts(range))?).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.send_parts(false).await?;
        if !self.scene.is_whole() {
            return Ok(());
        }
        let (draft, state) = (self.scene.draft(), Box::new(self.scene.state()));
        for frame in [Frame::Draft(draft), Frame::Agents(self.scene.agents()), Frame::State(state)]
        {
            let line = serde_json::to_string(&frame)?;
            if self.sent.get(&discriminant(&frame)) != Some(&line) {
                self.outlet.send(None, &line).await?;
                self.sent.insert(discriminant(&frame), line);
            }
        }
        Ok(())
    }
}

/// The seq at which the last so many steps before a seq begin, and a reader that can start there.
async fn begin(log: &dyn Session, before: Option<u64>, steps: usize) -> Result<(u64, Parts)> {
    let marks = of_types(&[StepStart::TYPE, UserCall::TYPE]).with_before(before);
    let marks = log.read(marks.with_limit(steps).with_newest(true)).await?;
    let start = marks.first().filter(|_| marks.len() == steps).map_or(0, |event| event.seq);
    // A note that was shown when it was queued must not be shown again when it is read.
    let queued = Query::of::<Queued>().with_before(start).with_limit(OVERLAP).with_newest(true);
    let mut parts = Parts::default();
    log.read(queued).await?.iter().for_each(|event| parts.read(event));
    parts.draw_news(|_, _| ());
    Ok((start, parts))
}

fn draw(parts: &mut Parts, start: u64) -> Range {
    let parts = parts.draw_news(|(seq, place), part| Drawn {
        seq,
        place,
        html: html::part(part, MAX_NESTED),
        is_open: part.is_open(),
    });
    Range { start, parts }
}

pub fn of_types(types: &[&str]) -> Query {
    Query::new().with_types(types.iter().map(ToString::to_string).collect())
}
