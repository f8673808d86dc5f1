//! Local sockets that stand for a worker's own, and the packets that carry their bytes.

use std::collections::HashMap;
use std::os::fd::OwnedFd;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedWriteHalf, pipe};
use tokio::sync::{Notify, mpsc};

use super::mask::Mask;
use super::packets::Packet;

/// The streams that exist from the start. Each later one is a snapshot writer's.
pub const LINK: u64 = 0;
pub const CELLS: u64 = 1;
pub const OUTPUT: u64 = 2;
/// In base64 this is far below the 10 MiB that a server takes in one message.
pub const CHUNK_BYTES: usize = 192 << 10;
const QUEUED_PACKETS: usize = 8;

/// Where a worker's owner opens streams and sends packets.
pub struct Near {
    /// In the order of all data, and only as fast as the server takes it.
    pub bulk: mpsc::Sender<Packet>,
    /// Ahead of any data that is waiting.
    pub urgent: mpsc::Sender<Packet>,
    pub echoed: Arc<Notify>,
    opened: Opened,
}

/// Where a `ServerKernel` takes packets from, and delivers them. Dropping it closes every stream.
pub struct Far {
    pub bulk: mpsc::Receiver<Packet>,
    pub urgent: mpsc::Receiver<Packet>,
    echoed: Arc<Notify>,
    opened: Opened,
    sockets: HashMap<u64, OwnedWriteHalf>,
    output: pipe::Sender,
    mask: Mask,
}

/// Streams that the far end has not met yet, or nothing once it has ended.
type Opened = Arc<Mutex<Option<Vec<(u64, OwnedWriteHalf)>>>>;

/// Both ends. What the worker prints goes to the pipe `output`, masked.
pub fn pair(output: OwnedFd, mask: Mask) -> Result<(Near, Far)> {
    let (bulk, urgent) = (mpsc::channel(QUEUED_PACKETS), mpsc::channel(QUEUED_PACKETS));
    let (opened, output) =
        (Opened::new(Some(Vec::new()).into()), pipe::Sender::from_owned_fd(output)?);
    let (echoed, sockets) = (Arc::new(Notify::new()), HashMap::new());
    let near =
        Near { bulk: bulk.0, urgent: urgent.0, echoed: echoed.clone(), opened: opened.clone() };
    Ok((near, Far { bulk: bulk.1, urgent: urgent.1, echoed, opened, sockets, output, mask }))
}

impl Near {
    /// A socket that leads to one of the worker's.
    pub fn open(&self, stream: u64) -> std::io::Result<UnixStream> {
        let (ours, far) = UnixStream::pair()?;
        let ((mut reader, writer), bulk) = (far.into_split(), self.bulk.clone());
        self.opened.lock().as_mut().ok_or(std::io::ErrorKind::BrokenPipe)?.push((stream, writer));
        tokio::spawn(async move {
            if stream > OUTPUT {
                bulk.send(Packet::Writer { stream }).await?;
            }
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            while let Ok(1..) = reader.read_buf(&mut chunk).await {
                bulk.send(Packet::Data { stream, data: BASE64_STANDARD.encode(&chunk) }).await?;
                chunk.clear();
            }
            bulk.send(Packet::Close { stream }).await
        });
        Ok(ours)
    }
}

impl Far {
    /// Returns once the packet's bytes can be read, so that streams keep their order among
    /// themselves. A write fails only if its reader has gone, and then nobody wants the bytes.
    pub async fn deliver(&mut self, packet: Packet) {
        self.sockets.extend(self.opened.lock().iter_mut().flat_map(|new| new.drain(..)));
        if matches!(packet, Packet::Data { stream: CELLS, .. } | Packet::Close { stream: ..OUTPUT })
        {
            drop(self.output.write_all(&self.mask.flush()).await);
        }
        match packet {
            Packet::Data { stream, data } => {
                let bytes = BASE64_STANDARD.decode(data).unwrap_or_default();
                if stream == OUTPUT {
                    drop(self.output.write_all(&self.mask.feed(&bytes)).await);
                } else if let Some(socket) = self.sockets.get_mut(&stream) {
                    drop(socket.write_all(&bytes).await);
                }
            }
            Packet::Close { stream } => drop(self.sockets.remove(&stream)),
            Packet::Echo => self.echoed.notify_waiters(),
            // The rest are orders, which only we give.
            _ => {}
        }
    }
}

impl Drop for Far {
    fn drop(&mut self) {
        self.opened.lock().take();
    }
}
