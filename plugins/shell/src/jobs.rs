//! The table of jobs, and the output that each has not yet handed over.

use std::collections::VecDeque;

use dashr_sdk::Latch;
use dashr_sdk::output::Capture;
use dashr_sdk::prelude::*;
use dashr_sdk::shell::{Job, JobOutput, JobStatus};
use parking_lot::Mutex;

use crate::process::Captures;

const MAX_RUNNING: usize = 64;
/// Past this the oldest job that has ended is forgotten.
const MAX_KEPT: usize = 256;
const TAIL_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Table {
    entries: VecDeque<Arc<Entry>>,
    started: u64,
}

pub struct Entry {
    /// The scope of the agent that started it.
    pub scope: Scope,
    pub stop: Cancel,
    pub ended: Latch,
    /// Whoever waits for its end holds a clone.
    pub waiters: Arc<()>,
    state: Mutex<State>,
}

struct State {
    job: Job,
    unread: Capture,
    tail: Vec<u8>,
    /// The start of a character whose other bytes have not come yet.
    partial: Vec<u8>,
    captures: Captures,
    reads: u64,
}

impl Table {
    pub fn check_room(&self) -> Result<()> {
        if self.entries.iter().filter(|entry| !entry.ended.is_set()).count() < MAX_RUNNING {
            return Ok(());
        }
        Err(Code::Limit.error(format!("{MAX_RUNNING} jobs are running; wait for one, or kill it")))
    }

    pub fn add(&mut self, command: String, scope: Scope, captures: Captures) -> Arc<Entry> {
        self.started += 1;
        let job = Job::new(format!("job-{}", self.started), command, JobStatus::Running);
        let (unread, tail, partial) = (captures.named("0"), Vec::new(), Vec::new());
        let state = Mutex::new(State { job, unread, tail, partial, captures, reads: 0 });
        let entry = Arc::new(Entry {
            scope,
            stop: Cancel::new(),
            ended: Latch::default(),
            waiters: Arc::default(),
            state,
        });
        if self.entries.len() >= MAX_KEPT
            && let Some(oldest) = self.entries.iter().position(|it| it.ended.is_set())
        {
            self.entries.remove(oldest);
        }
        self.entries.push_back(entry.clone());
        entry
    }

    pub fn within(&self, scope: &Scope) -> Vec<Arc<Entry>> {
        self.entries.iter().filter(|entry| scope.contains(&entry.scope)).cloned().collect()
    }

    pub fn find(&self, id: &str) -> Result<Arc<Entry>> {
        let found = self.entries.iter().find(|entry| entry.state.lock().job.id == id);
        found.cloned().ok_or_else(|| {
            Code::NotFound.error(format!(
                "there is no job `{}`; job_list has the ids, and no job survives a restart",
                dashr_sdk::text::clip(id, 60)
            ))
        })
    }
}

impl Entry {
    pub fn job(&self) -> Job {
        self.state.lock().job.clone()
    }

    pub fn push(&self, bytes: &[u8]) {
        let State { unread, tail, partial, .. } = &mut *self.state.lock();
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        partial.extend_from_slice(bytes);
        let unfinished = partial.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole = partial.len() - unfinished;
        unread.push(&partial[..whole]);
        partial.drain(..whole);
    }

    /// With no exit code it was killed.
    pub fn end(&self, exit_code: Option<i32>) {
        let State { job, unread, partial, .. } = &mut *self.state.lock();
        unread.push(&std::mem::take(partial));
        job.status = if exit_code.is_some() { JobStatus::Completed } else { JobStatus::Killed };
        job.exit_code = exit_code;
        self.ended.set();
    }

    pub fn tail(&self) -> JobOutput {
        let State { job, tail, captures, .. } = &*self.state.lock();
        let mut capture = captures.named("tail");
        capture.push(tail);
        JobOutput::new(capture.finish().text, job.clone())
    }

    pub fn take_output(&self) -> JobOutput {
        let state = &mut *self.state.lock();
        state.reads += 1;
        let next = state.captures.named(&state.reads.to_string());
        JobOutput::new(std::mem::replace(&mut state.unread, next).finish().text, state.job.clone())
    }
}
