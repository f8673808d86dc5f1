//! One agent's archives: from memory, else from a trunk, else from the log.

use std::ops::Range;

use dashr_sdk::agents::Agent;
use dashr_sdk::compaction::{Pruned, Summarised};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Query, Session};
use dashr_sdk::user::Notice;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use crate::archive::{Archive, Bucket, Item};
use crate::index::{Hit, Index};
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
    folder: Utf8PathBuf,
    /// It is opened when it is first needed.
    index: Option<Index>,
    is_index_damaged: bool,
}

struct Slot {
    stamp: Stamp,
    nodes: Vec<u64>,
    loaded: Option<(Arc<Archive>, OwnedSemaphorePermit)>,
}

impl ArchiveCache {
    pub fn new(ctx: Context, agent: &Agent, trunks: Trunks, memory: Arc<Semaphore>) -> Self {
        Self {
            ctx,
            session: agent.session.clone(),
            trunks,
            memory,
            slots: Vec::new(),
            pruned: Default::default(),
            passing: None,
            has_warned: false,
            folder: agent.folder.clone(),
            index: None,
            is_index_damaged: false,
        }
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

    /// The entries of some archives that hold any of these words, best first.
    pub async fn rank(
        &mut self,
        words: &[String],
        numbers: Range<usize>,
        is_thorough: bool,
    ) -> Result<Vec<Hit>> {
        match self.try_rank(words.to_vec(), numbers.clone(), is_thorough).await {
            Err(_) if self.is_index_damaged => {
                self.try_rank(words.to_vec(), numbers, is_thorough).await
            }
            ranked => ranked,
        }
    }

    async fn try_rank(
        &mut self,
        words: Vec<String>,
        numbers: Range<usize>,
        is_thorough: bool,
    ) -> Result<Vec<Hit>> {
        self.index_all(numbers.clone()).await?;
        self.with_index(move |index| index.search(&words, numbers, is_thorough)).await
    }

    pub async fn index_one(&mut self, number: usize, archive: Arc<Archive>) -> Result<()> {
        let (stamp, summaries) = (self.stamp(number), self.summaries());
        self.with_index(move |index| index.put(number, &stamp, &archive, &summaries)).await
    }

    /// One entry. A message that the index found is read from the log, and not with its archive.
    pub async fn item(&mut self, hit: Hit, is_indexed: bool) -> Result<Item> {
        let item = if is_indexed && hit.bucket != Bucket::FileOps {
            let seq = self.with_index(move |index| index.seq_of(hit)).await?;
            self.session.read(Query::new().with_seqs(vec![seq])).await?.first().and_then(Item::of)
        } else {
            self.open(hit.archive).await?.items.get(hit.item).cloned()
        };
        item.ok_or_else(|| {
            (self.index, self.is_index_damaged) = (None, true);
            Code::Failed.error("the word index did not fit the log, and is dropped; search again")
        })
    }

    async fn index_all(&mut self, numbers: Range<usize>) -> Result<()> {
        let indexed = self.with_index(Index::stamps).await?;
        for number in numbers {
            if !indexed.contains(&(number, self.stamp(number))) {
                let archive = match number {
                    PRUNED => self.pruned.1.clone(),
                    _ => self.load(number).await?,
                };
                self.index_one(number, archive).await?;
            }
        }
        Ok(())
    }

    /// What tells an archive from another that had its number.
    fn stamp(&self, number: usize) -> String {
        match number.checked_sub(1).map(|place| self.slots[place].stamp) {
            Some(Stamp { seq, time }) => format!("{seq} {time}"),
            None => format!("{:?}", self.pruned.0),
        }
    }

    /// An index that fails is built again from nothing.
    async fn with_index<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Index) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (index, folder) = (self.index.take(), self.folder.clone());
        let is_afresh = std::mem::take(&mut self.is_index_damaged);
        let worked = spawn_blocking(move || {
            let index = index.map_or_else(|| Index::open(&folder, is_afresh), Ok)?;
            work(&index).map(|outcome| (outcome, index))
        });
        let (outcome, index) = worked.await?.map_err(|error| {
            self.is_index_damaged = true;
            Code::Failed.error(format!("the word index failed ({error}); use pattern= instead"))
        })?;
        self.index = Some(index);
        Ok(outcome)
    }

    /// An archive from its trunk, or else from the log.
    async fn load(&mut self, number: usize) -> Result<Arc<Archive>> {
        let (trunks, stamp) = (self.trunks.clone(), self.slots[number - 1].stamp);
        match spawn_blocking(move || trunks.read(number, stamp)).await? {
            Some(archive) => Ok(Arc::new(archive)),
            None => self.store(number).await,
        }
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
        let archive = self.load(number).await?;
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
