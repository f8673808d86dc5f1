//! An order between replies, or between a reply and the test.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::Reply;

/// Holds a reply back until something else has happened.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    /// Lets the replies go.
    pub fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    /// A reply that opens the gate when it is asked for.
    pub fn opened_by(&self, reply: Reply) -> Reply {
        let gate = self.clone();
        Reply::from_fn(move |_| {
            gate.open();
            reply.clone()
        })
    }

    /// A reply that waits for the gate.
    pub fn before(&self, reply: Reply) -> Reply {
        let gate = self.clone();
        Reply::from_fn(move |_| {
            let ((is_open, changed), patience) = (&*gate.0, Duration::from_secs(120));
            let waited = changed.wait_while_for(&mut is_open.lock(), |it| !*it, patience);
            assert!(!waited.timed_out(), "the gate never opened");
            reply.clone()
        })
    }
}
