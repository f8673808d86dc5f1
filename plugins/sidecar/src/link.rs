//! One sidecar process, and the requests that it has yet to answer.
//!
//! Each message is a line of JSON. We send `{id, method, params}`, and get `{id, result}` or
//! `{id, error}`. It sends `{ask, within?, method, params}`, and gets `{answer, result}` or
//! `{answer, error}`. It also sends `{tools}` whenever that list has changed.

use std::collections::{HashMap, VecDeque};
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dashr_sdk::CancelGuard;
use dashr_sdk::prelude::*;
use dashr_sdk::text::{clip, inert};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

const MAX_MESSAGE_MIB: usize = 64;
const MAX_ERROR_CHARS: usize = 8_000;
const STDERR_BYTES: usize = 1_000;
const OUTBOX: usize = 64;
const PROBE_TIME_LIMIT: Duration = Duration::from_secs(60);
/// How long a sidecar gets to end by itself, once its input is closed.
const FAREWELL: Duration = Duration::from_secs(1);

/// What a sidecar says of a tool.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub returns: Value,
}

/// Answers a method and its params.
pub type Serve = Callback<(String, Value), Value>;

/// Where to put what a sidecar says of its own accord.
#[derive(Clone)]
pub struct Ears {
    pub tools: watch::Sender<Vec<Listed>>,
    /// Those that are within no open request.
    pub asks: mpsc::UnboundedSender<Ask>,
}

/// A request of the sidecar's.
pub struct Ask {
    id: u64,
    method: String,
    params: Value,
    outbox: mpsc::Sender<String>,
}

enum Heard {
    Answer(Result<Value>),
    Ask(Ask),
}

/// Dropping it ends the process.
pub struct Link {
    shared: Arc<Shared>,
    outbox: mpsc::Sender<String>,
    next_id: AtomicU64,
    _alive: CancelGuard,
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<HashMap<u64, mpsc::UnboundedSender<Heard>>>,
    stderr: Mutex<VecDeque<u8>>,
    /// Why it ended. The first to know says.
    cause: Mutex<Option<String>>,
    /// Closes its input.
    closing: Cancel,
    /// Kills it.
    killing: Cancel,
    ended: Cancel,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Incoming {
    id: Option<u64>,
    ask: Option<u64>,
    within: Option<u64>,
    method: String,
    params: Value,
    result: Value,
    error: Option<Error>,
    tools: Option<Vec<Listed>>,
}

/// Forgets a request that nobody waits for any more.
struct Waiting<'a>(&'a Shared, u64);

impl Link {
    /// Starts the process.
    pub fn open(command: std::process::Command, ears: Ears) -> Result<Self> {
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn()?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Code::Failed.error("its process has no pipes"));
        };
        let (shared, (outbox, lines)) = (Arc::<Shared>::default(), mpsc::channel(OUTBOX));
        let _alive = shared.killing.guard();
        tokio::spawn(shared.clone().write(lines, input));
        tokio::spawn(shared.clone().supervise(child, output, errors, ears, outbox.clone()));
        Ok(Self { shared, outbox, next_id: AtomicU64::new(0), _alive })
    }

    /// Starts a process only to learn what its plugin needs and offers.
    pub async fn probe<T: DeserializeOwned>(
        command: std::process::Command,
        params: Value,
    ) -> Result<T> {
        let ears = Ears { tools: watch::Sender::default(), asks: mpsc::unbounded_channel().0 };
        let link = Self::open(command, ears)?;
        let findings = link.ask("probe", params, PROBE_TIME_LIMIT).await;
        link.close().await;
        findings.ok_or_else(|| Code::Config.error("it hangs when it starts"))?
    }

    pub fn is_open(&self) -> bool {
        !self.shared.killing.is_cancelled() && !self.shared.closing.is_cancelled()
    }

    pub fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// As `converse`, for a request within which nothing can be asked.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        limit: Duration,
    ) -> Option<Result<T>> {
        let refuse = Callback::new(|_| async { Err(not_now()) });
        self.converse(self.new_id(), method, params, limit, &refuse).await
    }

    /// Makes a request, and has `serve` answer what the sidecar asks within it. There is nothing
    /// after `limit` of silence. If the process ends first, the error is `UNAVAILABLE` and says why.
    pub async fn converse<T: DeserializeOwned>(
        &self,
        id: u64,
        method: &str,
        params: Value,
        limit: Duration,
        serve: &Serve,
    ) -> Option<Result<T>> {
        let (sender, mut hearing) = mpsc::unbounded_channel();
        self.shared.waiting.lock().insert(id, sender);
        let _waiting = Waiting(&self.shared, id);
        let line = format!("{}\n", json!({ "id": id, "method": method, "params": params }));
        drop(timeout(limit, self.outbox.send(line)).await.ok()?);
        // A guest need not wait for a message that it sends. Its other asks end with the request.
        let (mut sending, mut serving) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                biased;
                Some(heard) = hearing.recv() => match heard {
                    Heard::Ask(ask) if ask.method == "send" => sending.push(ask.answer(serve)),
                    Heard::Ask(ask) => serving.push(ask.answer(serve)),
                    Heard::Answer(answer) => {
                        drop(serving);
                        timeout(limit, sending.count()).await.ok()?;
                        return Some(answer.and_then(|it| Ok(serde_json::from_value(it)?)));
                    }
                },
                () = self.shared.ended.cancelled() => return Some(Err(self.shared.obituary())),
                Some(()) = sending.next() => (),
                Some(()) = serving.next() => (),
                () = tokio::time::sleep(limit), if serving.is_empty() => return None,
            }
        }
    }

    /// Ends it at once, and fails its requests with this cause.
    pub fn kill(&self, cause: &str) {
        self.shared.kill(cause);
    }

    /// Ends it politely: a plugin may have work to save.
    pub async fn close(&self) {
        self.shared.cause.lock().get_or_insert_with(|| "it was stopped".into());
        self.shared.closing.cancel();
        drop(timeout(FAREWELL, self.shared.ended.cancelled()).await);
        self.shared.killing.cancel();
        self.shared.ended.cancelled().await;
    }
}

impl Shared {
    fn kill(&self, cause: &str) {
        self.cause.lock().get_or_insert_with(|| cause.into());
        self.killing.cancel();
    }

    fn obituary(&self) -> Error {
        let cause = self.cause.lock().clone().unwrap_or_default();
        let tail = String::from_utf8_lossy(self.stderr.lock().make_contiguous()).into_owned();
        Code::Unavailable.error(match tail.trim() {
            "" => cause,
            tail => format!("{cause}; its last words were: {}", inert(tail)),
        })
    }

    /// A task of its own writes, so that a cancelled request never leaves half a line.
    async fn write(self: Arc<Self>, mut lines: mpsc::Receiver<String>, mut input: ChildStdin) {
        let writing = async {
            while let Some(line) = lines.recv().await
                && input.write_all(line.as_bytes()).await.is_ok()
            {}
        };
        drop(self.closing.run(writing).await);
    }

    async fn supervise(
        self: Arc<Self>,
        mut child: Child,
        output: ChildStdout,
        errors: ChildStderr,
        ears: Ears,
        outbox: mpsc::Sender<String>,
    ) {
        let _ended = self.ended.guard();
        let reading = async { tokio::join!(self.read(output, ears, outbox), self.drain(errors)) };
        let living = async {
            match self.killing.run(child.wait()).await {
                Ok(Ok(status)) => self.kill(&format!("it ended with {status}")),
                _ => drop(child.kill().await),
            }
            self.closing.cancel();
        };
        // A process that it started may keep its pipes open.
        let last_words = async {
            self.killing.cancelled().await;
            tokio::time::sleep(FAREWELL / 4).await;
        };
        let reading = async {
            tokio::select! {
                _ = reading => (),
                () = last_words => (),
            }
        };
        tokio::join!(living, reading);
    }

    async fn read(&self, output: ChildStdout, ears: Ears, outbox: mpsc::Sender<String>) {
        let codec =
            AnyDelimiterCodec::new_with_max_length(vec![b'\n'], vec![], MAX_MESSAGE_MIB << 20);
        let mut lines = FramedRead::new(output, codec);
        while let Some(line) = lines.next().await {
            let Ok(line) = line else {
                return self.kill(&format!("it sent a message of over {MAX_MESSAGE_MIB} MiB"));
            };
            // Any other line was printed by a process that the plugin started.
            let Some(message) = Incoming::parse(&line) else { continue };
            // A plugin that is being stopped withdraws its tools, which the next call still needs.
            if let Some(listed) = message.tools.filter(|_| !self.closing.is_cancelled()) {
                ears.tools.send_replace(listed);
            }
            if let Some(id) = message.ask {
                let (method, params, outbox) = (message.method, message.params, outbox.clone());
                let ask = Ask { id, method, params, outbox };
                match message.within.and_then(|it| self.waiting.lock().get(&it).cloned()) {
                    Some(request) => drop(request.send(Heard::Ask(ask))),
                    None => drop(ears.asks.send(ask)),
                }
            }
            if let Some(sender) = message.id.and_then(|id| self.waiting.lock().remove(&id)) {
                let bounded = |it: Error| it.code.error(clip(&it.message, MAX_ERROR_CHARS));
                let answer = message.error.map(bounded).map_or(Ok(message.result), Err);
                drop(sender.send(Heard::Answer(answer)));
            }
        }
    }

    /// Reads until the process ends, so that a talkative plugin never blocks.
    async fn drain(&self, mut pipe: ChildStderr) {
        let mut buffer = vec![0; 8192];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            tracing::debug!("{}", inert(String::from_utf8_lossy(&buffer[..count]).trim_end()));
            let mut tail = self.stderr.lock();
            tail.extend(&buffer[..count]);
            let excess = tail.len().saturating_sub(STDERR_BYTES);
            tail.drain(..excess);
        }
    }
}

impl Ask {
    pub async fn answer(self, serve: &Serve) {
        let answer = match serve.call((self.method, self.params)).await {
            Ok(result) => json!({ "answer": self.id, "result": result }),
            Err(error) => json!({ "answer": self.id, "error": error }),
        };
        drop(self.outbox.send(format!("{answer}\n")).await);
    }
}

pub fn not_now() -> Error {
    Code::Unavailable.error("that can be done only while one of the plugin's calls is running")
}

impl Incoming {
    /// A result that cannot be read, as one that is nested too deeply, still ends its call.
    fn parse(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Addressed {
            id: u64,
        }
        serde_json::from_slice(line).map(Some).unwrap_or_else(|cause| {
            let Addressed { id } = serde_json::from_slice(line).ok()?;
            let error = Code::Failed.error(format!("its result cannot be read: {cause}"));
            Some(Self { id: Some(id), error: Some(error), ..Self::default() })
        })
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}
