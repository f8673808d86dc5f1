//! An agent's answers that were paid for and not used.
//!
//! An answer is *used* once its call has returned and its cell has ended well. The log has each
//! answer, and says which are used, so those that are kept outlast any crash.

use std::collections::{BTreeMap, HashMap};

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Forked, Query, Record, Session};
use dashr_sdk::subagents::QueryReply;
use dashr_sdk::tools::Call;
use parking_lot::Mutex;

use super::Question;
use super::list::{Cell, List, Paid, Pool};
use super::progress::Progress;

/// How many events are read at a time, and how many seqs one names.
const PAGE: usize = 2_000;

pub struct Kept {
    pub progress: Progress,
    session: Handle<dyn Session>,
    pool: Arc<Mutex<Pool>>,
    state: Mutex<State>,
}

struct State {
    running: Option<Arc<Cell>>,
    /// It answers for what its tasks ask until the next one runs.
    last: Arc<Cell>,
    /// The lists that come in parts and are not whole yet, by their id.
    open: HashMap<String, Open>,
}

struct Open {
    list: Arc<List>,
    /// How many of its prompts have not been returned.
    left: usize,
    has_raised: bool,
}

/// One call's part in a list.
pub struct Share<'a> {
    pub list: Arc<List>,
    id: Option<String>,
    prompts: usize,
    // Last, so that it runs once the list has been let go.
    sweep: Sweep<'a>,
}

struct Sweep<'a>(&'a Kept);

/// The replies at these seqs are never to be given again.
#[derive(Serialize, Deserialize)]
struct Used {
    replies: Vec<u64>,
}

impl Record for Used {
    const TYPE: &'static str = "query/used";
}

impl Kept {
    pub async fn load(ctx: &Context, agent: &Agent) -> Result<Self> {
        let types = [QueryReply::TYPE, Used::TYPE, Forked::TYPE].map(str::to_owned);
        let query = Query::new().with_types(types.into()).with_limit(PAGE);
        let (mut unused, mut from) = (BTreeMap::new(), 0);
        loop {
            let events = agent.session.read(query.clone().with_from(from)).await?;
            for event in &events {
                let (entry, mut question) = (&event.entry, Question::default());
                if let Some(hash) = entry.data["question"].as_str()
                    && hex::decode_to_slice(hash, &mut question).is_ok()
                {
                    unused.insert(event.seq, question);
                } else if let Some(Used { replies }) = entry.record() {
                    replies.iter().for_each(|seq| _ = unused.remove(seq));
                } else if entry.kind == Forked::TYPE && agent.parent.is_some() {
                    // Those answers are its parent's.
                    unused.clear();
                }
                from = event.seq + 1;
            }
            if events.len() < PAGE {
                break;
            }
        }
        let (mut pool, last) = (Pool::default(), Cell::ended(true));
        pool.free(unused.into_iter().map(|(seq, question)| (question, seq)), &last);
        Ok(Self {
            progress: Progress::new(ctx, agent),
            session: agent.session.clone(),
            pool: Arc::new(pool.into()),
            state: Mutex::new(State { running: None, last, open: HashMap::new() }),
        })
    }

    pub fn begin(&self, call: &Call, is_in_turn: bool, questions: Vec<Question>) -> Share<'_> {
        let (mut state, prompts) = (self.state.lock(), questions.len());
        let cell = if call.id.is_empty() {
            state.last.clone()
        } else if is_in_turn && !call.is_direct {
            state.running.get_or_insert_default().clone()
        } else {
            // No cell of the model's is around it, so its own return decides.
            Cell::ended(true)
        };
        let new_list = |total| {
            self.progress.expect(total);
            Arc::new(List::new(&self.pool, cell))
        };
        let part = call.part.as_ref().filter(|part| part.total > prompts);
        let list = match part {
            None => new_list(prompts),
            Some(part) => {
                let open =
                    || Open { list: new_list(part.total), left: part.total, has_raised: false };
                state.open.entry(part.list.clone()).or_insert_with(open).list.clone()
            }
        };
        list.announce(questions, &call.cancel);
        Share { list, id: part.map(|part| part.list.clone()), prompts, sweep: Sweep(self) }
    }

    /// The text of the reply at a seq.
    pub async fn text(&self, seq: u64) -> Result<String> {
        let events = self.session.read(Query::new().with_seqs(vec![seq])).await?;
        let reply = events.first().and_then(|event| event.entry.record::<QueryReply>());
        reply.map(|it| it.text).ok_or_else(|| Code::Failed.error("the log has lost a kept answer"))
    }

    /// Settles what the running cell was given.
    pub async fn end_cell(&self, well: bool) -> Result<()> {
        let (cell, given) = {
            let mut state = self.state.lock();
            state.last = state.running.take().unwrap_or_default();
            state.last.ended_well.get_or_init(|| well);
            (state.last.clone(), std::mem::take(&mut *state.last.given.lock()))
        };
        self.sweep();
        self.settle(&cell, given).await?;
        let is_idle = self.pool.lock().is_idle();
        self.progress.conclude(is_idle).await;
        Ok(())
    }

    /// Decides on answers whose call has returned them.
    async fn settle(&self, cell: &Arc<Cell>, answers: Vec<Paid>) -> Result<()> {
        let mut used = Vec::new();
        {
            // The cell must not end between the look and the push.
            let _state = self.state.lock();
            match cell.ended_well.get() {
                None => cell.given.lock().extend(answers),
                Some(false) => self.pool.lock().free(answers, cell),
                Some(true) => used = answers,
            }
        }
        for answers in used.chunks(PAGE) {
            self.session
                .log(&Used { replies: answers.iter().map(|(_, seq)| *seq).collect() })
                .await?;
        }
        Ok(())
    }

    /// Closes the lists that nobody waits for, and of which no part is running.
    fn sweep(&self) {
        let is_wanted = |list: &Arc<List>| Arc::strong_count(list) > 1 || !list.is_abandoned();
        self.state.lock().open.retain(|_, open| is_wanted(&open.list));
    }
}

impl Share<'_> {
    /// Notes whether this call returns or raises. With the last part, the list is decided.
    pub async fn end(self, returns: bool) -> Result<()> {
        let kept = self.sweep.0;
        let list_returns = match &self.id {
            None => returns,
            Some(id) => {
                let open_lists = &mut kept.state.lock().open;
                let Some(open) = open_lists.get_mut(id) else { return Ok(()) };
                open.left = open.left.saturating_sub(self.prompts);
                open.has_raised |= !returns;
                open.left == 0 && open_lists.remove(id).is_some_and(|open| !open.has_raised)
            }
        };
        if list_returns {
            kept.settle(self.list.cell(), self.list.hand_over()).await?;
        }
        Ok(())
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        self.0.sweep();
    }
}
