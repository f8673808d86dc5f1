//! Runs a plugin in a unit test, with no launcher and no model.
//!
//! A [`Bench`] is a real registry with small in-memory providers of `tools`, `prompt` and
//! `commands`, and one agent. `dashr plugin check` is the test against the real ones.
//!
//! ```
//! use dashr_sdk::prelude::*;
//! use dashr_sdk::testkit::Bench;
//! use dashr_sdk::tools::{Call, Tool, Tools};
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Args {
//!     text: String,
//! }
//!
//! /// Offers `shout`.
//! #[plugin(name = "shout", inject = [Tools])]
//! async fn shout(ctx: Context) -> Result<()> {
//!     let run = |(), args: Args, _: Call| async move { Ok(args.text.to_uppercase()) };
//!     let tool = Tool::typed("shout", "Says it louder.", (), run);
//!     ctx.service::<dyn Tools>().await?.register(&ctx, tool).await?;
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<()> {
//!     let bench = Bench::with("shout", json!({})).await?;
//!     assert_eq!(bench.call("shout", json!({ "text": "hi" })).await?.value, "HI");
//!     bench.finish().await
//! }
//! ```

mod providers;
mod session;

use std::sync::{Arc, Mutex, PoisonError};

use dashr_registry::{Fault, Registry, Status};
use serde_json::{Value, json};

use crate::agents::Agent;
use crate::commands::{Commands, Invocation};
use crate::prompt::Prompt;
use crate::tools::{Call, Output, Spec, Tool, Tools};
use crate::{Callback, Code, Context, Handle, Mount, Result, Service};

/// A registry to mount the plugins of this crate in.
pub struct Bench {
    registry: Registry,
    agent: Agent,
    faults: Arc<Mutex<Vec<Fault>>>,
    /// Withdraws each in-memory provider, by the name of its service.
    stand_ins: Vec<(&'static str, crate::Effect)>,
}

impl Bench {
    /// A bench with no plugin yet, for one that needs more services: see [`Self::ctx`].
    pub async fn new() -> Result<Self> {
        let faults = Arc::<Mutex<Vec<_>>>::default();
        let heard = faults.clone();
        let registry = Registry::new(move |fault| {
            if fault.doing != Fault::STARTING {
                heard.lock().unwrap_or_else(PoisonError::into_inner).push(fault);
            }
        });
        let stand_ins = providers::provide(&registry.root()).await?;
        Ok(Self { registry, agent: session::agent(), faults, stand_ins })
    }

    /// A bench with one plugin mounted.
    pub async fn with(plugin: &str, config: Value) -> Result<Self> {
        let bench = Self::new().await?;
        bench.mount(plugin, config).await?;
        Ok(bench)
    }

    /// Mounts a plugin of this crate by name. It takes over any service that it provides.
    pub async fn mount(&self, plugin: &str, config: Value) -> Result<()> {
        let found = crate::linked().into_iter().find(|it| it.manifest.name == plugin);
        let found = found.ok_or_else(|| {
            Code::NotFound.error(format!("no `#[plugin]` in this crate is named `{plugin}`"))
        })?;
        for (service, stand_in) in &self.stand_ins {
            if found.manifest.provide.iter().any(|it| it == service) {
                stand_in.dispose().await;
            }
        }
        let fiber = self.ctx().mount(Mount::new(plugin, found).with_config(config)).await?;
        if fiber.rest().await? == Status::Active {
            return Ok(());
        }
        let fibers = self.registry.fibers().into_iter().filter(|it| it.row == plugin);
        let missing = fibers.flat_map(|it| it.missing).collect::<Vec<_>>().join(", ");
        Err(Code::Unavailable.error(format!(
            "`{plugin}` injects {missing}; provide that through `Bench::ctx` before mounting it"
        )))
    }

    /// The root context, through which a test provides services, listens and emits.
    pub fn ctx(&self) -> Context {
        self.registry.root()
    }

    /// The agent that calls are made for. Its session is in memory.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// A service, whether the bench or a plugin provides it.
    pub async fn service<S: Service + ?Sized>(&self) -> Result<Handle<S>> {
        let missing = || Code::Unavailable.error(format!("nothing provides `{}`", S::NAME));
        self.ctx().optional().await?.ok_or_else(missing)
    }

    /// Adds a tool that always gives one value, in place of one that the plugin calls or guards.
    pub async fn stub_tool(&self, name: &str, value: Value) -> Result<()> {
        let run = Callback::with(value, |value, _| async { Ok(Output::new(value)) });
        let tool = Tool::new(Spec::new(name, "A stub.", json!({ "type": "object" })), run);
        self.service::<dyn Tools>().await?.register(&self.ctx(), tool).await.map(drop)
    }

    /// Calls a tool, inside the listeners that wrap calls.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output> {
        self.service::<dyn Tools>()
            .await?
            .call(Call::new(self.agent.clone(), tool, arguments))
            .await
    }

    /// Runs a slash command.
    pub async fn command(&self, name: &str, arguments: &str) -> Result<String> {
        let commands = self.service::<dyn Commands>().await?.list(&self.agent.scope).await?;
        let command = commands.into_iter().find(|command| command.name == name);
        let command =
            command.ok_or_else(|| Code::NotFound.error(format!("there is no `/{name}`")))?;
        command.run.call(Invocation::new(self.agent.clone()).with_arguments(arguments)).await
    }

    /// The sections of the system prompt, joined.
    pub async fn system_prompt(&self) -> Result<String> {
        self.service::<dyn Prompt>().await?.system(&self.agent.scope).await
    }

    /// Unmounts everything. It fails if a listener, a task or a disposer ever did.
    pub async fn finish(self) -> Result<()> {
        self.registry.clear().await;
        let faults = self.faults.lock().unwrap_or_else(PoisonError::into_inner);
        let faults: Vec<_> = faults.iter().map(Fault::to_string).collect();
        if faults.is_empty() { Ok(()) } else { Err(Code::Failed.error(faults.join("; "))) }
    }
}
