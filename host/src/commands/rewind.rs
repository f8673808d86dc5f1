//! `/rewind`: files go back to a checkpoint, and the conversation goes on in a fork, which has
//! the variables of that moment.

use dashr_sdk::agents::Delivery;
use dashr_sdk::agents::records::{TurnStart, UserMessage};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Entry, Query, Record, Session};
use dashr_sdk::text::headline;
use dashr_transcript::local_time;

use super::Use;
use super::going_back::{NOTHING_DONE, SOURCE};
use crate::protocol::Commanded;

/// This copy is what a rewind went on in.
#[derive(Serialize, Deserialize)]
struct Rewound {
    turn: u64,
}

impl Record for Rewound {
    const TYPE: &'static str = "session/rewound";
}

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
        let checkpoint = point.checkpoint.filter(|_| reach != Reach::Conversation);
        let turn = point.turn.filter(|_| reach != Reach::Files);
        let mut outlook = self.outlook(checkpoint, turn.as_ref().map(|turn| turn.seq)).await?;
        if reach == Reach::Both && checkpoint.is_none() {
            outlook.missing.push("the files (that turn has no checkpoint)".into());
        }
        if let Some(Turn { number, .. }) = turn {
            let last = self.host.root()?.session.last::<TurnStart>().await?;
            let turns = match last.map(|it| it.turn).filter(|last| *last > number) {
                Some(last) => format!("turns {number} to {last}"),
                None => format!("turn {number}"),
            };
            outlook.conversation = Some(format!("go on in a copy, without {turns}"));
        }
        let question = format!("Go back to before this? {}", point.label);
        let Some(overwritten) = self.confirm(&question, &outlook).await? else {
            return Ok(NOTHING_DONE.into());
        };

        // A heartbeat may have woken the agent while the person chose.
        let _held = self.hold_idle().await?;
        let restore = async |session| {
            let restored = self.host.take_back(session, &outlook, &overwritten).await?;
            Ok::<_, Error>(outlook.report(restored.as_ref(), &overwritten))
        };
        let Some(Turn { number, seq, request }) = turn else {
            let report = restore(self.host.root()?.session).await?;
            if report.for_model.is_empty() {
                return Ok("The files were as they were then.".into());
            }
            let told = format!("The user took files back to an earlier state.{}", report.for_model);
            self.tell_model(told).await?;
            return Ok(report.for_person.trim_start().into());
        };
        // The copy restores, so that the checkpoint which undoes that is its own.
        let in_copy = async |copy: Handle<dyn Session>| {
            let report = restore(copy.clone()).await?;
            let files = if checkpoint.is_some() { "" } else { " The files were not taken back." };
            let told = format!(
                "The user went back to this point, and the turns that followed it are gone.{files}{}",
                report.for_model
            );
            let entry = Entry::of(&Rewound { turn: number })?;
            copy.append(entry.showing(Message::user(SOURCE, told))).await.map(|_| report)
        };
        let (forked, report) = self.host.fork(Some(seq), in_copy).await?;
        Ok(Commanded { draft: Some(request), text: forked.text + &report.for_person, ..forked })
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
            ("Files, variables and conversation", Reach::Both, has_files && has_turn),
            ("Files only", Reach::Files, has_files),
            ("Variables and conversation", Reach::Conversation, has_turn),
        ];
        let possible = reaches.into_iter().filter(|(.., is_possible)| *is_possible);
        let choices = possible.map(|(label, reach, _)| (label.to_owned(), reach)).collect();
        Ok((point, self.choose("Take back what?", choices).await?))
    }

    pub(super) async fn tell_model(&self, text: String) -> Result<()> {
        let (agents, root) = (self.host.agents().await?, self.host.root()?);
        agents.send(&root.id, Message::user(SOURCE, text), Delivery::Inject).await.map(drop)
    }

    /// Each request, and each earlier restore, newest first.
    async fn points(&self) -> Result<Vec<Point>> {
        let session = &self.host.root()?.session;
        let checkpoints = match self.host.checkpoints().await? {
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
