//! `/rewind`: files go back to a checkpoint, and the conversation goes on in a fork.

use dashr_sdk::agents::Delivery;
use dashr_sdk::agents::records::{TurnStart, UserMessage};
use dashr_sdk::checkpoints::{Change, Checkpoints};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Query, Record, Session};
use dashr_sdk::text::headline;
use dashr_transcript::{counted, local_time};

use super::Use;
use crate::protocol::Commanded;

/// How many restored files the model is told the names of.
const NAMED_FILES: usize = 20;

/// A moment to go back to.
struct Point {
    label: String,
    checkpoint: Option<u64>,
    turn: Option<Turn>,
}

struct Turn {
    number: u64,
    /// The seq at which it starts.
    seq: u64,
    request: String,
}

/// What to take back.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Both,
    Files,
    Conversation,
}

impl Use<'_> {
    pub(super) async fn rewind(&self) -> Result<Commanded> {
        drop(self.hold_idle().await?);
        let points = self.points().await?;
        if points.is_empty() {
            return Ok("There is nothing to take back yet.".into());
        }
        let (point, reach) = match self.argument {
            Some(argument) => self.named_point(points, argument)?,
            None => self.chosen_point(points).await?,
        };
        // A heartbeat may have woken the agent while the person chose.
        let _held = self.hold_idle().await?;
        let checkpoint = point.checkpoint.filter(|_| reach != Reach::Conversation);
        let (mut done, changes) = match point.turn.filter(|_| reach != Reach::Files) {
            Some(Turn { seq, request, .. }) => {
                // The copy restores, so that the checkpoint which undoes that is its own.
                let restore = |copy| self.restore(copy, checkpoint);
                let (forked, changes) = self.host.fork(Some(seq), restore).await?;
                (Commanded { draft: Some(request), ..forked }, changes)
            }
            None => {
                let changes = self.restore(self.host.root()?.session, checkpoint).await?;
                self.tell_model(changes.as_deref().unwrap_or_default()).await?;
                (Commanded::default(), changes)
            }
        };
        if let Some(changes) = changes {
            let count = counted(changes.len(), "file");
            done.text += &format!("\nRestored {count}. /rewind can undo that.");
        }
        done.text = format!("{}\nThe kernel's variables are not rewound.", done.text.trim_start());
        Ok(done)
    }

    fn named_point(&self, points: Vec<Point>, argument: &str) -> Result<(Point, Reach)> {
        let (number, word) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
        let is_named =
            |it: &Point| it.turn.as_ref().is_some_and(|it| number.parse() == Ok(it.number));
        let point = points.into_iter().find(is_named);
        let point =
            point.ok_or_else(|| self.misused(&format!("no request began a turn {number}")))?;
        let reach = match word.trim().to_lowercase().as_str() {
            "" => Reach::Both,
            "conversation" => Reach::Conversation,
            "files" if point.checkpoint.is_some() => Reach::Files,
            "files" => return Err(Code::NotFound.error(format!("turn {number} has no checkpoint"))),
            word => return Err(self.misused(&format!("`{word}` cannot be taken back"))),
        };
        Ok((point, reach))
    }

    async fn chosen_point(&self, points: Vec<Point>) -> Result<(Point, Reach)> {
        let points = points.into_iter().map(|point| (point.label.clone(), point)).collect();
        let point = self.choose("Go back to before what?", points).await?;
        let (has_files, has_turn) = (point.checkpoint.is_some(), point.turn.is_some());
        let reaches = [
            ("Files and conversation", Reach::Both, has_files && has_turn),
            ("Files only", Reach::Files, has_files),
            ("Conversation only", Reach::Conversation, has_turn),
        ];
        let possible = reaches.into_iter().filter(|(.., is_possible)| *is_possible);
        let choices = possible.map(|(label, reach, _)| (label.to_owned(), reach)).collect();
        Ok((point, self.choose("Take back what?", choices).await?))
    }

    async fn restore(
        &self,
        session: Handle<dyn Session>,
        checkpoint: Option<u64>,
    ) -> Result<Option<Vec<Change>>> {
        let Some(checkpoint) = checkpoint else { return Ok(None) };
        let checkpoints = self.host.launch.service::<dyn Checkpoints>().await?;
        Ok(Some(checkpoints.restore(&session, checkpoint).await?.changes))
    }

    async fn tell_model(&self, changes: &[Change]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = changes.iter().take(NAMED_FILES).map(|it| it.path.as_str()).collect();
        let count = counted(changes.len(), "file");
        let text = format!("The user took {count} back to an earlier state: {}", names.join(", "));
        let (agents, root) = (self.host.agents().await?, self.host.root()?);
        agents.send(&root.id, Message::user("rewind", text), Delivery::Inject).await.map(drop)
    }

    /// Each request, and each earlier restore, newest first.
    async fn points(&self) -> Result<Vec<Point>> {
        let session = &self.host.root()?.session;
        let checkpoints = match self.host.launch.ctx.optional::<dyn Checkpoints>().await? {
            Some(checkpoints) => checkpoints.list(session).await?,
            None => Vec::new(),
        };
        let types = [TurnStart::TYPE, UserMessage::TYPE].map(String::from).into();
        let (mut points, mut started) = (Vec::new(), None);
        for event in session.read(Query::new().with_types(types)).await? {
            started = event.entry.record().map(|it: TurnStart| (it.turn, event.seq)).or(started);
            let request =
                event.entry.message.filter(|it| it.is_request() && event.entry.replaces.is_none());
            let Some(request) = request.map(|message| message.text()) else { continue };
            let Some((number, seq)) = started.take() else { continue };
            let point = Point {
                label: format!("Turn {number}: {}", headline(&request, 100)),
                checkpoint: checkpoints.iter().find(|it| it.turn == Some(number)).map(|it| it.id),
                turn: Some(Turn { number, seq, request }),
            };
            points.push((event.time, point));
        }
        for (number, it) in checkpoints.iter().filter(|it| it.turn.is_none()).enumerate() {
            let label = format!("Rewind {} of {}", number + 1, local_time(it.time));
            points.push((it.time, Point { label, checkpoint: Some(it.id), turn: None }));
        }
        points.sort_by_key(|(time, _)| *time);
        Ok(points.into_iter().rev().map(|(_, point)| point).collect())
    }
}
