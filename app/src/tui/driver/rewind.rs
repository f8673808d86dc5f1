//! `/rewind`: files go back to a checkpoint, and the conversation goes on in a fork.

use dashr_sdk::agents::Delivery;
use dashr_sdk::agents::records::{TurnStart, UserMessage};
use dashr_sdk::checkpoints::Checkpoints;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Query, Record};
use dashr_sdk::text::headline;

use super::Driver;
use super::commands::local_time;
use crate::tui::news::News;
use crate::tui::text::counted;

/// How many restored files the model is told the names of.
const NAMED_FILES: usize = 20;

/// A moment to go back to.
struct Point {
    label: String,
    checkpoint: Option<u64>,
    /// The seq at which its turn starts, and the request that began it.
    turn: Option<(u64, String)>,
}

impl Driver {
    pub(super) async fn rewind(&mut self) -> Result<String> {
        self.require_idle().await?;
        let mut points = self.points().await?;
        if points.is_empty() {
            return Ok("There is nothing to take back yet.".into());
        }
        let labels = points.iter().map(|point| point.label.clone()).collect();
        let mut point =
            points.swap_remove(self.ui.choose("Go back to before what?", labels).await?);
        let both = ["Files and conversation", "Files only", "Conversation only"];
        let options = match (&point.checkpoint, &point.turn) {
            (Some(_), Some(_)) => &both[..],
            (Some(_), None) => &both[1..2],
            (None, _) => &both[2..],
        };
        let choice =
            self.ui.choose("Take back what?", options.iter().map(ToString::to_string).collect());
        match options[choice.await?] {
            "Files only" => point.turn = None,
            "Conversation only" => point.checkpoint = None,
            _ => {}
        }
        // A heartbeat may have woken the agent while the person chose.
        self.require_idle().await?;

        let mut said = Vec::new();
        // The fork comes first, so that the checkpoint which undoes the restore is its own.
        if let Some((seq, request)) = point.turn.clone() {
            said.push(self.fork(Some(seq)).await?);
            self.ui.tell(News::Draft(request)).await;
        }
        if let Some(checkpoint) = point.checkpoint {
            said.push(self.restore(checkpoint, point.turn.is_none()).await?);
        }
        said.push("The kernel's variables are not rewound.".into());
        Ok(said.join("\n"))
    }

    async fn restore(&self, checkpoint: u64, tells_model: bool) -> Result<String> {
        let agent = &self.front.agent;
        let checkpoints = self.front.launch.service::<dyn Checkpoints>().await?;
        let changes = checkpoints.restore(&agent.session, checkpoint).await?.changes;
        let count = counted(changes.len(), "file");
        if tells_model && !changes.is_empty() {
            let names: Vec<_> =
                changes.iter().take(NAMED_FILES).map(|it| it.path.as_str()).collect();
            let news =
                format!("The user took {count} back to an earlier state: {}", names.join(", "));
            self.agents()
                .await?
                .send(&agent.id, Message::user("rewind", news), Delivery::Inject)
                .await?;
        }
        Ok(format!("Restored {count}. /rewind can undo that."))
    }

    /// Each request, and each earlier restore, newest first.
    async fn points(&self) -> Result<Vec<Point>> {
        let session = &self.front.agent.session;
        let checkpoints = match self.front.launch.ctx.optional::<dyn Checkpoints>().await? {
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
            let Some((turn, seq)) = started.take() else { continue };
            let point = Point {
                label: format!("Turn {turn}: {}", headline(&request, 100)),
                checkpoint: checkpoints.iter().find(|it| it.turn == Some(turn)).map(|it| it.id),
                turn: Some((seq, request)),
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
