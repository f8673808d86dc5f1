//! How a session has changed its files, and the turns that it can go back to.

use dashr_host::protocol::Request;
use dashr_sdk::agents::records::{TurnStart, UserMessage};
use dashr_sdk::checkpoints::{Change, Diff};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Record;
use dashr_sdk::text::headline;
use dashr_transcript::html;

use crate::api::Json;
use crate::app::App;
use crate::notebook::of_types;

const MAX_FILES: usize = 1000;
/// Files start open while their diffs add up to fewer lines than this.
const OPEN_LINES: usize = 600;

#[derive(Deserialize, JsonSchema)]
pub struct Since {
    id: String,
    /// Since the start of this turn, and not of the first.
    turn: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// Whether there is a checkpoint to compare with.
    is_recorded: bool,
    /// How many files differ. Only the first thousand are listed.
    count: usize,
    files: Vec<File>,
    /// What `/rewind` can name, the oldest first.
    turns: Vec<Turn>,
}

#[derive(Serialize, JsonSchema)]
pub struct File {
    path: String,
    added: u64,
    removed: u64,
    /// Its name and its diff.
    html: String,
}

#[derive(Serialize, JsonSchema)]
struct Turn {
    number: u64,
    request: String,
    /// When it began, in milliseconds since 1970.
    time: u64,
}

pub async fn since(app: Arc<App>, Since { id, turn }: Since, (): ()) -> Result<Json<Changes>> {
    let diff: Option<Diff> = app.ask(&id, Request::Diff { turn }).await?;
    let is_recorded = diff.is_some();
    let (mut changes, patch) =
        diff.map(|it| (it.changes, format!("\n{}", it.patch))).unwrap_or_default();
    let count = changes.len();
    changes.truncate(MAX_FILES);
    // The patch has the files in order. No line of one can pass for a heading, as it has a mark first.
    for (change, part) in changes.iter_mut().zip(patch.split("\ndiff --git ").skip(1)) {
        change.diff = part.find("\n@@").map(|at| part[at + 1..].to_owned());
    }
    let turns = turns(&app, &app.find(&id).await?.root.id).await?;
    Ok(Json(Changes { is_recorded, count, files: files(&changes), turns }))
}

pub fn files(changes: &[Change]) -> Vec<File> {
    let mut lines = 0;
    let file = |change: &Change| {
        let (added, removed) = change.lines.unwrap_or_default();
        lines += change.diff.as_ref().map_or(0, |it| it.lines().count());
        File {
            path: change.path.clone(),
            added,
            removed,
            html: html::file(change, lines < OPEN_LINES),
        }
    };
    changes.iter().map(file).collect()
}

async fn turns(app: &App, root: &str) -> Result<Vec<Turn>> {
    let log = app.sessions.view(root).await?;
    let (mut turns, mut started) = (Vec::new(), None);
    for event in log.read(of_types(&[TurnStart::TYPE, UserMessage::TYPE])).await? {
        started = event.entry.record().map(|it: TurnStart| it.turn).or(started);
        if let Some(request) = event.entry.message.filter(|it| it.is_request())
            && let Some(number) = started.take()
        {
            turns.push(Turn { number, request: headline(&request.text(), 200), time: event.time });
        }
    }
    Ok(turns)
}
