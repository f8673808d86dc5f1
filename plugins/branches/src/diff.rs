//! A branch's changes as a person reads them.

use std::io;

use dashr_sdk::checkpoints::{Change, ChangeKind};
use diffy::{DiffOptions, Line};

use crate::ledger::{self, Records, Version};

/// A larger file is only named.
const MAX_COMPARED_BYTES: u64 = 512 << 10;

/// The first changes, by path. It blocks.
pub fn changes(records: &Records, limit: usize) -> io::Result<Vec<Change>> {
    records
        .ledger
        .changes
        .iter()
        .take(limit)
        .map(|(path, new)| change(records, path, new))
        .collect()
}

fn change(records: &Records, path: &str, new: &Option<Version>) -> io::Result<Change> {
    let old = records.original(path)?;
    let kind = match (&old, new) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Removed,
        _ => ChangeKind::Modified,
    };
    let side = |version: &Option<Version>, prefix: &str| {
        let Some(version) = version else { return Ok(Some(("/dev/null".into(), String::new()))) };
        let text = ledger::text(version, records.read(path, version)?, MAX_COMPARED_BYTES)?;
        let named =
            |it: Vec<u8>| (format!("{prefix}/{path}"), String::from_utf8_lossy(&it).into_owned());
        io::Result::Ok(text.map(named))
    };
    let change = Change::new(path, kind);
    let Some(((from, old), (to, new))) = side(&old, "a")?.zip(side(new, "b")?) else {
        return Ok(change);
    };
    let mut options = DiffOptions::new();
    let patch =
        options.set_original_filename(from).set_modified_filename(to).create_patch(&old, &new);
    let lines = || patch.hunks().iter().flat_map(|hunk| hunk.lines());
    let added = lines().filter(|it| matches!(it, Line::Insert(_))).count() as u64;
    let removed = lines().filter(|it| matches!(it, Line::Delete(_))).count() as u64;
    Ok(change.with_lines((added, removed)).with_diff(patch.to_string()))
}
