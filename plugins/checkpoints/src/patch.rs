//! Differences as a person reads them.

use std::time::{Duration, Instant};

use dashr_sdk::checkpoints::{Change, ChangeKind, Changed, Diff};
use dashr_sdk::prelude::*;
use similar::{DiffTag, TextDiff};

use crate::objects::Objects;
use crate::tree::{Difference, Node};

const MAX_TEXT_BYTES: u64 = 8 << 20;
const MAX_PATCH_BYTES: usize = 2 << 20;
/// Files past this many are named, and not compared line by line.
const COMPARED_FILES: usize = 2_000;
/// After this long a diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// The limits of what is logged after a call or a turn.
const LISTED_FILES: usize = 100;
const DIFFS: usize = 20;
const DIFF_BYTES: usize = 16 << 10;

/// The stored files that differ, with the lines that each has gained and lost.
pub fn changes(objects: &mut Objects, differences: &[Difference]) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    describe(objects, differences, |change| changes.push(change.with_diff(None)))?;
    Ok(changes)
}

pub fn diff(objects: &mut Objects, differences: &[Difference]) -> Result<Diff> {
    let (mut changes, mut patch) = (Vec::new(), String::new());
    describe(objects, differences, |mut change| {
        let diff = change.diff.take();
        if patch.len() <= MAX_PATCH_BYTES {
            let [old, new] = names(&change.path);
            patch += &format!("diff --git {old} {new}\n");
            patch += diff.as_deref().unwrap_or(match change.lines {
                Some(_) => "No line differs\n",
                None if changes.len() < COMPARED_FILES => "Binary files differ\n",
                None => "Files differ\n",
            });
        }
        changes.push(change);
    })?;
    if patch.len() > MAX_PATCH_BYTES {
        patch.truncate(patch.floor_char_boundary(MAX_PATCH_BYTES));
        patch += "\n[cut at 2 MiB]\n";
    }
    Ok(Diff::new(changes, patch))
}

/// The changes of a call come with their diffs, and those of a turn without.
pub fn changed(
    objects: &mut Objects,
    mut differences: Vec<Difference>,
    call_id: Option<String>,
) -> Result<Option<Changed>> {
    differences.retain(|it| it.gap().is_none());
    let more = differences.split_off(differences.len().min(LISTED_FILES)).len();
    let (mut changes, mut room) = (Vec::new(), if call_id.is_some() { DIFFS } else { 0 });
    describe(objects, &differences, |mut change| {
        let diff = change.diff.take().filter(|_| room > 0 && change.kind != ChangeKind::Removed);
        room -= usize::from(diff.is_some());
        let cut = |diff: String| {
            diff[..diff.floor_char_boundary(DIFF_BYTES)].trim_end_matches('\n').to_owned() + "\n"
        };
        changes.push(change.with_diff(diff.map(cut)));
    })?;
    Ok((!changes.is_empty()).then(|| Changed::new(changes).with_call_id(call_id).with_more(more)))
}

fn describe(
    objects: &mut Objects,
    differences: &[Difference],
    mut each: impl FnMut(Change),
) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    for (place, difference) in differences.iter().filter(|it| it.gap().is_none()).enumerate() {
        let mut change = difference.change();
        if place < COMPARED_FILES
            && let Some(old) = text(objects, difference.from)?
            && let Some(new) = text(objects, difference.to)?
        {
            let lines = TextDiff::configure().deadline(deadline).diff_lines(&old, &new);
            let unequal = || lines.ops().iter().filter(|it| it.tag() != DiffTag::Equal);
            let added = unequal().map(|it| it.new_range().len() as u64).sum();
            let removed = unequal().map(|it| it.old_range().len() as u64).sum();
            let [from, to] = names(&change.path);
            let from = if difference.from.is_some() { from.as_str() } else { "/dev/null" };
            let to = if difference.to.is_some() { to.as_str() } else { "/dev/null" };
            let diff = lines.unified_diff().header(from, to).to_string();
            change.lines = Some((added, removed));
            change.diff = Some(diff).filter(|it| !it.is_empty());
        }
        each(change);
    }
    Ok(())
}

/// A file that is not there counts as an empty one.
fn text(objects: &mut Objects, node: Option<Node>) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match node {
        Some(node) if node.size > MAX_TEXT_BYTES => return Ok(None),
        Some(node) => objects.copy_file(&node.id, node.size, &mut bytes)?,
        None => {}
    }
    Ok((!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned()))
}

/// A name with a line break is quoted, so that it cannot pass for a heading.
fn names(path: &str) -> [String; 2] {
    ["a", "b"].map(|side| match format!("{side}/{path}") {
        name if name.contains(char::is_control) => format!("{name:?}"),
        name => name,
    })
}
