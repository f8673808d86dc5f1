//! A command of the binary, running or finished.

use std::fs;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::Request;
use crate::model::Shared;

/// Long enough for a loaded machine to build the Python environment first.
const DEADLINE: Duration = Duration::from_secs(600);

/// A command that has been started. Its output goes to files, so no pipe can stall it.
pub struct Running {
    /// When it was started.
    pub started: Instant,
    pub(crate) child: Child,
    pub(crate) stdout: PathBuf,
    pub(crate) stderr: PathBuf,
    pub(crate) model: Arc<Shared>,
    pub(crate) earlier_requests: usize,
}

/// A command that has ended.
pub struct Run {
    /// Its exit code, unless a signal killed it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// The requests that the model got meanwhile.
    pub requests: Vec<Arc<Request>>,
    /// When it was started.
    pub started: Instant,
    /// How long it ran.
    pub elapsed: Duration,
}

impl Running {
    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// The requests that the model has got since it started.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.model.requests.lock().get(self.earlier_requests..).unwrap_or_default().to_vec()
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for something to happen while it is still running.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        while !condition(self) {
            assert!(!self.has_ended(), "it ended while we waited for {what}:\n{}", self.stderr());
            assert!(
                self.started.elapsed() < DEADLINE,
                "waited too long for {what}:\n{}",
                self.stderr()
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits for its end however long that takes, as a real model may be slow.
    pub fn wait_for_ever(mut self) -> Run {
        self.child.wait().unwrap();
        self.wait()
    }

    /// Waits for its end. A fault of the scenario fails here.
    #[track_caller]
    pub fn wait(mut self) -> Run {
        while !self.has_ended() {
            assert!(self.started.elapsed() < DEADLINE, "it is still running:\n{}", self.stderr());
            // Short runs are timed to about a hundredth.
            std::thread::sleep((self.started.elapsed() / 100).min(Duration::from_millis(10)));
        }
        let elapsed = self.started.elapsed();
        let faults = std::mem::take(&mut *self.model.faults.lock());
        assert!(faults.is_empty(), "the scenario failed: {faults:#?}\nstderr: {}", self.stderr());
        Run {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
            requests: self.requests(),
            started: self.started,
            elapsed,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

impl Run {
    /// Checks the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let last = self
            .requests
            .last()
            .map(|request| request.raw.chars().rev().take(1500).collect::<Vec<_>>());
        let last: String = last.unwrap_or_default().into_iter().rev().collect();
        assert_eq!(
            self.code,
            Some(code),
            "stdout: {}\nstderr: {}\nlast request: …{last}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The root agent's session id.
    #[track_caller]
    pub fn session(&self) -> &str {
        let first = self.requests.first().expect("the model got no request").session();
        first.split('.').next().unwrap()
    }

    /// The steps of one agent.
    pub fn steps_of(&self, session: &str) -> Vec<&Request> {
        let is_step =
            |request: &&Request| request.session() == session && request.purpose() == "agent";
        self.requests.iter().map(|request| &**request).filter(is_step).collect()
    }

    /// The root agent's steps.
    pub fn steps(&self) -> Vec<&Request> {
        self.steps_of(self.session())
    }

    /// The tool results that were new in each of an agent's requests after the first.
    pub fn results_of(&self, session: &str) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        let mut results = Vec::new();
        for (step, request) in self.steps_of(session).into_iter().enumerate() {
            let ids =
                request.messages().iter().filter_map(|message| message["tool_call_id"].as_str());
            let new = ids.zip(request.results()).filter(|(id, _)| seen.insert(*id) && step > 0);
            results.extend(new.map(|(_, text)| text));
        }
        results
    }

    /// The result of each of the root's calls in this run, as the model first saw it.
    pub fn results(&self) -> Vec<String> {
        self.results_of(self.session())
    }

    /// Its standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not JSON: {}\n{}", self.stdout, self.stderr))
    }

    /// Its standard output as JSON Lines.
    pub fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Waits up to a minute for a condition.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "waited a minute for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The state letter and the parent of a process.
fn stat(pid: u32) -> Option<(char, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}

/// Whether a process exists and is no zombie.
pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|(state, _)| state != 'Z')
}

/// The living descendants of a process.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|it| it.file_name().to_str()?.parse().ok());
    let parents: Vec<(u32, u32)> = pids.filter_map(|pid| Some((pid, stat(pid)?.1))).collect();
    let (mut found, mut next) = (vec![ancestor], 0);
    while let Some(&current) = found.get(next) {
        found.extend(parents.iter().filter(|(_, parent)| *parent == current).map(|(pid, _)| *pid));
        next += 1;
    }
    found.into_iter().skip(1).filter(|pid| is_alive(*pid)).collect()
}

/// A program inherits the signals that its parent ignores, as under `nohup` or `&`, but not those
/// that its parent handles. Tests send both of these, so we handle them where we ignored them.
#[allow(unsafe_code)]
pub(crate) fn keep_ignored_signals_from_children() {
    use nix::sys::signal::{SigHandler, signal};
    extern "C" fn do_nothing(_: i32) {}
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        for each in [Signal::SIGHUP, Signal::SIGINT] {
            // SAFETY: the handler does nothing, and the other is the one that was there.
            unsafe {
                let previous = signal(each, SigHandler::Handler(do_nothing)).unwrap();
                if !matches!(previous, SigHandler::SigIgn) {
                    signal(each, previous).unwrap();
                }
            }
        }
    });
}
