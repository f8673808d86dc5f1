//! A kernel's socket to the launcher: its tool calls come in, and our questions go out.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::Part;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::calls::{Calls, Request};

/// The kernel keeps to the same limit.
const MAX_FRAME_BYTES: usize = 256 << 20;

/// A socket whose frames are a 32-bit length and then the bytes.
pub type Frames = Framed<UnixStream, LengthDelimitedCodec>;

pub struct Link {
    /// Fires when the socket closes, which is how a kernel's death shows.
    pub closed: Cancel,
    outgoing: tokio::sync::Mutex<SplitSink<Frames, Bytes>>,
    questions: Mutex<HashMap<u64, oneshot::Sender<Result<Value>>>>,
    asked: AtomicU64,
}

/// A call, the cancellation of one, or an answer.
#[derive(Deserialize)]
struct Incoming {
    call: Option<u64>,
    #[serde(default)]
    tool: String,
    /// Unparsed, so that arguments which we cannot read fail only their own call.
    arguments: Option<Box<RawValue>>,
    cwd: Option<Utf8PathBuf>,
    part: Option<Part>,
    cancel: Option<u64>,
    answer: Option<u64>,
    #[serde(default)]
    value: Value,
    error: Option<String>,
}

impl Link {
    /// A link, and the task that serves it until it closes.
    pub fn new(frames: Frames, calls: Arc<Calls>) -> (Arc<Self>, impl Future<Output = ()>) {
        let (outgoing, incoming) = frames.split();
        let link = Arc::new(Self {
            closed: Cancel::new(),
            outgoing: outgoing.into(),
            questions: Mutex::default(),
            asked: AtomicU64::new(0),
        });
        (link.clone(), link.serve(incoming, calls))
    }

    /// The kernel's answer. It comes only while no cell is computing.
    pub async fn ask<A: DeserializeOwned>(&self, about: &str, mut question: Value) -> Result<A> {
        let number = self.asked.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = oneshot::channel();
        self.questions.lock().retain(|_, sender| !sender.is_closed());
        self.questions.lock().insert(number, sender);
        question["question"] = number.into();
        question["about"] = about.into();
        self.send(serde_json::to_vec(&question)?).await;
        match self.closed.run(answer).await {
            Ok(Ok(answer)) => Ok(serde_json::from_value(answer?)?),
            _ => Err(Code::Unavailable.error("the kernel died")),
        }
    }

    /// Asks the kernel to exit, and waits until it has.
    pub async fn hang_up(&self) {
        drop(self.outgoing.lock().await.close().await);
        self.closed.cancelled().await;
    }

    async fn serve(self: Arc<Self>, mut incoming: SplitStream<Frames>, calls: Arc<Calls>) {
        let _closing = self.closed.guard();
        while let Some(Ok(frame)) = incoming.next().await
            && let Ok(message) = serde_json::from_slice::<Incoming>(&frame)
        {
            if let (Some(number), Some(arguments)) = (message.call, message.arguments) {
                let Incoming { tool, cwd, part, .. } = message;
                let request = Request { number, tool, arguments, cwd, part };
                let (link, running) = (self.clone(), calls.start(request, self.closed.child()));
                tokio::spawn(async move { link.reply(number, running.await).await });
            } else if let Some(number) = message.cancel {
                calls.cancel(number);
            } else if let Some(asker) = message.answer.and_then(|it| self.take_asker(it)) {
                let failure = message.error.map(|error| Code::Failed.error(error));
                drop(asker.send(failure.map_or(Ok(message.value), Err)));
            }
        }
    }

    fn take_asker(&self, question: u64) -> Option<oneshot::Sender<Result<Value>>> {
        self.questions.lock().remove(&question)
    }

    async fn reply(&self, call: u64, outcome: Result<Value>) {
        let encode = |key: &str, content: Value| {
            let mut reply = json!({ "call": call });
            reply[key] = content;
            serde_json::to_vec(&reply).unwrap_or_default()
        };
        let failure = |error: Error| encode("error", json!(error));
        let mut reply = outcome.map_or_else(failure, |value| encode("value", value));
        if reply.len() > MAX_FRAME_BYTES {
            reply = failure(Code::TooLarge.error("the result is over 256 MiB; ask for less"));
        }
        self.send(reply).await;
    }

    /// A failure means that the kernel is gone, which `closed` reports.
    async fn send(&self, message: Vec<u8>) {
        let sending = async { self.outgoing.lock().await.send(message.into()).await };
        drop(self.closed.run(sending).await);
    }
}

pub fn frames(socket: UnixStream) -> Frames {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(socket)
}

pub async fn send(frames: &mut Frames, message: &Value) -> std::io::Result<()> {
    frames.send(Bytes::from(message.to_string())).await
}

/// The next message, or nothing once the peer is gone or makes no sense.
pub async fn receive<M: DeserializeOwned>(frames: &mut Frames) -> Option<M> {
    serde_json::from_slice(&frames.next().await?.ok()?).ok()
}
