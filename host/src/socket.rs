//! A live session's socket: the protocol as lines of JSON, after a first line each way.
//!
//! Only its user can open the folder. A cell is that user too, and before Linux 7.1 Landlock does
//! not guard sockets, so a client must also show a token from a file that the sandbox hides.

mod files;

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use dashr_sdk::CancelGuard;
use dashr_sdk::prelude::*;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};

use self::files::{Claim, FOLDER};
pub use self::files::{folder, ids};
use crate::client::{self, Client, Peer, Updates};
use crate::host::Host;
use crate::protocol::{Frame, Numbered, VERSION};

/// What a socket's address holds on every system.
const MAX_PATH_BYTES: usize = 100;
const MAX_GREETING_BYTES: u64 = 1 << 10;
const MAX_LINE_BYTES: u64 = 256 << 20;
const GREETING_PATIENCE: Duration = Duration::from_secs(10);

/// A client's first line. The answer is a `Result<()>`.
#[derive(Serialize, Deserialize)]
struct Greeting {
    version: u32,
    token: String,
}

/// A connection whose messages are lines of JSON.
pub struct Lines {
    reader: BufReader<OwnedReadHalf>,
    writer: BufWriter<OwnedWriteHalf>,
}

/// Accepts clients until it is dropped.
pub struct Listener {
    claim: Claim,
    _accepting: CancelGuard,
}

/// A client of a session, if it is live. Trying its log's lock instead could fail a real resume.
pub async fn connect(home: &Utf8Path, id: &str) -> Result<Option<(Client, Updates)>> {
    let stem = home.join(FOLDER).join(id);
    let reached = fs::read_to_string(stem.with_extension("token")).and_then(|token| {
        let connect = |path: &Path| std::os::unix::net::UnixStream::connect(path);
        Ok((token, Lines::new(by_short_path(&stem.with_extension("sock"), connect)?)?))
    });
    let (token, mut lines) = match reached {
        Err(error)
            if [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&error.kind()) =>
        {
            return Ok(None);
        }
        reached => reached.map_err(|it| Error::from(it).context(format!("cannot reach {id}")))?,
    };
    let greeted = async {
        lines.write(&Greeting { version: VERSION, token }).await?;
        lines.read::<Result<()>>(MAX_LINE_BYTES).await
    };
    match tokio::time::timeout(GREETING_PATIENCE, greeted).await {
        Ok(Ok(answer)) => answer.map(|()| Some(lines.into_client())),
        // It ended as we connected.
        Ok(Err(_)) => Ok(None),
        Err(_) => {
            Err(Code::Failed.error(format!("the session {id} does not answer; is it suspended?")))
        }
    }
}

impl Host {
    /// Lets other processes reach the root agent's session. One that none can reach still works.
    pub(crate) fn listen(self: &Arc<Self>) {
        let now = &mut *self.now.lock();
        let Some(id) = now.root.as_ref().map(|root| root.id.as_str()) else { return };
        if now.listener.as_ref().is_none_or(|it| it.claim.stem.file_name() != Some(id)) {
            let opened = Listener::open(self.clone(), id);
            now.listener = opened.inspect_err(|error| tracing::warn!(%error, "no socket")).ok();
        }
    }

    async fn admit(self: Arc<Self>, mut lines: Lines, token: String) -> Result<()> {
        let greeting = tokio::time::timeout(GREETING_PATIENCE, lines.read(MAX_GREETING_BYTES));
        let greeting: Greeting = greeting.await.map_err(|_| Error::cancelled())??;
        let verdict = match greeting {
            _ if greeting.token != token => Err(Code::Unauthorized.error("that is not its token")),
            Greeting { version: VERSION, .. } => Ok(()),
            _ => {
                Err(Code::Config.error("another version of dashr runs that session; use that one"))
            }
        };
        lines.write(&verdict).await?;
        verdict?;
        self.serve_lines(lines).await;
        Ok(())
    }

    /// Serves one client until it has gone.
    pub(crate) async fn serve_lines(self: &Arc<Self>, Lines { mut reader, mut writer }: Lines) {
        let (requests, mut frames, peer) = client::channels();
        let replies = peer.frames.downgrade();
        self.serve(peer);
        let _connected = self.connections.subscribe();
        let read = async {
            while let Ok(Numbered::<Value> { id, request }) =
                read(&mut reader, MAX_LINE_BYTES).await
            {
                match (serde_json::from_value(request), replies.upgrade()) {
                    (Ok(request), _) => drop(requests.send(Numbered { id, request })),
                    (Err(error), Some(replies)) => {
                        let result =
                            Err(Code::InvalidArgs.error(format!("no such request: {error}")));
                        drop(replies.send(Frame::Reply { id, result }).await);
                    }
                    _ => {}
                }
            }
        };
        let write = async {
            while let Some(frame) = frames.recv().await {
                write(&mut writer, &frame, frames.is_empty()).await?;
            }
            io::Result::Ok(())
        };
        tokio::select! {
            () = read => {}
            _ = write => {}
        }
    }
}

impl Listener {
    fn open(host: Arc<Host>, id: &str) -> io::Result<Self> {
        let token = uuid::Uuid::new_v4().simple().to_string();
        let claim = Claim::new(&host.launch.paths.home, id, &token)?;
        let socket =
            by_short_path(&claim.stem.with_extension("sock"), |it| UnixListener::bind(it))?;
        let accepting = Cancel::new();
        let listener = Self { claim, _accepting: accepting.guard() };
        tokio::spawn(async move {
            while let Ok(accepted) = accepting.run(socket.accept()).await {
                match accepted {
                    Ok((it, _)) => drop(tokio::spawn(host.clone().admit(it.into(), token.clone()))),
                    // Such as for want of descriptors, which passes.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(listener)
    }
}

impl Lines {
    pub fn new(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        UnixStream::from_std(stream).map(Self::from)
    }

    pub async fn read<T: DeserializeOwned>(&mut self, limit: u64) -> io::Result<T> {
        read(&mut self.reader, limit).await
    }

    pub async fn write(&mut self, message: &impl Serialize) -> io::Result<()> {
        write(&mut self.writer, message, true).await
    }

    pub fn into_client(self) -> (Client, Updates) {
        let Self { mut reader, mut writer } = self;
        let (client, updates, Peer { mut requests, frames }) = client::connection();
        let read = async move {
            loop {
                let frame = tokio::select! {
                    frame = read(&mut reader, MAX_LINE_BYTES) => frame,
                    () = frames.closed() => return,
                };
                match frame {
                    Ok(frame) => drop(frames.send(frame).await),
                    // A newer session has kinds of update that this client does not know.
                    Err(error) if error.kind() == ErrorKind::InvalidData => {}
                    Err(_) => return,
                }
            }
        };
        tokio::spawn(async move {
            // Closing our half would end the connection, which is for the updates to do.
            let write = async {
                while let Some(request) = requests.recv().await {
                    drop(write(&mut writer, &request, true).await);
                }
                std::future::pending().await
            };
            tokio::select! {
                () = read => {}
                () = write => {}
            }
        });
        (client, updates)
    }
}

impl From<UnixStream> for Lines {
    fn from(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        Self { reader: BufReader::with_capacity(1 << 16, reader), writer: BufWriter::new(writer) }
    }
}

async fn read<T: DeserializeOwned>(
    reader: &mut BufReader<OwnedReadHalf>,
    limit: u64,
) -> io::Result<T> {
    let mut line = Vec::new();
    reader.take(limit).read_until(b'\n', &mut line).await?;
    match line.last() {
        Some(b'\n') => Ok(serde_json::from_slice(&line)?),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}

async fn write(
    writer: &mut BufWriter<OwnedWriteHalf>,
    message: &impl Serialize,
    flushes: bool,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    writer.write_all(&line).await?;
    if flushes { writer.flush().await } else { Ok(()) }
}

/// Uses a socket's path, through a link to its folder if it is too long for an address.
fn by_short_path<T>(path: &Utf8Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_str().len() > MAX_PATH_BYTES => {
            let link = tempfile::Builder::new().make_in("/tmp", |link| symlink(folder, link))?;
            act(&link.path().join(name))
        }
        _ => act(path.as_std_path()),
    }
}
