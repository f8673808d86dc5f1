//! A row's sidecar. One that has died or hung is started again by the next call, and no call is
//! ever sent twice.

use std::time::Duration;

use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::tools::{Call, Output};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::link::{Link, Listed};
use crate::{Package, Settings, node};

/// A sidecar that cannot acknowledge a cancellation in this time has hung.
const HANG: Duration = Duration::from_secs(2);
/// A request to the model waits no longer than this for a plugin's prompt text.
const PROMPT_WAIT: Duration = Duration::from_millis(500);

pub struct Row {
    pub ctx: Context,
    pub package: Package,
    pub settings: Settings,
    pub tools: watch::Sender<Vec<Listed>>,
    config: Value,
    link: Mutex<Option<Arc<Link>>>,
    /// Held while the sidecar is being started, and while it is in doubt whether it has hung.
    gate: Arc<tokio::sync::RwLock<()>>,
}

/// A plugin's prompt, in its own order.
#[derive(Default, Deserialize)]
pub struct Texts {
    pub sections: Vec<String>,
    pub contexts: Vec<String>,
}

#[derive(Deserialize)]
struct Answer {
    value: Value,
    text: String,
}

/// Cancels a call that is dropped unanswered, and kills a sidecar that takes no notice.
struct Unanswered<'a> {
    row: &'a Row,
    link: Option<Arc<Link>>,
    id: u64,
}

impl Row {
    pub fn new(ctx: &Context, package: Package, config: Value, settings: Settings) -> Arc<Self> {
        let (tools, link, gate) = Default::default();
        Arc::new(Self { ctx: ctx.clone(), package, settings, tools, config, link, gate })
    }

    /// Starts the first sidecar, and returns the plugin's prompt.
    pub async fn begin(&self) -> Result<Texts> {
        let _gate = self.gate.write().await;
        Ok(self.start().await.map_err(|error| Code::Config.error(error.message))?.1)
    }

    /// Starts a sidecar, and mounts the plugin in it. The caller holds the gate.
    async fn start(&self) -> Result<(Arc<Link>, Texts)> {
        let paths = self.ctx.service::<dyn Host>().await?.paths().await?;
        let sandbox = self.ctx.service::<dyn Sandbox>().await?;
        let Package { name, folder, findings } = &self.package;
        let mut process = node::process(&paths.cache, folder)?;
        process.unconfined = !findings.is_confined();
        if std::env::var_os("DSH_HOME").is_none_or(|it| it.is_empty()) {
            let state =
                if process.unconfined { paths.home } else { sandbox.workspace_cache().await? };
            process.env.insert("DSH_HOME".into(), state.join("dsh").into());
        }
        let mut command = sandbox.wrap(process).await?.command();
        // Ctrl-C at the terminal interrupts a turn, and must not reach the sidecar.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let link = Arc::new(Link::open(command, self.tools.clone())?);
        let params = json!({ "name": name, "config": self.config, "services": findings.services });
        let seconds = self.settings.start_timeout;
        let texts = timeout(Duration::from_secs(seconds.into()), link.ask("mount", params)).await;
        let texts = texts.unwrap_or_else(|_| Err(silence(seconds, "start_timeout")))?;
        *self.link.lock() = Some(link.clone());
        Ok((link, texts))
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
    pub async fn texts(&self, agent: &str, cwd: &Utf8Path) -> Option<Texts> {
        let link = self.running()?;
        timeout(PROMPT_WAIT, link.ask("prompt", json!({ "id": agent, "cwd": cwd })))
            .await
            .ok()?
            .ok()
    }

    pub async fn call(&self, tool: &str, call: &Call, cwd: &Utf8Path) -> Result<Output> {
        let link = self.reach().await?;
        let agent = json!({ "id": call.agent.id, "cwd": cwd });
        let params = json!({ "name": tool, "arguments": call.arguments, "agent": agent });
        let mut unanswered = Unanswered { row: self, link: Some(link.clone()), id: link.new_id() };
        let seconds = self.settings.timeout;
        let answer = link.ask_as(unanswered.id, "call", params);
        let answer = timeout(Duration::from_secs(seconds.into()), answer).await;
        let answer = answer.map_err(|_| silence(seconds, "timeout"))?;
        unanswered.link = None;
        let Answer { value, text } = answer.map_err(|error| match error.code {
            Code::Unavailable => error.context(format!(
                "the dsh plugin `{}` was lost during the call, which may have taken effect. The \
                 next call starts it again",
                self.ctx.row()
            )),
            _ => error,
        })?;
        Ok(Output::new(value).with_text((call.is_direct && !text.is_empty()).then_some(text)))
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
            let row = self.ctx.row();
            Code::Unavailable.error(format!("the dsh plugin `{row}` did not start again: {error}"))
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
            if timeout(HANG, link.ask::<Value>("cancel", json!({ "id": id }))).await.is_err() {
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
