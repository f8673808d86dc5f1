//! The launcher's hold on the namespaces of one copy of the workspace.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use dashr_sdk::prelude::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::plan::{self, CopyPlan, CoverPlan, Hidden, Plan};
use crate::stop_pipe::shared_path;

const PATIENCE: Duration = Duration::from_secs(30);

/// They need no process, and last while this or a process in them does.
pub struct Space {
    /// The root of the view that it was made from.
    pub origin: Option<Utf8PathBuf>,
    user: File,
    mounts: File,
    root: File,
    /// The real files that are hidden in it, with their inodes.
    covered: Mutex<Vec<(Utf8PathBuf, u64)>>,
}

impl Space {
    /// It blocks.
    pub fn build(program: &str, plan: &CopyPlan, origin: Option<Utf8PathBuf>) -> Result<Self> {
        have_followed(program, &Plan::Copy, plan, |pid| {
            let open = |name: &str| File::open(format!("/proc/{pid}/{name}"));
            let (user, mounts, root) = (open("ns/user")?, open("ns/mnt")?, open("root")?);
            Ok(Self { origin, user, mounts, root, covered: Mutex::default() })
        })
    }

    /// Hides files here too, unless these very ones are hidden already. It blocks.
    pub fn hide(&self, program: &str, covers: Utf8PathBuf, hidden: Hidden) -> Result<()> {
        let inode = |path: &Utf8PathBuf| Some((path.clone(), path.symlink_metadata().ok()?.ino()));
        let (mut covered, files) =
            (self.covered.lock(), hidden.paths.iter().filter_map(inode).collect());
        if *covered != files {
            let plan = CoverPlan { namespaces: self.namespaces(), covers, hidden };
            have_followed(program, &Plan::Cover, &plan, |_| Ok(()))?;
            *covered = files;
        }
        Ok(())
    }

    /// The files of the user namespace and of the mount namespace.
    pub fn namespaces(&self) -> Vec<Utf8PathBuf> {
        vec![shared_path(&self.user).into(), shared_path(&self.mounts).into()]
    }

    /// The folder that is `/` there.
    pub fn root(&self) -> Utf8PathBuf {
        shared_path(&self.root).into()
    }

    /// Ends the processes in it, which would otherwise write into the slot's next copy.
    pub fn vacate(&self) {
        let identity = |it: fs::Metadata| (it.dev(), it.ino());
        let Ok(own) = self.mounts.metadata().map(identity) else { return };
        for pid in crate::processes::descendants(Pid::this()) {
            if fs::metadata(format!("/proc/{pid}/ns/mnt")).is_ok_and(|it| identity(it) == own) {
                let _ = kill(pid, Signal::SIGKILL);
            }
        }
    }
}

/// Has a supervisor follow a plan, and then looks at its process.
fn have_followed<T>(
    program: &str,
    kind: &Plan,
    plan: &impl Serialize,
    look: impl FnOnce(u32) -> io::Result<T>,
) -> Result<T> {
    let (mut control, theirs) = UnixStream::pair()?;
    control.set_read_timeout(Some(PATIENCE))?;
    let request = serde_json::to_string(plan)? + "\n";
    let mut supervisor = Command::new(program)
        .arg(plan::ARGUMENT)
        .env_clear()
        .env(plan::VARIABLE, serde_json::to_string(kind)?)
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let answered =
        control.write_all(request.as_bytes()).and_then(|()| control.read_exact(&mut [0]));
    let found = answered.and_then(|()| look(supervisor.id()));
    supervisor.kill()?;
    let said = String::from_utf8_lossy(&supervisor.wait_with_output()?.stderr).into_owned();
    found.map_err(|error| match said.trim().strip_prefix(plan::COMPLAINT) {
        Some(cause) => Code::Failed.error(cause),
        None => error.into(),
    })
}
