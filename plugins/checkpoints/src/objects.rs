//! What all sessions share: pieces of files, and the lists of folders, each stored once by its hash.

use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;

use dashr_sdk::prelude::*;
use fastcdc::v2020::StreamCDC;
use rusqlite::{Connection, OptionalExtension, Statement};
use sha2::{Digest, Sha256};

pub type Id = [u8; 32];

const FILE: &str = "objects.db";
const VERSION: i64 = 1;
/// `folders` only saves reading files again. `shelves` has the folders of other session stores.
const SCHEMA: &str = "
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS objects (id BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, tree BLOB, stamps BLOB);
    CREATE TABLE IF NOT EXISTS shelves (path TEXT PRIMARY KEY);
    PRAGMA user_version = 1;
    COMMIT;";
const SETTINGS: &str = "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 1048576;";
/// A longer file is cut where its content says, so that an edit leaves most pieces as they were.
pub const MAX_PIECE: usize = 256 << 10;
/// Other sessions cannot write meanwhile, so writes are collected and made in short bursts.
const BURST_BYTES: usize = 4 << 20;

pub struct Database {
    pub connection: Connection,
    folder: Utf8PathBuf,
}

/// The database, for one job. No sweep runs while this lasts.
pub struct Objects<'a> {
    connection: &'a Connection,
    exists: Statement<'a>,
    select: Statement<'a>,
    select_folder: Statement<'a>,
    compressor: zstd::bulk::Compressor<'static>,
    unwritten: HashMap<Id, Vec<u8>>,
    unwritten_folders: Vec<(Vec<u8>, Id, Vec<u8>)>,
    unwritten_bytes: usize,
    _no_sweep: File,
}

pub fn folder(home: &Utf8Path) -> Utf8PathBuf {
    home.join("checkpoints")
}

pub fn failed(error: rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    let remedy = match error.sqlite_error_code() {
        Some(DatabaseCorrupt | NotADatabase) => "remove that folder to start afresh",
        _ => "see that the disk has room, and can be written",
    };
    Code::Failed.error(format!("the store in $DASHR_HOME/checkpoints failed ({error}); {remedy}"))
}

impl Database {
    pub fn open(home: &Utf8Path) -> Result<Self> {
        let folder = folder(home);
        DirBuilder::new().mode(0o700).recursive(true).create(&folder)?;
        let connection = Connection::open(folder.join(FILE)).map_err(failed)?;
        connection.busy_timeout(Duration::from_secs(60)).map_err(failed)?;
        connection.execute_batch(SETTINGS).map_err(failed)?;
        let version = connection.query_row("PRAGMA user_version", [], |row| row.get(0));
        let database = Self { connection, folder };
        match version.map_err(failed)? {
            0 => {
                let _alone = database.exclusively()?;
                database.connection.execute_batch(SCHEMA).map_err(failed)?;
            }
            VERSION => {}
            _ => {
                let text = format!("{} is from a newer dashr; upgrade this one", database.folder);
                return Err(Code::Failed.error(text));
            }
        }
        Ok(database)
    }

    pub fn objects(&self) -> Result<Objects<'_>> {
        let lock = File::open(&self.folder)?;
        lock.lock_shared()?;
        self.objects_under(lock)
    }

    /// Waits until no session is in the middle of a job, and keeps it so.
    pub fn exclusively(&self) -> Result<File> {
        let lock = File::open(&self.folder)?;
        lock.lock()?;
        Ok(lock)
    }

    pub fn objects_under(&self, lock: File) -> Result<Objects<'_>> {
        let prepare = |sql| self.connection.prepare(sql).map_err(failed);
        Ok(Objects {
            connection: &self.connection,
            exists: prepare("SELECT 1 FROM objects WHERE id = ?")?,
            select: prepare("SELECT data FROM objects WHERE id = ?")?,
            select_folder: prepare("SELECT tree, stamps FROM folders WHERE path = ?")?,
            compressor: zstd::bulk::Compressor::new(1)?,
            unwritten: HashMap::new(),
            unwritten_folders: Vec::new(),
            unwritten_bytes: 0,
            _no_sweep: lock,
        })
    }
}

impl Objects<'_> {
    pub fn has(&mut self, id: &Id) -> Result<bool> {
        Ok(self.unwritten.contains_key(id) || self.exists.exists([id]).map_err(failed)?)
    }

    /// Whatever an object names must be put first: one that is stored is taken to be whole.
    pub fn put(&mut self, bytes: &[u8]) -> Result<Id> {
        let id = Sha256::digest(bytes).into();
        if !self.has(&id)? {
            let packed = self.compressor.compress(bytes)?;
            self.unwritten_bytes += packed.capacity();
            self.unwritten.insert(id, packed);
        }
        if self.unwritten_bytes > BURST_BYTES {
            self.flush()?;
        }
        Ok(id)
    }

    pub fn get(&mut self, id: &Id) -> Result<Vec<u8>> {
        let packed = match self.unwritten.get(id) {
            Some(packed) => Some(packed.clone()),
            None => self.select.query_row([id], |row| row.get(0)).optional().map_err(failed)?,
        };
        let unpack = |packed: Vec<u8>| {
            let length = zstd::zstd_safe::get_frame_content_size(&packed).ok()??;
            zstd::bulk::decompress(&packed, u32::try_from(length).ok()? as usize).ok()
        };
        packed.and_then(unpack).filter(|bytes| Id::from(Sha256::digest(bytes)) == *id).ok_or_else(
            || Code::NotFound.error("a part of that checkpoint is lost or damaged; try another"),
        )
    }

    /// Stores a file, and gives its id and size. The inner error is one of reading it.
    pub fn put_file(&mut self, mut file: impl Read) -> Result<std::io::Result<(Id, u64)>> {
        let mut head = Vec::with_capacity(16 << 10);
        if let Err(error) = (&mut file).take(MAX_PIECE as u64 + 1).read_to_end(&mut head) {
            return Ok(Err(error));
        }
        if head.len() <= MAX_PIECE {
            return Ok(Ok((self.put(&head)?, head.len() as u64)));
        }
        let (mut pieces, mut size) = (Vec::new(), 0);
        let whole = head.as_slice().chain(file);
        for piece in StreamCDC::new(whole, MAX_PIECE / 8, MAX_PIECE / 4, MAX_PIECE) {
            let piece = match piece {
                Ok(piece) => piece.data,
                Err(error) => return Ok(Err(error.into())),
            };
            pieces.extend(self.put(&piece)?);
            size += piece.len() as u64;
        }
        Ok(Ok((self.put(&pieces)?, size)))
    }

    /// The pieces of a file of this size, in order.
    pub fn pieces(&mut self, id: &Id, size: u64) -> Result<Vec<Id>> {
        if size <= MAX_PIECE as u64 {
            return Ok(vec![*id]);
        }
        Ok(self.get(id)?.as_chunks().0.to_vec())
    }

    pub fn copy_file(&mut self, id: &Id, size: u64, to: &mut impl Write) -> Result<()> {
        self.pieces(id, size)?.iter().try_for_each(|piece| Ok(to.write_all(&self.get(piece)?)?))
    }

    /// A folder's tree when any session last looked, with a stamp for each of its entries.
    pub fn last_seen(&mut self, path: &[u8]) -> Result<Option<(Id, Vec<u64>)>> {
        let row = self.select_folder.query_row([path], |row| Ok((row.get(0)?, row.get(1)?)));
        Ok(row.optional().map_err(failed)?.map(|(tree, stamps): (Id, Vec<u8>)| {
            (tree, stamps.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
        }))
    }

    pub fn note_seen(&mut self, path: Vec<u8>, tree: Id, stamps: &[u64]) {
        let stamps = stamps.iter().flat_map(|stamp| stamp.to_le_bytes()).collect();
        self.unwritten_folders.push((path, tree, stamps));
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.unwritten.is_empty() && self.unwritten_folders.is_empty() {
            return Ok(());
        }
        self.unwritten_bytes = 0;
        self.write().map_err(failed)
    }

    /// Makes all that is stored survive a power cut.
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").map_err(failed)
    }

    fn write(&mut self) -> rusqlite::Result<()> {
        let immediate = rusqlite::TransactionBehavior::Immediate;
        let burst = rusqlite::Transaction::new_unchecked(self.connection, immediate)?;
        let mut insert = self.connection.prepare("INSERT OR IGNORE INTO objects VALUES (?, ?)")?;
        for object in self.unwritten.drain() {
            insert.execute(object)?;
        }
        let mut replace = self.connection.prepare("REPLACE INTO folders VALUES (?, ?, ?)")?;
        for folder in self.unwritten_folders.drain(..) {
            replace.execute(folder)?;
        }
        burst.commit()
    }
}
