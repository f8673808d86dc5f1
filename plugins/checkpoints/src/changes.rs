//! Logs how the files have changed, for the person to see.

use dashr_sdk::checkpoints::{ChangeKind, Changed};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Session;

use crate::git::Git;
use crate::restore;

const LISTED_FILES: usize = 100;
const DIFFS: usize = 20;
const DIFF_BYTES: usize = 16 << 10;

/// The changes of a call come with their diffs, and those of a turn without.
pub async fn log(
    git: &Git,
    (from, to): (&str, &str),
    session: &Handle<dyn Session>,
    call_id: Option<String>,
) -> Result<()> {
    if from == to {
        return Ok(());
    }
    let mut changes = restore::changes(git, from, to).await?;
    let more = changes.split_off(changes.len().min(LISTED_FILES)).len();
    if call_id.is_some() {
        let patch = format!("\n{}", restore::patch(git, from, to).await?);
        let kept = changes.iter_mut().filter(|change| change.kind != ChangeKind::Removed);
        kept.take(DIFFS).for_each(|change| change.diff = diff_of(&change.path, &patch));
    }
    session.log(&Changed::new(changes).with_call_id(call_id).with_more(more)).await.map(drop)
}

/// One file's part of a patch. A line of a file cannot pass for a heading, as it has a mark first.
fn diff_of(path: &str, patch: &str) -> Option<String> {
    let (_, rest) = patch.split_once(&format!("\ndiff --git a/{path} b/{path}\n"))?;
    let part = rest.split("\ndiff --git ").next()?;
    let diff = &part[part.find("\n--- ")? + 1..];
    Some(diff[..diff.floor_char_boundary(DIFF_BYTES)].trim_end_matches('\n').to_owned() + "\n")
}
