//! How many of an agent's prompts are done and how many have failed, for the person.

use std::time::{Duration, Instant};

use dashr_sdk::Tap;
use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

/// A front end that shows no live output gets a notice now and then, ever more seldom.
const FIRST_NOTICE: Duration = Duration::from_secs(2);
const LONGEST_GAP: Duration = Duration::from_secs(60);

const BAR_CELLS: usize = 24;

/// It counts over a whole cell, so that a loop or a `gather` shows as a list does.
pub struct Progress {
    ctx: Context,
    agent: Agent,
    counts: Mutex<Option<Counts>>,
}

struct Counts {
    asked: usize,
    done: usize,
    failed: usize,
    tap: Option<Tap>,
    told: Instant,
    gap: Duration,
}

impl Progress {
    pub fn new(ctx: &Context, agent: &Agent) -> Self {
        Self { ctx: ctx.within(&agent.scope), agent: agent.clone(), counts: Mutex::default() }
    }

    pub fn expect(&self, prompts: usize) {
        let new = || Counts {
            asked: 0,
            done: 0,
            failed: 0,
            tap: None,
            told: Instant::now(),
            gap: FIRST_NOTICE,
        };
        self.counts.lock().get_or_insert_with(new).asked += prompts;
    }

    pub async fn count(&self, is_answer: bool) {
        let due = self.counts.lock().as_mut().and_then(|counts| {
            *(if is_answer { &mut counts.done } else { &mut counts.failed }) += 1;
            let line = counts.line()?;
            let source = format!("llm_query:{}", self.agent.id);
            let tap = counts
                .tap
                .get_or_insert_with(|| Tap::new(&self.ctx, &self.agent, &source, "llm_query"));
            let full = (counts.done + counts.failed) * BAR_CELLS / counts.asked;
            let bar = "█".repeat(full) + &"░".repeat(BAR_CELLS.saturating_sub(full));
            tap.push(format!("\r{bar} {line}").as_bytes());
            let is_complete = counts.done + counts.failed == counts.asked;
            counts.tap.take_if(|_| is_complete);
            (counts.told.elapsed() >= counts.gap).then(|| {
                (counts.told, counts.gap) = (Instant::now(), LONGEST_GAP.min(counts.gap * 2));
                line
            })
        });
        self.tell(due).await;
    }

    /// Gives the counts as a cell ends, and starts afresh unless its tasks go on asking.
    pub async fn conclude(&self, is_idle: bool) {
        let line = self.counts.lock().as_ref().and_then(Counts::line);
        self.counts.lock().take_if(|_| is_idle);
        self.tell(line).await;
    }

    async fn tell(&self, line: Option<String>) {
        if let Some(line) = line {
            self.ctx.emit(Notice::new(format!("llm_query: {line}."))).await;
        }
    }
}

impl Counts {
    /// A single prompt needs none.
    fn line(&self) -> Option<String> {
        let Self { asked, done, failed, .. } = self;
        (*asked > 1).then(|| format!("{done} of {asked} done, {failed} failed"))
    }
}
