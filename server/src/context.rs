//! What fills an agent's window, and what compaction has taken out of it.

use std::ops::ControlFlow;

use dashr_host::protocol::{Request, State};
use dashr_host::stored;
use dashr_sdk::agents::records::{AssistantMessage, RequestHeader};
use dashr_sdk::compaction::Summarised;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Logged, Query, Record};
use dashr_sdk::text::clip;
use dashr_transcript::context::shares;

use crate::api::Json;
use crate::app::{App, Found, Id};
use crate::notebook::of_types;

const MAX_HITS: usize = 100;
const MAX_CHARACTERS: usize = 20_000;

#[derive(Default, Serialize, JsonSchema)]
pub struct Overview {
    /// The size of the next request. It is 0 before the first.
    tokens: u64,
    window: u64,
    /// Each kind of content with an estimate of its tokens, the largest first.
    shares: Vec<(&'static str, u64)>,
    compactions: Vec<Compaction>,
}

#[derive(Serialize, JsonSchema)]
struct Compaction {
    seq: u64,
    /// In milliseconds since 1970.
    time: u64,
    /// `pressure`, `overflow`, `demand` or `imported`.
    reason: String,
    /// The size of the request before.
    tokens: u64,
    /// How many messages it replaced.
    messages: usize,
    summary: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Wanted {
    id: String,
    /// Letter case and the kind of white space do not matter. The first 100 hits are given.
    #[schemars(length(min = 1, max = 2000))]
    q: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    seq: u64,
    /// `request`, `reply`, `result` or `note`.
    kind: &'static str,
    /// The words around the match.
    excerpt: String,
    /// The message, which is cut if it is very long.
    text: String,
    /// Whether the model now sees only a summary or a shorter copy of it.
    is_compacted: bool,
}

pub async fn overview(app: Arc<App>, Id { id }: Id, (): ()) -> Result<Json<Overview>> {
    let Found { agent, root } = app.find(&id).await?;
    let log = app.sessions.view(&agent.id).await?;
    let Some(header) = log.last::<RequestHeader>().await? else {
        return Ok(Json(Overview::default()));
    };
    let mut counted = None;
    if agent.parent.is_none() {
        counted = app.ask_if_live::<State>(&root, Request::State).await?.and_then(|it| it.context);
    }
    // What the provider last counted holds until a summary replaces some of it.
    let newest =
        of_types(&[AssistantMessage::TYPE, Summarised::TYPE]).with_limit(1).with_newest(true);
    let reply = log.read(newest).await?.pop().and_then(|it| it.entry.record::<AssistantMessage>());
    let counted =
        counted.or(reply.and_then(|it| it.usage).map(|it| it.total())).filter(|it| *it > 0);
    let (tokens, shares) = shares(&header.preamble, &log.surface().await?, counted);
    let summaries = log.read(Query::of::<Summarised>()).await?;
    let compactions = summaries.iter().filter_map(compaction).collect();
    Ok(Json(Overview { tokens, window: header.context_window, shares, compactions }))
}

pub async fn originals(app: Arc<App>, wanted: Wanted, (): ()) -> Result<Json<Vec<Original>>> {
    let id = app.find(&wanted.id).await?.agent.id;
    let (surface, mut originals) = (app.sessions.view(&id).await?.surface().await?, Vec::new());
    let note = |stored::Found { session, seq, kind, text, excerpt }| {
        // Its children come after it.
        if session != id || originals.len() == MAX_HITS {
            return ControlFlow::Break(());
        }
        let (text, is_compacted) =
            (clip(&text, MAX_CHARACTERS), surface.iter().all(|it| it.seq != seq));
        originals.push(Original { seq, kind, excerpt, text, is_compacted });
        ControlFlow::Continue(())
    };
    stored::search(&*app.sessions, &wanted.q, Some(id.clone()), note).await?;
    Ok(Json(originals))
}

fn compaction(Logged { seq, time, entry, .. }: &Logged) -> Option<Compaction> {
    let Summarised { reason, tokens, .. } = entry.record()?;
    let (messages, summary) = (entry.sources.len(), entry.message.as_ref()?.text());
    Some(Compaction { seq: *seq, time: *time, reason, tokens, messages, summary })
}
