//! What is stored a line at a time.

use std::fs::File;

use dashr_sdk::prelude::*;

use crate::index::Index;
use crate::{LOG_FILE, SCRATCH, journal, scratch_file};

#[path = "../../plugins/harness/src/journal.rs"]
mod changes;
#[path = "../../app/src/import"]
mod import {
    pub mod error;
    pub mod events;
    pub mod messages;
    pub mod rows;
}

/// The seqs of the surface, if the log opens.
fn surface(log: &[u8]) -> Result<Vec<u64>> {
    let file = File::open(scratch_file(LOG_FILE, log))?;
    let (_, index, files) = Index::load(SCRATCH.clone(), file)?;
    for (seq, line) in (0..).zip(&index.lines) {
        assert!(files.read(line).ok().is_none_or(|event| event.seq == seq));
    }
    Ok(index.surface.iter().map(|node| node.seq).collect())
}

/// A line that a crash has torn costs nothing that came before it.
pub fn session(log: &[u8]) {
    if let (Ok(whole), true) = (surface(log), log.ends_with(b"\n")) {
        assert_eq!(surface(&[log, br#"{"seq":"#].concat()).unwrap(), whole);
    }
}

/// Whatever is imported opens as a session, but for the spans that the store itself refuses.
pub fn dsh(log: &[u8]) {
    let imported = || -> Result<_> {
        let path = scratch_file("dsh.jsonl", log);
        let (mut rows, header) = import::rows::Rows::open(&path)?;
        let pictures = import::messages::Pictures::beside(&path);
        let mut translator =
            import::events::Translator::new("/".into(), header.created_at, pictures);
        while let Some(row) = rows.read()? {
            translator.add(row, &SCRATCH)?;
        }
        translator.finish().map(|()| translator.ready)
    };
    let Ok(events) = imported() else { return };
    let header = include_str!("../seeds/session-log").lines().next().unwrap();
    let lines: String = events.iter().map(|event| format!("{}\n", json!(event))).collect();
    let fault = surface(format!("{header}\n{lines}").as_bytes()).err();
    assert!(fault.is_none_or(|it| it.message.contains("it replaces")));
}

/// A journal that opens takes one more entry, and gives all of them back.
pub fn checkpoints(lines: &[u8]) {
    scratch_file("journal.jsonl", lines);
    let read = || journal::Journal::read_own(SCRATCH.clone());
    let Ok(mut journal) = read() else { return };
    let (before, tree) = (Some(journal::Occasion::Call("a".into())), "00".to_owned());
    let entry = journal::Entry { before, tree, workspace: "/".into(), ..Default::default() };
    if journal.add(entry).is_ok() {
        assert_eq!(json!(read().unwrap().entries), json!(journal.entries));
    }
}

/// A store that is read as it grows gives what it gives when read at once.
pub fn harness(lines: &[u8]) {
    let half = lines[..lines.len() / 2].iter().rposition(|byte| *byte == b'\n');
    let path = scratch_file("harness.jsonl", &lines[..half.map_or(0, |at| at + 1)]);
    let mut journal = changes::Journal::new(path.clone());
    let early = journal.read().unwrap().changes;
    scratch_file("harness.jsonl", lines);
    let late = journal.read().unwrap();
    let both = if late.is_whole { late.changes } else { [early, late.changes].concat() };
    assert_eq!(json!(both), json!(changes::Journal::new(path).read().unwrap().changes));
}
