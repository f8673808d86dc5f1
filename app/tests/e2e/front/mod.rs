//! The terminal UI, ACP, exports and replay.

mod commands;
mod conversation;
mod editors;
mod exports;
mod replay;
mod screen;
mod tmux;

use std::sync::{Arc, OnceLock};

use dashr_testbed::{Reply, eventually};

/// The protocol's own client, and the notebook format's own validator.
const PYTHON_JUDGES: &str = "agent-client-protocol==1.1.0 nbformat==5.11.1";

/// Holds a reply back until the test lets it go.
#[derive(Clone, Default)]
struct Gate(Arc<OnceLock<()>>);

impl Gate {
    fn before(&self, reply: Reply) -> Reply {
        let gate = self.clone();
        Reply::from_fn(move |_| {
            eventually("the gate to open", || gate.0.get().is_some());
            reply.clone()
        })
    }

    fn open(&self) {
        self.0.get_or_init(|| ());
    }
}
