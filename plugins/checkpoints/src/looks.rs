//! Looks at the files, one after another, and logs what they find.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashr_sdk::Latch;
use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::job::{Look, Seen, within};
use crate::journal::{Author, Occasion};
use crate::objects::Id;
use crate::patch;
use crate::recorder::{Recorder, Turn};

/// The first request gets the processor to itself for this long, unless a tool is waiting.
const HEAD_START: Duration = Duration::from_millis(40);
/// A tool that waits longer than this for a look says why.
const LONG_WAIT: Duration = Duration::from_secs(5);
const NAMED_FILES: usize = 5;

pub struct Looks {
    ctx: Context,
    pub recorder: Arc<Recorder>,
    latest: Mutex<Option<Pending>>,
    /// The root agent, whose journal the whole tree uses.
    pub root: Mutex<Option<Agent>>,
    /// The files as far as the person has been told of changes, and before the root's turn.
    shown: Mutex<Option<Id>>,
    before_turn: Mutex<Option<Id>>,
    /// Whether a call has begun since the files were last seen with none running.
    pub has_called: AtomicBool,
    pub is_watching: AtomicBool,
    /// Set when the workspace has too many files, which a later turn will not change.
    is_off: AtomicBool,
    has_warned: AtomicBool,
    has_explained: AtomicBool,
    has_named_large_files: AtomicBool,
}

#[derive(Clone, Default)]
struct Pending {
    wanted: Latch,
    done: Latch,
}

/// Why the files are looked at.
pub enum Reason {
    BeforeTurn(u64),
    /// A call of the root's own has an id, and gets a checkpoint.
    BeforeCall(Option<String>),
    AfterCall(Agent, String),
    AfterTurn,
    /// Only to note that calls begin.
    Claim,
    /// Only to note what calls have done, if any has run.
    Settle,
}

impl Looks {
    pub fn new(ctx: &Context, recorder: Arc<Recorder>) -> Self {
        Self {
            ctx: ctx.clone(),
            recorder,
            latest: Mutex::default(),
            root: Mutex::default(),
            shown: Mutex::default(),
            before_turn: Mutex::default(),
            has_called: false.into(),
            is_watching: false.into(),
            is_off: false.into(),
            has_warned: false.into(),
            has_explained: false.into(),
            has_named_large_files: false.into(),
        }
    }

    pub async fn queue(self: &Arc<Self>, reason: Reason) -> Result<()> {
        let root = self.root.lock().clone().filter(|_| !self.is_off.load(Ordering::Relaxed));
        let Some(root) = root else { return Ok(()) };
        let (this, pending) = (self.clone(), Pending::default());
        let done = pending.done.guard();
        let earlier = self.latest.lock().replace(pending.clone());
        let task = async move {
            let _done = done;
            if let Some(earlier) = earlier {
                earlier.wanted.set();
                earlier.done.wait().await;
            }
            let turn = this.recorder.idle().await;
            if matches!(reason, Reason::BeforeTurn(_)) {
                let _ = tokio::time::timeout(HEAD_START, pending.wanted.wait()).await;
            }
            if let Err(error) = this.look(turn, &root, reason).await {
                *this.shown.lock() = None;
                this.warn(error).await;
            }
            Ok(())
        };
        self.ctx.spawn("checkpoint", task).await.map(drop)
    }

    /// Waits for the looks that are queued.
    pub async fn finish(&self) {
        let pending = self.latest.lock().clone();
        if let Some(Pending { wanted, done }) = pending {
            wanted.set();
            done.wait().await;
        }
    }

    pub async fn finish_or_explain(&self) {
        let is_slow = tokio::time::timeout(LONG_WAIT, self.finish()).await.is_err();
        if is_slow && !self.has_explained.swap(true, Ordering::Relaxed) {
            let text =
                "Recording the workspace's files for undo. Only the first time reads them all.";
            self.ctx.emit(Notice::new(text)).await;
        }
        self.finish().await;
    }

    async fn look(&self, turn: Turn, root: &Agent, reason: Reason) -> Result<()> {
        let (recorder, session) = (&self.recorder, &root.session);
        let (before, shown) = match &reason {
            _ if self.is_off.load(Ordering::Relaxed) => return Ok(()),
            Reason::Claim => return recorder.run(turn, session, |job| job.claim()).await,
            Reason::Settle if !self.has_called.load(Ordering::SeqCst) => return Ok(()),
            Reason::Settle => (None, None),
            Reason::BeforeTurn(number) => (Some(Occasion::Turn(*number)), None),
            Reason::BeforeCall(id) => (id.clone().map(Occasion::Call), None),
            Reason::AfterCall(_, id) => (None, self.shown.lock().map(|it| (it, Some(id.clone())))),
            Reason::AfterTurn => (None, self.before_turn.lock().take().map(|it| (it, None))),
        };
        let is_quick = !matches!(reason, Reason::BeforeTurn(_));
        let look = Look { before, is_quick, ..Look::default() };
        let looking = recorder.run(turn, session, move |job| {
            let (seen, mut changed) = (job.look(look)?, None);
            if let Some((then, call_id)) = shown.filter(|(then, _)| *then != seen.tree) {
                let differences = job.compare(Some(then), seen.tree)?;
                changed = patch::changed(&mut job.objects, differences, call_id)?;
            }
            Ok((seen, changed, job.is_busy, job.workspace.watch.is_some()))
        });
        let (seen, changed, was_busy, is_watching) = looking.await?;
        self.has_called.fetch_and(was_busy, Ordering::SeqCst);
        self.is_watching.store(is_watching, Ordering::Relaxed);
        // What a call that is still running has done so far is shown when it ends.
        if !matches!(reason, Reason::BeforeCall(_)) || seen.by != Author::Session {
            *self.shown.lock() = Some(seen.tree);
        }
        if matches!(reason, Reason::BeforeTurn(_)) {
            *self.before_turn.lock() = Some(seen.tree);
        }
        self.name_large_files(&seen).await;
        let Some(changed) = changed else { return Ok(()) };
        let agent = if let Reason::AfterCall(agent, _) = &reason { agent } else { root };
        // A child may have ended meanwhile.
        drop(agent.session.log(&changed).await);
        Ok(())
    }

    async fn name_large_files(&self, Seen { too_large, .. }: &Seen) {
        if too_large.is_empty() || self.has_named_large_files.swap(true, Ordering::Relaxed) {
            return;
        }
        let name = |path| within(path, &self.recorder.paths.workspace).display().to_string();
        let mut names: Vec<_> = too_large.iter().map(|path| name(path)).collect();
        names.sort();
        let more = names.split_off(names.len().min(NAMED_FILES)).len();
        names.extend((more > 0).then(|| format!("and {more} more")));
        let text = format!(
            "Too large for checkpoints, so a change cannot be taken back: {}. The limits are \
             checkpoints.max_file_bytes and max_bytes.",
            names.join(", ")
        );
        self.ctx.emit(Notice::warning(text)).await;
    }

    async fn warn(&self, error: Error) {
        let is_lasting = error.code == Code::TooLarge;
        self.is_off.fetch_or(is_lasting, Ordering::Relaxed);
        if error.code != Code::Cancelled && !self.has_warned.swap(true, Ordering::Relaxed) {
            let what = if is_lasting { "Checkpoints are off" } else { "A checkpoint failed" };
            let text = format!("{what}, so /rewind cannot take files back: {error}");
            self.ctx.emit(Notice::warning(text)).await;
        }
    }
}
