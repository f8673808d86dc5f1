//! What a list of sessions shows beyond the start of each log.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};

use dashr_sdk::agents::records::TurnStart;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{About, Logged, Named, Record};

use crate::LOG_FILE;

const CACHE_FILE: &str = "about.json";
/// An event's type stands within this many bytes of the start of its line.
const ENVELOPE_BYTES: usize = 100;

/// What the first so many bytes of a log say. If it is lost, they are read again.
#[derive(Default, Serialize, Deserialize)]
struct Cache {
    /// A fork has a copy of the original's, which is not about its own log.
    id: String,
    length: u64,
    about: About,
}

pub fn read(folder: &Utf8Path) -> io::Result<About> {
    let (mut log, path) = (File::open(folder.join(LOG_FILE))?, folder.join(CACHE_FILE));
    let cache = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Cache>(&bytes).ok());
    let whole = log.metadata()?.len();
    let id = folder.file_name().unwrap_or_default().to_owned();
    let cache = cache.filter(|it| it.id == id && it.length <= whole);
    let mut cache = cache.unwrap_or(Cache { id, ..Cache::default() });
    let known = log.seek(SeekFrom::Start(cache.length))?;
    let (mut log, mut line) = (BufReader::new(log), Vec::new());
    while log.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        let start = String::from_utf8_lossy(&line[..line.len().min(ENVELOPE_BYTES)]);
        if (start.contains(TurnStart::TYPE) || start.contains(Named::TYPE))
            && let Ok(Logged { entry, .. }) = serde_json::from_slice(&line)
        {
            let About { name, turns, .. } = &mut cache.about;
            *turns = entry.record().map_or(*turns, |start: TurnStart| start.turn);
            entry.record().into_iter().for_each(|named: Named| *name = named.name);
        }
        cache.length += line.len() as u64;
        line.clear();
    }
    if cache.length > known {
        drop(fs::write(path, serde_json::to_vec(&cache)?));
    }
    Ok(cache.about)
}

/// The git branch that a folder is on, if it is on one.
pub fn branch(workspace: &Utf8Path) -> Option<String> {
    let top = workspace.ancestors().find(|folder| folder.join(".git").exists())?;
    // In a worktree or a submodule, `.git` is a file that names the real one.
    let named = fs::read_to_string(top.join(".git")).unwrap_or_default();
    let git = top.join(named.strip_prefix("gitdir:").map_or(".git", str::trim));
    let head = Some(git.join("HEAD")).filter(|head| head.is_file())?;
    Some(fs::read_to_string(head).ok()?.trim().strip_prefix("ref: refs/heads/")?.to_owned())
}
