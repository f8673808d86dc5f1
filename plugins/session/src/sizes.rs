//! What each tree of sessions takes on the disk.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;

use dashr_sdk::prelude::*;
use walkdir::WalkDir;

pub fn of_roots(sessions: &Utf8Path, ids: &[String]) -> BTreeMap<String, u64> {
    let (mut sizes, mut shared) = (BTreeMap::new(), HashMap::<_, Vec<&str>>::new());
    for id in ids {
        let root = id.split('.').next().unwrap_or(id);
        let own: &mut u64 = sizes.entry(root.to_owned()).or_default();
        let entries = WalkDir::new(sessions.join(id)).into_iter().flatten();
        for file in entries.filter(|it| it.file_type().is_file()).flat_map(|it| it.metadata()) {
            match file.nlink() {
                1 => *own += file.len(),
                _ => shared.entry((file.ino(), file.len())).or_default().push(root),
            }
        }
    }
    for ((_, length), mut roots) in shared {
        roots.sort_unstable();
        roots.dedup();
        for root in &roots {
            *sizes.entry((*root).to_owned()).or_default() += length / roots.len() as u64;
        }
    }
    sizes
}
