//! What an unmounted plugin has left behind.

use std::time::{Duration, Instant};

use dashr_registry::{EffectTree, Registry};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// How long a process that was told to end, or a task that is finishing, is given.
const GRACE: Duration = Duration::from_secs(5);

/// One line for each service, listener, effect and child process.
pub(super) struct Census(Vec<String>);

impl Census {
    pub fn take(registry: &Registry) -> Self {
        let mut lines = registry.registrations();
        describe("the host", &registry.effects(), &mut lines);
        for fiber in registry.fibers() {
            describe(&format!("`{}`", fiber.row), &fiber.effects, &mut lines);
        }
        lines.extend(
            children().into_iter().map(|(pid, name)| format!("the process `{name}` ({pid})")),
        );
        Self(lines)
    }

    /// What there is now that was not there then.
    pub async fn additions(&self, registry: &Registry) -> Vec<String> {
        let deadline = Instant::now() + GRACE;
        loop {
            let mut added = Self::take(registry).0;
            for old in &self.0 {
                added.iter().position(|line| line == old).map(|index| added.remove(index));
            }
            if added.is_empty() || Instant::now() > deadline {
                return added;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// Makes this process the parent of its descendants' orphans, so that a daemon is counted too.
pub(super) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true).ok();
}

/// Ends what a trial leaves, generation by generation.
pub(super) async fn kill_children() {
    let deadline = Instant::now() + GRACE;
    while let children @ [_, ..] = &children()[..]
        && Instant::now() < deadline
    {
        children.iter().for_each(|(pid, _)| _ = kill(Pid::from_raw(*pid), Signal::SIGKILL));
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn describe(owner: &str, effects: &[EffectTree], lines: &mut Vec<String>) {
    for effect in effects {
        lines.push(format!("the effect `{}` of {owner}", effect.label));
        describe(owner, &effect.children, lines);
    }
}

/// The living children of this process, with their names.
#[cfg(not(target_os = "linux"))]
fn children() -> Vec<(i32, String)> {
    let mut pgrep = std::process::Command::new("/usr/bin/pgrep");
    let listed = pgrep.arg("-lP").arg(std::process::id().to_string()).output();
    let child = |line: &str| {
        let (pid, name) = line.split_once(' ')?;
        Some((pid.parse().ok()?, name.to_owned()))
    };
    let listed = listed.map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listed).lines().filter_map(child).collect()
}

/// The living children of this process, with their names.
#[cfg(target_os = "linux")]
fn children() -> Vec<(i32, String)> {
    let own = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        (fields.next()? != "Z" && fields.next()? == own).then(|| (pid, name.to_owned()))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
