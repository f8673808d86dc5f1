//! The tree of processes, as `/proc` shows it.

use std::collections::{HashMap, HashSet};

use nix::unistd::Pid;

/// Every process below one, parents first.
pub fn descendants(root: Pid) -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|it| it.file_name().to_str()?.parse().ok().map(Pid::from_raw));
    with_descendants(vec![root], pids.filter_map(|pid| Some((pid, parent(pid)?)))).split_off(1)
}

/// Some processes and all below them, given each process with its parent.
pub fn with_descendants(mut found: Vec<Pid>, all: impl Iterator<Item = (Pid, Pid)>) -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    all.for_each(|(pid, parent)| children.entry(parent).or_default().push(pid));
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// A process's parent, if it has one.
pub fn parent(pid: Pid) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The fields follow the name, which may itself hold spaces and brackets.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    fields.split_whitespace().nth(1)?.parse().ok().filter(|pid| *pid > 0).map(Pid::from_raw)
}

/// The pipes that this process reads and that its descendants print to, by paths that open them.
pub fn output_pipes() -> Vec<String> {
    let pipe = |pid: Pid, fd: &str| {
        let target = std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok()?;
        target.to_str().filter(|it| it.starts_with("pipe:")).map(str::to_owned)
    };
    let streams = |pid| ["1", "2"].into_iter().filter_map(move |fd| pipe(pid, fd));
    let this = Pid::this();
    let mut printed: HashSet<_> = descendants(this).into_iter().flat_map(streams).collect();
    printed.retain(|pipe| streams(this).all(|own| own != *pipe));
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    open.filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|fd| pipe(this, fd).is_some_and(|pipe| printed.remove(&pipe)))
        .map(|fd| format!("/proc/{this}/fd/{fd}"))
        .collect()
}
