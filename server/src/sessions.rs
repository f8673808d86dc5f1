//! Listing, starting, copying and ending sessions.

use std::collections::HashMap;
use std::ops::ControlFlow;

use dashr_host::protocol::{Activity, Request, Status};
use dashr_host::{Options, background, stored};
use dashr_sdk::llm::Usage;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Fork, NewSession, Summary};

use crate::api::{Json, NoContent, Nothing};
use crate::app::{App, Id};
use crate::messages::{self, Message};

/// A shorter text is in nearly every session's messages.
const SEARCHED_BYTES: usize = 3;

#[derive(Serialize, JsonSchema)]
pub struct ServerInfo {
    version: String,
    /// The folder of a session that names none.
    cwd: String,
    /// What `~` stands for.
    home: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// Only those with this text in their name, folder or messages.
    #[schemars(length(max = 2000))]
    q: Option<String>,
    /// At most this many.
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Session {
    id: String,
    status: Standing,
    cwd: String,
    /// What the person calls it, if anything.
    name: String,
    /// The start of its first request.
    title: String,
    /// When it was last written to, in milliseconds since 1970.
    updated: u64,
    turns: u64,
    /// What it and its children have used.
    tokens: u64,
    /// In dollars, if every price is known.
    cost: Option<f64>,
    /// The words around the first match of a search in its messages.
    excerpt: Option<String>,
    /// Why its log cannot be read.
    damage: Option<String>,
}

/// As in `dashr ps`, or `ended`.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Running,
    Idle,
    Waiting,
    Ended,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The first message.
    prompt: Option<String>,
    /// The folder to work in, by default the server's.
    cwd: Option<String>,
    /// A JSON Schema that the answers must fit.
    schema: Option<serde_json::Map<String, Value>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Started {
    id: String,
}

pub async fn server(app: Arc<App>, _: Nothing, (): ()) -> Result<Json<ServerInfo>> {
    let (version, cwd) = (env!("CARGO_PKG_VERSION").into(), app.paths().workspace.to_string());
    Ok(Json(ServerInfo { version, cwd, home: dirs::home_dir().map(|it| it.display().to_string()) }))
}

pub async fn list(app: Arc<App>, filter: Filter, (): ()) -> Result<Json<Vec<Session>>> {
    let live = background::list(&app.paths().home).await.into_iter().flatten();
    let live: HashMap<_, _> = live.map(|it| (it.id, it.status)).collect();
    let (text, limit) =
        (filter.q.unwrap_or_default(), filter.limit.map_or(usize::MAX, |it| it as usize));
    let (mut excerpts, mut listed) = (excerpts(&app, &text, limit).await?, Vec::new());
    let words: Vec<_> = text.split_whitespace().map(str::to_lowercase).collect();
    for summary in app.sessions.list(None).await? {
        if listed.len() >= limit {
            break;
        }
        let (Summary { header, title, .. }, excerpt) =
            (&summary, excerpts.remove(&summary.header.id));
        if excerpt.is_none() && !words.is_empty() {
            let name = app.sessions.about(&header.id).await.unwrap_or_default().name;
            let known = format!("{name} {title} {} {}", header.cwd, header.id).to_lowercase();
            if !words.iter().all(|word| known.contains(word)) {
                continue;
            }
        }
        let activity = live.get(&summary.header.id).copied();
        listed.push(Session { excerpt, ..describe(&app, summary, activity).await });
    }
    Ok(Json(listed))
}

/// The first match in the messages of each of the newest so many trees that have one, by root.
async fn excerpts(app: &App, text: &str, limit: usize) -> Result<HashMap<String, String>> {
    let mut excerpts = HashMap::new();
    let note = |found: stored::Found| {
        let root = found.session.split('.').next().unwrap_or_default();
        excerpts.entry(root.to_owned()).or_insert(found.excerpt);
        if excerpts.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    if text.trim().len() >= SEARCHED_BYTES {
        stored::search(&*app.sessions, text, None, note).await?;
    }
    Ok(excerpts)
}

pub async fn one(app: Arc<App>, Id { id }: Id, (): ()) -> Result<Json<Session>> {
    let root = app.find(&id).await?.root;
    let status = app.ask_if_live::<Status>(&root, Request::Status).await.ok().flatten();
    let summary = app.sessions.list(None).await?.into_iter().find(|it| it.header.id == root.id);
    let summary = summary.ok_or_else(|| Code::NotFound.error("the session has been removed"))?;
    Ok(Json(describe(&app, summary, status.map(|it| it.status)).await))
}

pub async fn start(app: Arc<App>, _: Nothing, Json(start): Json<Start>) -> Result<Json<Started>> {
    let workspace = folder(&app.paths().workspace, start.cwd.as_deref().unwrap_or_default())?;
    let first = start.prompt.map(Message::new).transpose()?;
    let output_schema = start.schema.map(Value::Object);
    let mut options = Options { output_schema, ..app.next_options() };
    // `--trust-workspace` speaks of the server's own folder, and of no other.
    options.choice.trusts_workspace &= workspace == options.paths.workspace;
    options.paths.workspace = workspace;
    let id = app.launch(options).await?;
    if let Some(message) = first
        && let Err(error) = messages::send(app.clone(), Id { id: id.clone() }, Json(message)).await
    {
        app.stop(&id).await?;
        return Err(error);
    }
    Ok(Json(Started { id }))
}

pub async fn resume(app: Arc<App>, Id { id }: Id, (): ()) -> Result<NoContent> {
    app.wake(&app.find(&id).await?.root).await.map(|_| NoContent)
}

pub async fn stop(app: Arc<App>, Id { id }: Id, (): ()) -> Result<NoContent> {
    app.stop(&app.find(&id).await?.root.id).await.map(|()| NoContent)
}

pub async fn fork(app: Arc<App>, Id { id }: Id, (): ()) -> Result<Json<Started>> {
    let root = app.find(&id).await?.root;
    // Only the session itself can save its newest variables for the copy.
    if app.connect(&root).await?.is_some() {
        let command = Json(Message::new("/fork".into())?);
        let Json(sent) = messages::send(app, Id { id: root.id }, command).await?;
        let id = sent.next.ok_or_else(|| Code::Failed.error(sent.text))?;
        return Ok(Json(Started { id }));
    }
    let (ctx, held) = app.store.ctx.child("fork").await?;
    let new = NewSession::new().with_fork(Fork::new(root.id));
    let copy = async { app.sessions.create(&ctx, new).await?.header().await }.await;
    held.dispose().await;
    Ok(Json(Started { id: copy?.id }))
}

pub async fn remove(app: Arc<App>, Id { id }: Id, (): ()) -> Result<NoContent> {
    let id = match app.find(&id).await {
        Ok(found) if found.agent.parent.is_some() => {
            return Err(Code::InvalidArgs.error("a child is removed only with its root"));
        }
        Ok(found) if app.connect(&found.root).await?.is_some() => {
            return Err(Code::Conflict.error("the session is live; stop it first"));
        }
        // One whose header is damaged cannot be found, but can be removed by its whole id.
        Err(error) if error.code == Code::Failed => id,
        found => found?.root.id,
    };
    stored::remove(app.paths(), &[id]).await.map(|()| NoContent)
}

async fn describe(app: &App, summary: Summary, activity: Option<Activity>) -> Session {
    let Summary { header, updated, title, damage, .. } = summary;
    let about = app.sessions.about(&header.id).await.unwrap_or_default();
    let status = match activity {
        Some(Activity::Running) => Standing::Running,
        Some(Activity::Idle) => Standing::Idle,
        Some(Activity::Waiting) => Standing::Waiting,
        None => Standing::Ended,
    };
    // While a session is live, its children can spend with no word in its own log.
    let known = app.spent_below.lock().get(&header.id).copied();
    let mut usage = match known.filter(|(then, _)| *then == updated && activity.is_none()) {
        Some((_, usage)) => usage,
        None => spent_below(app, &header.id).await,
    };
    if activity.is_none() {
        app.spent_below.lock().insert(header.id.clone(), (updated, usage));
    }
    usage += about.usage;
    Session {
        id: header.id,
        status,
        cwd: header.cwd.into(),
        name: about.name,
        title,
        updated,
        turns: about.turns,
        tokens: usage.total(),
        cost: usage.cost.map(f64::from),
        excerpt: None,
        damage,
    }
}

async fn spent_below(app: &App, root: &str) -> Usage {
    let mut usage = Usage::new();
    for child in app.descendants(root).await.unwrap_or_default() {
        usage += app.sessions.about(&child.header.id).await.unwrap_or_default().usage;
    }
    usage
}

/// The folder that a person has typed.
fn folder(base: &Utf8Path, typed: &str) -> Result<Utf8PathBuf> {
    let home = dirs::home_dir().and_then(|it| Utf8PathBuf::try_from(it).ok());
    let path = match (Utf8Path::new(typed).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(typed),
    };
    let folder = path.canonicalize_utf8().ok().filter(|it| it.is_dir());
    folder.ok_or_else(|| {
        Code::InvalidArgs.error(format!("{path} is no folder; name one that exists"))
    })
}
