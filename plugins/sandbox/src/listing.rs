//! The processes as `ps` shows them, for a system with no `/proc` and no way to adopt orphans.
//!
//! There an orphan is known by a mark in its environment, or by its session.

use std::process::{Command, Stdio};

use nix::unistd::{Pid, getsid};

use crate::processes::with_descendants;

/// Every process, with the whole of its environment after its arguments.
const EVERYTHING: &str = if cfg!(target_os = "linux") { "axeww" } else { "-axEww" };

pub struct Listing(Vec<Entry>);

struct Entry {
    pid: Pid,
    parent: Pid,
    words: String,
}

impl Listing {
    /// It leaves out those that have ended.
    pub fn take() -> Self {
        let mut ps = Command::new("/bin/ps");
        ps.env_clear()
            .args([EVERYTHING, "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args="]);
        let listed = ps.stdin(Stdio::null()).output().map(|it| it.stdout).unwrap_or_default();
        let entry = |line: &str| {
            let mut fields = line.split_whitespace();
            let mut pid = || fields.next()?.parse().ok().map(Pid::from_raw);
            let (pid, parent) = (pid()?, pid()?);
            (!fields.next()?.starts_with('Z')).then(|| Entry { pid, parent, words: line.into() })
        };
        Self(String::from_utf8_lossy(&listed).lines().filter_map(entry).collect())
    }

    /// What one keeper has started. It leads a session, and sets the variable `mark` to its id.
    pub fn kept_by(&self, keeper: Pid, mark: &str) -> Vec<Pid> {
        let setting = format!("{mark}={keeper}");
        self.families(|Entry { pid, words, .. }| {
            *pid != keeper
                && (getsid(Some(*pid)) == Ok(keeper) || words.split(' ').any(|it| it == setting))
        })
    }

    /// What any keeper with this mark has started.
    pub fn marked(&self, mark: &str) -> Vec<Pid> {
        let setting = format!(" {mark}=");
        self.families(|entry| entry.words.contains(&setting))
    }

    /// One process, and all below it.
    pub fn family_of(&self, pid: Pid) -> Vec<Pid> {
        self.families(|entry| entry.pid == pid)
    }

    fn families(&self, is_head: impl Fn(&Entry) -> bool) -> Vec<Pid> {
        let heads = self.0.iter().filter(|entry| is_head(entry)).map(|entry| entry.pid).collect();
        with_descendants(heads, self.0.iter().map(|entry| (entry.pid, entry.parent)))
    }
}
