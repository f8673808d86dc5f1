//! What the scripted model does. Each of its calls appends a mark of its own to a file, so that
//! the file shows what ran and how often.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use dashr_testbed::{DONE, Reply, Request, Scenario, Value, call, cell, json, raw, say};
use parking_lot::Mutex;

pub const MARKS_FILE: &str = "marks.txt";
/// The mark of a call whose response never ended.
pub const CUT_MARK: &str = "mark-of-a-cut-call";
/// The mark of the last call of a run that goes on after its fault.
pub const RECOVERED_MARK: &str = "mark-after-the-fault";
/// It has its own session and no parent.
const DAEMON: &str = "(setsid sleep 600 > /dev/null 2>&1 &)";

#[derive(Clone, Copy)]
pub enum Step {
    Plain,
    Daemon,
    Job,
    Child {
        in_background: bool,
    },
    /// Two calls in one response.
    Pair,
    /// A response that ends after this share of its bytes, in 256ths.
    Cut(u8),
}

pub struct Workload {
    pub uses_kernel: bool,
    pub steps: Vec<Step>,
    /// The final answer waits for this, so that no run ends before its fault.
    pub has_struck: AtomicBool,
    marks: AtomicU64,
}

impl Workload {
    pub fn new(uses_kernel: bool, is_cut: bool, random: &mut fastrand::Rng) -> Self {
        let step = |random: &mut fastrand::Rng| match random.u8(..6) {
            0 => Step::Daemon,
            1 => Step::Job,
            2 => Step::Child { in_background: random.bool() },
            3 => Step::Pair,
            _ => Step::Plain,
        };
        let mut steps: Vec<_> = (0..random.usize(1..5)).map(|_| step(random)).collect();
        // A job keeps a supervisor alive for the whole run.
        steps.insert(0, Step::Job);
        if is_cut {
            steps.insert(random.usize(..steps.len()), Step::Cut(random.u8(..)));
        }
        Self { uses_kernel, steps, has_struck: false.into(), marks: 0.into() }
    }

    /// The first run: the steps, two more calls once the fault has struck, and the answer. An
    /// endless one goes on until the disk is full.
    pub fn scenario(self: &Arc<Self>, is_endless: bool) -> Scenario {
        let (workload, counts) = (self.clone(), Mutex::new(HashMap::<String, usize>::new()));
        Arc::new(move |request: &Request| {
            let mut counts = counts.lock();
            let count =
                *counts.entry(request.session().into()).and_modify(|it| *it += 1).or_default();
            drop(counts);
            let is_child = request.session().contains('.');
            let steps = if is_child { &[Step::Daemon][..] } else { &workload.steps };
            if is_endless && !is_child && count >= steps.len() {
                return workload.reply(Step::Pair);
            }
            if is_child || count != steps.len() {
                return steps.get(count).map_or(say(DONE), |step| workload.reply(*step));
            }
            while !workload.has_struck.load(Ordering::SeqCst) {
                std::thread::sleep(Duration::from_millis(2));
            }
            // The first may be the one that finds the kernel dead.
            workload.reply(Step::Plain).and(workload.marking(RECOVERED_MARK, Step::Plain))
        })
    }

    /// The resumed run: one call that leaves `mark`, and the answer.
    pub fn resumption(&self, mark: &str) -> Scenario {
        let first = Mutex::new(Some(self.marking(mark, Step::Plain)));
        Arc::new(move |request: &Request| {
            let own = (!request.session().contains('.')).then(|| first.lock().take());
            own.flatten().unwrap_or(say(DONE))
        })
    }

    fn reply(&self, step: Step) -> Reply {
        let mark = || format!("mark-{}-end", self.marks.fetch_add(1, Ordering::SeqCst));
        match step {
            Step::Pair => {
                self.marking(&mark(), Step::Plain).and(self.marking(&mark(), Step::Plain))
            }
            Step::Cut(share) => self.cut(share),
            Step::Child { in_background } if !self.uses_kernel => {
                call("subagent", json!({ "prompt": "Help.", "run_in_background": in_background }))
            }
            _ => self.marking(&mark(), step),
        }
    }

    fn marking(&self, mark: &str, step: Step) -> Reply {
        if !self.uses_kernel {
            let (rest, in_background) = match step {
                Step::Daemon => (DAEMON, false),
                Step::Job => ("sleep 600", true),
                _ => ("sleep 0.01", false),
            };
            let command = format!("echo {mark} >> {MARKS_FILE}; {rest}");
            return call("bash", json!({ "command": command, "run_in_background": in_background }));
        }
        let rest = match step {
            Step::Daemon => format!("import os; os.system({DAEMON:?})"),
            Step::Job => "await bash('sleep 600', run_in_background=True)".into(),
            Step::Child { in_background } => {
                let in_background = if in_background { "True" } else { "False" };
                format!("await rlm('fork', 'Help.', run_in_background={in_background})")
            }
            _ => "await write('state.txt', str(len(table))); await asyncio.sleep(0.01)".into(),
        };
        cell(&format!("{}\ntable = list(range(10_000))\n{rest}", python_marking(mark)))
    }

    /// Past half of the shares the call is whole, and only the end of the stream is missing.
    fn cut(&self, share: u8) -> Reply {
        let (name, arguments): (_, Value) = match self.uses_kernel {
            true => ("ipython", json!({ "cell": python_marking(CUT_MARK) })),
            false => ("bash", json!({ "command": format!("echo {CUT_MARK} >> {MARKS_FILE}") })),
        };
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        let call =
            json!({ "index": 0, "id": "call_cut", "type": "function", "function": function });
        let delta = json!({ "role": "assistant", "tool_calls": [call] });
        let event = format!("data: {}\n\n", json!({ "choices": [{ "index": 0, "delta": delta }] }));
        raw([&event[..event.len().min(event.len() * usize::from(share) / 128)]])
    }
}

fn python_marking(mark: &str) -> String {
    format!("with open('{MARKS_FILE}', 'a') as marks: marks.write('{mark}\\n')")
}
