//! When the files are looked at. Tools wait for a look, and the model does not.
//!
//! Where a person can be asked, there is one before and after each call, which a watch makes
//! cheap. Elsewhere there is one before and after each turn.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::{Answered, Started, TurnEnded, TurnStarted};
use dashr_sdk::commands::{UserCall, UserResult};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Appended;
use dashr_sdk::tools::{Call, Output};
use dashr_sdk::user::User;
use parking_lot::Mutex;

use crate::looks::{Looks, Reason};
use crate::recorder::Recorder;
use crate::watch::Watch;

/// A request waits this long at most for a look after a call.
const PATIENCE: Duration = Duration::from_millis(500);
/// The end of a session waits this long at most for its last look.
const LAST_PATIENCE: Duration = Duration::from_secs(5);
/// How many of the files that tools changed are remembered until the next look.
const MAX_WRITTEN: usize = 200;

struct Turns {
    looks: Arc<Looks>,
    is_attended: bool,
    /// The person's own programs that are running, by the ids of their calls.
    programs: Mutex<Vec<(String, Running)>>,
}

/// Counts as a call while it lasts.
struct Running(Arc<Recorder>);

pub async fn register(ctx: &Context, recorder: Arc<Recorder>) -> Result<()> {
    let is_attended = match ctx.optional::<dyn User>().await? {
        Some(user) => user.is_present().await?,
        None => false,
    };
    let looks = Arc::new(Looks::new(ctx, recorder));
    let turns = Arc::new(Turns { looks: looks.clone(), is_attended, programs: Mutex::default() });
    ctx.on(turns.clone(), Turns::started).await?;
    ctx.on(looks.clone(), |looks, TurnStarted { agent, turn, .. }| async move {
        if agent.parent.is_none() { looks.queue(Reason::BeforeTurn(turn)).await } else { Ok(()) }
    })
    .await?;
    ctx.on(looks.clone(), move |looks, TurnEnded { agent, .. }| async move {
        match agent.parent {
            None if is_attended => looks.queue(Reason::AfterTurn).await,
            None if looks.has_called.load(SeqCst) => looks.queue(Reason::Settle).await,
            _ => Ok(()),
        }
    })
    .await?;
    // Innermost, so that what the person changes while they are asked to approve is theirs.
    ctx.ordered(i32::MAX).wrap(turns.clone(), Turns::call).await?;
    ctx.on(turns, Turns::appended).await?;
    if is_attended {
        ctx.on(looks, |looks, Answered { agent, call, .. }| async move {
            if has_own_copy(&looks.recorder, &agent).await {
                return Ok(());
            }
            looks.queue(Reason::AfterCall(agent, call.id)).await?;
            // What the call changed should be shown before the model's next words.
            drop(tokio::time::timeout(PATIENCE, looks.finish()).await);
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// Such an agent's calls change nothing here, so what changes during them is someone else's.
async fn has_own_copy(recorder: &Recorder, agent: &Agent) -> bool {
    agent.parent.is_some() && matches!(recorder.sandbox.isolated(&agent.scope).await, Ok(Some(_)))
}

impl Turns {
    async fn started(self: Arc<Self>, Started { agent, ctx, .. }: Started) -> Result<()> {
        if agent.parent.is_some() {
            return Ok(());
        }
        let looks = self.looks.clone();
        *looks.root.lock() = Some(agent);
        self.programs.lock().clear();
        let mut state = looks.recorder.idle().await;
        state.journal = None;
        if self.is_attended && state.workspace.watch.is_none() {
            (state.workspace.watch, state.workspace.watched) = (Watch::new(), None);
        }
        drop(state);
        let settle = async move {
            if looks.has_called.load(SeqCst) && looks.queue(Reason::Settle).await.is_ok() {
                drop(tokio::time::timeout(LAST_PATIENCE, looks.finish()).await);
            }
            Ok(())
        };
        ctx.defer("last look at the files", settle).await.map(drop)
    }

    async fn call(self: Arc<Self>, call: Call, next: Next<Call>) -> Result<Output> {
        let (looks, recorder) = (&self.looks, &self.looks.recorder);
        if call.cancel.run(has_own_copy(recorder, &call.agent)).await? {
            return next.run().await;
        }
        let is_alone = recorder.running.load(SeqCst) == 0;
        // A task that a cell left behind can make thousands of calls, and none is worth a scan.
        let is_looked_at =
            self.is_attended && (call.is_direct || is_alone && looks.is_watching.load(Relaxed));
        let id = Some(call.id.clone()).filter(|_| call.is_direct && call.agent.parent.is_none());
        let running = call.cancel.run(self.begin(is_looked_at, id)).await??;
        let output = next.run().await;
        drop(running);
        let files = output.iter().flat_map(|output| &output.files).filter(|file| file.changed);
        for file in files {
            let mut written = recorder.written.lock();
            if written.len() < MAX_WRITTEN {
                written.insert(file.path.clone());
            }
        }
        if is_looked_at && !call.is_direct {
            looks.queue(Reason::Settle).await?;
        }
        output
    }

    /// Waits until what happens next can be told from what was before.
    async fn begin(&self, is_looked_at: bool, id: Option<String>) -> Result<Running> {
        let looks = &self.looks;
        looks.finish_or_explain().await;
        looks.recorder.running.fetch_add(1, SeqCst);
        let running = Running(looks.recorder.clone());
        // A look that began just now has not counted this call.
        looks.finish().await;
        match (is_looked_at, looks.has_called.swap(true, SeqCst)) {
            (true, _) => looks.queue(Reason::BeforeCall(id)).await?,
            (false, false) => looks.queue(Reason::Claim).await?,
            (false, true) => {}
        }
        looks.finish().await;
        Ok(running)
    }

    /// The person's own programs take no turn, and count as the session's calls.
    async fn appended(self: Arc<Self>, Appended { session, event, .. }: Appended) -> Result<()> {
        let root = || self.looks.root.lock().clone();
        if let Some(UserCall { call_id, .. }) = event.entry.record() {
            let id = root().filter(|root| root.id == session).map(|_| call_id.clone());
            let running = self.begin(true, id.filter(|_| self.is_attended)).await?;
            self.programs.lock().push((call_id, running));
        } else if let Some(UserResult { call_id, .. }) = event.entry.record() {
            self.programs.lock().retain(|(id, _)| *id != call_id);
            if let Some(root) = root().filter(|_| self.is_attended) {
                self.looks.queue(Reason::AfterCall(root, call_id)).await?;
            }
        }
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}
