//! Frees the objects that no session's journal leads to.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;

use dashr_sdk::prelude::*;
use rusqlite::Connection;

use crate::journal::{self, Journal};
use crate::objects::{self, Database, Id, Objects, failed};
use crate::tree::Kind;

/// Notes where a session's folder is, if that is not where [`run`] looks anyway.
pub fn note_shelf(database: &Database, home: &Utf8Path, session: &Utf8Path) -> Result<()> {
    let Some(shelf) = session.parent().filter(|it| *it != home.join("sessions")) else {
        return Ok(());
    };
    let shelf = shelf.strip_prefix(home).unwrap_or(shelf).as_str();
    let insert = "INSERT OR IGNORE INTO shelves VALUES (?)";
    database.connection.execute(insert, [shelf]).map(drop).map_err(failed)
}

pub fn run(home: &Utf8Path) -> Result<()> {
    if !objects::folder(home).exists() {
        return Ok(());
    }
    let database = Database::open(home)?;
    let mut objects = database.objects_under(database.exclusively()?)?;
    let shelves = shelves(&database.connection).map_err(failed)?;
    let mut roots = BTreeSet::new();
    // A session that is forked and then removed during one pass is seen in the other.
    for shelf in shelves.iter().chain(&shelves) {
        roots.extend(roots_on(&home.join(shelf))?);
    }
    let used = reach(&mut objects, roots.into_iter().collect())?;
    delete_all_but(&database.connection, &used).map_err(failed)
}

fn shelves(connection: &Connection) -> rusqlite::Result<Vec<String>> {
    let mut select = connection.prepare("SELECT path FROM shelves UNION SELECT 'sessions'")?;
    select.query_map([], |row| row.get(0))?.collect()
}

fn roots_on(shelf: &Utf8Path) -> Result<BTreeSet<Id>> {
    let mut roots = BTreeSet::new();
    let sessions = match shelf.read_dir_utf8() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(roots),
        sessions => sessions?,
    };
    for session in sessions.flatten() {
        let journal = Journal::read_own(session.path().join(journal::FOLDER))?;
        roots.extend(journal.entries.iter().filter_map(|entry| entry.root()));
    }
    Ok(roots)
}

fn reach(objects: &mut Objects, mut trees: Vec<Id>) -> Result<HashSet<Id>> {
    // A file can have the very bytes of a tree, so having been marked is not having been opened.
    let (mut used, mut opened) = (HashSet::new(), HashSet::new());
    while let Some(tree) = trees.pop() {
        if !opened.insert((tree, 0)) || !objects.has(&tree)? {
            continue;
        }
        used.insert(tree);
        for node in objects.tree(&tree)?.into_values().filter(|it| it.is_stored()) {
            used.insert(node.id);
            if node.kind == Kind::Folder {
                trees.push(node.id);
            } else if node.size > objects::MAX_PIECE as u64 && opened.insert((node.id, node.size)) {
                used.extend(objects.pieces(&node.id, node.size)?);
            }
        }
    }
    Ok(used)
}

fn delete_all_but(connection: &Connection, used: &HashSet<Id>) -> rusqlite::Result<()> {
    let mut select = connection.prepare("SELECT id FROM objects")?;
    let ids = select.query_map([], |row| row.get::<_, Id>(0))?;
    let unused = ids.filter(|id| !id.as_ref().is_ok_and(|id| used.contains(id)));
    let unused: Vec<_> = unused.collect::<Result<_, _>>()?;
    connection.execute_batch("PRAGMA secure_delete = FAST; BEGIN IMMEDIATE")?;
    let mut delete = connection.prepare("DELETE FROM objects WHERE id = ?")?;
    for id in unused {
        delete.execute([id])?;
    }
    connection.execute_batch("DELETE FROM folders WHERE tree NOT IN (SELECT id FROM objects)")?;
    connection.execute_batch("COMMIT")?;
    // Each of its rows gives one page back to the disk.
    connection
        .prepare("PRAGMA incremental_vacuum")?
        .query_map([], |_| Ok(()))?
        .try_for_each(|it| it)?;
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
}
