//! A row's sidecar. One that has died or hung is started again by the next call, and no call is
//! ever sent twice.

use std::time::Duration;

use dashr_sdk::host::{Host, Paths};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::tools::{Call, Output};
use futures::StreamExt;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};

use crate::link::{Ears, Link, Serve};
use crate::{Guest, Settings, asks, dsh};

/// A sidecar that cannot acknowledge a cancellation in this time has hung.
const HANG: Duration = Duration::from_secs(2);
/// A request to the model waits no longer than this for a plugin's prompt text.
const PROMPT_WAIT: Duration = Duration::from_millis(500);

pub struct Row {
    pub ctx: Context,
    pub paths: Paths,
    pub guest: Guest,
    pub settings: Settings,
    pub ears: Ears,
    config: Value,
    link: Mutex<Option<Arc<Link>>>,
    /// Held while the sidecar is being started, and while it is in doubt whether it has hung.
    gate: Arc<tokio::sync::RwLock<()>>,
}

/// What a guest brings besides its tools. Only its prompt is asked for again.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Brought {
    pub sections: Vec<String>,
    pub contexts: Vec<String>,
    pub commands: Vec<Item>,
    pub skills: Vec<Item>,
    /// The tools whose calls it wraps. `*` is all.
    pub wraps: Vec<String>,
    /// Whether it is to be told of agents and their turns.
    pub follows: bool,
}

/// A command or a skill.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Item {
    pub name: String,
    pub description: String,
    pub usage: String,
    pub content: String,
}

#[derive(Deserialize)]
struct Answer {
    value: Value,
    text: String,
}

/// Cancels a request that is dropped unanswered, and kills a sidecar that takes no notice.
struct Unanswered<'a> {
    row: &'a Row,
    link: Option<Arc<Link>>,
    id: u64,
}

impl Row {
    pub async fn new(
        ctx: &Context,
        guest: Guest,
        config: Value,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let (asks, mut asked) = mpsc::unbounded_channel::<crate::link::Ask>();
        let serve = asks::server(ctx, None);
        let answering = async move {
            let asked = futures::stream::poll_fn(|waker| asked.poll_recv(waker));
            asked.for_each_concurrent(None, |ask| ask.answer(&serve)).await;
            Ok(())
        };
        ctx.spawn("sidecar's requests", answering).await?;
        let paths = ctx.service::<dyn Host>().await?.paths().await?;
        let (ears, (link, gate)) =
            (Ears { tools: watch::Sender::default(), asks }, Default::default());
        Ok(Arc::new(Self { ctx: ctx.clone(), paths, guest, settings, ears, config, link, gate }))
    }

    pub fn is_confined(&self) -> bool {
        self.settings.sandbox.unwrap_or_else(|| self.guest.is_confined())
    }

    /// Starts the first sidecar.
    pub async fn begin(&self) -> Result<Brought> {
        let _gate = self.gate.write().await;
        Ok(self.start().await.map_err(|error| Code::Config.error(error.message))?.1)
    }

    /// Starts a sidecar, and mounts the plugin in it. The caller holds the gate.
    async fn start(&self) -> Result<(Arc<Link>, Brought)> {
        let (Paths { cache, home, .. }, config) = (&self.paths, &self.config);
        let sandbox = self.ctx.service::<dyn Sandbox>().await?;
        let (mut process, params) = match &self.guest {
            Guest::Python(script) => {
                let declared = script.schema.is_none().then_some(&script.installed.declared);
                (script.process(cache)?, json!({ "config": config, "declared": declared }))
            }
            Guest::Dsh(dsh::Package { name, folder, findings }) => {
                let mut process = dsh::process(cache, folder)?;
                if std::env::var_os("DSH_HOME").is_none_or(|it| it.is_empty()) {
                    let state = match self.is_confined() {
                        true => sandbox.workspace_cache().await?,
                        false => home.clone(),
                    };
                    process.env.insert("DSH_HOME".into(), state.join("dsh").into());
                }
                (process, json!({ "name": name, "config": config, "services": findings.services }))
            }
        };
        process.unconfined = !self.is_confined();
        let mut command = sandbox.wrap(process).await?.command();
        // Ctrl-C at the terminal interrupts a turn, and must not reach the sidecar.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let link = Arc::new(Link::open(command, self.ears.clone())?);
        let seconds = self.settings.start_timeout;
        let brought = link.ask("mount", params, Duration::from_secs(seconds.into())).await;
        let brought = brought.ok_or_else(|| silence(seconds, "start_timeout"))??;
        *self.link.lock() = Some(link.clone());
        Ok((link, brought))
    }

    /// Stops the sidecar until the next call.
    pub async fn stop(self: Arc<Self>) -> Result<()> {
        let link = self.link.lock().take();
        if let Some(link) = link {
            link.close().await;
        }
        Ok(())
    }

    /// As `stop`, and also for a sidecar that is just starting.
    pub async fn stop_when_started(self: Arc<Self>) -> Result<()> {
        let _gate = self.gate.write().await;
        self.clone().stop().await
    }

    /// The prompt as an agent would see it now, unless the sidecar is down or busy.
    pub async fn texts(&self, agent: &str) -> Option<Brought> {
        self.running()?.ask("prompt", self.caller(agent, None), PROMPT_WAIT).await?.ok()
    }

    /// How a request names an agent.
    pub fn caller(&self, id: &str, cwd: Option<&Utf8PathBuf>) -> Value {
        json!({ "id": id, "cwd": cwd.unwrap_or(&self.paths.workspace) })
    }

    /// How a request names a call.
    pub fn describe(&self, tool: &str, call: &Call) -> Value {
        let agent = self.caller(&call.agent.id, call.cwd.as_ref());
        json!({ "name": tool, "arguments": call.arguments, "agent": agent })
    }

    pub async fn call(&self, tool: &str, call: &Call) -> Result<Output> {
        let serve = asks::server(&self.ctx, Some(call));
        let Answer { value, text } =
            self.request("call", self.describe(tool, call), &serve).await?;
        Ok(Output::new(value).with_text((call.is_direct && !text.is_empty()).then_some(text)))
    }

    /// Dropping the future cancels the request.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        serve: &Serve,
    ) -> Result<T> {
        let (link, seconds) = (self.reach().await?, self.settings.timeout);
        let mut unanswered = Unanswered { row: self, link: Some(link.clone()), id: link.new_id() };
        let limit = Duration::from_secs(seconds.into());
        let answer = link.converse(unanswered.id, method, params, limit, serve).await;
        let answer = answer.ok_or_else(|| silence(seconds, "timeout"))?;
        unanswered.link = None;
        answer.map_err(|error| match error.code {
            Code::Unavailable if !link.is_open() => error.context(format!(
                "{} was lost during the call, which may have taken effect. The next call starts \
                 it again",
                self.title()
            )),
            _ => error,
        })
    }

    fn title(&self) -> String {
        format!("the {} plugin `{}`", self.guest.kind(), self.ctx.row())
    }

    fn running(&self) -> Option<Arc<Link>> {
        self.link.lock().clone().filter(|link| link.is_open())
    }

    async fn reach(&self) -> Result<Arc<Link>> {
        let _gate = self.gate.write().await;
        if let Some(link) = self.running() {
            return Ok(link);
        }
        let (link, _) = self.start().await.map_err(|error| {
            Code::Unavailable.error(format!("{} did not start again: {error}", self.title()))
        })?;
        Ok(link)
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let Some(link) = self.link.take() else { return };
        // The gate is taken only by a restart, and then the doubt is about a process that is gone.
        let (doubt, id) = (self.row.gate.clone().try_read_owned(), self.id);
        tokio::spawn(async move {
            if link.ask::<Value>("cancel", json!({ "id": id }), HANG).await.is_none() {
                link.kill("it hung, and was killed");
            }
            drop(doubt);
        });
    }
}

fn silence(seconds: u32, key: &str) -> Error {
    Code::Failed
        .error(format!("it timed out after {seconds} s; the row's `sidecar.{key}` sets that limit"))
}
