//! Which folders have changed since the last look, as the system tells it.
//!
//! Nothing reads the events as they come. The system queues each before the call that caused it
//! returns, so a look finds them all, or else word that there were too many.

use std::collections::HashSet;
use std::path::PathBuf;

pub use self::system::Watch;

/// Whole paths.
#[derive(Default)]
pub struct Stale {
    /// Their entries must be listed again.
    pub folders: HashSet<PathBuf>,
    /// Nothing that is known of what is below them holds.
    pub subtrees: HashSet<PathBuf>,
}

#[cfg(target_os = "linux")]
mod system {
    use std::collections::HashMap;
    use std::path::{Path, PathBuf};

    use nix::errno::Errno;
    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

    use super::Stale;

    const LIMIT_FILE: &str = "/proc/sys/fs/inotify/max_user_watches";
    /// A write through a mapping shows only as the closing of its file.
    const EVENTS: Flags = Flags::IN_MODIFY
        .union(Flags::IN_CLOSE_WRITE)
        .union(Flags::IN_ATTRIB)
        .union(Flags::IN_CREATE)
        .union(Flags::IN_DELETE)
        .union(Flags::IN_MOVE)
        .union(Flags::IN_ONLYDIR)
        .union(Flags::IN_DONT_FOLLOW);

    pub struct Watch {
        inotify: Inotify,
        folders: HashMap<WatchDescriptor, PathBuf>,
        /// Half of the user's watches are left for their editor.
        limit: usize,
    }

    impl Watch {
        pub fn new() -> Option<Self> {
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            let limit = std::fs::read_to_string(LIMIT_FILE).ok()?.trim().parse::<usize>().ok()?;
            Some(Self { inotify, folders: HashMap::new(), limit: limit / 2 })
        }

        /// Call this before listing the folder. If it says no, the watch is of no more use.
        pub fn add(&mut self, folder: &Path) -> bool {
            match self.inotify.add_watch(folder, EVENTS) {
                Ok(descriptor) => drop(self.folders.insert(descriptor, folder.to_owned())),
                // Its parent's watch tells when that changes.
                Err(Errno::ENOENT | Errno::EACCES | Errno::ENOTDIR | Errno::ENAMETOOLONG) => {}
                Err(_) => return false,
            }
            self.folders.len() <= self.limit
        }

        /// What has changed since the last call, unless track of that was lost.
        pub fn take(&mut self) -> Option<Stale> {
            let (mut stale, mut is_whole) = (Stale::default(), true);
            loop {
                let events = match self.inotify.read_events() {
                    Ok(events) => events,
                    Err(error) => return (is_whole && error == Errno::EAGAIN).then_some(stale),
                };
                for event in events {
                    is_whole &= !event.mask.intersects(Flags::IN_Q_OVERFLOW | Flags::IN_UNMOUNT);
                    let Some(folder) = self.folders.get(&event.wd) else { continue };
                    if !stale.folders.contains(folder) {
                        stale.folders.extend(folder.ancestors().map(Path::to_owned));
                    }
                    match event.name {
                        Some(name) if name == ".gitignore" || name == ".git" => {
                            stale.subtrees.insert(folder.clone());
                        }
                        Some(name) if event.mask.contains(Flags::IN_ISDIR) => {
                            stale.subtrees.insert(folder.join(name));
                        }
                        None if event.mask.contains(Flags::IN_IGNORED) => {
                            stale.subtrees.extend(self.folders.remove(&event.wd));
                        }
                        _ => {}
                    }
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub enum Watch {}

    impl Watch {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn add(&mut self, _: &std::path::Path) -> bool {
            false
        }

        pub fn take(&mut self) -> Option<super::Stale> {
            None
        }
    }
}
