//! The launcher's hold on the namespaces of one copy of the workspace.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use dashr_sdk::prelude::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::plan::{self, CopyPlan, Plan};
use crate::stop_pipe::shared_path;

const PATIENCE: Duration = Duration::from_secs(30);

/// They need no process, and last while this or a process in them does.
pub struct Space {
    /// The root of the view that it was made from.
    pub origin: Option<Utf8PathBuf>,
    user: File,
    mounts: File,
    root: File,
}

impl Space {
    /// It blocks.
    pub fn build(program: &str, plan: &CopyPlan, origin: Option<Utf8PathBuf>) -> Result<Self> {
        let (mut control, theirs) = UnixStream::pair()?;
        control.set_read_timeout(Some(PATIENCE))?;
        let request = serde_json::to_string(plan)? + "\n";
        let mut builder = Command::new(program)
            .arg(plan::ARGUMENT)
            .env_clear()
            .env(plan::VARIABLE, serde_json::to_string(&Plan::Copy)?)
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let open = |name: &str| File::open(format!("/proc/{}/{name}", builder.id()));
        let built = control.write_all(request.as_bytes()).and_then(|()| {
            control.read_exact(&mut [0])?;
            Ok(Self {
                origin,
                user: open("ns/user")?,
                mounts: open("ns/mnt")?,
                root: open("root")?,
            })
        });
        builder.kill()?;
        let said = String::from_utf8_lossy(&builder.wait_with_output()?.stderr).into_owned();
        built.map_err(|error| match said.trim().strip_prefix(plan::COMPLAINT) {
            Some(cause) => Code::Failed.error(cause),
            None => error.into(),
        })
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
