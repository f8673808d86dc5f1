//! Agent files: kinds of children, each with its own instructions, tools and model.

use std::collections::HashSet;

use dashr_conventions::commands::{PARENTS, markdown_files};
use dashr_conventions::front_matter::{Fault, field, list, split};
use dashr_conventions::{Places, tools};
use dashr_sdk::agents::events::TurnStarted;
use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::host::Host;
use dashr_sdk::llm::{Listing, Llm};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::subagents::{ChildSpec, FindSpec};
use dashr_sdk::text::{headline, inert};
use dashr_sdk::tools::{SideEffect, Spec, Tools};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::files::Source;

const ORDER: i32 = 62;
const MENU_BYTES: usize = 3_200;
/// Keys that would start a program or widen the rules.
const UNUSED: [&str; 3] = ["hooks", "mcpServers", "permissionMode"];
/// What any child needs in order to look after its own context, and to answer.
const ALWAYS_KEPT: [&str; 5] = ["agent_message", "compact", "recall", "report", "send_message"];

struct AgentFiles {
    ctx: Context,
    source: Source,
    /// As of the root agent's latest turn.
    files: tokio::sync::Mutex<Option<Arc<Vec<AgentFile>>>>,
    warnings: Mutex<HashSet<String>>,
}

struct AgentFile {
    name: String,
    description: String,
    body: String,
    /// With none it has them all.
    tools: Option<Vec<String>>,
    disallowed: Vec<String>,
    model: Option<String>,
}

/// Offers the project's and the user's agent files as the `spec` of a child.
#[plugin(name = "agent-files", inject = [Host, Prompt])]
async fn agent_files(ctx: Context) -> Result<()> {
    offer(&ctx, Source::of(Places::of(&ctx).await?.folders(&PARENTS, "agents"))).await
}

/// Offers the agent files of a source until `ctx` is disposed.
pub async fn offer(ctx: &Context, source: Source) -> Result<()> {
    let (ctx, name) = (ctx.ordered(ORDER), format!("{}agent-files", source.prefix));
    let (files, warnings) = Default::default();
    let this = Arc::new(AgentFiles { ctx: ctx.clone(), source, files, warnings });
    let menu = Callback::with(this.clone(), |this, _| async move { Ok(menu(&this.files().await)) });
    ctx.service::<dyn Prompt>().await?.fact(&ctx, Fact::new(name, menu)).await?;
    ctx.on(this.clone(), |this, TurnStarted { agent, .. }| async move {
        this.files.lock().await.take_if(|_| agent.parent.is_none());
        Ok(())
    })
    .await?;
    ctx.on(this, AgentFiles::find).await.map(drop)
}

impl AgentFiles {
    async fn files(&self) -> Arc<Vec<AgentFile>> {
        let mut known = self.files.lock().await;
        if let Some(files) = &*known {
            return files.clone();
        }
        let mut files: Vec<AgentFile> = Vec::new();
        let paths: Vec<_> =
            self.source.roots.iter().flat_map(|root| markdown_files(root)).collect();
        for path in paths {
            match self.read(&path).await {
                Ok(file) => {
                    files.extend(file.filter(|it| files.iter().all(|old| old.name != it.name)))
                }
                Err(error) => self.warn(format!("the agent {path} is skipped: {error}")).await,
            }
        }
        known.insert(Arc::new(files)).clone()
    }

    async fn read(&self, path: &Utf8Path) -> Result<Option<AgentFile>> {
        let text = self.source.read(&self.ctx, path).await?;
        let (yaml, body) = match split(&text) {
            // Such as a README.
            Err(Fault::NoFrontMatter) => return Ok(None),
            split => split.map_err(|fault| Code::Failed.error(fault.to_string()))?,
        };
        for key in UNUSED.into_iter().filter(|key| list(&yaml, key).is_some()) {
            self.warn(format!("DASHR does not use `{key}` in {path}")).await;
        }
        let name =
            field(&yaml, "name").unwrap_or_else(|| path.file_stem().unwrap_or_default().into());
        Ok(Some(AgentFile {
            name: headline(&(self.source.prefix.clone() + &name), 100),
            description: field(&yaml, "description").unwrap_or_default(),
            body: body.into(),
            tools: list(&yaml, "tools"),
            disallowed: list(&yaml, "disallowedTools").unwrap_or_default(),
            model: field(&yaml, "model"),
        }))
    }

    async fn warn(&self, text: String) {
        if self.warnings.lock().insert(text.clone()) {
            self.ctx.emit(Notice::warning(inert(&text))).await;
        }
    }

    async fn find(
        self: Arc<Self>,
        FindSpec { parent, name, .. }: FindSpec,
    ) -> Result<Option<ChildSpec>> {
        let files = self.files().await;
        let Some(file) = files.iter().find(|it| it.name.eq_ignore_ascii_case(name.trim())) else {
            return Ok(None);
        };
        let mut withheld = Vec::new();
        if let Some(tools) = self.ctx.optional::<dyn Tools>().await? {
            let specs = tools.list(&parent.scope).await?.into_iter();
            withheld.extend(specs.filter(|spec| !file.has(spec)).map(|spec| spec.name.clone()));
        }
        let model = match file.model.as_deref() {
            Some(model) if model.contains('/') => Some(model.to_owned()),
            Some(alias) => newest(&self.ctx, &parent, &alias.to_lowercase()).await,
            None => None,
        };
        let spec = ChildSpec::new(&file.name).with_instructions(&file.body);
        Ok(Some(spec.with_withheld(withheld).with_model(model)))
    }
}

impl AgentFile {
    fn has(&self, tool: &Spec) -> bool {
        let starts_children = tool.effects.iter().flatten().any(|it| *it == SideEffect::Model);
        let family = match tool.name.as_str() {
            "job_kill" | "job_list" | "job_output" => "Bash",
            "skill_search" => "Skill",
            _ if starts_children => "Agent",
            name => name,
        };
        let is_meant = |written: &String| {
            let written = written.split('(').next().unwrap_or_default();
            tools::names(written, family) || tools::names(written, &tool.name)
        };
        // With a kernel, cells are the only way to any other tool.
        tool.shown.code.is_some() && tool.sandboxed
            || ALWAYS_KEPT.contains(&tool.name.as_str())
            || self.tools.as_ref().is_none_or(|tools| tools.iter().any(is_meant))
                && !self.disallowed.iter().any(is_meant)
    }
}

/// The newest model that an alias such as `haiku` can mean. Only the parent's provider is looked
/// at, as the person has chosen to send their code there.
async fn newest(ctx: &Context, parent: &Agent, alias: &str) -> Option<String> {
    let own = ctx.optional::<dyn Agents>().await.ok()??.state(&parent.id).await.ok()?.model;
    if own.name.contains(alias) {
        return None;
    }
    let listing = Listing::new().with_provider(own.provider).with_is_offline(true);
    let models = ctx.optional::<dyn Llm>().await.ok()??.models(listing).await.ok()?;
    let version = |name: &str| -> Vec<u8> {
        // A date is too large to count.
        name.split(|it: char| !it.is_ascii_digit()).flat_map(str::parse).collect()
    };
    let meant = models.into_iter().filter(|model| model.name.contains(alias));
    Some(meant.max_by_key(|it| (version(&it.name), std::cmp::Reverse(it.name.len())))?.id())
}

fn menu(files: &[AgentFile]) -> Option<String> {
    let length = (MENU_BYTES / files.len().max(1)).clamp(1, 300);
    let line = |file: &AgentFile| match length.saturating_sub(file.name.len()) {
        ..20 => format!("\n- {}", file.name),
        length => format!("\n- {}: {}", file.name, headline(&file.description, length)),
    };
    let lines: String = files.iter().map(line).collect();
    (!files.is_empty()).then(|| format!("Kinds of child agents. Pass one's name as `spec`:{lines}"))
}
