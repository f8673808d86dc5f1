//! The few lines under a summary that tell the model what it can get back, and how.

use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Entry, Node, Record, Span};
use dashr_sdk::text;

use crate::archive::{Archive, Bucket, CHANGED, READ};

/// These keep a tag under 1 KB in any script.
const MAX_REQUEST_BYTES: usize = 90;
const MAX_REQUESTS_BYTES: usize = 300;
const MAX_FILES_BYTES: usize = 130;

/// A summary gets its tag.
#[derive(Serialize, Deserialize)]
struct Tagged {
    tag: String,
}

impl Record for Tagged {
    const TYPE: &'static str = "recall/tag";
}

pub fn name(number: usize) -> String {
    format!("ctx-{number}")
}

pub fn number(name: &str) -> Option<usize> {
    name.trim().to_lowercase().strip_prefix("ctx-")?.parse().ok()
}

/// The tags from the first to this one.
pub fn up_to(number: usize) -> String {
    if number == 1 { name(1) } else { format!("{} to {}", name(1), name(number)) }
}

/// The event that puts a tagged copy in a summary's place.
pub fn entry(number: usize, summary: &Node, text: String) -> Result<Entry> {
    let mut message = Message::clone(&summary.message);
    message.content.push(Block::Text { text });
    let entry = Entry::of(&Tagged { tag: name(number) })?.showing(message);
    Ok(entry.with_replaces(Span::new(summary.seq, summary.seq)))
}

pub fn text(number: usize, archive: &Archive, workspace: &Utf8Path, call: &str) -> String {
    let tag = name(number);
    let mut lines = vec![format!("<archive>\n{tag} has the originals: {}.", span(archive))];
    lines.extend(requests(archive).map(|list| format!("Requests in it: {list}")));
    for (verb, heading) in [(CHANGED, "Changed"), (READ, "Read")] {
        let paths =
            archive.bucket(Bucket::FileOps).rev().filter_map(|it| it.text.strip_prefix(verb));
        let paths = paths.map(Utf8Path::new).map(|it| it.strip_prefix(workspace).unwrap_or(it));
        let paths = paths.map(|path| short(path.as_str(), MAX_FILES_BYTES));
        lines.extend(list(paths, MAX_FILES_BYTES).map(|list| format!("{heading}: {list}")));
    }
    if number > 1 {
        lines.push(format!("Older context is in {}.", up_to(number - 1)));
    }
    lines.push(format!(
        "For a detail that the summary lacks, do not guess: {call}(query=\"some words\", limit=3) \
         searches all archives, and tag=\"{tag}\" this one alone.\n</archive>"
    ));
    lines.join("\n")
}

/// Each seq here is that of an entry, so it works as an address.
pub fn span(archive: &Archive) -> String {
    let seqs: Vec<_> = archive.messages().map(|item| item.seq).collect();
    let (first, last) = (seqs.iter().min().unwrap_or(&0), seqs.last().unwrap_or(&0));
    format!("{} messages, seq {first} to {last}", seqs.len())
}

/// The newest requests, as far as they fit.
pub fn requests(archive: &Archive) -> Option<String> {
    let requests = archive.bucket(Bucket::UserRequests).rev();
    let quoted =
        requests.map(|it| format!("\"{}\" (seq {})", short(&it.text, MAX_REQUEST_BYTES), it.seq));
    list(quoted, MAX_REQUESTS_BYTES)
}

fn list(items: impl Iterator<Item = String>, max_bytes: usize) -> Option<String> {
    let (mut shown, mut bytes, mut more) = (Vec::new(), 0, 0);
    for item in items {
        bytes += item.len() + 2;
        if shown.is_empty() || bytes <= max_bytes { shown.push(item) } else { more += 1 }
    }
    shown.reverse();
    let more = if more > 0 { format!(", and {more} earlier") } else { String::new() };
    (!shown.is_empty()).then(|| shown.join(", ") + &more)
}

fn short(whole: &str, max_bytes: usize) -> String {
    let line = text::headline(whole, max_bytes);
    if line.len() <= max_bytes {
        return line;
    }
    format!("{}…", &line[..line.floor_char_boundary(max_bytes - '…'.len_utf8())])
}
