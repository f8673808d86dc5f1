//! The life of one kernel on a server: its start, its connections, and its shutdown.

use std::time::Duration;

use dashr_sdk::Latch;
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior, sleep, timeout, timeout_at};
use uuid::Uuid;

use super::channel::{Channel, Heard};
use super::packets::Packets;
use super::server::{START_LIMIT, Server};
use super::streams::Far;

const PING_EVERY: Duration = Duration::from_secs(2);
/// A connection that brings nothing from the relay for this long has dropped without a word.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const FAREWELL_LIMIT: Duration = Duration::from_secs(1);

pub struct ServerKernel {
    pub ctx: Context,
    pub server: Arc<Server>,
    /// How long to try to get a connection back.
    pub patience: Duration,
    /// Fired when the kernel is no longer wanted.
    pub unwanted: Cancel,
    /// We set it if the kernel goes through no fault of a cell.
    pub lost: Latch,
}

/// What outlasts a connection.
struct Line {
    kernel: Uuid,
    session: Uuid,
    packets: Packets,
    far: Far,
    channel: Option<Channel>,
    /// When the trouble began, if the relay has not been heard since.
    troubled_since: Option<Instant>,
}

impl ServerKernel {
    /// Starts a kernel, says how that went, carries its streams, and shuts it down. This must not
    /// be dropped halfway: a server finishes starting a kernel even if its client has left.
    pub async fn run(self, spec: String, far: Far, started: oneshot::Sender<Result<()>>) {
        let kernel = match self.server.start_kernel(&spec).await {
            Ok(kernel) => kernel,
            Err(error) => return drop(started.send(Err(error))),
        };
        let (session, packets) = (Uuid::new_v4(), Packets::default());
        let mut line = Line { kernel, session, packets, far, channel: None, troubled_since: None };
        let living = async {
            let outcome = self.begin(&mut line).await;
            let has_begun = outcome.is_ok();
            drop(started.send(outcome));
            if has_begun {
                self.keep_up(&mut line).await;
                self.lost.set();
            }
        };
        drop(self.unwanted.run(living).await);
        if let Some(channel) = &mut line.channel {
            drop(timeout(FAREWELL_LIMIT, channel.close_comm()).await);
        }
        drop(line.far);
        if let Err(error) = self.server.delete_kernel(kernel).await {
            let text = format!("The kernel {kernel} could not be shut down: {error}.");
            self.ctx.emit(Notice::warning(text)).await;
        }
    }

    async fn begin(&self, line: &mut Line) -> Result<()> {
        let kernel = line.kernel;
        let beginning = async {
            let channel = Channel::open(&self.server, kernel, line.session).await?;
            // The relay must outwait both our noticing a drop and our patience.
            line.channel.insert(channel).bootstrap(&self.server, self.patience * 2).await
        };
        let late = "did not start a kernel in time; its log may say why";
        // A server keeps a WebSocket waiting for a minute, even for a kernel that it has given up.
        let watching = async {
            sleep(PING_EVERY).await;
            while !self.server.has_lost(kernel).await {
                sleep(PING_EVERY).await;
            }
            let what = "has a kernel that dies as it starts; see its log, or set `jupyter.kernel`";
            self.server.fault(Code::Failed, what)
        };
        tokio::select! {
            outcome = timeout(START_LIMIT, beginning) => {
                outcome.map_err(|_| self.server.fault(Code::Failed, late))?
            }
            error = watching => Err(error),
        }
    }

    /// Returns when the kernel is gone, or out of reach for good.
    async fn keep_up(&self, line: &mut Line) {
        let mut pause = FIRST_PAUSE;
        while self.carry(line).await.is_err() {
            line.channel = None;
            if line.troubled_since.is_none() {
                pause = FIRST_PAUSE;
                let text = format!("The connection to {} dropped. Reconnecting.", self.server.url);
                self.ctx.emit(Notice::new(text)).await;
            }
            let deadline = *line.troubled_since.get_or_insert_with(Instant::now) + self.patience;
            while line.channel.is_none() {
                let attempt = async {
                    sleep(pause).await;
                    let opening = Channel::open(&self.server, line.kernel, line.session);
                    timeout(SILENCE_LIMIT, opening).await.ok()
                };
                match timeout_at(deadline, attempt).await {
                    Ok(Some(Ok(channel))) => line.channel = Some(channel),
                    Ok(Some(Err(error))) if error.code == Code::NotFound => return,
                    Ok(_) => {}
                    Err(_) => return,
                }
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    /// Serves one connection. It fails if that drops, and ends if the relay is gone.
    async fn carry(&self, line: &mut Line) -> Result<()> {
        let Line { packets, far, channel, troubled_since, .. } = line;
        let silent = || Code::Unavailable.error("the relay is silent");
        let channel = channel.as_mut().ok_or_else(silent)?;
        let silence = SILENCE_LIMIT.min(self.patience / 2);
        let mut pings = tokio::time::interval(PING_EVERY.min(silence / 3));
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut deadline = Instant::now() + silence;
        packets.resume();
        loop {
            for message in std::mem::take(&mut packets.outbox) {
                timeout(silence, channel.send(message)).await.map_err(|_| silent())??;
            }
            tokio::select! {
                // A signal that was meant for one cell must not come after the next.
                biased;
                Some(packet) = far.urgent.recv() => packets.send(packet),
                _ = pings.tick() => {
                    packets.ping();
                    timeout(silence, channel.ask_for_relay()).await.map_err(|_| silent())??;
                }
                Some(packet) = far.bulk.recv(), if packets.has_room() => packets.send(packet),
                heard = timeout_at(deadline, channel.hear()) => {
                    match heard.map_err(|_| silent())?? {
                        Heard::Relay(message) => {
                            if let Some(packet) = packets.receive(message) {
                                far.deliver(packet).await;
                            }
                            (deadline, *troubled_since) = (Instant::now() + silence, None);
                        }
                        Heard::Gone => return Ok(()),
                        Heard::Other => {}
                    }
                    timeout(silence, channel.prompt()).await.map_err(|_| silent())??;
                }
            }
        }
    }
}
