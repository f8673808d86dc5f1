//! The words of one agent's archives, in SQLite's FTS5, which also ranks them. It is a cache.
//!
//! A row is a passage of an entry, and an entry is as good as its best passage.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;

use dashr_sdk::prelude::*;
use rusqlite::{Connection, Result};

use crate::archive::{Archive, Bucket};
use crate::words;

/// Another layout gets another name. A fork gets nothing of `cache/`.
const FILE: &str = "cache/recall-1.db";
/// With no syncing, a power cut could leave an index that is wrong and does not say so.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 1048576;
    CREATE TABLE IF NOT EXISTS archives (number INTEGER PRIMARY KEY, stamp);
    CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, seq);
    CREATE VIRTUAL TABLE IF NOT EXISTS passages USING fts5 (
        words, content = '', contentless_delete = 1, tokenize = 'porter ascii');";

/// A rowid is the archive's number, the entry's place in it, its bucket, and the passage's place.
const ARCHIVE_SHIFT: u32 = 42;
const ITEM_SHIFT: u32 = 20;
const BUCKET_SHIFT: u32 = 17;
const BUCKETS: [Bucket; 5] = {
    use Bucket::{AssistantResponses, FileOps, Summaries, ToolResults, UserRequests};
    [UserRequests, AssistantResponses, ToolResults, FileOps, Summaries]
};

/// Ranking costs a few microseconds for each passage, so a search of much text takes only the
/// passages that hold the query's rarest words, up to about this many.
const RANKED: i64 = 5_000;
/// Further words count towards their rank, until those have been met this often.
const WEIGHED: i64 = 60_000;

pub struct Index(Connection);

/// An entry, by its archive and its place there.
#[derive(Clone, Copy)]
pub struct Hit {
    pub archive: usize,
    pub item: usize,
    pub bucket: Bucket,
}

impl Index {
    /// If the file cannot be had, or `is_afresh` does not mend it, the index is kept in memory.
    pub fn open(session_folder: &Utf8Path, is_afresh: bool) -> Result<Self> {
        let path = session_folder.join(FILE);
        let ready = |connection: Connection| connection.execute_batch(SCHEMA).map(|()| connection);
        let on_disk = |is_afresh: bool| {
            for ending in ["", "-wal", "-shm"].iter().filter(|_| is_afresh) {
                drop(fs::remove_file(format!("{path}{ending}")));
            }
            drop(path.parent().map(fs::create_dir_all));
            Connection::open(&path).and_then(ready)
        };
        let in_memory = |_| Connection::open_in_memory().and_then(ready);
        on_disk(is_afresh).or_else(|_| on_disk(true)).or_else(in_memory).map(Self)
    }

    /// Each archive that it has, with the stamp that was given.
    pub fn stamps(&self) -> Result<HashSet<(usize, String)>> {
        let mut select = self.0.prepare("SELECT number, stamp FROM archives")?;
        select.query_map([], |row| Ok((row.get::<_, u32>(0)? as usize, row.get(1)?)))?.collect()
    }

    /// Puts an archive in the place of any that had its number. `summaries` are their seqs.
    pub fn put(
        &self,
        number: usize,
        stamp: &str,
        archive: &Archive,
        summaries: &[u64],
    ) -> Result<()> {
        let (whole, Range { start, end }) =
            (self.0.unchecked_transaction()?, rows(number..number + 1));
        whole.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", [start, end])?;
        whole.execute("REPLACE INTO archives VALUES (?, ?)", (number as i64, stamp))?;
        let mut entry = self.0.prepare("REPLACE INTO entries VALUES (?, ?)")?;
        let mut passage = self.0.prepare("INSERT INTO passages (rowid, words) VALUES (?, ?)")?;
        for (place, item) in archive.items.iter().enumerate() {
            let first = start | (place as i64) << ITEM_SHIFT;
            entry.execute([first >> ITEM_SHIFT, item.seq as i64])?;
            let first = first | (item.bucket_among(summaries) as i64) << BUCKET_SHIFT;
            for (row, text) in (first..first + (1 << BUCKET_SHIFT)).zip(words::passages(&item.text))
            {
                passage.execute((row, words::spaced(text)))?;
            }
        }
        whole.commit()
    }

    /// The entries of some archives that hold any of these words, best first. With `is_thorough`
    /// that is all of them, however common the words are.
    pub fn search(
        &self,
        words: &[String],
        archives: Range<usize>,
        is_thorough: bool,
    ) -> Result<Vec<Hit>> {
        let Range { start, end } = rows(archives);
        let phrases: Vec<_> = words.iter().map(|word| format!("\"{word}\"")).collect();
        let (rare, weighed) = match is_thorough {
            true => (phrases.clone(), phrases),
            false => self.choose(phrases, start..end)?,
        };
        if rare.is_empty() {
            return Ok(Vec::new());
        }
        let holding = |words| {
            format!("FROM passages WHERE passages MATCH {words} AND rowid BETWEEN ?3 AND ?4")
        };
        let mut select = self.0.prepare(&format!(
            "SELECT rowid {} AND (?1 = ?2 OR +rowid IN (SELECT rowid {})) ORDER BY bm25(passages), rowid",
            holding("?1"),
            holding("?2")
        ))?;
        let arguments = (weighed.join(" OR "), rare.join(" OR "), start, end - 1);
        let (mut hits, mut entries) = (Vec::new(), HashSet::new());
        for row in select.query_map(arguments, |row| row.get::<_, i64>(0))? {
            let row = row? as usize;
            let bucket =
                BUCKETS.get(row >> BUCKET_SHIFT & 7).filter(|_| entries.insert(row >> ITEM_SHIFT));
            let (archive, item) =
                (row >> ARCHIVE_SHIFT, (row % (1 << ARCHIVE_SHIFT)) >> ITEM_SHIFT);
            hits.extend(bucket.map(|&bucket| Hit { archive, item, bucket }));
        }
        Ok(hits)
    }

    pub fn seq_of(&self, Hit { archive, item, .. }: Hit) -> Result<u64> {
        let id = (archive << (ARCHIVE_SHIFT - ITEM_SHIFT) | item) as i64;
        let seq = self.0.query_row("SELECT seq FROM entries WHERE id = ?", [id], |row| row.get(0));
        seq.map(|seq: i64| seq as u64)
    }

    /// The words whose passages are ranked, and those that count towards the rank.
    fn choose(&self, phrases: Vec<String>, rows: Range<i64>) -> Result<(Vec<String>, Vec<String>)> {
        let mut count = self.0.prepare(
            "SELECT count(*) FROM (SELECT 1 FROM passages
             WHERE passages MATCH ? AND rowid >= ? AND rowid < ? LIMIT ?)",
        )?;
        let mut counted = Vec::new();
        for phrase in phrases {
            let arguments = (&phrase, rows.start, rows.end, WEIGHED);
            counted.push((count.query_row(arguments, |row| row.get::<_, i64>(0))?, phrase));
        }
        counted.retain(|(count, _)| *count > 0);
        counted.sort();
        let within = |budget: i64| {
            let mut total = 0;
            let fits = counted.iter().take_while(|(count, _)| {
                total += count;
                total <= budget
            });
            let taken = fits.count().max(1);
            counted.iter().take(taken).map(|(_, phrase)| phrase.clone()).collect()
        };
        Ok((within(RANKED), within(WEIGHED)))
    }
}

/// The best of some lines for these words.
pub fn best_line<'a>(lines: &[&'a str], words: &[String]) -> Result<&'a str> {
    let index = Connection::open_in_memory()?;
    index.execute_batch(
        "CREATE VIRTUAL TABLE lines USING fts5 (words, tokenize = 'porter ascii'); BEGIN",
    )?;
    let mut insert = index.prepare("INSERT INTO lines (rowid, words) VALUES (?, ?)")?;
    for (number, line) in lines.iter().enumerate() {
        insert.execute((number as i64, words::spaced(line)))?;
    }
    let select = "SELECT rowid FROM lines WHERE lines MATCH ? ORDER BY rank LIMIT 1";
    let query = format!("\"{}\"", words.join("\" OR \""));
    index.query_row(select, [query], |row| Ok(lines[row.get::<_, u32>(0)? as usize]))
}

fn rows(archives: Range<usize>) -> Range<i64> {
    (archives.start as i64) << ARCHIVE_SHIFT..(archives.end as i64) << ARCHIVE_SHIFT
}
