//! Output that a person sees while it is still being printed.

use std::sync::Arc;
use std::time::Duration;

use dashr_api::agents::Agent;
use dashr_api::user::Printed;
use dashr_registry::Context;
use dashr_wire::Latch;
use parking_lot::Mutex;
use tokio::sync::Notify;

const INTERVAL: Duration = Duration::from_millis(50);
/// What is printed faster than this in one interval loses its start.
const MAX_UNTOLD_BYTES: usize = 64 << 10;

/// Announces a running program's output as [`Printed`], at most every 50 ms, until it is dropped.
/// What ends sooner is never announced, and no listener can hold the program up.
pub struct Tap(Arc<Shared>);

#[derive(Default)]
struct Shared {
    untold: Mutex<Vec<u8>>,
    pushed: Notify,
    ended: Latch,
}

impl Tap {
    /// A tap for one of an agent's programs. No other running one may have the same `source`.
    pub fn new(ctx: &Context, agent: &Agent, source: &str, title: &str) -> Self {
        let shared = Arc::new(Shared::default());
        let blank = Printed::new(&agent.id, source).with_title(crate::text::headline(title, 200));
        tokio::spawn(shared.clone().announce(ctx.within(&agent.scope), blank));
        Self(shared)
    }

    /// Takes the next bytes.
    pub fn push(&self, bytes: &[u8]) {
        let mut untold = self.0.untold.lock();
        untold.extend_from_slice(bytes);
        // Cutting at twice the limit keeps the cost of a push in proportion to its size.
        if let Some(excess) = untold.len().checked_sub(2 * MAX_UNTOLD_BYTES) {
            untold.drain(..excess + MAX_UNTOLD_BYTES);
        }
        self.0.pushed.notify_one();
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.0.ended.set();
    }
}

impl Shared {
    async fn announce(self: Arc<Self>, ctx: Context, blank: Printed) {
        if tokio::time::timeout(INTERVAL, self.ended.wait()).await.is_ok() {
            return;
        }
        loop {
            let has_ended = self.ended.is_set();
            ctx.emit(blank.clone().with_text(self.take()).with_has_ended(has_ended)).await;
            if has_ended {
                return;
            }
            let more = async {
                tokio::time::sleep(INTERVAL).await;
                self.pushed.notified().await;
            };
            tokio::select! {
                () = more => {}
                () = self.ended.wait() => {}
            }
        }
    }

    /// The untold text, less a last character whose other bytes have not come yet.
    fn take(&self) -> String {
        let mut untold = self.untold.lock();
        let unfinished = untold.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole = untold.len() - unfinished;
        let text = String::from_utf8_lossy(untold.drain(..whole).as_slice()).into_owned();
        anstream::adapter::strip_str(&text).to_string()
    }
}
