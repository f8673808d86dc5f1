//! One `llm_query` as its caller made it, and the answers that it holds until it has returned.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use dashr_sdk::Latch;
use dashr_sdk::prelude::*;
use parking_lot::Mutex;

use super::Question;

/// An answer, by the seq of its reply in the log.
pub type Paid = (Question, u64);

/// A cell of the model's, as far as its queries care.
#[derive(Default)]
pub struct Cell {
    /// Set once it has ended.
    pub ended_well: OnceLock<bool>,
    /// The answers that it has been given.
    pub given: Mutex<Vec<Paid>>,
}

/// What the lists of one agent share.
#[derive(Default)]
pub struct Pool {
    /// Answers that are free to take, each with the cell that last had it.
    unused: BTreeMap<Paid, Arc<Cell>>,
    /// Who is asking each question, by the number of their list.
    askers: BTreeMap<(Question, u64), Arc<Asker>>,
    lists_made: u64,
}

/// Dropping it frees the answers that it still holds.
pub struct List {
    pub doomed: Latch,
    doom: OnceLock<Error>,
    number: u64,
    asker: Arc<Asker>,
    pool: Arc<Mutex<Pool>>,
    questions: Mutex<Vec<Question>>,
    held: Mutex<Vec<Paid>>,
}

/// What other lists know of one.
struct Asker {
    cell: Arc<Cell>,
    cancels: Mutex<Vec<Cancel>>,
    ended: Latch,
}

impl Cell {
    pub fn ended(well: bool) -> Arc<Self> {
        Arc::new(Self { ended_well: well.into(), ..Self::default() })
    }

    fn has_failed(&self) -> bool {
        self.ended_well.get() == Some(&false)
    }
}

impl Pool {
    pub fn free(&mut self, answers: impl IntoIterator<Item = Paid>, from: &Arc<Cell>) {
        self.unused.extend(answers.into_iter().map(|answer| (answer, from.clone())));
    }

    pub fn is_idle(&self) -> bool {
        self.askers.is_empty()
    }
}

impl List {
    pub fn new(pool: &Arc<Mutex<Pool>>, cell: Arc<Cell>) -> Self {
        let asker = Arc::new(Asker { cell, cancels: Mutex::default(), ended: Latch::new() });
        let (doomed, doom, questions, held) = Default::default();
        let mut shared = pool.lock();
        shared.lists_made += 1;
        Self { doomed, doom, number: shared.lists_made, asker, pool: pool.clone(), questions, held }
    }

    pub fn cell(&self) -> &Arc<Cell> {
        &self.asker.cell
    }

    /// Makes known what a call of this list is about to ask.
    pub fn announce(&self, questions: Vec<Question>, cancel: &Cancel) {
        self.asker.cancels.lock().push(cancel.clone());
        let entry = |question: &Question| ((*question, self.number), self.asker.clone());
        self.pool.lock().askers.extend(questions.iter().map(entry));
        self.questions.lock().extend(questions);
    }

    /// The seq of a kept answer, which this list then holds.
    ///
    /// When one call of a `gather` fails, the others run on for nobody. Their answers are about to
    /// be kept, so a retry waits for them.
    pub async fn take_kept(&self, question: Question) -> Option<u64> {
        let before_us = (question, 0)..(question, self.number);
        let earlier: Vec<_> =
            self.pool.lock().askers.range(before_us).map(|it| it.1.clone()).collect();
        for asker in earlier.iter().filter(|it| it.is_abandoned() && !self.is_abandoned()) {
            asker.ended.wait().await;
        }
        let mut pool = self.pool.lock();
        // What a failed cell's tasks are given is kept at once, and must not come back to them.
        let is_ours = |cell: &Arc<Cell>| cell.has_failed() && Arc::ptr_eq(cell, self.cell());
        let all = (question, 0)..=(question, u64::MAX);
        let ((_, seq), _) = pool.unused.extract_if(all, |_, cell| !is_ours(cell)).next()?;
        self.hold(question, seq);
        Some(seq)
    }

    pub fn hold(&self, question: Question, seq: u64) {
        self.held.lock().push((question, seq));
    }

    pub fn hand_over(&self) -> Vec<Paid> {
        std::mem::take(&mut self.held.lock())
    }

    /// Whether its call was cancelled, or its cell has failed.
    pub fn is_abandoned(&self) -> bool {
        self.asker.is_abandoned()
    }

    pub fn give_up(&self, error: &Error) {
        self.doom.get_or_init(|| error.clone());
        self.doomed.set();
    }

    /// The failure that made it pointless to go on.
    pub fn doom(&self) -> Option<Error> {
        self.doom.get().cloned()
    }
}

impl Asker {
    fn is_abandoned(&self) -> bool {
        self.cell.has_failed() || self.cancels.lock().iter().any(Cancel::is_cancelled)
    }
}

impl Drop for List {
    fn drop(&mut self) {
        let mut pool = self.pool.lock();
        pool.free(self.held.get_mut().drain(..), &self.asker.cell);
        for question in self.questions.get_mut().drain(..) {
            pool.askers.remove(&(question, self.number));
        }
        self.asker.ended.set();
    }
}
