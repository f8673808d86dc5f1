//! Sessions that outlive the process that started them. Each is one process of its own, with the
//! environment of its starter. There is no daemon.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::agents::events::Retiring;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Sessions};
use dashr_sdk::shell::{JobStatus, Shell};
use tokio::time::{sleep, timeout};

use crate::board::end_of;
use crate::protocol::{Cause, Request, Status};
use crate::socket::{self, Lines};
use crate::{Client, Host, Options, Resume, Updates, stored};

pub use crate::socket::connect;

/// The launcher's command that runs [`serve`].
pub const COMMAND: &str = "background-session";
const IDLE_VARIABLE: &str = "DASHR_IDLE_SECONDS";
const IDLE_TIME: Duration = Duration::from_secs(30 * 60);
/// How long clients get to read the last updates of a session that has closed.
const FAREWELL: Duration = Duration::from_secs(1);
const MAX_OPTIONS_BYTES: u64 = 64 << 20;

/// Starts a session in a process of its own, and returns its first client once its agent runs.
pub async fn start(options: Options) -> Result<(Client, Updates)> {
    let (ours, theirs) = UnixStream::pair()?;
    let Paths { launcher, workspace, .. } = &options.paths;
    let log =
        if std::env::var_os("DASHR_LOG").is_some() { Stdio::inherit() } else { Stdio::null() };
    let mut command = tokio::process::Command::new(launcher);
    command.arg(COMMAND).current_dir(workspace).env("PWD", workspace);
    // The options go this way since they can hold secrets, which arguments would show to anybody.
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(log);
    command
        .spawn()
        .map_err(|error| Error::from(error).context(format!("cannot run {launcher}")))?;
    drop(command);
    let mut lines = Lines::new(ours)?;
    lines.write(&Options { is_background: true, ..options }).await?;
    let died = |_| {
        Code::Failed.error("the session's process died as it started; DASHR_LOG=debug says why")
    };
    lines.read::<Result<()>>(MAX_OPTIONS_BYTES).await.map_err(died)??;
    Ok(lines.into_client())
}

/// Joins the session that the options resume if it is live, and else starts it. It says which.
pub async fn join_or_start(options: Options) -> Result<(Client, Updates, bool)> {
    let Some(wanted) = &options.resume else {
        return start(options).await.map(|(client, updates)| (client, updates, false));
    };
    let Options { paths, choice, .. } = &options;
    let find = async |sessions: Handle<dyn Sessions>| {
        stored::find(&*sessions, wanted, &paths.workspace).await
    };
    let id = stored::with_sessions(paths, choice.preset.clone(), find).await?.id;
    let (home, resume) = (paths.home.clone(), Some(Resume::Id(id.clone())));
    join_or(&home, &id, async { start(Options { resume, ..options }).await }).await
}

/// Joins a session if it is live, and else starts it again as it last ran.
pub async fn join_or_restart(paths: &Paths, header: &Header) -> Result<(Client, Updates)> {
    let restart = async { start(stored::restart(paths, header).await?).await };
    let (client, updates, _) = join_or(&paths.home, &header.id, restart).await?;
    Ok((client, updates))
}

/// The live sessions, by id. One that does not answer is an error in its place.
pub async fn list(home: &Utf8Path) -> Vec<Result<Status>> {
    let status = async |id: String| {
        let Some((client, updates)) = connect(home, &id).await? else { return Ok(None) };
        updates.ignore();
        // It fails if the session is just ending.
        Ok(client.ask(Request::Status).await.ok())
    };
    let mut ids = socket::ids(home);
    ids.sort();
    let statuses = futures::future::join_all(ids.into_iter().map(status)).await;
    statuses.into_iter().filter_map(Result::transpose).collect()
}

/// Runs the session that [`start`] asks for on standard input, until it ends or `stop` does.
pub async fn serve(stop: impl Future<Output = ()>) -> Result<()> {
    nix::unistd::setsid().map_err(std::io::Error::from)?;
    let mut lines = Lines::new(std::io::stdin().as_fd().try_clone_to_owned()?.into())?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?).map_err(std::io::Error::from)?;
    let host = match Host::new(lines.read(MAX_OPTIONS_BYTES).await?).await {
        Ok(host) => host,
        Err(error) => return Ok(lines.write(&Err::<(), _>(error)).await?),
    };
    let life = async {
        let started = host.start_reachably().await;
        if started.is_err() {
            // The starter may try again at once, and must not find the session in use.
            host.close(Cause::Stopped).await;
        }
        if lines.write(&started).await.is_err() || started.is_err() {
            return Cause::Stopped;
        }
        let (first, served) = (host.clone(), dashr_sdk::Latch::new());
        let serving = served.guard();
        tokio::spawn(async move {
            first.serve_lines(lines).await;
            drop(serving);
        });
        let unwanted = async {
            served.wait().await;
            host.unwanted().await;
        };
        tokio::select! {
            () = unwanted => Cause::Done,
            error = host.overdue() => Cause::Limit(error),
            _ = host.closed() => Cause::Done,
        }
    };
    let cause = tokio::select! {
        cause = life => cause,
        () = stop => Cause::Stopped,
    };
    host.close(cause).await;
    drop(timeout(FAREWELL, host.connections.closed()).await);
    Ok(())
}

/// The error of a task that has had all of its time.
pub fn out_of_time(limit: Duration) -> Error {
    Code::Limit.error(format!(
        "the time limit of {limit:?} has been reached; resume with a longer --timeout to go on"
    ))
}

async fn join_or(
    home: &Utf8Path,
    id: &str,
    start: impl Future<Output = Result<(Client, Updates)>>,
) -> Result<(Client, Updates, bool)> {
    let mut live = connect(home, id).await?;
    let mut _starting = None;
    if live.is_none() {
        // Of two that would start one session, the second must wait and then join it.
        let folder = File::open(socket::folder(home)?)?;
        _starting = Some(tokio::task::spawn_blocking(|| folder.lock().map(|()| folder)).await??);
        live = connect(home, id).await?;
    }
    match live {
        Some((client, updates)) => Ok((client, updates, true)),
        None => start.await.map(|(client, updates)| (client, updates, false)),
    }
}

impl Host {
    async fn start_reachably(self: &Arc<Self>) -> Result<()> {
        self.start().await?;
        let is_reachable = self.now.lock().listener.is_some();
        is_reachable.then_some(()).ok_or_else(|| {
            let home = &self.launch.paths.home;
            Code::Failed.error(format!("cannot make a socket in {home}; set DASHR_HOME elsewhere"))
        })
    }

    /// Returns once the first task has had all of its time, and never if it ends within that.
    async fn overdue(&self) -> Error {
        let task = async {
            self.has_worked.wait().await;
            self.settled().await
        };
        match self.options().timeout {
            Some(limit) if timeout(limit, task).await.is_err() => out_of_time(limit),
            _ => std::future::pending().await,
        }
    }

    /// Returns once nobody has watched the session and nothing has happened in it for a while, or
    /// at once if nobody watches one that has nothing in it.
    async fn unwanted(&self) {
        let seconds = std::env::var(IDLE_VARIABLE).ok().and_then(|it| it.trim().parse().ok());
        let idle_time = seconds.map_or(IDLE_TIME, Duration::from_secs);
        loop {
            let unwatched =
                |live: &crate::board::Live| (live.subscribers == 0).then_some(live.events.count);
            let events = self.board.until(unwatched).await;
            let Ok(root) = self.root() else { return };
            if end_of(&*root.session).await == Ok(0) {
                return;
            }
            let stirred = self.board.until(|live| (unwatched(live) != Some(events)).then_some(()));
            if timeout(idle_time, stirred).await.is_err() && self.has_work().await == Ok(false) {
                return;
            }
            // An agent that logs all the time should not wake this each time.
            sleep(Duration::from_millis(200)).await;
        }
    }

    async fn has_work(&self) -> Result<bool> {
        let (ctx, root) = (&self.launch.ctx, self.root()?);
        let jobs = match ctx.optional::<dyn Shell>().await? {
            Some(shell) => shell.jobs(&root).await?,
            None => Vec::new(),
        };
        let is_engaged = {
            let live = self.board.lock();
            !live.questions.is_empty() || !live.outputs.is_empty()
        };
        Ok(is_engaged
            || self.is_busy().await
            || jobs.iter().any(|job| job.status == JobStatus::Running)
            || ctx.within(&root.scope).serial(Retiring::new(root)).await?.is_some())
    }
}
