//! The launcher, the loop, sessions and subagents.

mod children;
mod eval;
mod family;
mod launcher;
mod programs;
mod prompt;
mod queries;
mod sessions;
mod turns;

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use dashr_testbed::{Reply, Value, call, json};

/// The flags of a run that needs no kernel.
const FLAT: &[&str] = &["--preset", "standard"];

fn flat<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [FLAT, more].concat()
}

fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

/// A direct call that starts a child and waits for it.
fn ask(prompt: &str) -> Reply {
    call("subagent", json!({ "prompt": prompt, "run_in_background": false }))
}

fn types(log: &[Value]) -> Vec<&str> {
    log.iter().map(|event| event["type"].as_str().unwrap()).collect()
}

/// Holds a reply back until something else has happened.
#[derive(Clone, Default)]
struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    /// A reply that opens the gate when it is asked for.
    fn opened_by(&self, reply: Reply) -> Reply {
        let gate = self.clone();
        Reply::from_fn(move |_| {
            gate.open();
            reply.clone()
        })
    }

    /// A reply that waits for the gate.
    fn before(&self, reply: Reply) -> Reply {
        let gate = self.clone();
        Reply::from_fn(move |_| {
            let (is_open, changed) = &*gate.0;
            let waited = changed.wait_timeout_while(
                is_open.lock().unwrap(),
                Duration::from_secs(120),
                |it| !*it,
            );
            assert!(!waited.unwrap().1.timed_out(), "the gate never opened");
            reply.clone()
        })
    }
}
