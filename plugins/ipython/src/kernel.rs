//! One kernel process.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::{CancelGuard, text};
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::calls::Calls;
use crate::jupyter::Shell;
use crate::link::{self, Link};
use crate::output::{Output, short_id};
use crate::template::{Forker, Role, Template, socket_pair};

/// How long a kernel may take to flush its files and exit.
const EXIT_LIMIT: Duration = Duration::from_secs(1);

/// A running kernel. Dropping it kills the process.
pub struct Kernel {
    pub link: Arc<Link>,
    pub calls: Arc<Calls>,
    pub output: Arc<Output>,
    pub shell: tokio::sync::Mutex<Shell>,
    pub forker: Forker,
    /// What it descends from, and so what confines it.
    pub template: Arc<Template>,
    /// How often saving a value has crashed, by its address in the kernel.
    pub crashes: Mutex<HashMap<u64, u32>>,
    pid: Pid,
    _tasks: CancelGuard,
}

#[derive(Deserialize)]
struct Hello {
    refused: Option<String>,
}

impl Kernel {
    /// Forks the template or another kernel. If this is dropped halfway, the fork exits by itself.
    pub async fn start(
        agent: &Agent,
        origin: &Forker,
        template: &Arc<Template>,
    ) -> Result<Arc<Self>> {
        let (host, their_host) = socket_pair()?;
        let (forker, their_forker) = Forker::pair()?;
        let (output, their_output) = Output::new(agent.folder.join("spill"))?;
        let theirs = [their_host, their_forker, their_output];
        origin.request(Role::Kernel, &theirs.each_ref().map(AsFd::as_fd))?;
        drop(theirs);

        // The key goes to this kernel alone, and is never on disk or in the template.
        let (key, socket) = (Uuid::new_v4().to_string(), format!("kernel-{}", short_id()));
        let settings = json!({ "key": key, "folder": template.scratch, "socket": socket });
        let mut frames = link::frames(host);
        // A refusal may have closed the socket already, and can still be read.
        drop(link::send(&mut frames, &settings).await);
        match link::receive(&mut frames).await {
            Some(Hello { refused: None }) => {}
            Some(Hello { refused: Some(reason) }) => return Err(Code::Unavailable.error(reason)),
            None => {
                let printed = output.take("");
                let cause = text::clip(printed.lines().last().unwrap_or("it exited"), 300);
                return Err(Code::Failed.error(format!("the kernel could not start ({cause})")));
            }
        }
        let path = template.scratch.join(socket);
        let pid = owner_of(&path).await?;
        let shell = Shell::connect(&path, &key).await?.into();
        // With its name gone, nothing else can connect.
        std::fs::remove_file(&path)?;

        let (calls, tasks) = (Calls::new(agent.clone()), Cancel::new());
        let (link, serving) = Link::new(frames, calls.clone());
        spawn_until(&tasks, serving);
        spawn_until(&tasks, output.clone().pump());
        let (template, crashes, _tasks) = (template.clone(), Mutex::default(), tasks.guard());
        Ok(Arc::new(Self { link, calls, output, shell, forker, template, crashes, pid, _tasks }))
    }

    pub fn is_alive(&self) -> bool {
        !self.link.closed.is_cancelled()
    }

    /// Signals the kernel alone, so that what earlier cells started is spared.
    pub fn signal(&self, signal: Signal) {
        // A dead kernel's pid may be another process's by now.
        if self.is_alive() {
            let _ = signal::kill(self.pid, signal);
        }
    }

    /// Kills a kernel that is stuck or has just died, with the programs that its cells started.
    pub fn kill(&self) {
        let _ = signal::killpg(self.pid, Signal::SIGKILL);
        self.link.closed.cancel();
    }

    /// Lets the kernel write out the files that cells left open, and exit.
    pub async fn stop(&self) {
        if tokio::time::timeout(EXIT_LIMIT, self.link.hang_up()).await.is_err() {
            self.signal(Signal::SIGKILL);
        }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

/// The process that listens on a socket. The system is asked, as we will signal that process.
async fn owner_of(socket: &Utf8Path) -> Result<Pid> {
    let peer = tokio::net::UnixStream::connect(socket).await?.peer_cred()?;
    let pid = peer.pid().filter(|pid| *pid > 1).map(Pid::from_raw);
    pid.ok_or_else(|| Code::Failed.error("this system does not say which process the kernel is"))
}

fn spawn_until(stop: &Cancel, task: impl Future<Output = ()> + Send + 'static) {
    let stop = stop.clone();
    tokio::spawn(async move { stop.run(task).await });
}
