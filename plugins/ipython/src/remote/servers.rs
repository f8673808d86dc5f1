//! The servers of one tree, and which agent is on which.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use dashr_sdk::Latch;
use dashr_sdk::agents::Agent;
use dashr_sdk::credentials::Credentials;
use dashr_sdk::host::Host;
use dashr_sdk::kernels::Finding;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Mode, Process, Sandbox};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::server::Server;
use super::server_kernel::ServerKernel;
use super::{Config, Urls, Worker, address};
use crate::kernel::Kernel;
use crate::pool::Source;

/// More at once on one server would only make each slower.
const STARTS_PER_SERVER: usize = 4;
/// A server that has failed is tried last for this long.
const DISFAVOUR: Duration = Duration::from_secs(60);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(30);
/// A shorter token may be part of something harmless, so `credentials` hides no copy of it.
const SHORTEST_CONCEALED: usize = 16;

pub struct Servers {
    ctx: Context,
    sandbox: Handle<dyn Sandbox>,
    workspace: Utf8PathBuf,
    members: Vec<Member>,
    patience: Duration,
    /// By agent id, an index of `members`. An agent stays where its files are.
    places: Mutex<HashMap<String, usize>>,
    kernels: Mutex<JoinSet<()>>,
    closed: Cancel,
    has_warned: AtomicBool,
}

struct Member {
    server: Arc<Server>,
    starts: Semaphore,
    failed_at: Mutex<Option<Instant>>,
}

impl Servers {
    pub async fn new(ctx: &Context, config: Config) -> Result<Self> {
        let (host, sandbox) =
            (ctx.service::<dyn Host>().await?, ctx.service::<dyn Sandbox>().await?);
        let urls = match config.url {
            Urls::One(url) => vec![url],
            Urls::Several(urls) if !urls.is_empty() => urls,
            Urls::Several(_) => return Err(Code::Config.error("`url` is empty; name a server")),
        };
        let shared_token = match config.token {
            Some(token) => Some(token),
            None => host.key("jupyter", "JUPYTER_TOKEN").await?,
        };
        let workspace = host.paths().await?.workspace;
        let ca_file = config.ca_file.map(|file| workspace.join(file));
        let (mut members, mut tokens) = (Vec::new(), Vec::new());
        for url in urls {
            let (url, own_token) = address::parse(&url)?;
            let token = own_token.as_deref().or(shared_token.as_deref());
            let token = token.map(str::trim).filter(|it| !it.is_empty());
            tokens.extend(token.map(str::to_owned));
            let server = Arc::new(Server::new(url, token, config.kernel.clone(), ca_file.clone())?);
            let starts = Semaphore::new(STARTS_PER_SERVER);
            members.push(Member { server, starts, failed_at: Mutex::default() });
        }
        for token in tokens.iter().filter(|token| token.len() < SHORTEST_CONCEALED) {
            refuse_exposure(&*sandbox, token).await?;
        }
        let conceal = |tokens, ctx: Context, credentials: Handle<dyn Credentials>| async move {
            credentials.conceal(&ctx, tokens).await.map(drop)
        };
        ctx.whenever(tokens, conceal).await?;
        Ok(Self {
            ctx: ctx.clone(),
            sandbox,
            workspace,
            members,
            patience: Duration::from_secs(config.reconnect_seconds),
            places: Mutex::default(),
            kernels: Mutex::default(),
            closed: Cancel::new(),
            has_warned: false.into(),
        })
    }

    /// The root is the first to ask, and each later agent gets the next server.
    fn place(&self, agent: &Agent) -> usize {
        let mut places = self.places.lock();
        let next = places.len() % self.members.len();
        *places.entry(agent.id.clone()).or_insert(next)
    }

    /// Does something on the agent's server, or else on the next that can, which becomes its own.
    async fn on_any<'a, T, F>(&'a self, agent: &Agent, job: impl Fn(&'a Member) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut order: Vec<_> = (0..self.members.len()).collect();
        order.rotate_left(self.place(agent));
        order.sort_by_cached_key(|index| self.members[*index].has_just_failed());
        let mut failures: Vec<Error> = Vec::new();
        for index in order {
            let member = &self.members[index];
            match self.closed.run(job(member)).await? {
                Ok(value) => {
                    self.places.lock().insert(agent.id.clone(), index);
                    for failure in failures {
                        let text = format!("Using {}, as {failure}.", member.server.url);
                        self.ctx.emit(Notice::warning(text)).await;
                    }
                    return Ok(value);
                }
                Err(error) => {
                    *member.failed_at.lock() = Some(Instant::now());
                    failures.push(error);
                }
            }
        }
        let all =
            failures.into_iter().reduce(|all, it| all.code.clone().error(format!("{all}\n{it}")));
        Err(all.unwrap_or_else(Error::cancelled))
    }

    /// A person who has narrowed the sandbox expects more than it can do here.
    async fn warn_of_policy(&self) {
        let policy = self.sandbox.policy().await;
        let is_narrow = policy.is_ok_and(|it| it.mode == Mode::ReadOnly || !it.network);
        if is_narrow && !self.has_warned.swap(true, Ordering::Relaxed) {
            let text = "The sandbox does not reach a Jupyter Server. Tools keep to it, but cells \
                can still write that machine's files and use its network.";
            self.ctx.emit(Notice::warning(text)).await;
        }
    }
}

impl Member {
    fn has_just_failed(&self) -> bool {
        self.failed_at.lock().is_some_and(|when| when.elapsed() < DISFAVOUR)
    }
}

#[async_trait]
impl Source for Servers {
    async fn start_kernel(&self, agent: &Agent) -> Result<Arc<Kernel>> {
        self.warn_of_policy().await;
        while self.kernels.lock().try_join_next().is_some() {}
        self.on_any(agent, |member| async move {
            let _turn = member.starts.acquire().await;
            let server_kernel = ServerKernel {
                ctx: self.ctx.clone(),
                server: member.server.clone(),
                patience: self.patience,
                unwanted: self.closed.child(),
                lost: Latch::new(),
            };
            Worker::start(agent, &self.workspace, server_kernel, &self.kernels).await
        })
        .await
    }

    async fn check(&self, agent: &Agent) -> Result<()> {
        self.on_any(agent, |member| member.server.spec()).await.map(drop)
    }

    async fn policy_changed(&self) {
        self.warn_of_policy().await;
    }

    async fn close(&self) {
        self.closed.cancel();
        let kernels = std::mem::take(&mut *self.kernels.lock());
        if tokio::time::timeout(SHUTDOWN_LIMIT, kernels.join_all()).await.is_err() {
            let text = "A Jupyter Server did not answer in time, so a kernel may be left there.";
            self.ctx.emit(Notice::warning(text)).await;
        }
    }

    async fn describe(&self, agent: &Agent) -> Result<String> {
        Ok(format!(
            "Your kernel runs on another machine, the Jupyter Server at {}, with that machine's \
             packages and outside the sandbox. `open`, imports, `%cd`, `%pip`, `!cmd` and `%%bash` \
             act there. The workspace is not there: `read`, `write`, `bash` and the other \
             functions act on it, and their relative paths start from it. To move a file, pass its \
             content through a variable. A fork gets copies of the variables that can be pickled, \
             and a child may run on a different machine.",
            self.members[self.place(agent)].server.url
        ))
    }

    async fn prepare(&self) -> Result<String> {
        let mut ready = Vec::new();
        for Member { server, .. } in &self.members {
            ready.push(format!("the kernel spec `{}` at {}", server.spec().await?, server.url));
        }
        Ok(ready.join(", "))
    }

    async fn health(&self) -> Result<Vec<Finding>> {
        let findings = self.members.iter().map(|Member { server, .. }| async move {
            match server.spec().await {
                Ok(spec) => {
                    Finding::new("Jupyter", format!("{} has the kernel spec `{spec}`", server.url))
                }
                Err(Error { message, .. }) => {
                    Finding::new("Jupyter", format!("{} cannot be used", server.url))
                        .with_fix(message)
                }
            }
        });
        Ok(futures::future::join_all(findings).await)
    }
}

/// Fails if `bash("env")` would hand a short token to a cell.
async fn refuse_exposure(sandbox: &dyn Sandbox, token: &str) -> Result<()> {
    let hidden = sandbox.wrap(Process::new("env").with_unconfined(true)).await?.env_remove;
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let is_copy = value.trim() == token || value.contains(&format!("token={token}"));
        if is_copy && !hidden.iter().any(|it| *it == name) {
            return Err(Code::Config.error(format!(
                "commands could read the Jupyter token in the variable {name}; add {name} to \
                 `sandbox.hide_env`, or keep the token in JUPYTER_TOKEN"
            )));
        }
    }
    Ok(())
}
