//! What git did to `HEAD`, which no restore takes back. Git's own log of that is only read.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;

const MAX_BYTES: u64 = 64 << 10;

pub fn length(workspace: &Utf8Path) -> u64 {
    file(workspace).and_then(|file| file.metadata().ok()).map_or(0, |found| found.len())
}

/// Each move in a part of the log, such as `commit: Fix the tide (git, 3f9c0a1)`.
pub fn moves(workspace: &Utf8Path, part: Range<u64>) -> Vec<String> {
    let mut bytes = vec![0; part.end.saturating_sub(part.start).min(MAX_BYTES) as usize];
    let log = file(workspace).filter(|_| !bytes.is_empty()).and_then(|it| File::open(it).ok());
    if log.is_none_or(|log| log.read_exact_at(&mut bytes, part.start).is_err()) {
        return Vec::new();
    }
    let describe = |line: &str| {
        let (ids, message) = line.split_once('\t')?;
        let commit =
            ids.split(' ').nth(1).filter(|id| id.len() >= 40 && hex::decode(id).is_ok())?;
        Some(format!("{} (git, {})", headline(message, 80), &commit[..7]))
    };
    String::from_utf8_lossy(&bytes).lines().filter_map(describe).collect()
}

fn file(workspace: &Utf8Path) -> Option<PathBuf> {
    let git = dashr_walk::git_folder(dashr_walk::project_top(workspace.as_ref())?)?;
    Some(git.join("logs/HEAD")).filter(|log| log.is_file())
}
