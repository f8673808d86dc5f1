//! The `permissions` row: rules that allow, ask and deny, and ask mode.

mod approval;
mod rules;

use std::sync::atomic::{AtomicBool, Ordering};

use dashr_conventions::Places;
use dashr_conventions::tools::Allowing;
use dashr_sdk::agents::events::{Started, TurnEnded};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::guard::{Attempt, Watching};
use dashr_sdk::host::Host;
use dashr_sdk::planning::AskMode;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{self, Access, Sandbox};
use dashr_sdk::tools::{Call, Output, SideEffect, Tools};
use parking_lot::RwLock;

use self::rules::{Rules, Verdict};
use crate::action::{Action, Asking};
use crate::rule::{Deed, Subject};

/// Inside the hooks, which may change a call, and outside whatever else asks about it.
const ORDER: i32 = -10;
/// Where libraries keep their own files, which nobody wants to be asked about.
const INCIDENTAL: [&str; 4] = ["/dev", "/proc", "/tmp", "/var/tmp"];

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// What needs no question in ask mode, such as `Bash(cargo test:*)`.
    allow: Vec<String>,
    /// What always needs the person's approval, such as `Bash(git push:*)`.
    ask: Vec<String>,
    /// What never happens, such as `Read(./.env)`.
    deny: Vec<String>,
    /// Whether to begin in ask mode, as `--ask` does.
    ask_mode: bool,
    /// Whether to add the rules of the user's and the project's `.claude/settings.json`.
    settings: bool,
}

impl Default for Config {
    fn default() -> Self {
        let (allow, ask, deny) = Default::default();
        Self { allow, ask, deny, ask_mode: false, settings: true }
    }
}

struct Permissions {
    ctx: Context,
    places: Places,
    rules: RwLock<Rules>,
    is_asking: AtomicBool,
    /// Held during a question, as its answer may settle those that wait.
    asking: tokio::sync::Mutex<()>,
}

/// Applies rules to tools and cells, and offers `/ask`, after which edits and commands need approval.
#[plugin(name = "permissions", inject = [Commands, Host, Sandbox, Tools], smoke = include_str!("../smoke/permissions.yml"))]
async fn permissions(ctx: Context, config: Config) -> Result<()> {
    let (ctx, places) = (ctx.ordered(ORDER), Places::of(&ctx).await?);
    let rules = Rules::load(&ctx, &places, &config).await?;
    let unreadable = rules.unreadable();
    if !unreadable.is_empty() {
        let hidden = ctx.service::<dyn Sandbox>().await?.hide(unreadable).await;
        hidden.map_err(|error| error.context("the `Read` denials cannot be enforced"))?;
    }
    let (rules, is_asking, asking) = (rules.into(), config.ask_mode.into(), Default::default());
    let this = Arc::new(Permissions { ctx: ctx.clone(), places, rules, is_asking, asking });
    let run = Callback::with(this.clone(), Permissions::command);
    let command = Command::new("ask", "Ask before each edit and command that no rule allows", run);
    ctx.service::<dyn Commands>().await?.register(&ctx, command.with_usage("[on | off]")).await?;
    ctx.on((this.clone(), config.ask_mode), Permissions::restore).await?;
    ctx.on(this.clone(), |this, Allowing { rules }| async move {
        this.rules.write().allow_for_turn(&rules, &this.places);
        Ok(())
    })
    .await?;
    ctx.on(this.clone(), |this, TurnEnded { agent, .. }| async move {
        this.rules.write().for_turn.retain(|_| agent.parent.is_some());
        Ok(())
    })
    .await?;
    ctx.on(this.clone(), |this, _: Watching| async move {
        Ok((this.is_asking() || this.rules.read().concern_cells()).then_some(true))
    })
    .await?;
    ctx.wrap(this.clone(), |this, attempt: Attempt, next: Next<Attempt>| async move {
        this.judge(&Action::of_attempt(attempt), true).await?;
        next.run().await
    })
    .await?;
    ctx.wrap(this, Permissions::guard).await.map(drop)
}

impl Permissions {
    fn is_asking(&self) -> bool {
        self.is_asking.load(Ordering::SeqCst)
    }

    async fn restore(
        (this, begins_on): (Arc<Self>, bool),
        Started { agent, .. }: Started,
    ) -> Result<()> {
        if agent.parent.is_none() {
            let was_on = agent.session.last::<AskMode>().await?.is_some_and(|mode| mode.active);
            this.is_asking.store(was_on || begins_on, Ordering::SeqCst);
            if begins_on && !was_on {
                agent.session.log(&AskMode::new(true)).await?;
            }
        }
        Ok(())
    }

    async fn command(self: Arc<Self>, asked: Invocation) -> Result<String> {
        let is_on = match asked.arguments.to_lowercase().as_str() {
            _ if asked.agent.parent.is_some() => {
                return Err(Code::Unauthorized.error("only the root agent has ask mode to change"));
            }
            "" => !self.is_asking(),
            "on" => true,
            "off" => false,
            _ => return Err(Code::InvalidArgs.error("write it as /ask on, or /ask off")),
        };
        asked.agent.session.log(&AskMode::new(is_on)).await?;
        self.is_asking.store(is_on, Ordering::SeqCst);
        self.rules.write().for_session.clear();
        Ok(format!("Ask mode is {}.", if is_on { "on" } else { "off" }))
    }

    async fn guard(self: Arc<Self>, call: Call, next: Next<Call>) -> Result<Output> {
        if self.is_asking() || self.rules.read().narrow() {
            let may_change = self.is_asking() && self.may_change(&call).await?;
            self.judge(&Action::of_call(&call, &self.places), may_change).await?;
        }
        next.run().await
    }

    /// A cell is judged by what it does, and a tool that declares nothing may do anything.
    async fn may_change(&self, call: &Call) -> Result<bool> {
        let specs = self.ctx.service::<dyn Tools>().await?.list(&call.agent.scope).await?;
        let changes = |it: &SideEffect| {
            matches!(it, SideEffect::Write | SideEffect::Run | SideEffect::Other(_))
        };
        Ok(match specs.iter().find(|spec| spec.name == call.name) {
            Some(spec) if spec.sandboxed && spec.shown.code.is_some() => false,
            Some(spec) => spec.effects.as_ref().is_none_or(|effects| effects.iter().any(changes)),
            None => matches!(call.name.as_str(), "bash" | "write" | "edit"),
        })
    }

    async fn judge(&self, action: &Action, may_change: bool) -> Result<()> {
        let mut deeds = Vec::new();
        for deed in Deed::all(action) {
            let needs_rule = may_change && self.is_asking() && self.matters(action, &deed).await?;
            deeds.push((deed, needs_rule));
        }
        let verdict = || self.rules.read().judge(&deeds);
        match verdict()? {
            Verdict::Allowed => return Ok(()),
            Verdict::Unruled(_) if self.ctx.serial(Asking(action.key())).await?.is_some() => {
                return Ok(());
            }
            _ => {}
        }
        let _waiting = dashr_sdk::user::waiting(&self.ctx, &action.agent).await;
        let _asking = action.cancel.run(self.asking.lock()).await?;
        match verdict()? {
            Verdict::Allowed => Ok(()),
            verdict => self.ask(action, verdict).await,
        }
    }

    /// Whether ask mode asks about a deed. It does not if the sandbox would refuse it anyway.
    async fn matters(&self, action: &Action, deed: &Deed) -> Result<bool> {
        let file = match &deed.subject {
            Subject::Command { only_reads, .. } => return Ok(!only_reads),
            // A line may change its folder before it redirects, so its file could be anywhere.
            Subject::File { .. } if action.tool == "Bash" => &self.places.workspace,
            Subject::File { real, .. } if action.is_cells && self.is_incidental(real).await? => {
                return Ok(false);
            }
            Subject::File { real, .. } => real,
            _ => return Ok(true),
        };
        let sandbox = self.ctx.service::<dyn Sandbox>().await?;
        let own = sandbox::of(&sandbox, &action.agent.scope).await?;
        let located = own.locate(file.clone(), Access::Write).await;
        Ok(!located.is_err_and(|error| error.code == Code::Denied))
    }

    async fn is_incidental(&self, file: &Utf8Path) -> Result<bool> {
        let scratch = self.ctx.service::<dyn Sandbox>().await?.scratch().await?;
        let cache = self.ctx.service::<dyn Host>().await?.paths().await?.cache;
        let users = self.places.user.as_ref().map(|home| home.join(".cache"));
        let mut folders =
            INCIDENTAL.map(Utf8PathBuf::from).into_iter().chain([scratch, cache]).chain(users);
        Ok(!file.starts_with(&self.places.workspace) && folders.any(|it| file.starts_with(it)))
    }
}
