//! Records while a turn's first request is in flight, and holds tools back until that is done.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashr_sdk::Latch;
use dashr_sdk::agents::events::TurnStarted;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::Call;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::service::Recorder;

/// The first request gets the processor to itself for this long, unless a tool is waiting.
const HEAD_START: Duration = Duration::from_millis(40);

struct Turns {
    ctx: Context,
    recorder: Arc<Recorder>,
    latest: Mutex<Option<Recording>>,
    /// Set when the workspace is too large or git is missing, which a later turn will not change.
    is_off: AtomicBool,
    has_warned: AtomicBool,
}

#[derive(Clone, Default)]
struct Recording {
    wanted: Latch,
    done: Latch,
}

pub async fn register(ctx: &Context, recorder: Arc<Recorder>) -> Result<()> {
    let turns = Arc::new(Turns {
        ctx: ctx.clone(),
        recorder,
        latest: Mutex::default(),
        is_off: false.into(),
        has_warned: false.into(),
    });
    ctx.on(turns.clone(), begin).await?;
    ctx.wrap(turns, |turns, call: Call, next: Next<Call>| async move {
        let pending = turns.latest.lock().clone().filter(|it| !it.done.is_set());
        if let Some(recording) = pending {
            recording.wanted.set();
            call.cancel.run(recording.done.wait()).await?;
        }
        next.run().await
    })
    .await?;
    Ok(())
}

async fn begin(turns: Arc<Turns>, started: TurnStarted) -> Result<()> {
    if started.agent.parent.is_some() || turns.is_off.load(Ordering::Relaxed) {
        return Ok(());
    }
    let recording = Recording::default();
    let (done, ctx) = (recording.done.guard(), turns.ctx.clone());
    let earlier = turns.latest.lock().replace(recording.clone());
    let task = async move {
        let _done = done;
        if let Some(earlier) = earlier {
            earlier.done.wait().await;
        }
        let _busy = turns.recorder.busy.lock().await;
        let _ = tokio::time::timeout(HEAD_START, recording.wanted.wait()).await;
        if let Err(error) = turns.recorder.record(&started.agent.session, started.turn).await {
            turns.warn(error).await;
        }
        Ok(())
    };
    ctx.spawn("checkpoint", task).await.map(drop)
}

impl Turns {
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
