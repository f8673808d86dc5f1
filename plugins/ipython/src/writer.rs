//! Takes variables from a *writer*: a fork of the kernel that pickles them while cells run on.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::kernels::Variable;
use dashr_sdk::prelude::*;
use futures::StreamExt;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::keepsake::Keepsake;
use crate::kernel::Kernel;
use crate::link::{self, Frames};
use crate::store::{Entry, Manifest, Place, Store};

/// How long the kernel's loop gets to see a request, before a signal points it out.
const NUDGE_AFTER: Duration = Duration::from_millis(100);
const FORK_LIMIT: Duration = Duration::from_secs(10);
/// A writer that stalls ends itself much sooner.
const SILENCE_LIMIT: Duration = Duration::from_secs(600);
/// A value is left out once it has ended this many writers. The first may have been bad luck.
const CRASHES_PER_VALUE: u32 = 2;
const MAX_CRASHES: usize = 16;

/// What to save.
pub struct Job<'a> {
    pub origin: Origin<'a>,
    /// Where large variables go. The chunks that it already has are not sent again.
    pub store: &'a Store,
    /// Only these, each able to stand alone. By default, all.
    pub names: Option<&'a [String]>,
    pub max_bytes: u64,
}

/// What writers are forked from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Kernel(&'a Kernel),
    Keepsake(&'a Keepsake),
}

/// What earlier snapshots of a process have shown.
#[derive(Clone, Default)]
pub struct Experience {
    /// How often saving a value has crashed, by its address.
    crashes: HashMap<u64, u32>,
    known: Known,
}

/// The variables as they were saved, so that a writer can tell which it need not pickle again.
#[derive(Clone, Default, Serialize)]
struct Known {
    /// How many cells had finished, by the kernel's count.
    cell: u64,
    variables: HashMap<String, Saved>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    address: u64,
    /// Whether only its name led to it.
    is_sealed: bool,
    content: Value,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Message {
    Hello {
        place: Place,
        cell: u64,
    },
    Next {
        variable: Variable,
        address: u64,
    },
    /// A frame of its bytes follows.
    Chunk {
        name: String,
    },
    Saved {
        content: Value,
        #[serde(default)]
        is_sealed: bool,
    },
    Done,
}

enum Attempt {
    Finished(Manifest),
    CrashedOn(u64),
}

impl Experience {
    /// Notes that a kernel which has run no cell has loaded a variable at this address.
    pub fn note_loaded(&mut self, entry: &Entry, address: u64) {
        let saved = Saved { address, is_sealed: false, content: entry.content.clone() };
        self.known.variables.insert(entry.name().to_owned(), saved);
    }
}

impl<'a> Origin<'a> {
    fn experience(self) -> &'a Mutex<Experience> {
        match self {
            Self::Kernel(kernel) => &kernel.experience,
            Self::Keepsake(keepsake) => &keepsake.experience,
        }
    }

    fn fork_writer(self) -> std::io::Result<UnixStream> {
        match self {
            Self::Kernel(kernel) => kernel.fork_writer(),
            Self::Keepsake(keepsake) => keepsake.forker.writer(),
        }
    }
}

impl Job<'_> {
    /// The manifest of the variables. It fails with `UNAVAILABLE` if the kernel does not fork.
    /// A writer that was asked for earlier has the values of that time.
    pub async fn run(&self, mut writer: Option<UnixStream>) -> Result<Manifest> {
        for _ in 0..MAX_CRASHES {
            let writer = writer.take().map_or_else(|| self.origin.fork_writer(), Ok);
            match self.attempt(link::frames(writer.map_err(|_| no_writer())?)).await? {
                Attempt::Finished(manifest) => return Ok(manifest),
                Attempt::CrashedOn(address) => {
                    *self.origin.experience().lock().crashes.entry(address).or_default() += 1;
                }
            }
        }
        Err(Code::Failed.error(format!("the process that saves them crashed {MAX_CRASHES} times")))
    }

    async fn attempt(&self, mut frames: Frames) -> Result<Attempt> {
        let (place, cell) = self.greet(&mut frames).await?;
        let Experience { crashes: mut fatal, known } = self.origin.experience().lock().clone();
        fatal.retain(|_, crashes| *crashes >= CRASHES_PER_VALUE);
        let files = self.store.files().await?;
        let request = json!({
            "names": self.names,
            "fatal": fatal.keys().collect::<Vec<_>>(),
            "files": files,
            "known": if self.names.is_none() { known } else { Known::default() },
            "maxBytes": self.max_bytes,
        });
        link::send(&mut frames, &request).await.map_err(|_| no_writer())?;
        let (mut manifest, mut current) = (Manifest { place, ..Manifest::default() }, None);
        let mut known = Known { cell, ..Known::default() };
        loop {
            match timeout(SILENCE_LIMIT, link::receive(&mut frames)).await.ok().flatten() {
                Some(Message::Next { variable, address }) => current = Some((variable, address)),
                Some(Message::Chunk { name }) if self.receive(&mut frames, &name).await? => {}
                Some(Message::Saved { content, is_sealed }) => {
                    let (variable, address) = current.take().ok_or_else(no_writer)?;
                    let saved = Saved { address, is_sealed, content: content.clone() };
                    known.variables.insert(variable.name.clone(), saved);
                    manifest.variables.push(Entry { variable, content });
                }
                Some(Message::Done) => break,
                _ => return current.map(|it| Attempt::CrashedOn(it.1)).ok_or_else(no_writer),
            }
        }
        let mut experience = self.origin.experience().lock();
        if self.names.is_none() && experience.known.cell <= cell {
            experience.known = known;
        }
        Ok(Attempt::Finished(manifest))
    }

    async fn greet(&self, frames: &mut Frames) -> Result<(Place, u64)> {
        let hello = match timeout(NUDGE_AFTER, link::receive(frames)).await {
            Ok(hello) => hello,
            Err(_) => {
                if let Origin::Kernel(kernel) = self.origin {
                    kernel.signal(Signal::SIGURG);
                }
                timeout(FORK_LIMIT, link::receive(frames)).await.ok().flatten()
            }
        };
        match hello {
            Some(Message::Hello { place, cell }) => Ok((place, cell)),
            _ => Err(no_writer()),
        }
    }

    /// Stores a chunk, and says whether it came.
    async fn receive(&self, frames: &mut Frames, name: &str) -> Result<bool> {
        let Ok(Some(Ok(bytes))) = timeout(SILENCE_LIMIT, frames.next()).await else {
            return Ok(false);
        };
        self.store.add_chunk(name.to_owned(), bytes.freeze()).await?;
        Ok(true)
    }
}

fn no_writer() -> Error {
    Code::Unavailable.error("the kernel is too busy to copy its variables, or has died")
}
