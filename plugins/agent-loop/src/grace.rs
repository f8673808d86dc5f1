//! How long an interrupted turn still waits. No plugin can keep it from ending.

use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Entry, Record};

use crate::turn::Turn;

/// For a request or a call. Replacing a stuck kernel is the slowest that is expected.
const FOR_WORK: Duration = Duration::from_secs(10);
/// For the listeners of one event, of which a turn's end has several.
pub const FOR_LISTENERS: Duration = Duration::from_secs(1);

impl Turn {
    /// Waits for work that should heed the turn's `Cancel`, and drops it if it does not.
    pub async fn or_abandon<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.within(FOR_WORK, work).await.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// Waits for listeners, and gives nothing if they were left behind.
    pub async fn heard<T>(&self, listeners: impl Future<Output = T>) -> Option<T> {
        self.within(FOR_LISTENERS, listeners).await
    }

    /// Logs an event. It is written before it is announced, so only its listeners are left behind.
    pub async fn append(&self, entry: Entry) -> Result<()> {
        self.heard(self.runner.agent.session.append(entry)).await.transpose().map(drop)
    }

    pub async fn log(&self, record: &impl Record) -> Result<()> {
        self.append(Entry::of(record)?).await
    }

    async fn within<T>(&self, grace: Duration, work: impl Future<Output = T>) -> Option<T> {
        let overdue = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(grace).await;
        };
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = overdue => None,
        }
    }
}
