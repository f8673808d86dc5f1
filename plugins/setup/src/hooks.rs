//! The `hooks` row: the person's own commands, run at points of a session.

mod calls;
mod life;
mod process;
mod reply;

use std::collections::HashSet;
use std::time::Duration;

use dashr_conventions::hooks::Hook;
use dashr_conventions::tools::names;
use dashr_conventions::trust::{self, Item};
use dashr_conventions::{Places, Settings, Variables};
use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::host::Host;
use dashr_sdk::message::Message;
use dashr_sdk::planning::{AskMode, Planning};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::subagents::ChildSpec;
use dashr_sdk::text::{headline, inert};
use dashr_sdk::tools::Tools;
use dashr_sdk::user::Notice;
use futures::FutureExt;
use parking_lot::Mutex;
use regex::Regex;

use self::reply::Reply;
use crate::action::Action;
use crate::rule::{Anchor, Deed, Rule};
use crate::warn;

/// The source of what hooks tell the model.
const SOURCE: &str = "hook";

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// Whether to add the hooks of the user's and the project's `.claude/settings.json`. By default
    /// the row whose id is `hooks` does.
    settings: Option<bool>,
    /// Variables to set for its hooks.
    #[serde(default)]
    env: Variables,
    /// The hooks of each event, such as `PreToolUse`.
    #[serde(flatten)]
    events: serde_json::Map<String, Value>,
}

struct Hooks {
    ctx: Context,
    places: Places,
    env: Variables,
    all: Vec<Ready>,
    warnings: Mutex<HashSet<String>>,
}

struct Ready {
    hook: Hook,
    /// What `$CLAUDE_PROJECT_DIR` is.
    project: Utf8PathBuf,
    /// What must stay trusted.
    item: Option<Item>,
    /// Its matcher, unless that is a list of names.
    pattern: Option<Regex>,
    condition: Option<Rule>,
}

/// One occurrence of an event.
struct Occasion<'a> {
    event: &'static str,
    agent: &'a Agent,
    /// What matchers look at, if the event has any.
    subject: Option<&'a str>,
    action: Option<&'a Action>,
    /// What the input has beyond the fields of every event.
    fields: Value,
    cancel: &'a Cancel,
}

/// Runs commands before and after calls, and at other points, in Claude Code's format.
#[plugin(name = "hooks", inject = [Agents, Host, Prompt, Sandbox, Tools], smoke = include_str!("../smoke/hooks.yml"))]
async fn hooks(ctx: Context, config: Config) -> Result<()> {
    let (places, mut unused) = (Places::of(&ctx).await?, Vec::new());
    let events = Value::Object(config.events);
    let own = Hook::all(events.get("hooks").unwrap_or(&events), &mut unused);
    if !unused.is_empty() {
        warn(&ctx, format!("DASHR does not use this of `{}`: {}", ctx.row(), unused.join(", ")))
            .await;
    }
    let mut found: Vec<_> = own.into_iter().map(|hook| (hook, None, None)).collect();
    if config.settings.unwrap_or(ctx.row() == "hooks") {
        let files: Vec<_> = Settings::all(&places).into_iter().flatten().collect();
        let of_files = Settings::hooks_of(&files);
        found.extend(
            of_files.map(|(file, it)| (it.clone(), file.project.clone(), file.running(it))),
        );
    }
    if found.is_empty() {
        return Ok(());
    }
    let (trust, mut all) = (trust::now(&ctx).await?, Vec::new());
    found.retain(|(.., item)| item.as_ref().is_none_or(|item| item.is_in(&trust, &places)));
    for (hook, project, item) in found {
        let (project, line) = (project.unwrap_or_else(|| places.top().into()), hook.line());
        match Ready::new(hook, Anchor { places: &places, root: project }, item) {
            Ok(ready) => all.push(ready),
            Err(error) => warn(&ctx, format!("the hook `{line}` is left out: {error}")).await,
        }
    }
    let hooks = Arc::new(Hooks { ctx, places, env: config.env, all, warnings: Mutex::default() });
    calls::listen(&hooks).await?;
    life::listen(&hooks).await
}

impl Ready {
    fn new(hook: Hook, anchor: Anchor, item: Option<Item>) -> Result<Self> {
        let is_list = hook.matcher.chars().all(|it| it.is_alphanumeric() || "_-|, ".contains(it));
        let pattern = (!is_list && hook.matcher != "*").then(|| Regex::new(&hook.matcher));
        let pattern = pattern.transpose().map_err(|_| {
            Code::Config.error(format!("its matcher `{}` is no regular expression", hook.matcher))
        })?;
        let condition = hook.condition.as_ref().map(|rule| Rule::parse(rule, &anchor, true));
        Ok(Self { condition: condition.transpose()?, hook, project: anchor.root, item, pattern })
    }

    fn is_for(&self, Occasion { event, subject, action, .. }: &Occasion) -> bool {
        let matcher = &self.hook.matcher;
        let is_matched = |subject: &str| match &self.pattern {
            Some(pattern) => pattern.is_match(subject),
            None => {
                matcher.is_empty() || matcher.split(['|', ',']).any(|it| names(it.trim(), subject))
            }
        };
        let is_covered = |rule: &Rule| {
            action.is_some_and(|it| Deed::all(it).iter().any(|deed| rule.covers(deed)))
        };
        self.hook.event == *event
            && subject.is_none_or(is_matched)
            && self.condition.as_ref().is_none_or(is_covered)
    }
}

impl Hooks {
    fn has(&self, event: &str) -> bool {
        self.all.iter().any(|ready| ready.hook.event == event)
    }

    /// Runs the hooks that match, side by side, and joins their replies. It fails only if it is
    /// cancelled, or if one stops the agent.
    async fn fire(self: &Arc<Self>, occasion: Occasion<'_>) -> Result<Reply> {
        let (mut lines, mut waited) = (HashSet::new(), Vec::new());
        let matching = self.all.iter().enumerate().filter(|(_, it)| it.is_for(&occasion));
        let matching: Vec<_> = matching.filter(|(_, it)| lines.insert(it.hook.line())).collect();
        if matching.is_empty() {
            return Ok(Reply::default());
        }
        let input = Arc::new(self.input(&occasion).await?.to_string() + "\n");
        for (index, ready) in matching {
            let running = self.clone().run(index, input.clone());
            if ready.hook.is_async {
                // The context is closing when the session ends.
                drop(self.ctx.spawn("hook", running.map(|_| Ok(()))).await);
            } else {
                waited.push(running);
            }
        }
        let replies = occasion.cancel.run(futures::future::join_all(waited)).await?;
        let reply = replies.into_iter().fold(Reply::default(), Reply::join);
        for text in &reply.for_person {
            self.ctx.emit(Notice::new(inert(text))).await;
        }
        let Some(reason) = &reply.stop else { return Ok(reply) };
        let text = format!("a {} hook has stopped the agent: {reason}", occasion.event);
        warn(&self.ctx, &text).await;
        if occasion.action.is_some() {
            // An interrupt waits for the call that we are in.
            let (agents, id) = (self.ctx.service::<dyn Agents>().await?, occasion.agent.id.clone());
            self.ctx.spawn("interrupt", async move { agents.interrupt(&id, true).await }).await?;
            drop(tokio::time::timeout(Duration::from_secs(1), occasion.cancel.cancelled()).await);
        }
        Err(Code::Denied.error(text))
    }

    /// A hook that fails is reported, and has nothing to say.
    async fn run(self: Arc<Self>, index: usize, input: Arc<String>) -> Reply {
        let ready @ Ready { hook, item, .. } = &self.all[index];
        let running = async {
            trust::check(&self.ctx, &self.places, &hook.line(), item.as_ref()).await?;
            Reply::read(hook.event, process::run(&self, ready, &input).await?)
        };
        let error = match running.await {
            Ok(reply) => return reply,
            Err(error) => error,
        };
        let text =
            format!("the {} hook `{}` failed: {error}", hook.event, headline(&hook.line(), 80));
        if self.warnings.lock().insert(text.clone()) {
            warn(&self.ctx, text).await;
        }
        Reply::default()
    }

    async fn input(
        &self,
        Occasion { event, agent, action, fields, .. }: &Occasion<'_>,
    ) -> Result<Value> {
        let is_planning = match self.ctx.optional::<dyn Planning>().await? {
            Some(planning) => planning.is_plan_mode().await?,
            None => false,
        };
        let mut root = (*agent).clone();
        while let Some(parent) = &root.parent {
            root = self.ctx.service::<dyn Agents>().await?.state(parent).await?.agent;
        }
        let is_asking = root.session.last::<AskMode>().await?.is_some_and(|mode| mode.active);
        let mode = if is_planning {
            "plan"
        } else if is_asking {
            "default"
        } else {
            "acceptEdits"
        };
        let mut input = json!({
            "session_id": root.id,
            "transcript_path": root.folder.join("session.jsonl"),
            "cwd": self.places.workspace,
            "permission_mode": mode,
            "hook_event_name": event,
        });
        if agent.parent.is_some() {
            input["agent_id"] = json!(agent.id);
            input["agent_type"] = kind_of(agent).await?.into();
        }
        if let Some(action) = action {
            input["tool_name"] = json!(action.tool);
            input["tool_input"] = action.input.clone();
        }
        for (name, value) in fields.as_object().into_iter().flatten() {
            input[name] = value.clone();
        }
        Ok(input)
    }

    /// The model reads it at its next step.
    async fn tell(&self, agent: &Agent, texts: Vec<String>) -> Result<()> {
        if !texts.is_empty() {
            let message =
                Message::user(SOURCE, format!("From the user's hook:\n{}", texts.join("\n")));
            self.ctx
                .service::<dyn Agents>()
                .await?
                .send(&agent.id, message, Delivery::Inject)
                .await?;
        }
        Ok(())
    }
}

/// The name of a child's spec.
async fn kind_of(agent: &Agent) -> Result<String> {
    Ok(agent.session.last::<ChildSpec>().await?.map_or("general-purpose".into(), |spec| spec.name))
}
