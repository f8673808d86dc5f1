//! Writing a log whose events another program recorded.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Import, Logged};
use tokio::task::spawn_blocking;

use crate::error::LogError;
use crate::{LOG_FILE, UNFINISHED_FILE, surface};

struct Draft {
    file: BufWriter<File>,
    path: Utf8PathBuf,
    next_seq: u64,
    surface: Vec<u64>,
}

/// Writes the log under another name first, so that the session is either whole or absent.
pub async fn write_log(folder: &Utf8Path, header: &Header, past: Import) -> Result<()> {
    let path = folder.join(UNFINISHED_FILE);
    let file = BufWriter::new(File::create(&path).map_err(LogError::writing(&path))?);
    let mut draft = Draft { file, path, next_seq: 0, surface: Vec::new() };
    draft.write(header)?;
    loop {
        let events = past.more.call(folder.to_owned()).await?;
        if events.is_empty() {
            let target = folder.join(LOG_FILE);
            return spawn_blocking(move || draft.publish(&target)).await?;
        }
        let add = move || events.into_iter().try_for_each(|it| draft.add(it)).map(|()| draft);
        draft = spawn_blocking(add).await??;
    }
}

impl Draft {
    /// Holds an event to the rules of `append`.
    fn add(&mut self, mut event: Logged) -> Result<()> {
        let (seq, entry) = (self.next_seq, &mut event.entry);
        let refuse = |cause: &str| {
            Code::InvalidArgs.error(format!("one `{}` event is wrong: {cause}", entry.kind))
        };
        if event.seq != seq || entry.sources.iter().any(|source| *source >= seq) {
            return Err(refuse("it is out of order"));
        }
        if entry.message.is_some() {
            let place = surface::place(&self.surface, |seq| *seq, entry.replaces)
                .map_err(|cause| refuse(&cause))?;
            entry.sources.extend(self.surface.splice(place, [seq]));
        } else if entry.replaces.is_some() {
            return Err(refuse("it replaces a span, but has no message"));
        }
        self.next_seq += 1;
        self.write(&event)
    }

    fn write(&mut self, value: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        Ok(self.file.write_all(&line).map_err(LogError::writing(&self.path))?)
    }

    fn publish(mut self, target: &Utf8Path) -> Result<()> {
        let synced = self.file.flush().and_then(|()| self.file.get_ref().sync_data());
        Ok(synced
            .and_then(|()| fs::rename(&self.path, target))
            .map_err(LogError::writing(target))?)
    }
}
