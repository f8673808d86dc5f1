//! Sessions that are not running: which one is meant, how it ended, and how to start it again.

mod removal;
mod search;

use dashr_sdk::agents::records::{AnswerValue, Queued, RequestHeader, TurnEnd, TurnStart};
use dashr_sdk::agents::{Delivery, Outcome, Status};
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Forked, Header, Logged, Query, Record, Session, Sessions, Summary};

pub use self::removal::{remove, sweep};
pub use self::search::{Found, search};
use crate::protocol::Ending;
use crate::settings::Settings;
use crate::{Choice, Launch, Options, Resume, usage};

/// The log's record of how a task ended, when its last turn does not say: its time ran out, or it
/// was stopped while only children were at work.
#[derive(Serialize, Deserialize)]
pub(crate) struct CutShort(pub Outcome);

impl Record for CutShort {
    const TYPE: &'static str = "session/cut-short";
}

/// Does some work with the store of sessions that a preset, or the default one, mounts.
pub async fn with_sessions<T, F: Future<Output = Result<T>>>(
    paths: &Paths,
    preset: Option<String>,
    work: impl FnOnce(Handle<dyn Sessions>) -> F,
) -> Result<T> {
    let launch = Launch::unattended(paths.clone()).await?;
    let outcome = match launch.mount_sessions(preset).await {
        Ok(sessions) => work(sessions).await,
        Err(error) => Err(error),
    };
    launch.close().await;
    outcome
}

/// The root session that is meant from a workspace.
pub async fn find(
    sessions: &dyn Sessions,
    wanted: &Resume,
    workspace: &Utf8Path,
) -> Result<Header> {
    let id = match wanted {
        Resume::Id(prefix) => prefix.clone(),
        Resume::Newest => {
            let nearest = near(sessions, workspace).await?.into_iter().next().ok_or_else(|| {
                usage(format!(
                    "no session has run in {workspace}; leave out --continue, or name one with --resume"
                ))
            });
            nearest?.header.id
        }
    };
    match sessions.find(&id).await? {
        Header { id, parent: Some(_), .. } => Err(usage(format!(
            "{id} is a child's session; name its root, or make it one with `dashr session fork {id}`"
        ))),
        header => Ok(header),
    }
}

/// The sessions of a folder, and then the others of its repository, each the newest first.
pub async fn near(sessions: &dyn Sessions, workspace: &Utf8Path) -> Result<Vec<Summary>> {
    let mut summaries = sessions.list(None).await?;
    summaries
        .retain(|it| it.header.cwd == workspace || share_a_repository(&it.header.cwd, workspace));
    summaries.sort_by_key(|it| it.header.cwd != workspace);
    Ok(summaries)
}

/// The options that start an ended session again as it last ran, in its own folder.
pub async fn restart(paths: &Paths, header: &Header) -> Result<Options> {
    let settings = with_sessions(paths, None, async |it| settings(&*it, &header.id).await).await?;
    let choice = Choice {
        recorded: settings.launch_preset,
        flags: settings.launch_flags,
        ..Choice::default()
    };
    let mut paths = paths.clone();
    paths.workspace = header.cwd.canonicalize_utf8().map_err(|error| {
        let Header { id, cwd, .. } = header;
        usage(format!(
            "cannot work in {cwd}: {error}; `dashr --resume {id}` goes on in this folder"
        ))
    })?;
    let (resume, is_attended) = (Some(Resume::Id(header.id.clone())), !settings.unattended);
    Ok(Options { resume, is_attended, ..Options::new(paths, choice) })
}

/// How a session that is not running ended. Its usage is not known.
pub async fn ending(sessions: &dyn Sessions, id: &str) -> Result<Ending> {
    let session = sessions.view(id).await?;
    let (outcome, value) = match last_outcome(&*session).await? {
        Some(last) if !has_lost_a_child(sessions, &*session).await? => last,
        _ => {
            let text =
                format!("the session was killed at its work; `dashr send {id} TEXT` goes on");
            (Outcome::new(Status::Failed).with_error(Code::Failed.error(text)), None)
        }
    };
    Ok(Ending { session: id.to_owned(), outcome, value, agents: Default::default() })
}

/// Fills options in from the session that they resume, if they do, and returns what it has stored.
pub async fn adopt(options: &mut Options) -> Result<Option<(Header, Settings)>> {
    let Options { paths, choice, resume: Some(wanted), model, .. } = options else {
        return Ok(None);
    };
    let (header, settings) = with_sessions(paths, choice.preset.clone(), async |sessions| {
        let header = find(&*sessions, wanted, &paths.workspace).await?;
        let settings = settings(&*sessions, &header.id).await?;
        Ok((header, settings))
    })
    .await?;
    if share_a_repository(&header.cwd, &paths.workspace)
        || is_worktree_of(&header.cwd, &paths.workspace)
    {
        paths.workspace.clone_from(&header.cwd);
    }
    choice.recorded = choice.recorded.take().or(settings.preset.clone()).or(header.preset.clone());
    if model.is_none() && choice.preset.is_none() && !choice.names_a_model() {
        model.clone_from(&settings.model);
    }
    Ok(Some((header, settings)))
}

/// How the latest task in a log ended, with the value of its answer; or nothing, if it has not.
pub(crate) async fn last_outcome(
    session: &dyn Session,
) -> Result<Option<(Outcome, Option<Value>)>> {
    let marks = [TurnStart::TYPE, TurnEnd::TYPE, CutShort::TYPE];
    let last = newest(session, &marks, None).await?;
    let after = last.as_ref().map_or(0, |event| event.seq);
    let forked = newest(session, &[Forked::TYPE], None).await?.map_or(0, |event| event.seq);
    let queued = session.read(Query::of::<Queued>().with_from(after.max(forked))).await?;
    let mut queued = queued.iter().filter_map(|event| event.entry.record::<Queued>());
    if queued.any(|message| message.delivery != Delivery::Inject) {
        return Ok(None);
    }
    let Some(Logged { entry, seq, .. }) = last else {
        return Ok(Some((Outcome::new(Status::Completed), None)));
    };
    let Some(TurnEnd { outcome, .. }) = entry.record() else {
        return Ok(entry.record().map(|CutShort(outcome)| (outcome, None)));
    };
    let answer = newest(session, &[TurnStart::TYPE, AnswerValue::TYPE], Some(seq)).await?;
    Ok(Some((outcome, answer.and_then(|it| it.entry.record()).map(|it: AnswerValue| it.value))))
}

async fn settings(sessions: &dyn Sessions, id: &str) -> Result<Settings> {
    Ok(sessions.view(id).await?.last().await?.unwrap_or_default())
}

/// Whether a child was in the middle of a turn when the session's latest launch died.
async fn has_lost_a_child(sessions: &dyn Sessions, root: &dyn Session) -> Result<bool> {
    let launched = newest(root, &[RequestHeader::TYPE], None).await?.map_or(0, |event| event.time);
    for child in sessions.list(Some(root.header().await?.id)).await? {
        if child.updated >= launched && child.damage.is_none() {
            let (log, marks) =
                (sessions.view(&child.header.id).await?, [TurnStart::TYPE, TurnEnd::TYPE]);
            if newest(&*log, &marks, None).await?.is_some_and(|it| it.entry.kind == TurnStart::TYPE)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

async fn newest(
    session: &dyn Session,
    types: &[&str],
    before: Option<u64>,
) -> Result<Option<Logged>> {
    let query = Query::new().with_types(types.iter().map(ToString::to_string).collect());
    Ok(session.read(query.with_before(before).with_limit(1).with_newest(true)).await?.pop())
}

fn repository(folder: &Utf8Path) -> Option<&Utf8Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// Whether a folder is in a worktree that the repository of another folder has added.
fn is_worktree_of(folder: &Utf8Path, other: &Utf8Path) -> bool {
    let (Some(top), Some(main)) = (repository(folder), repository(other)) else { return false };
    let link = Some(top.join(".git")).filter(|link| folder.is_dir() && link.is_file());
    let text = link.and_then(|link| std::fs::read_to_string(link).ok()).unwrap_or_default();
    let git = text.strip_prefix("gitdir:").and_then(|it| top.join(it.trim()).canonicalize().ok());
    git.is_some_and(|git| git.starts_with(main.join(".git/worktrees")))
}

fn share_a_repository(one: &Utf8Path, other: &Utf8Path) -> bool {
    // A repository of dotfiles in the home folder does not make one project of all below it.
    let is_project = |top: &&Utf8Path| dirs::home_dir().is_none_or(|home| home != **top);
    let top = repository(other).filter(is_project);
    top.is_some_and(|top| one.starts_with(top) && one.is_dir() && repository(one) == Some(top))
}
