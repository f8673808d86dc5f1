//! What a list of sessions shows beyond the start of each log.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::ops::ControlFlow;

use dashr_sdk::agents::records::{AssistantMessage, TurnStart};
use dashr_sdk::compaction::Summarised;
use dashr_sdk::llm::Usage;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{About, Entry, Forked, Named, Record};
use dashr_sdk::subagents::QueryReply;

use crate::error::LogError;
use crate::index::read_header;
use crate::{LOG_FILE, past};

const CACHE_FILE: &str = "about.json";
const CACHE_VERSION: u32 = 2;
/// An event's type stands within this many bytes of the start of its line.
const ENVELOPE_BYTES: usize = 100;

/// What the first so many bytes of a log say. If it is lost, they are read again.
#[derive(Default, Serialize, Deserialize)]
struct Cache {
    version: u32,
    /// A fork has a copy of the original's, which is not about its own log.
    id: String,
    length: u64,
    about: About,
}

/// An event without its message.
#[derive(Deserialize)]
struct Brief {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    data: Value,
}

pub fn read(folder: &Utf8Path) -> Result<About, LogError> {
    let (log, path) = (folder.join(LOG_FILE), folder.join(CACHE_FILE));
    let reading = LogError::reading(&log);
    let mut file = BufReader::new(File::open(&log).map_err(&reading)?);
    let cache = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Cache>(&bytes).ok());
    let whole = file.get_ref().metadata().map_err(&reading)?.len();
    let id = folder.file_name().unwrap_or_default().to_owned();
    let cache = cache.filter(|it| it.version == CACHE_VERSION && it.id == id && it.length <= whole);
    let mut cache = cache.unwrap_or(Cache { version: CACHE_VERSION, id, ..Cache::default() });
    let known = cache.length;
    if known == 0 {
        let note = |line: &[u8]| {
            take_in(&mut cache.about, line);
            ControlFlow::Continue(())
        };
        past::lines(folder, &read_header(&mut file, &log)?.0.past, note).map_err(&reading)?;
    }
    file.seek(SeekFrom::Start(known)).map_err(&reading)?;
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line).map_err(&reading)? > 0 && line.ends_with(b"\n") {
        take_in(&mut cache.about, &line);
        cache.length += line.len() as u64;
        line.clear();
    }
    if cache.length > known {
        drop(serde_json::to_vec(&cache).map(|bytes| fs::write(path, bytes)));
    }
    Ok(cache.about)
}

fn take_in(About { name, turns, usage, .. }: &mut About, line: &[u8]) {
    let start = String::from_utf8_lossy(&line[..line.len().min(ENVELOPE_BYTES)]);
    let spending = [AssistantMessage::TYPE, QueryReply::TYPE, Summarised::TYPE];
    let mut wanted = [TurnStart::TYPE, Named::TYPE, Forked::TYPE].into_iter().chain(spending);
    if !wanted.any(|kind| start.contains(kind)) {
        return;
    }
    let Ok(Brief { kind, data }) = serde_json::from_slice(line) else { return };
    if spending.contains(&kind.as_str()) {
        *usage += Usage::deserialize(&data["usage"]).unwrap_or_default();
    } else if kind == Forked::TYPE {
        *usage = Usage::new();
    }
    let entry = Entry::new(kind).with_data(data);
    *turns = entry.record().map_or(*turns, |start: TurnStart| start.turn);
    entry.record().into_iter().for_each(|named: Named| *name = named.name);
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
