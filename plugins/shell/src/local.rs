//! The `shell` service: bash, started through the sandbox.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use dashr_sdk::Tap;
use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::Started;
use dashr_sdk::output::Capture;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{self, Access, Place, PolicyChanged, Process, Sandbox};
use dashr_sdk::shell::{Finished, Job, JobEnded, JobOutput, Script, Shell, Stream};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::jobs;
use crate::process::{Captures, Ending, Running};

/// More commands than this wait their turn, so that a wide `gather` cannot use up descriptors.
const MAX_COMMANDS: usize = 128;
/// Linux takes no single argument over 128 KiB, and the sandbox may quote ours.
const MAX_ARGUMENT_BYTES: usize = 16 << 10;

/// Runs bash commands and background jobs in the sandbox.
#[plugin(name = "shell", inject = [Sandbox], provide = [Shell], smoke = include_str!("../smoke/shell.yml"))]
async fn shell(ctx: Context) -> Result<()> {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let local = Arc::new(Local {
        ctx: ctx.clone(),
        sandbox: ctx.service::<dyn Sandbox>().await?,
        jobs: Mutex::default(),
        slots: Semaphore::new(MAX_COMMANDS),
        narrowed: Mutex::default(),
        next_name: AtomicU64::new(since_1970.as_micros() as u64),
    });
    ctx.on(local.clone(), |local, changed: PolicyChanged| async move {
        if changed.narrowed {
            std::mem::take(&mut *local.narrowed.lock()).cancel();
            local.stop_jobs(&Scope::default()).await;
        }
        Ok(())
    })
    .await?;
    ctx.on(Arc::downgrade(&local), |local, started: Started| async move {
        let stop_jobs = async move {
            if let Some(local) = local.upgrade() {
                local.stop_jobs(&started.agent.scope).await;
            }
            Ok(())
        };
        started.ctx.defer("jobs", stop_jobs).await.map(drop)
    })
    .await?;
    ctx.provide::<dyn Shell>(local).await?;
    Ok(())
}

struct Local {
    ctx: Context,
    sandbox: Handle<dyn Sandbox>,
    jobs: Mutex<jobs::Table>,
    slots: Semaphore,
    /// Fires when the commands that started under this policy must stop.
    narrowed: Mutex<Cancel>,
    /// It starts from the clock, so that a resumed session overwrites no file.
    next_name: AtomicU64,
}

impl Local {
    fn unique_name(&self) -> String {
        format!("bash-{:x}", self.next_name.fetch_add(1, Ordering::Relaxed))
    }

    async fn spawn(&self, script: &Script, merge_streams: bool) -> Result<Running> {
        let given = script.cwd.clone().unwrap_or_default();
        let sandbox = sandbox::of(&self.sandbox, &script.agent.scope).await?;
        let place = match sandbox.locate(given.clone(), Access::Read).await {
            Ok(place) if !script.unconfined => place,
            _ => Place::new("/", sandbox.check(given, Access::Read).await?),
        };
        let cwd = place.path.clone();
        if !place.reach().is_dir() {
            return Err(Code::NotFound.error(format!("{cwd} is no folder; pass another workdir")));
        }
        if script.text.contains('\0') {
            return Err(Code::InvalidArgs.error("the command holds a NUL; write it as $'\\0'"));
        }
        let mut args = vec!["-c".to_owned(), script.text.clone()];
        if script.text.len() > MAX_ARGUMENT_BYTES {
            // Confined processes can write the scratch folder, so an approved script stays out.
            let folder = script.agent.folder.join("output");
            let file = folder.join(self.unique_name()).with_extension("sh");
            tokio::fs::create_dir_all(&folder).await?;
            tokio::fs::write(&file, &script.text).await?;
            args = vec![file.into()];
        }
        let process = Process::new("bash").with_may_stay(true).with_args(args).with_cwd(cwd);
        let process = sandbox.wrap(process.with_unconfined(script.unconfined)).await?;
        Running::start(&process, merge_streams)
            .map_err(|error| Code::Failed.error(format!("the command could not start: {error}")))
    }

    async fn stop_jobs(&self, scope: &Scope) {
        let entries = self.jobs.lock().within(scope);
        entries.iter().for_each(|entry| entry.stop.cancel());
        for entry in entries {
            entry.ended.wait().await;
        }
    }
}

#[async_trait]
impl Shell for Local {
    async fn run(&self, script: Script, timeout: Duration, cancel: Cancel) -> Result<Finished> {
        let _slot = cancel.run(self.slots.acquire()).await?;
        let narrowed = self.narrowed.lock().clone();
        let name = self.unique_name();
        let mut captures = ["out", "err"].map(|it| Captures::new(&script, &name).named(it));
        let running = self.spawn(&script, false).await?;
        let stop = async { drop(cancel.run(narrowed.cancelled()).await) };
        let tap = Tap::new(&self.ctx, &script.agent, &name, &script.text);
        let sink = |stream: usize, bytes: &[u8]| {
            captures[stream].push(bytes);
            tap.push(bytes);
        };
        let (exit_code, ending) = running.finish(Some(timeout), stop, sink).await?;
        let [stdout, stderr] = captures.map(Capture::finish).map(|it| {
            Stream::new(it.text, it.truncated).with_spill_path(it.spill_path.map(String::from))
        });
        if ending == Ending::Stopped {
            let printed = stdout.text + &stderr.text;
            return Err(match (cancel.is_cancelled(), printed.trim_end()) {
                (true, "") => Error::cancelled(),
                (true, printed) => {
                    Code::Cancelled.error(format!("The command had printed:\n{printed}"))
                }
                _ => Code::Denied.error("the command was stopped, as the sandbox was narrowed"),
            });
        }
        Ok(Finished::new(exit_code, ending == Ending::TimedOut, stdout, stderr))
    }

    async fn start(&self, script: Script, timeout: Option<Duration>) -> Result<Job> {
        self.jobs.lock().check_room()?;
        let narrowed = self.narrowed.lock().clone();
        let running = self.spawn(&script, true).await?;
        let captures = Captures::new(&script, &self.unique_name());
        let command = dashr_sdk::text::headline(&script.text, 80);
        let entry = self.jobs.lock().add(command, script.agent.scope.clone(), captures);
        let job = entry.job();
        let tap = Tap::new(&self.ctx, &script.agent, &job.id, &script.text);
        let unfinished = Unfinished { entry: entry.clone(), exit_code: None };
        let (ctx, agent) = (self.ctx.within(&script.agent.scope), script.agent);
        let task = async move {
            let stop = async { drop(entry.stop.run(narrowed.cancelled()).await) };
            let sink = |_, bytes: &[u8]| {
                entry.push(bytes);
                tap.push(bytes);
            };
            let (code, ending) = running.finish(timeout, stop, sink).await?;
            let is_news = ending != Ending::Stopped && Arc::strong_count(&entry.waiters) == 1;
            unfinished.complete((ending == Ending::Exited).then_some(code));
            if is_news {
                ctx.emit(JobEnded::new(agent, entry.job())).await;
            }
            Ok(())
        };
        self.ctx.spawn(job.id.clone(), task).await?;
        Ok(job)
    }

    async fn output(&self, id: &str, wait: Duration, cancel: Cancel) -> Result<JobOutput> {
        let entry = self.jobs.lock().find(id)?;
        if !wait.is_zero() {
            let _waiting = entry.waiters.clone();
            let _ = cancel.run(tokio::time::timeout(wait, entry.ended.wait())).await?;
        }
        Ok(entry.take_output())
    }

    async fn tail(&self, id: &str) -> Result<JobOutput> {
        Ok(self.jobs.lock().find(id)?.tail())
    }

    async fn jobs(&self, agent: &Agent) -> Result<Vec<Job>> {
        Ok(self.jobs.lock().within(&agent.scope).iter().map(|entry| entry.job()).collect())
    }

    async fn kill(&self, id: &str) -> Result<Job> {
        let entry = self.jobs.lock().find(id)?;
        entry.stop.cancel();
        entry.ended.wait().await;
        Ok(entry.job())
    }
}

/// Ends a job's entry however its task ends, so that nobody waits for it forever.
struct Unfinished {
    entry: Arc<jobs::Entry>,
    exit_code: Option<i32>,
}

impl Unfinished {
    fn complete(mut self, exit_code: Option<i32>) {
        self.exit_code = exit_code;
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.entry.end(self.exit_code);
    }
}
