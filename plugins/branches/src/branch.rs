//! One branch: fills its working copy, and records what has changed there. All of this blocks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Place;

use crate::ledger::{Ledger, Records, Version};
use crate::survey::{Survey, Workspace};
use crate::tree::{Stamp, Tree};

pub struct Branch {
    pub records: Records,
    /// Its working copy, while it has one.
    pub copy: Option<Filled>,
}

pub struct Filled {
    /// The stamp that each file had when it was known to be as the records say.
    stamps: HashMap<String, Stamp>,
    /// What is in the copy, and is no part of the branch.
    foreign: BTreeSet<Utf8PathBuf>,
}

impl Branch {
    /// Writes the base with the changes, and takes all else from the parent. It returns what is
    /// to be borrowed.
    pub fn fill(
        &mut self,
        folder: &Utf8Path,
        parent: &Workspace,
        survey: &Survey,
    ) -> Result<Vec<Utf8PathBuf>> {
        let Records { base, ledger, .. } = &self.records;
        let (mut tree, mut stamps) = (Tree::open(&Place::new("/", folder))?, HashMap::new());
        let contents = base.contents()?;
        for (path, item) in base.index.iter() {
            if !ledger.changes.contains_key(path) && !parent.is_hidden(path) {
                let written =
                    tree.copy_in(path, (item.mode, item.modified), &mut item.read(&contents)?);
                written.map_err(|it| Error::from(it).context(path))?;
                stamps.extend(tree.stamp(path)?.map(|it| (path.clone(), it)));
            }
        }
        for (path, version) in &ledger.changes {
            if let Some(version) = version.as_ref().filter(|_| !parent.is_hidden(path)) {
                tree.create(path, version.mode, &mut self.records.read(path, version)?)?;
            }
        }
        // After a resume these are of a later moment, and give way to the branch's own.
        let is_own =
            |path: &str| base.index.contains_key(path) || ledger.changes.contains_key(path);
        let (mut source, mut foreign) = (Tree::open(&parent.place)?, BTreeSet::new());
        survey.folders.iter().for_each(|path| drop(tree.make_folder(path)));
        for (path, stamp) in &survey.extras {
            if !path.to_str().is_some_and(is_own)
                && let Ok(mut content) = source.read(path, stamp.mode)
            {
                match tree.copy_in(path, (stamp.mode, stamp.modified), &mut content) {
                    Err(it) if it.kind() == io::ErrorKind::StorageFull => return Err(it.into()),
                    _ => {}
                }
            }
        }
        for (path, stamp) in survey.borrowed.iter().filter(|(it, _)| !is_own(it.as_str())) {
            let placed = tree.stamp(path)?.is_none()
                && match stamp.is_folder() {
                    true => tree.make_folder(path.as_ref()).is_ok(),
                    false => tree.create(path, stamp.mode, &mut io::empty()).is_ok(),
                };
            foreign.extend(placed.then(|| path.clone()));
        }
        let borrowed = foreign.iter().cloned().collect();
        self.copy = Some(Filled { stamps, foreign });
        Ok(borrowed)
    }

    /// Has the files that are new since the last record count as no part of the branch.
    pub fn disregard_new(&mut self, workspace: &Workspace) -> Result<()> {
        let Self { records, copy: Some(copy) } = self else { return Ok(()) };
        let is_known = |it: &String| {
            records.base.index.contains_key(it) || records.ledger.changes.contains_key(it)
        };
        copy.foreign
            .extend(workspace.paths()?.0.into_iter().filter(|it| !is_known(it)).map(Into::into));
        Ok(())
    }

    /// Brings the ledger up to date with the working copy.
    pub fn record(&mut self, workspace: &Workspace) -> Result<()> {
        let Self { records, copy: Some(Filled { stamps, foreign }) } = self else { return Ok(()) };
        let (mut tree, mut new) = (Tree::open(&workspace.place)?, workspace.paths()?.0);
        let (index, old) = (&records.base.index, &records.ledger.changes);
        new.retain(|it| !index.contains_key(it) && !old.contains_key(it));
        new.retain(|it| !Utf8Path::new(it).ancestors().any(|it| foreign.contains(it)));
        let added = old.keys().filter(|it| !index.contains_key(*it));
        let (mut changes, mut seen) = (BTreeMap::new(), Vec::new());
        for path in index.keys().chain(added).chain(&new) {
            let stamp = tree.stamp(path).map(|it| it.filter(Stamp::has_content));
            let is_as_before =
                stamp.as_ref().is_ok_and(|it| it.is_some() && it.as_ref() == stamps.get(path));
            let look = || {
                let Some(stamp) = stamp? else { return Ok((None, None)) };
                let version =
                    Version::of(stamp.mode, tree.read(path, stamp.mode)?, &mut io::sink())?;
                io::Result::Ok((Some(stamp), Some(version)))
            };
            // What cannot be read now stays as it was recorded.
            let found = (!is_as_before && !workspace.is_hidden(path)).then(look);
            let Some(Ok((stamp, mut version))) = found else {
                changes.extend(old.get(path).map(|it| (path.clone(), it.clone())));
                continue;
            };
            if version != records.original(path)? {
                if let Some(version) = version.as_mut().filter(|it| !records.has(it)) {
                    *version = records.keep(version.mode, tree.read(path, version.mode)?)?;
                }
                changes.insert(path.clone(), version);
            }
            seen.push((path.clone(), stamp.filter(|it| !it.is_young())));
        }
        if changes != *old {
            records.save(Ledger { changes, merged: records.ledger.merged.clone() })?;
        }
        for (path, stamp) in seen {
            match stamp {
                Some(stamp) => stamps.insert(path, stamp),
                None => stamps.remove(&path),
            };
        }
        Ok(())
    }
}
