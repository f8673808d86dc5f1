//! Looks at the files while a request is in flight, and holds tools back until that is done.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashr_sdk::Latch;
use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::{Answered, Started, TurnEnded, TurnStarted};
use dashr_sdk::commands::{UserCall, UserResult};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Appended, Record};
use dashr_sdk::tools::Call;
use dashr_sdk::user::{Notice, User};
use parking_lot::Mutex;

use crate::changes;
use crate::service::{Files, Recorder};

/// The first request gets the processor to itself for this long, unless a tool is waiting.
const HEAD_START: Duration = Duration::from_millis(40);
/// A request waits this long at most for a look after a call.
const PATIENCE: Duration = Duration::from_millis(500);

struct Turns {
    ctx: Context,
    recorder: Arc<Recorder>,
    latest: Mutex<Option<Pending>>,
    /// The root agent, whose store the whole tree uses.
    root: Mutex<Option<Agent>>,
    /// The files at the last look, and their tree before the root's turn.
    seen: Mutex<Option<Files>>,
    before_turn: Mutex<Option<String>>,
    /// Set when the workspace is too large or git is missing, which a later turn will not change.
    is_off: AtomicBool,
    has_warned: AtomicBool,
}

#[derive(Clone, Default)]
struct Pending {
    wanted: Latch,
    done: Latch,
}

/// Why the files are looked at.
enum Look {
    BeforeTurn(u64),
    /// Only to know how they are.
    Afresh,
    AfterCall(Agent, String),
    AfterTurn,
}

pub async fn register(ctx: &Context, recorder: Arc<Recorder>) -> Result<()> {
    let turns = Arc::new(Turns {
        ctx: ctx.clone(),
        recorder,
        latest: Mutex::default(),
        root: Mutex::default(),
        seen: Mutex::default(),
        before_turn: Mutex::default(),
        is_off: false.into(),
        has_warned: false.into(),
    });
    ctx.on(turns.clone(), |turns, Started { agent, .. }| async move {
        if agent.parent.is_none() {
            (*turns.root.lock(), *turns.seen.lock()) = (Some(agent), None);
        }
        Ok(())
    })
    .await?;
    ctx.on(turns.clone(), |turns, TurnStarted { agent, turn, .. }| async move {
        if agent.parent.is_none() { turns.queue(Look::BeforeTurn(turn)).await } else { Ok(()) }
    })
    .await?;
    ctx.wrap(turns.clone(), |turns, call: Call, next: Next<Call>| async move {
        call.cancel.run(turns.finish()).await?;
        next.run().await
    })
    .await?;
    // A look after every call is worth its cost only if somebody may see what it finds.
    if let Some(user) = ctx.optional::<dyn User>().await?
        && user.is_present().await?
    {
        ctx.on(turns.clone(), |turns, Answered { agent, call, .. }| async move {
            turns.clone().queue(Look::AfterCall(agent, call.id)).await?;
            // What the call changed should be shown before the model's next words.
            drop(tokio::time::timeout(PATIENCE, turns.finish()).await);
            Ok(())
        })
        .await?;
        ctx.on(turns.clone(), |turns, TurnEnded { agent, .. }| async move {
            if agent.parent.is_none() { turns.queue(Look::AfterTurn).await } else { Ok(()) }
        })
        .await?;
        ctx.on(turns, Turns::appended).await?;
    }
    Ok(())
}

impl Turns {
    /// The person's own programs take no turn.
    async fn appended(self: Arc<Self>, Appended { event, .. }: Appended) -> Result<()> {
        if event.entry.kind == UserCall::TYPE {
            self.clone().queue(Look::Afresh).await?;
            self.finish().await;
        }
        let Some(UserResult { call_id, .. }) = event.entry.record() else { return Ok(()) };
        let Some(root) = self.root.lock().clone() else { return Ok(()) };
        self.queue(Look::AfterCall(root, call_id)).await
    }

    async fn queue(self: Arc<Self>, look: Look) -> Result<()> {
        let root = self.root.lock().clone().filter(|_| !self.is_off.load(Ordering::Relaxed));
        let Some(root) = root else { return Ok(()) };
        let pending = Pending::default();
        let (done, ctx) = (pending.done.guard(), self.ctx.clone());
        let earlier = self.latest.lock().replace(pending.clone());
        let task = async move {
            let _done = done;
            if let Some(earlier) = earlier {
                earlier.wanted.set();
                earlier.done.wait().await;
            }
            let _busy = self.recorder.busy.lock().await;
            let is_checkpoint = matches!(look, Look::BeforeTurn(_));
            if is_checkpoint {
                let _ = tokio::time::timeout(HEAD_START, pending.wanted.wait()).await;
            }
            match self.look(&root, look).await {
                Err(error) if is_checkpoint => self.warn(error).await,
                // The next look starts afresh.
                Err(_) => *self.seen.lock() = None,
                Ok(()) => {}
            }
            Ok(())
        };
        ctx.spawn("checkpoint", task).await.map(drop)
    }

    /// Waits for the looks that are queued.
    async fn finish(&self) {
        let pending = self.latest.lock().clone();
        if let Some(Pending { wanted, done }) = pending {
            wanted.set();
            done.wait().await;
        }
    }

    async fn look(&self, root: &Agent, look: Look) -> Result<()> {
        let seen = self.seen.lock().take();
        if let Look::BeforeTurn(turn) = look {
            let files = self.recorder.record(&root.session, turn).await?;
            (*self.before_turn.lock(), *self.seen.lock()) = (Some(files.tree.clone()), Some(files));
            return Ok(());
        }
        let git = self.recorder.git(&root.session).await?;
        let now = self.recorder.present(&git, seen.clone()).await?;
        *self.seen.lock() = Some(now.clone());
        let (before, session, call_id) = match &look {
            Look::AfterCall(agent, id) => {
                (seen.map(|it| it.tree), &agent.session, Some(id.clone()))
            }
            Look::AfterTurn => (self.before_turn.lock().take(), &root.session, None),
            _ => return Ok(()),
        };
        let Some(before) = before else { return Ok(()) };
        changes::log(&git, (&before, &now.tree), session, call_id).await
    }

    async fn warn(&self, error: Error) {
        let is_lasting = matches!(error.code, Code::TooLarge | Code::Unavailable);
        self.is_off.fetch_or(is_lasting, Ordering::Relaxed);
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            let what = if is_lasting { "Checkpoints are off" } else { "A checkpoint failed" };
            let text = format!("{what}, so /rewind cannot take files back: {error}");
            self.ctx.emit(Notice::warning(text)).await;
        }
    }
}
