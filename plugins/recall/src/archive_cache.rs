//! One agent's archives: from memory, else from a trunk, else from the log.

use dashr_sdk::compaction::{Pruned, Summarised};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Query, Session};
use dashr_sdk::user::Notice;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use crate::archive::Archive;
use crate::trunk::{Stamp, Trunks};

/// The number under which results that are pruned, and in no archive yet, are searched.
pub const PRUNED: usize = 0;

pub struct ArchiveCache {
    ctx: Context,
    pub session: Handle<dyn Session>,
    trunks: Trunks,
    memory: Arc<Semaphore>,
    /// The Nth summary of the log is `ctx-N`, so a tag never changes its meaning.
    slots: Vec<Slot>,
    pruned: (Vec<u64>, Arc<Archive>),
    /// The last archive that memory had no room for. The next hit is often in the same one.
    passing: Option<(usize, Arc<Archive>)>,
    has_warned: bool,
}

struct Slot {
    stamp: Stamp,
    nodes: Vec<u64>,
    loaded: Option<(Arc<Archive>, OwnedSemaphorePermit)>,
}

impl ArchiveCache {
    pub fn new(
        ctx: Context,
        session: Handle<dyn Session>,
        trunks: Trunks,
        memory: Arc<Semaphore>,
    ) -> Self {
        let (slots, pruned) = Default::default();
        Self { ctx, session, trunks, memory, slots, pruned, passing: None, has_warned: false }
    }

    /// Learns of new summaries, and returns the newest one's number and seq.
    pub async fn refresh(&mut self) -> Result<Option<(usize, u64)>> {
        let from = self.slots.last().map_or(0, |slot| slot.stamp.seq + 1);
        for event in self.session.read(Query::of::<Summarised>().with_from(from)).await? {
            let stamp = Stamp { seq: event.seq, time: event.time };
            self.slots.push(Slot { stamp, nodes: event.entry.sources, loaded: None });
        }
        Ok(self.slots.last().map(|slot| (self.slots.len(), slot.stamp.seq)))
    }

    /// The seq of each summary, in order.
    pub fn summaries(&self) -> Vec<u64> {
        self.slots.iter().map(|slot| slot.stamp.seq).collect()
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    /// An archive. It stays in memory if there is room, and none is evicted for it: each search
    /// reads them all in order, so eviction would leave nothing warm.
    pub async fn open(&mut self, number: usize) -> Result<Arc<Archive>> {
        if number == PRUNED {
            return Ok(self.pruned.1.clone());
        }
        let slot = &self.slots[number - 1];
        if let Some((archive, _)) = &slot.loaded {
            return Ok(archive.clone());
        }
        if let Some((_, archive)) = self.passing.as_ref().filter(|(its, _)| *its == number) {
            return Ok(archive.clone());
        }
        let (trunks, stamp) = (self.trunks.clone(), slot.stamp);
        let archive = match spawn_blocking(move || trunks.read(number, stamp)).await? {
            Some(archive) => Arc::new(archive),
            None => self.store(number).await?,
        };
        let bytes = archive.bytes().try_into().unwrap_or(u32::MAX);
        match self.memory.clone().try_acquire_many_owned(bytes) {
            Ok(permit) => self.slots[number - 1].loaded = Some((archive.clone(), permit)),
            Err(_) => self.passing = Some((number, archive.clone())),
        }
        Ok(archive)
    }

    /// Builds an archive from the log, and tries to write its trunk.
    pub async fn store(&mut self, number: usize) -> Result<Arc<Archive>> {
        let (earlier, slot) = (&self.slots[..number - 1], &self.slots[number - 1]);
        let before = earlier.last().map_or(&[][..], |slot| &slot.nodes);
        let archive = Arc::new(Archive::of_span(&*self.session, &slot.nodes, before).await?);
        let (trunks, stamp, copy) = (self.trunks.clone(), slot.stamp, archive.clone());
        if let Err(error) = spawn_blocking(move || trunks.write(number, stamp, &copy)).await?
            && !std::mem::replace(&mut self.has_warned, true)
        {
            let text = format!("Cannot write to `trunks/` ({error}), so recall will read the log.");
            self.ctx.emit(Notice::warning(text)).await;
        }
        Ok(archive)
    }

    /// Learns which results are pruned now.
    pub async fn refresh_pruned(&mut self) -> Result<()> {
        let surface = self.session.surface().await?.iter().map(|node| node.seq).collect::<Vec<_>>();
        let copies = self.session.read(Query::of::<Pruned>().with_seqs(surface)).await?;
        let nodes: Vec<_> = copies.iter().map(|event| event.seq).collect();
        if self.pruned.0 != nodes {
            let archive = Archive::of_nodes(&*self.session, &nodes).await?;
            self.pruned = (nodes, Arc::new(archive));
        }
        Ok(())
    }
}
