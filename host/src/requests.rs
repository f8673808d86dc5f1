//! One client's connection: a task that runs its requests, and a task that writes to it. So a
//! client that reads nothing can still interrupt and close.

use std::collections::HashMap;

use dashr_sdk::checkpoints::{Checkpoints, Diff};
use dashr_sdk::kernels::Kernels;
use dashr_sdk::llm::{Listing, Llm};
use dashr_sdk::prelude::*;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::mpsc;

use crate::client::{self, Client, Peer, Updates};
use crate::feed::Feed;
use crate::host::Host;
use crate::protocol::{Cause, Frame, Numbered, Request, Subscription, Update};

/// What the task that writes is given.
enum Outgoing {
    Subscribe(Subscription),
    Reply(u64, Result<Value>),
}

impl Host {
    /// A new client in this process.
    pub fn connect(self: &Arc<Self>) -> (Client, Updates) {
        let (client, updates, peer) = client::connection();
        self.serve(peer);
        (client, updates)
    }

    pub(crate) fn serve(self: &Arc<Self>, Peer { requests, frames }: Peer) {
        let ((outgoing, queued), gone) = (mpsc::unbounded_channel(), Cancel::new());
        tokio::spawn(self.clone().take_requests(requests, outgoing, gone.clone()));
        let host = self.clone();
        tokio::spawn(async move {
            let _gone = gone.guard();
            tokio::select! {
                Err(error) = host.write(queued, &frames) => tracing::debug!(%error, "a feed ended"),
                () = frames.closed() => {}
            }
        });
    }

    /// What a client has begun goes on when it leaves, unless that is only a wait.
    async fn take_requests(
        self: Arc<Self>,
        mut requests: mpsc::UnboundedReceiver<Numbered>,
        outgoing: mpsc::UnboundedSender<Outgoing>,
        gone: Cancel,
    ) {
        let (mut running, mut cancels) = (FuturesUnordered::new(), HashMap::<_, Cancel>::new());
        let mut is_subscribed = false;
        loop {
            let (id, result) = tokio::select! {
                // Each request starts before the next is read, so messages keep their order.
                biased;
                Some(finished) = running.next() => finished,
                Some(Numbered { id, request }) = requests.recv() => match request {
                    Request::Subscribe(subscription) => {
                        is_subscribed = true;
                        drop(outgoing.send(Outgoing::Subscribe(subscription)));
                        (id, Ok(Value::Null))
                    }
                    Request::Cancel { request } => {
                        cancels.get(&request).inspect(|cancel| cancel.cancel());
                        (id, Ok(Value::Null))
                    }
                    Request::Leave if self.board.lock().subscribers > is_subscribed.into() => {
                        (id, Ok(Value::Null))
                    }
                    request => {
                        let is_wait = matches!(request, Request::Settled);
                        let cancel = if is_wait { gone.child() } else { Cancel::new() };
                        cancels.insert(id, cancel.clone());
                        let host = &self;
                        running.push(async move { (id, host.perform(request, cancel).await) });
                        continue;
                    }
                },
                else => return,
            };
            cancels.remove(&id);
            drop(outgoing.send(Outgoing::Reply(id, result)));
        }
    }

    async fn perform(self: &Arc<Self>, request: Request, cancel: Cancel) -> Result<Value> {
        match request {
            Request::Close(cause) => Ok(json!(self.close(cause).await)),
            Request::Leave => Ok(json!(self.close(Cause::Done).await)),
            Request::Settled => Ok(json!(cancel.run(self.settled()).await??)),
            request => self.closing.run(self.act(request, cancel)).await.unwrap_or_else(|_| {
                Err(Code::Disposed.error("the session is ending; try again in a moment"))
            }),
        }
    }

    async fn act(self: &Arc<Self>, request: Request, cancel: Cancel) -> Result<Value> {
        Ok(match request {
            Request::Send(input) => json!(self.send(input, cancel).await?),
            Request::Withdraw { agent, seq } => {
                json!(self.agents().await?.withdraw(&agent, seq).await?.map(|it| it.text()))
            }
            Request::Complete(input) => json!(self.complete(&input, cancel).await?),
            Request::Bind(binding) => json!(binding.give(&self.launch.ctx, &self.root()?).await?),
            Request::Interrupt { agent } => {
                let id = agent.map_or_else(|| self.root().map(|root| root.id), Ok)?;
                // The inbox is kept, as a child's report may be in it.
                json!(self.agents().await?.interrupt(&id, true).await?)
            }
            Request::Answer { question, answer } => json!(self.questions.answer(question, answer)?),
            Request::Status => json!(self.status().await?),
            Request::State => json!(self.state().await?),
            Request::Models => {
                let llm = self.launch.service::<dyn Llm>().await?;
                json!(llm.models(Listing::new().with_is_offline(true)).await?)
            }
            Request::Questions => {
                let live = self.board.lock();
                json!(Vec::from_iter(live.questions.iter().map(|(id, it)| (id, &it.question))))
            }
            Request::Inspect(look) => {
                let kernels = self.launch.service::<dyn Kernels>().await?;
                kernels.inspect(&self.root()?, look, cancel).await?
            }
            Request::Diff { turn } => json!(cancel.run(self.diff(turn)).await??),
            Request::Offer => json!(self.relay()?.offer),
            Request::Call { name, arguments } => {
                json!(self.relay()?.call(&name, &arguments, &cancel).await?)
            }
            _ => Value::Null,
        })
    }

    async fn diff(&self, turn: Option<u64>) -> Result<Option<Diff>> {
        let Some(checkpoints) = self.launch.ctx.optional::<dyn Checkpoints>().await? else {
            return Ok(None);
        };
        let session = self.root()?.session;
        let mut listed = checkpoints.list(&session).await?.into_iter();
        match listed.find(|it| it.turn.is_some() && (turn.is_none() || it.turn == turn)) {
            Some(checkpoint) => checkpoints.diff(&session, checkpoint.id).await.map(Some),
            None => Ok(None),
        }
    }

    /// Writes until the client has gone, which is an error.
    async fn write(
        &self,
        mut queued: mpsc::UnboundedReceiver<Outgoing>,
        frames: &mpsc::Sender<Frame>,
    ) -> Result<()> {
        let send = async |frame| frames.send(frame).await.map_err(|_| Error::cancelled());
        let (mut changes, mut feed) = (self.board.changes(), None::<Feed>);
        loop {
            let outgoing = tokio::select! {
                Some(outgoing) = queued.recv() => Some(outgoing),
                _ = changes.changed(), if feed.is_some() => None,
                else => return Err(Error::cancelled()),
            };
            if let Some(Outgoing::Subscribe(subscription)) = &outgoing {
                feed = Some(Feed::start(&self.board, frames.clone(), subscription.clone()).await?);
                self.state_wanted.notify_one();
            }
            let ending = self.board.lock().ending.clone();
            if let Some(feed) = &mut feed {
                feed.flush().await?;
            }
            if let Some(ending) = ending.filter(|_| feed.take().is_some()) {
                send(Frame::Update(Update::Closed(ending))).await?;
            }
            if let Some(Outgoing::Reply(id, result)) = outgoing {
                send(Frame::Reply { id, result }).await?;
            }
        }
    }
}
