//! A front end's two ends of a connection.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

use crate::protocol::{Frame, Numbered, Request, Since, Subscription, Update};

/// How far a client may fall behind before it has to catch up from the log.
const BACKLOG: usize = 64;

/// Makes requests. Replies arrive only while the connection's [`Updates`] are being read, and each
/// after the updates that came before it.
#[derive(Clone)]
pub struct Client {
    requests: mpsc::UnboundedSender<Numbered>,
    awaited: Arc<Awaited>,
}

/// Dropping this ends the connection. The session goes on.
pub struct Updates {
    frames: mpsc::Receiver<Frame>,
    awaited: Arc<Awaited>,
}

/// The other end of a [`Client`] and its [`Updates`].
pub(crate) struct Peer {
    pub requests: mpsc::UnboundedReceiver<Numbered>,
    pub frames: mpsc::Sender<Frame>,
}

struct Awaited {
    next_id: AtomicU64,
    /// Absent once the connection has ended.
    replies: Mutex<Option<HashMap<u64, oneshot::Sender<Result<Value>>>>>,
}

pub(crate) fn connection() -> (Client, Updates, Peer) {
    let (requests, frames, peer) = channels();
    let awaited = Arc::new(Awaited { next_id: 0.into(), replies: Some(HashMap::new()).into() });
    let client = Client { requests, awaited: awaited.clone() };
    (client, Updates { frames, awaited }, peer)
}

pub(crate) fn channels() -> (mpsc::UnboundedSender<Numbered>, mpsc::Receiver<Frame>, Peer) {
    let ((asker, requests), (frames, told)) = (mpsc::unbounded_channel(), mpsc::channel(BACKLOG));
    (asker, told, Peer { requests, frames })
}

impl Client {
    /// Sends a request now, so that requests keep their order however they are awaited.
    pub fn ask<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        self.ask_until(request, Cancel::new())
    }

    /// As [`Self::ask`], and has the session give the request up when `cancel` fires.
    pub fn ask_until<T: DeserializeOwned>(
        &self,
        request: Request,
        cancel: Cancel,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        let (id, mut reply) = self.send(request);
        let client = self.clone();
        async move {
            let reply = match cancel.run(&mut reply).await {
                Ok(reply) => reply,
                Err(_) => {
                    client.tell(Request::Cancel { request: id });
                    reply.await
                }
            };
            let gone = |_| Code::Unavailable.error("the session has ended");
            Ok(serde_json::from_value(reply.map_err(gone)??)?)
        }
    }

    /// Sends a request whose reply is of no interest.
    pub fn tell(&self, request: Request) {
        drop(self.send(request));
    }

    /// Starts the updates of a client that shows no live output, and answers no question.
    pub fn follow(&self, since: Since) {
        self.tell(Request::Subscribe(Subscription { since, is_live: false, answers: false }));
    }

    /// Starts the updates of a client that a person is looking at.
    pub fn watch(&self, since: Since) {
        self.tell(Request::Subscribe(Subscription { since, is_live: true, answers: true }));
    }

    fn send(&self, request: Request) -> (u64, oneshot::Receiver<Result<Value>>) {
        let id = self.awaited.next_id.fetch_add(1, Ordering::Relaxed);
        let (replier, reply) = oneshot::channel();
        if let Some(replies) = &mut *self.awaited.replies.lock() {
            replies.insert(id, replier);
        }
        // If the session has gone, the updates end, which fails the reply.
        drop(self.requests.send(Numbered { id, request }));
        (id, reply)
    }
}

impl Updates {
    /// The next update, or nothing once the connection has ended.
    pub async fn next(&mut self) -> Option<Update> {
        while let Some(frame) = self.frames.recv().await {
            match frame {
                Frame::Update(update) => return Some(update),
                Frame::Reply { id, result } => {
                    let replier = self.awaited.replies.lock().as_mut()?.remove(&id);
                    drop(replier.map(|replier| replier.send(result)));
                }
            }
        }
        self.awaited.replies.lock().take();
        None
    }

    /// Waits for a reply, and passes over the updates that come before it.
    pub async fn until<T>(&mut self, reply: impl Future<Output = T>) -> T {
        let skip = async {
            while self.next().await.is_some() {}
            std::future::pending().await
        };
        tokio::select! {
            biased;
            reply = reply => reply,
            never = skip => never,
        }
    }

    /// Reads them all in a task, for a client that wants only replies.
    pub fn ignore(mut self) {
        tokio::spawn(async move { while self.next().await.is_some() {} });
    }
}

impl Drop for Updates {
    fn drop(&mut self) {
        self.awaited.replies.lock().take();
    }
}
