//! The process that runs an agent's cells on a server's machine.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::{CancelGuard, Latch};
use futures::StreamExt;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::mask::Mask;
use super::packets::Packet;
use super::server::START_LIMIT;
use super::server_kernel::ServerKernel;
use super::streams::{self, CELLS, CHUNK_BYTES, LINK, Near, OUTPUT};
use crate::calls::Calls;
use crate::kernel::{Kernel, Process};
use crate::link::{self, Frames};
use crate::output::{Output, short_id};

const ROUND_TRIP_LIMIT: Duration = Duration::from_secs(15);
/// Twenty images of the largest size, in base64.
const MAX_REPLY_BYTES: usize = 600 << 20;
/// The most that is copied of a folder that cells import from.
const MAX_IMPORT_BYTES: u64 = 16 << 20;

/// Dropping it shuts its kernel down.
pub struct Worker {
    /// Set if the server, or the way to it, is why the worker is gone.
    pub lost: Latch,
    /// Its private folder, on its own machine.
    pub folder: Utf8PathBuf,
    near: Near,
    cells: tokio::sync::Mutex<Frames>,
    mask: Mask,
    last_stream: AtomicU64,
    /// Where each local folder has been copied to.
    mirrors: Mutex<HashMap<Utf8PathBuf, Utf8PathBuf>>,
    _wanted: CancelGuard,
}

#[derive(Deserialize)]
struct Hello {
    home: Utf8PathBuf,
    folder: Utf8PathBuf,
}

impl Worker {
    /// Starts a kernel. Its upkeep joins `tasks`, and tidies up even if this is dropped halfway.
    pub async fn start(
        agent: &Agent,
        workspace: &Utf8Path,
        server_kernel: ServerKernel,
        tasks: &Mutex<JoinSet<()>>,
    ) -> Result<Arc<Kernel>> {
        let (server, lost, _wanted) = (
            server_kernel.server.clone(),
            server_kernel.lost.clone(),
            server_kernel.unwanted.guard(),
        );
        let spec = server.spec().await?.to_owned();
        let (output, their_output) = Output::new(agent.folder.join("spill"))?;
        let (near, far) = streams::pair(their_output, server.mask.clone())?;
        let (mut frames, mut cells) =
            (link::frames(near.open(LINK)?), link::frames(near.open(CELLS)?));
        cells.codec_mut().set_max_frame_length(MAX_REPLY_BYTES);
        let (report, started) = oneshot::channel();
        tasks.lock().spawn(server_kernel.run(spec, far, report));
        started.await.map_err(|_| Error::cancelled())??;

        let hello = timeout(START_LIMIT, link::receive(&mut frames)).await;
        let Ok(Some(Hello { home, folder })) = hello else {
            let printed = output.take("");
            let cause = printed.lines().last().unwrap_or("it did not answer");
            let what = format!("could not start DASHR's Python ({cause}); update ipykernel there");
            return Err(server.fault(Code::Failed, &what));
        };
        let worker = Self {
            lost,
            folder,
            near,
            cells: cells.into(),
            mask: server.mask.clone(),
            last_stream: OUTPUT.into(),
            mirrors: Mutex::default(),
            _wanted,
        };
        let calls = Calls::new(agent.clone(), Some(workspace.to_owned()));
        Ok(Kernel::new(calls, frames, output, home, Process::Remote(worker)))
    }

    /// Runs code, and returns the content of its reply.
    pub async fn execute<R: DeserializeOwned>(&self, code: &str, metadata: Value) -> Result<R> {
        let mut cells = self.cells.lock().await;
        link::send(&mut cells, &json!({ "code": code, "metadata": metadata })).await?;
        let mut reply = cells.next().await.ok_or_else(gone)??;
        self.mask.cover(&mut reply);
        Ok(serde_json::from_slice(&reply)?)
    }

    /// A socket to a new snapshot writer.
    pub fn fork_writer(&self) -> std::io::Result<UnixStream> {
        self.near.open(self.last_stream.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Signals are repeated, so one that finds the queue full is dropped.
    pub fn signal(&self, signal: Signal) {
        drop(self.near.urgent.try_send(Packet::Signal { name: signal.as_str().into() }));
    }

    /// Waits for a round trip behind all that is on its way. If none comes, the worker is lost.
    pub async fn catch_up(&self) {
        let echoed = self.near.echoed.notified();
        let round_trip = async {
            drop(self.near.urgent.send(Packet::Echo).await);
            echoed.await;
        };
        if timeout(ROUND_TRIP_LIMIT, round_trip).await.is_err() {
            self.lost.set();
        }
    }

    /// Kills it now, with the programs that its cells started. Dropping it does so at the latest.
    pub fn kill(&self) {
        drop(self.near.urgent.try_send(Packet::Kill));
    }

    /// Copies a file into its private folder, ahead of whatever is sent next.
    pub async fn upload(&self, source: &Utf8Path, path: &str, mut append: bool) -> Result<()> {
        let mut file = tokio::fs::File::open(source).await?;
        loop {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            (&mut file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk).await?;
            let data = BASE64_STANDARD.encode(&chunk);
            self.send(Packet::File { path: path.into(), append, data }).await?;
            if chunk.len() < CHUNK_BYTES {
                return Ok(());
            }
            append = true;
        }
    }

    pub async fn remove(&self, path: &str) {
        drop(self.send(Packet::Remove { path: path.into() }).await);
    }

    /// Its copy of a local folder, which is made once. Hidden files and links stay behind, and so
    /// does what cannot be read or is past the limit: an import of that fails in the cell.
    pub async fn mirror(&self, folder: Utf8PathBuf) -> Utf8PathBuf {
        if let Some(copy) = self.mirrors.lock().get(&folder) {
            return copy.clone();
        }
        let (name, mut room) = (format!("import-{}", short_id()), MAX_IMPORT_BYTES);
        let walk = ignore::WalkBuilder::new(&folder).standard_filters(false).hidden(true).build();
        for entry in walk.flatten() {
            if let Some(size) = entry.metadata().ok().filter(|it| it.is_file()).map(|it| it.len())
                && let Some(source) = Utf8Path::from_path(entry.path())
                && let Ok(relative) = source.strip_prefix(&folder)
                && size <= room
            {
                room -= size;
                drop(self.upload(source, &format!("{name}/{relative}"), false).await);
            }
        }
        self.mirrors.lock().entry(folder).or_insert(self.folder.join(name)).clone()
    }

    async fn send(&self, packet: Packet) -> Result<()> {
        self.near.bulk.send(packet).await.map_err(|_| gone())
    }
}

fn gone() -> Error {
    Code::Unavailable.error("the kernel died")
}
