//! The launcher's side of the process that starts confined commands.

use std::fs::File;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::confinement::Setup;
use crate::descriptors;
use crate::plan::{self, Door, Files, Hidden, Plan, Rules, ServerPlan};
use crate::view::View;

/// A mount can hang on a file server that is gone.
const PATIENCE: Duration = Duration::from_secs(20);
/// A change at the top of a folder of the view shows at once, and one deeper after this long.
const FRESHNESS: Duration = Duration::from_millis(250);

pub struct Server {
    pub door: Door,
    pub view: View,
    /// The folder that is `/` in its view.
    pub root: Utf8PathBuf,
    /// Its sockets on [`Setup::listeners`], for the proxy to take.
    pub listeners: Mutex<Vec<OwnedFd>>,
    process: Mutex<Child>,
    control: Mutex<UnixStream>,
    /// When the view was last refreshed, and the times of the real folders then.
    refreshed: Mutex<(Instant, Vec<Option<SystemTime>>)>,
}

impl Server {
    /// Blocks until it is ready. It holds `lock` for as long as it runs.
    pub fn start(setup: &Setup, view: View, files: &Files, lock: Option<File>) -> Result<Self> {
        let [name, token] = [(); 2].map(|()| Uuid::new_v4().to_string());
        let door = Door { name: format!("dashr-{name}"), token };
        let addresses: Vec<SocketAddr> =
            if view.mounts.is_empty() { Vec::new() } else { setup.listeners() };
        let plan = ServerPlan {
            covers: setup.temporary.covers(),
            listeners: addresses.clone(),
            door: door.clone(),
            lifetime: setup.lifetime.clone(),
            view: view.mounts.clone(),
            needs_root: files.foreign_workspace,
            rules: Rules {
                enforcement: setup.enforcement.clone(),
                is_offline: !setup.network || setup.hosts.is_some() && addresses.is_empty(),
                is_scoped: true,
                files: files.are_lasting().then(|| files.clone()),
            },
        };
        let refreshed = Mutex::new((Instant::now(), times(&view)));
        let (mut control, theirs) = UnixStream::pair()?;
        control.set_read_timeout(Some(PATIENCE))?;
        // Commands can inspect some of its descendants, so it gets none of our environment.
        let mut process = Command::new(&setup.program)
            .arg(plan::ARGUMENT)
            .env_clear()
            .env(plan::VARIABLE, serde_json::to_string(&Plan::Server(plan))?)
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(lock.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::piped())
            .spawn()?;
        let received = (!addresses.is_empty()).then(|| descriptors::receive(&control).ok());
        let listeners = received.flatten().unwrap_or_default().1.into();
        if control.read_exact(&mut [0]).is_err() {
            process.kill()?;
            let said = String::from_utf8_lossy(&process.wait_with_output()?.stderr).into_owned();
            let cause = said.trim().strip_prefix(plan::COMPLAINT).unwrap_or("it did not answer");
            return Err(Code::Failed.error(cause));
        }
        let root = format!("/proc/{}/root", process.id()).into();
        let (process, control) = (process.into(), control.into());
        Ok(Self { door, view, root, listeners, process, control, refreshed })
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.process.lock().try_wait(), Ok(None))
    }

    /// Has the view show what has changed in the real folders, and hide these files.
    pub async fn refresh(self: &Arc<Self>, hidden: Option<Hidden>) -> Result<()> {
        let (now, (at, then)) = (times(&self.view), self.refreshed.lock().clone());
        let is_fresh = now == then && hidden.is_none() && at.elapsed() < FRESHNESS;
        if now.is_empty() || is_fresh {
            return Ok(());
        }
        let server = self.clone();
        let refreshing = tokio::task::spawn_blocking(move || {
            let mut control = server.control.lock();
            let (request, mut answer) =
                (serde_json::to_string(&hidden.unwrap_or_default())? + "\n", [0]);
            // A server that is gone is replaced at the next command.
            let _ = control
                .write_all(request.as_bytes())
                .and_then(|()| control.read_exact(&mut answer));
            if answer == *b"!" {
                return Err(Code::Failed.error(
                    "the sandbox cannot hide a file that is denied for reading; deny fewer files, or their folder",
                ));
            }
            *server.refreshed.lock() = (Instant::now(), now);
            Ok(())
        });
        refreshing.await?
    }

    /// Collects the process, which must have been told to stop.
    pub fn reap(&self) {
        let mut process = self.process.lock();
        let _ = process.kill().and_then(|()| process.wait());
    }
}

fn times(view: &View) -> Vec<Option<SystemTime>> {
    let mirrored = view.mounts.iter().filter(|it| !matches!(it.kind, plan::MountKind::Real { .. }));
    mirrored.map(|mount| mount.path.metadata().and_then(|it| it.modified()).ok()).collect()
}
