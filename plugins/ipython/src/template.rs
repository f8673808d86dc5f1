//! The template process, and the socket on which it or a kernel is asked to fork.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Policy, Process, Sandbox};
use dashr_sdk::text;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::environment::{Ready, digest};
use crate::project::Runnable;

/// A cold disk and a busy machine can take far longer than the usual half second.
const START_LIMIT: Duration = Duration::from_secs(120);
const MAIN: &str = "import sys; sys.path.insert(0, sys.argv[1]); import dashr_kernel.template; \
    del sys.path[0]; dashr_kernel.template.main(sys.argv[2])";

/// A process that has imported everything. Dropping it ends all that descends from it.
pub struct Template {
    pub forker: Forker,
    /// What it and its kernels are confined to, for as long as they live.
    pub policy: Policy,
    /// The project's environment, unless it runs in the kernel's own.
    pub project: Option<Runnable>,
    pub scratch: Utf8PathBuf,
    _process: Child,
}

/// Our end of the socket on which a process takes requests to fork.
pub struct Forker(UnixStream);

/// What a fork is to become.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Role {
    Kernel = b'K',
    Writer = b'W',
    Keepsake = b'S',
}

impl Template {
    pub async fn start(
        sandbox: &dyn Sandbox,
        own: &Ready,
        project: Option<&Runnable>,
    ) -> Result<Self> {
        let (policy, scratch) = (sandbox.policy().await?, sandbox.scratch().await?);
        let settings = json!({
            "scratch": scratch,
            "cache": cache(sandbox).await?,
            "layers": layers(sandbox, project).await?,
            "own": own.packages,
            "is_project": project.is_some(),
        });
        // `-I` less `-s`: a conda environment imports the user's own packages too.
        let (python, isolation) =
            project.map_or((own.python.as_str(), "-I"), |it| (&it.python.path, "-EP"));
        let arguments = [
            isolation,
            "-B",
            "-X",
            "utf8",
            "-c",
            MAIN,
            own.support.as_str(),
            &settings.to_string(),
        ];
        let process = Process::new(python).with_args(arguments.map(str::to_owned).into());
        let (mut ours, theirs) = socket_pair()?;
        let mut process = Command::from(sandbox.wrap(process).await?.command())
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        if let Ok(Ok(_)) = tokio::time::timeout(START_LIMIT, ours.read_u8()).await {
            return Ok(Self {
                forker: Forker(ours.into_std()?),
                policy,
                project: project.cloned(),
                scratch,
                _process: process,
            });
        }
        let mut complaint = String::new();
        if let Some(stderr) = process.stderr.take() {
            let mut stderr = stderr.take(1 << 16);
            let reading = stderr.read_to_string(&mut complaint);
            drop(tokio::time::timeout(Duration::from_secs(2), reading).await);
        }
        let cause = text::clip(complaint.lines().last().unwrap_or("it did not answer"), 300);
        Err(Code::Failed.error(format!("Python could not start the kernel ({cause})")))
    }
}

impl Forker {
    /// A forker, and the end that its process should read.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Self(ours), theirs.into()))
    }

    /// A socket to a new snapshot writer.
    pub fn writer(&self) -> io::Result<tokio::net::UnixStream> {
        let (ours, theirs) = socket_pair()?;
        self.request(Role::Writer, &[theirs.as_fd()]).map(|()| ours)
    }

    /// Asks for a fork that has these descriptors. It answers on the first of them.
    pub fn request(&self, role: Role, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let (request, rights) = ([role as u8], [ControlMessage::ScmRights(&numbers)]);
        let payload = [IoSlice::new(&request)];
        sendmsg::<()>(self.0.as_raw_fd(), &payload, &rights, MsgFlags::empty(), None)?;
        Ok(())
    }
}

/// Our end of a new socket, and a blocking end for another process.
pub fn socket_pair() -> io::Result<(tokio::net::UnixStream, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((tokio::net::UnixStream::from_std(ours)?, theirs.into()))
}

/// Where `%pip` installs, in a folder for each version of Python. What it leaves out because one
/// environment has it would be missing in another, so each has its own.
pub async fn layers(sandbox: &dyn Sandbox, project: Option<&Runnable>) -> Result<Utf8PathBuf> {
    let of_project = |it: &Runnable| format!("pip-{}", digest([it.folder.as_str().as_bytes()]));
    Ok(cache(sandbox).await?.join(project.map_or("pip".into(), of_project)))
}

/// If the workspace's cache cannot be made, what would go there lasts only for this run.
async fn cache(sandbox: &dyn Sandbox) -> Result<Utf8PathBuf> {
    match sandbox.workspace_cache().await {
        Ok(cache) => Ok(cache),
        Err(_) => sandbox.scratch().await,
    }
}
