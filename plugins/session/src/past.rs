//! The events that a fork shares with the sessions that it comes from.
//!
//! `past-0.jsonl`, `past-1.jsonl` and so on are hard links to their logs, which only grow. The
//! fork's header says before which seq each of them stops counting, and its own log goes on from
//! the last. So a fork needs nothing outside its folder.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::ControlFlow;

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Header;

/// The first line of a log.
#[derive(Serialize, Deserialize)]
pub struct Head {
    #[serde(flatten)]
    pub header: Header,
    /// For each shared log, the first seq that is not taken from it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub past: Vec<u64>,
}

pub fn file(folder: &Utf8Path, part: usize) -> Utf8PathBuf {
    folder.join(format!("past-{part}.jsonl"))
}

pub fn is_file(name: &str) -> bool {
    name.starts_with("past-") && name.ends_with(".jsonl")
}

/// Gives each line of the shared events, in order, until `each` has had enough.
pub fn lines(
    folder: &Utf8Path,
    past: &[u64],
    mut each: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut seq = 0;
    for (part, before) in past.iter().enumerate() {
        let lines = BufReader::new(File::open(file(folder, part))?).split(b'\n').skip(1);
        let events = lines.filter(|line| !line.as_ref().is_ok_and(|it| it.trim_ascii().is_empty()));
        for line in events.take(before.saturating_sub(seq) as usize) {
            if each(&line?).is_break() {
                return Ok(());
            }
        }
        seq = *before;
    }
    Ok(())
}
