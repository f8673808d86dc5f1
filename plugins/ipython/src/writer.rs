//! Takes variables from a *writer*: a fork of the kernel that pickles them while cells run on.

use std::time::Duration;

use dashr_sdk::kernels::Variable;
use dashr_sdk::prelude::*;
use futures::StreamExt;
use nix::sys::signal::Signal;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::kernel::Kernel;
use crate::link::{self, Frames};
use crate::store::{Entry, Manifest, Place, Store, is_data_file};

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
    pub kernel: &'a Kernel,
    /// Where large variables go. Those that it already has are not sent again.
    pub store: &'a Store,
    /// Only these, each able to stand alone. By default, all.
    pub names: Option<&'a [String]>,
    pub max_bytes: u64,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Message {
    Hello {
        place: Place,
    },
    Next {
        variable: Variable,
        address: u64,
    },
    /// Frames of bytes follow, up to an empty one.
    File {
        file: String,
    },
    Saved {
        content: Value,
    },
    Done,
}

enum Attempt {
    Finished(Manifest),
    CrashedOn(u64),
}

impl Job<'_> {
    /// The manifest of the variables. It fails with `UNAVAILABLE` if the kernel does not fork.
    pub async fn run(&self) -> Result<Manifest> {
        for _ in 0..MAX_CRASHES {
            match self.attempt().await? {
                Attempt::Finished(manifest) => return Ok(manifest),
                Attempt::CrashedOn(address) => {
                    *self.kernel.crashes.lock().entry(address).or_default() += 1;
                }
            }
        }
        Err(Code::Failed.error(format!("the process that saves them crashed {MAX_CRASHES} times")))
    }

    async fn attempt(&self) -> Result<Attempt> {
        let (mut frames, place) = self.fork().await?;
        let mut fatal = self.kernel.crashes.lock().clone();
        fatal.retain(|_, crashes| *crashes >= CRASHES_PER_VALUE);
        let request = json!({
            "names": self.names,
            "fatal": fatal.keys().collect::<Vec<_>>(),
            "files": self.store.manifest().files().collect::<Vec<_>>(),
            "maxBytes": self.max_bytes,
        });
        link::send(&mut frames, &request).await.map_err(|_| no_writer())?;
        let (mut variables, mut current) = (Vec::new(), None);
        loop {
            match timeout(SILENCE_LIMIT, link::receive(&mut frames)).await.ok().flatten() {
                Some(Message::Next { variable, address }) => current = Some((variable, address)),
                Some(Message::File { file }) if self.receive_file(&mut frames, &file).await? => {}
                Some(Message::Saved { content }) => {
                    variables
                        .extend(current.take().map(|(variable, _)| Entry { variable, content }));
                }
                Some(Message::Done) => return Ok(Attempt::Finished(Manifest { place, variables })),
                _ => return current.map(|it| Attempt::CrashedOn(it.1)).ok_or_else(no_writer),
            }
        }
    }

    async fn fork(&self) -> Result<(Frames, Place)> {
        let mut frames = link::frames(self.kernel.fork_writer().map_err(|_| no_writer())?);
        let hello = match timeout(NUDGE_AFTER, link::receive(&mut frames)).await {
            Ok(hello) => hello,
            Err(_) => {
                self.kernel.signal(Signal::SIGURG);
                timeout(FORK_LIMIT, link::receive(&mut frames)).await.ok().flatten()
            }
        };
        match hello {
            Some(Message::Hello { place }) => Ok((frames, place)),
            _ => Err(no_writer()),
        }
    }

    /// Stores a file, and says whether all of it came.
    async fn receive_file(&self, frames: &mut Frames, name: &str) -> Result<bool> {
        std::fs::create_dir_all(&self.store.folder)?;
        let (file, unfinished) = tempfile::NamedTempFile::new_in(&self.store.folder)?.into_parts();
        let (mut file, mut size) = (tokio::fs::File::from_std(file), 0);
        // The second pickling of a value may differ a little from the one that was measured.
        while is_data_file(name)
            && size <= self.max_bytes.saturating_mul(2)
            && let Ok(Some(Ok(chunk))) = timeout(SILENCE_LIMIT, frames.next()).await
        {
            if chunk.is_empty() {
                file.flush().await?;
                file.sync_data().await?;
                unfinished.persist(self.store.folder.join(name)).map_err(|it| it.error)?;
                return Ok(true);
            }
            file.write_all(&chunk).await?;
            size += chunk.len() as u64;
        }
        Ok(false)
    }
}

fn no_writer() -> Error {
    Code::Unavailable.error("the kernel is too busy to copy its variables, or has died")
}
