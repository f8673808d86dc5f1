//! One kernel process.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Entrance;
use dashr_sdk::{CancelGuard, text};
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;
use uuid::Uuid;

use crate::calls::Calls;
use crate::guard::Guard;
use crate::jupyter::Shell;
use crate::keepsake::Keepsake;
use crate::link::{self, Frames, Link};
use crate::output::{Output, short_id};
use crate::remote::Worker;
use crate::template::{Forker, Role, Template, socket_pair};
use crate::writer::Experience;

/// How long a kernel may take to flush its files and exit.
const EXIT_LIMIT: Duration = Duration::from_secs(1);

/// A running kernel. Dropping it kills the process.
pub struct Kernel {
    pub link: Arc<Link>,
    pub calls: Arc<Calls>,
    pub output: Arc<Output>,
    /// The directory that a kernel starts in, on its own machine.
    pub home: Utf8PathBuf,
    pub process: Process,
    pub experience: Mutex<Experience>,
    /// Its variables since its last cell, ready for the undoing of the next.
    pub keepsake: Mutex<Option<Keepsake>>,
    /// Whether it is between cells, and known to hold nothing that a snapshot would keep.
    pub is_bare: AtomicBool,
    pub guard: Guard,
    _tasks: CancelGuard,
}

/// How a kernel is given cells, forked and signalled.
pub enum Process {
    Local {
        pid: Pid,
        shell: tokio::sync::Mutex<Shell>,
        forker: Forker,
        /// What it descends from, and so what confines it.
        template: Arc<Template>,
        /// The copy of the workspace that it works in.
        copy: Option<u64>,
    },
    Remote(Worker),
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
        home: &Utf8Path,
        entrance: Option<&Entrance>,
    ) -> Result<Arc<Self>> {
        let (link, their_link) = socket_pair()?;
        let (forker, their_forker) = Forker::pair()?;
        let (output, their_output) = Output::new(agent.folder.join("spill"))?;
        let mut theirs = vec![their_link, their_forker, their_output];
        for namespace in entrance.iter().flat_map(|it| &it.namespaces) {
            theirs.push(File::open(namespace)?.into());
        }
        origin.request(Role::Kernel, &theirs.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        drop(theirs);

        // The key goes to this kernel alone, and is never on disk or in the template.
        let (key, socket) = (Uuid::new_v4().to_string(), format!("kernel-{}", short_id()));
        let settings =
            json!({ "key": key, "folder": template.scratch, "socket": socket, "workspace": home });
        let mut frames = link::frames(link);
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

        let (template, copy) = (template.clone(), entrance.map(|it| it.id));
        let process = Process::Local { pid, shell, forker, template, copy };
        Ok(Self::new(Calls::new(agent.clone(), None), frames, output, home.to_owned(), process))
    }

    /// Serves a process that has said that it is ready.
    pub fn new(
        calls: Arc<Calls>,
        frames: Frames,
        output: Arc<Output>,
        home: Utf8PathBuf,
        process: Process,
    ) -> Arc<Self> {
        let ((link, serving), tasks) = (Link::new(frames, calls.clone()), Cancel::new());
        spawn_until(&tasks, serving);
        spawn_until(&tasks, output.clone().pump());
        Arc::new(Self {
            link,
            calls,
            output,
            home,
            process,
            experience: Mutex::default(),
            keepsake: Mutex::default(),
            is_bare: false.into(),
            guard: Guard::default(),
            _tasks: tasks.guard(),
        })
    }

    /// Runs code, and returns the content of its reply. This may never end if the kernel dies.
    pub async fn execute<R: DeserializeOwned>(&self, code: &str, metadata: Value) -> Result<R> {
        match &self.process {
            Process::Local { shell, .. } => shell.lock().await.execute(code, metadata).await,
            Process::Remote(worker) => worker.execute(code, metadata).await,
        }
    }

    /// A live copy, for a child agent.
    pub async fn fork(&self, child: &Agent, entrance: Option<&Entrance>) -> Result<Arc<Self>> {
        let Process::Local { forker, template, copy, .. } = &self.process else {
            return Err(Code::Unavailable.error("the kernel is on a Jupyter Server"));
        };
        if entrance.is_some_and(|it| it.namespaces.is_empty() && Some(it.id) != *copy) {
            let reason = "with no namespaces, a running process cannot move to another workspace";
            return Err(Code::Unavailable.error(reason));
        }
        // A fork is in its parent's copy already.
        let entrance = entrance.cloned().map(|it| match Some(it.id) == *copy {
            true => it.with_namespaces(Vec::new()),
            false => it,
        });
        let fork = Self::start(child, forker, template, &self.home, entrance.as_ref()).await?;
        let experience = self.experience.lock().clone();
        *fork.experience.lock() = experience;
        Ok(fork)
    }

    /// A socket to a new snapshot writer.
    pub fn fork_writer(&self) -> std::io::Result<UnixStream> {
        match &self.process {
            Process::Local { forker, .. } => forker.writer(),
            Process::Remote(worker) => worker.fork_writer(),
        }
    }

    /// Where its cells find a folder of this machine.
    pub async fn share_folder(&self, folder: Utf8PathBuf) -> Utf8PathBuf {
        match &self.process {
            Process::Local { .. } => folder,
            Process::Remote(worker) => worker.mirror(folder).await,
        }
    }

    pub fn is_alive(&self) -> bool {
        !self.link.closed.is_cancelled()
    }

    /// Whether a server, and not a cell, is why it is gone.
    pub fn is_lost(&self) -> bool {
        matches!(&self.process, Process::Remote(worker) if worker.lost.is_set())
    }

    /// Signals the kernel alone, so that what earlier cells started is spared.
    pub fn signal(&self, signal: Signal) {
        match &self.process {
            // A dead kernel's pid may be another process's by now.
            _ if !self.is_alive() => {}
            Process::Local { pid, .. } => _ = signal::kill(*pid, signal),
            Process::Remote(worker) => worker.signal(signal),
        }
    }

    /// Kills a kernel that is stuck or has just died, with the programs that its cells started.
    pub fn kill(&self) {
        match &self.process {
            Process::Local { pid, .. } => _ = signal::killpg(*pid, Signal::SIGKILL),
            Process::Remote(worker) => worker.kill(),
        }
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
    let peer = UnixStream::connect(socket).await?.peer_cred()?;
    let pid = peer.pid().filter(|pid| *pid > 1).map(Pid::from_raw);
    pid.ok_or_else(|| Code::Failed.error("this system does not say which process the kernel is"))
}

fn spawn_until(stop: &Cancel, task: impl Future<Output = ()> + Send + 'static) {
    let stop = stop.clone();
    tokio::spawn(async move { stop.run(task).await });
}
