//! A *point* is a manifest that is kept for good: a root's variables between two turns.
//!
//! A change's *position* is the length that the log had when it began. So a fork that is cut before
//! the seq N has the changes up to the position N.

use std::collections::HashSet;
use std::io;

use dashr_sdk::prelude::*;

use super::disk::Disk;
use super::{Manifest, Store};

const EARLIER: &str = "the values of that moment were not saved, so these are from before it";
const LATER: &str = "the values of that moment are not kept, so these are from after it";

/// The changes that lie between a manifest and the point before it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// Whose log it is. A fork begins with its original's manifests.
    pub session: String,
    /// The position of that point. It shows whether one is missing.
    pub previous: Option<u64>,
    pub first: u64,
    pub last: u64,
}

/// The variables at some position.
pub struct Past {
    pub manifest: Manifest,
    /// How they are not quite that.
    pub caveat: Option<&'static str>,
}

impl Store {
    pub async fn at(&self, position: u64) -> io::Result<Past> {
        let present = Manifest::clone(&self.manifest());
        self.on_disk(move |disk| Ok(find(disk, present, position))).await
    }

    /// Whether a point ends at this position.
    pub fn has_point(&self, position: u64) -> bool {
        self.disk.has_point(position)
    }

    /// Keeps a manifest as a point, and drops the oldest points while the files that only they
    /// need are over `max_bytes`. The caller holds `writing`.
    pub async fn pin(&self, at: u64, manifest: Manifest, max_bytes: u64) -> io::Result<()> {
        let present = self.manifest();
        self.on_disk(move |disk| {
            disk.add_point(at, &manifest, manifest == *present)?;
            thin(disk, &present, max_bytes)
        })
        .await
    }

    /// Drops the points past a position. The caller holds `writing`, and then commits.
    pub async fn cut(&self, position: u64) -> io::Result<()> {
        self.on_disk(move |disk| {
            let mut later = disk.points().into_iter().filter(|it| *it > position);
            later.try_for_each(|it| disk.remove_point(it))
        })
        .await
    }
}

fn find(disk: &Disk, present: Manifest, position: u64) -> Past {
    if present.span.as_ref().is_none_or(|span| span.last <= position) {
        return Past { manifest: present, caveat: None };
    }
    let points = disk.points();
    let (earlier, later) = points.split_at(points.partition_point(|it| *it <= position));
    let earlier = earlier.iter().rev().find_map(|it| disk.point(*it));
    let next = later.iter().find_map(|it| disk.point(*it)).unwrap_or(present);
    let (previous, first) = next.span.as_ref().map_or((None, 0), |it| (it.previous, it.first));
    let follows = previous == earlier.as_ref().and_then(|it| Some(it.span.as_ref()?.last));
    if earlier.is_none() && (!follows || first == 0) {
        return Past { manifest: next, caveat: Some(LATER) };
    }
    let caveat = (!follows || first <= position).then_some(EARLIER);
    Past { manifest: earlier.unwrap_or_default(), caveat }
}

fn thin(disk: &Disk, present: &Manifest, max_bytes: u64) -> io::Result<()> {
    let mut counted: HashSet<String> = present.files().map(str::to_owned).collect();
    let size = |file: &str| disk.folder.join(file).metadata().map_or(0, |it| it.len());
    if disk.pinned().difference(&counted).map(|file| size(file)).sum::<u64>() <= max_bytes {
        return Ok(());
    }
    let mut total = 0;
    for position in disk.points().into_iter().rev() {
        let point = disk.point(position).unwrap_or_default();
        total += point.files().filter(|it| counted.insert((*it).to_owned())).map(size).sum::<u64>();
        if total > max_bytes {
            disk.remove_point(position)?;
        }
    }
    disk.sweep(present)
}
