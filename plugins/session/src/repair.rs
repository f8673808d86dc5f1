//! Closes the turn that a crash or a fork left open. It runs nothing again.

use dashr_sdk::agents::records::{CallResult, CallStart, StepEnd, StepStart, TurnEnd, TurnStart};
use dashr_sdk::agents::{Outcome, Status};
use dashr_sdk::message::{Message, Role};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Entry, Logged, Query, Record, Session};

const NEVER_STARTED: &str = "This call never started, because the session stopped first.";

/// The result of a call that was running when the launcher died.
pub const OUTCOME_UNKNOWN: &str = "The session stopped while this call was running. It may have \
    partly run, and its outcome is unknown. Check what it changed before you repeat it.";

/// Answers each open call, with `running` if it had started, then ends the step and the turn.
pub async fn close_turn(session: &dyn Session, running: &str, is_error: bool) -> Result<()> {
    let Some(turn) = unclosed::<TurnStart, TurnEnd>(session).await? else { return Ok(()) };
    let surface = session.surface().await?;
    if let Some(at) = surface.iter().rposition(|node| node.message.role == Role::Assistant) {
        let (reply, later) = (&surface[at], &surface[at + 1..]);
        let starts = session.read(Query::of::<CallStart>().with_from(turn.seq)).await?;
        let started: Vec<CallStart> =
            starts.iter().filter_map(|event| event.entry.record()).collect();
        for call in reply.message.calls() {
            if later.iter().any(|node| node.message.call_id.as_ref() == Some(&call.id)) {
                continue;
            }
            let result = match started.iter().any(|start| start.call_id == call.id) {
                true => Message::result(&call.id, running).with_is_error(is_error),
                false => Message::result(&call.id, NEVER_STARTED).with_is_error(true),
            };
            session.append(Entry::of(&CallResult::new(&call.name))?.showing(result)).await?;
        }
    }
    if unclosed::<StepStart, StepEnd>(session).await?.is_some() {
        session.log(&StepEnd::new()).await?;
    }
    let number = turn.entry.record().map_or(0, |start: TurnStart| start.turn);
    session.log(&TurnEnd::new(number, Outcome::new(Status::Interrupted))).await?;
    Ok(())
}

/// The newest `Start`, if no `End` follows it.
async fn unclosed<Start: Record, End: Record>(session: &dyn Session) -> Result<Option<Logged>> {
    let query = Query::new().with_types(vec![Start::TYPE.into(), End::TYPE.into()]);
    let newest = session.read(query.with_limit(1).with_newest(true)).await?.pop();
    Ok(newest.filter(|event| event.entry.kind == Start::TYPE))
}
