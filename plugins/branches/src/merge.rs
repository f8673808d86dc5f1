//! The three-way merge of a branch into its parent's files. All of this blocks.
//!
//! Every new content is written before any file is replaced. If the launcher dies among the
//! replacements, each file is whole, and merging again does the rest.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use dashr_sdk::prelude::*;
use sha2::{Digest, Sha256};

use crate::ledger::{self, Records, Version};
use crate::survey::Workspace;
use crate::tree::{Stamp, Tree};

/// A larger file that both have changed is a conflict.
const MAX_TEXT_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub conflicts: Vec<String>,
}

/// A file of the parent's that is to change.
pub struct Step {
    pub path: String,
    /// How it is now.
    pub stamp: Option<Stamp>,
    action: Action,
}

enum Action {
    Delete,
    Take(Version),
    /// Both sides' changes, with this mode.
    Write(u32, Vec<u8>),
}

enum Verdict {
    Nothing,
    Do(Action),
    Conflict,
}

pub fn plan(records: &Records, parent: &Workspace) -> Result<Plan> {
    let (mut tree, mut plan) = (Tree::open(&parent.place)?, Plan::default());
    let ledger::Ledger { changes, merged } = &records.ledger;
    let paths: BTreeSet<_> = changes.keys().chain(merged.keys()).collect();
    for path in paths.into_iter().filter(|it| !parent.is_hidden(it)) {
        let (original, stamp) = (records.original(path)?, tree.stamp(path)?);
        let theirs = changes.get(path).unwrap_or(&original);
        let ours = match stamp.filter(Stamp::has_content) {
            Some(it) => Some(Version::of(it.mode, tree.read(path, it.mode)?, &mut io::sink())?),
            None => None,
        };
        // What an earlier merge took is a nearer ancestor, unless the parent has undone that.
        let nearer = merged.get(path).filter(|_| ours != original);
        let ancestor = nearer.unwrap_or(&original);
        match decide(records, &mut tree, path, [ancestor, &ours, theirs])? {
            Verdict::Nothing => {}
            Verdict::Do(action) => plan.steps.push(Step { path: path.clone(), stamp, action }),
            Verdict::Conflict => plan.conflicts.push(path.clone()),
        }
    }
    let deleted = plan.steps.iter().filter(|it| matches!(it.action, Action::Delete));
    let deleted: BTreeSet<_> = deleted.map(|it| Path::new(&it.path)).collect();
    let top = PathBuf::from(parent.place.reach());
    for step in plan.steps.iter().filter(|it| !matches!(it.action, Action::Delete)) {
        let path = Path::new(&step.path);
        let mut is_in_the_way = match step.stamp {
            Some(it) if it.is_folder() => !is_emptied(&top, path, &deleted),
            stamp => stamp.is_some_and(|it| !it.has_content()),
        };
        for folder in folders_of(path).filter(|it| !deleted.contains(it)) {
            is_in_the_way |= tree.stamp(folder)?.is_some_and(|it| !it.is_folder());
        }
        plan.conflicts.extend(is_in_the_way.then(|| step.path.clone()));
    }
    plan.conflicts.sort();
    Ok(plan)
}

fn decide(
    records: &Records,
    tree: &mut Tree,
    path: &str,
    [ancestor, ours, theirs]: [&Option<Version>; 3],
) -> io::Result<Verdict> {
    if ours == theirs || ancestor == theirs {
        return Ok(Verdict::Nothing);
    }
    if ours == ancestor {
        return Ok(Verdict::Do(theirs.clone().map_or(Action::Delete, |it| {
            let mode = ours.as_ref().map_or(it.mode, |ours| mode_of(ours, &it));
            Action::Take(Version { mode, ..it })
        })));
    }
    let (Some(ancestor), Some(ours), Some(theirs)) = (ancestor, ours, theirs) else {
        return Ok(Verdict::Conflict);
    };
    if [ancestor, ours, theirs].iter().any(|it| it.is_link()) {
        return Ok(Verdict::Conflict);
    }
    let stored = |it| ledger::text(it, records.read(path, it)?, MAX_TEXT_BYTES);
    let present = ledger::text(ours, tree.read(path, ours.mode)?, MAX_TEXT_BYTES)?;
    let (Some(old), Some(present), Some(new)) = (stored(ancestor)?, present, stored(theirs)?)
    else {
        return Ok(Verdict::Conflict);
    };
    let is_chmodded = theirs.is_executable() != ancestor.is_executable();
    let mode = if is_chmodded { mode_of(ours, theirs) } else { ours.mode };
    Ok(match diffy::merge_bytes(&old, &present, &new) {
        Ok(both) if both == present && mode == ours.mode => Verdict::Nothing,
        Ok(both) => Verdict::Do(Action::Write(mode, both)),
        Err(_) => Verdict::Conflict,
    })
}

/// The parent's permissions, with the branch's right to run it.
fn mode_of(ours: &Version, theirs: &Version) -> u32 {
    match theirs.is_executable() {
        _ if ours.is_link() || theirs.is_link() => theirs.mode,
        is_executable if is_executable == ours.is_executable() => ours.mode,
        true => ours.mode | (ours.mode & 0o444) >> 2,
        false => ours.mode & !0o111,
    }
}

/// The folders above a path, the nearest first.
fn folders_of(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty())
}

/// Whether deleting these paths, and the folders that they leave empty, removes a folder.
fn is_emptied(top: &Path, folder: &Path, deleted: &BTreeSet<&Path>) -> bool {
    let Ok(entries) = std::fs::read_dir(top.join(folder)) else { return false };
    let paths: Vec<_> = entries.flatten().map(|it| folder.join(it.file_name())).collect();
    let is_folder = |it: &Path| top.join(it).symlink_metadata().is_ok_and(|it| it.is_dir());
    let goes =
        |it: &PathBuf| deleted.contains(&**it) || is_folder(it) && is_emptied(top, it, deleted);
    !paths.is_empty() && paths.iter().all(goes)
}

pub fn apply(records: &Records, parent: &Workspace, steps: &[Step]) -> Result<()> {
    let (mut tree, mut drafts) = (Tree::open(&parent.place)?, Vec::new());
    let outcome = write_drafts(records, &mut tree, steps, &mut drafts)
        .map_err(|error| error.context("nothing was merged"))
        .and_then(|()| {
            let placed = put_in_place(&mut tree, steps, &drafts);
            placed.map_err(|it| it.context("only some files were merged; merge again"))
        });
    if outcome.is_err() {
        drafts.iter().for_each(|(draft, _)| drop(tree.remove(draft, false)));
    }
    outcome
}

fn write_drafts<'a>(
    records: &Records,
    tree: &mut Tree,
    steps: &'a [Step],
    drafts: &mut Vec<(PathBuf, &'a Step)>,
) -> Result<()> {
    for step in steps {
        let (mode, mut content): (_, Box<dyn Read>) = match &step.action {
            Action::Delete => continue,
            Action::Take(version) => (version.mode, records.read(&step.path, version)?),
            Action::Write(mode, bytes) => (*mode, Box::new(Cursor::new(bytes))),
        };
        let mut exists =
            |it: &&Path| tree.stamp(it).is_ok_and(|it| it.is_some_and(|it| it.is_folder()));
        let folder = folders_of(step.path.as_ref()).find(&mut exists).unwrap_or("".as_ref());
        // Under a fixed name, the next merge replaces one that a crash has left.
        let draft =
            folder.join(format!(".dashr-{}.tmp", hex::encode(&Sha256::digest(&step.path)[..8])));
        let _ = tree.remove(&draft, false);
        drafts.push((draft.clone(), step));
        let file = tree.create(draft, mode, &mut content);
        let synced = file.and_then(|it| it.map_or(Ok(()), |it| it.sync_data()));
        synced.map_err(|it| Error::from(it).context(&step.path))?;
    }
    let content = |it: Option<Stamp>| it.filter(|it| !it.is_folder());
    for Step { path, stamp, .. } in steps {
        if content(tree.stamp(path)?) != content(*stamp) {
            return Err(Code::Conflict.error(format!("{path} changed meanwhile; merge again")));
        }
    }
    Ok(())
}

fn put_in_place(tree: &mut Tree, steps: &[Step], drafts: &[(PathBuf, &Step)]) -> Result<()> {
    let failed = |path: &str, error| Error::from(error).context(path);
    for Step { path, .. } in steps.iter().filter(|it| matches!(it.action, Action::Delete)) {
        tree.remove(path.as_ref(), false).map_err(|it| failed(path, it))?;
        // As git does, this removes the folders that are left empty.
        let _ = folders_of(path.as_ref()).try_for_each(|it| tree.remove(it, true));
    }
    for (draft, Step { path, stamp, .. }) in drafts {
        tree.rename(draft, path.as_ref(), *stamp).map_err(|it: io::Error| failed(path, it))?;
    }
    Ok(())
}
