use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::runtime;
use tokio::sync::oneshot;

use crate::callback::Function;
use crate::parcel::Encoded;
use crate::{Callback, Cancel, Code, Data, Parcel, Result};

/// The id of the one callback that a peer offers before any frame is exchanged.
const ENTRY: u64 = 0;

/// One end of a connection that carries calls as JSON frames.
///
/// No future crosses: each end runs its own callbacks on its own runtime. Dropping a callback
/// sends a frame, which can come straight back, so none is ever dropped under a lock.
pub struct Peer {
    send: Box<dyn Fn(String) + Send + Sync>,
    next_id: AtomicU64,
    /// Our callbacks that the other end holds, each with the runtime that it came from.
    exported: Mutex<HashMap<u64, (Function, runtime::Handle)>>,
    awaited: Mutex<HashMap<u64, oneshot::Sender<Result<Parcel>>>>,
    serving: Mutex<HashMap<u64, Cancel>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Frame {
    Call { id: u64, callback: u64, args: Packed },
    Reply { id: u64, result: Result<Packed> },
    Cancel { id: u64 },
    Release { callback: u64 },
}

/// A value in a frame, with the ids of the sender's callbacks that it holds.
#[derive(Serialize, Deserialize)]
struct Packed {
    value: Box<RawValue>,
    callbacks: Vec<u64>,
}

impl Peer {
    /// An end that writes its frames to `send`, which must not block.
    pub fn new(send: impl Fn(String) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            send: Box::new(send),
            next_id: AtomicU64::new(ENTRY + 1),
            exported: Mutex::default(),
            awaited: Mutex::default(),
            serving: Mutex::default(),
        })
    }

    /// Offers the callback through which the other end gets all others.
    pub fn offer<A: Data, R: Data>(&self, entry: Callback<A, R>, runtime: runtime::Handle) {
        self.exported.lock().insert(ENTRY, (entry.function, runtime));
    }

    /// The callback that the other end offers.
    pub fn entry<A: Data, R: Data>(self: &Arc<Self>) -> Callback<A, R> {
        Callback::from_function(self.import(ENTRY))
    }

    /// How many of this end's callbacks the other end still holds.
    pub fn exported(&self) -> usize {
        self.exported.lock().len()
    }

    /// Takes a frame from the other end. It never blocks, and any thread may call it.
    pub fn receive(self: &Arc<Self>, frame: &str) {
        match serde_json::from_str(frame) {
            Ok(Frame::Call { id, callback, args }) => self.serve(id, callback, self.unpack(args)),
            Ok(Frame::Reply { id, result }) => {
                // Unpacked even when nobody waits, so that its callbacks are released.
                let result = result.map(|packed| self.unpack(packed));
                let caller = self.awaited.lock().remove(&id);
                drop(caller.map(|caller| caller.send(result)));
            }
            Ok(Frame::Cancel { id }) => {
                let call = self.serving.lock().remove(&id);
                call.inspect(Cancel::cancel);
            }
            Ok(Frame::Release { callback }) => {
                let released = self.exported.lock().remove(&callback);
                if let Some((function, runtime)) = released {
                    // What the function owns may need its runtime in order to be dropped.
                    runtime.spawn(async move { drop(function) });
                }
            }
            Err(error) => tracing::debug!(%error, "skipped a frame of an unknown kind"),
        }
    }

    fn serve(self: &Arc<Self>, id: u64, callback: u64, argument: Parcel) {
        let Some((function, runtime)) = self.exported.lock().get(&callback).cloned() else {
            let result = Err(Code::Disposed.error("the callback has been released"));
            return self.post(&Frame::Reply { id, result });
        };
        let (peer, cancel) = (self.clone(), Cancel::new());
        self.serving.lock().insert(id, cancel.clone());
        runtime.spawn(async move {
            if let Ok(result) = cancel.run(function.call(argument)).await {
                peer.serving.lock().remove(&id);
                let result = result.and_then(|value| peer.pack(&value));
                peer.post(&Frame::Reply { id, result });
            }
        });
    }

    fn pack(&self, parcel: &Parcel) -> Result<Packed> {
        let Encoded { value, callbacks } = parcel.encode()?;
        let export = |function| {
            let id = self.next_id.fetch_add(1, Ordering::Relaxed);
            self.exported.lock().insert(id, (function, runtime::Handle::current()));
            id
        };
        Ok(Packed { value, callbacks: callbacks.into_iter().map(export).collect() })
    }

    fn unpack(self: &Arc<Self>, packed: Packed) -> Parcel {
        let callbacks = packed.callbacks.into_iter().map(|id| self.import(id)).collect();
        Encoded { value: packed.value, callbacks }.into_parcel()
    }

    fn import(self: &Arc<Self>, callback: u64) -> Function {
        let imported = Arc::new(Imported { peer: self.clone(), callback });
        Function(Arc::new(move |argument| imported.clone().call(argument).boxed()))
    }

    fn post(&self, frame: &Frame) {
        match serde_json::to_string(frame) {
            Ok(frame) => (self.send)(frame),
            Err(error) => tracing::error!(%error, "a frame could not be written"),
        }
    }
}

/// A callback of the other end.
struct Imported {
    peer: Arc<Peer>,
    callback: u64,
}

impl Imported {
    async fn call(self: Arc<Self>, argument: Parcel) -> Result<Parcel> {
        let peer = &self.peer;
        let args = peer.pack(&argument)?;
        let id = peer.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, reply) = oneshot::channel();
        peer.awaited.lock().insert(id, sender);
        let _pending = Pending { peer, id };
        peer.post(&Frame::Call { id, callback: self.callback, args });
        reply.await.map_err(|_| Code::Unavailable.error("the plugin's library has gone"))?
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        if self.callback != ENTRY {
            self.peer.post(&Frame::Release { callback: self.callback });
        }
    }
}

/// Cancels a call whose future is dropped before the reply.
struct Pending<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let unanswered = self.peer.awaited.lock().remove(&self.id);
        if unanswered.is_some() {
            self.peer.post(&Frame::Cancel { id: self.id });
        }
    }
}
