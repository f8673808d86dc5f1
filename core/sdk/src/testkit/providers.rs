//! The least that `tools`, `prompt` and `commands` can be. Arguments are not checked against a
//! tool's schema, nothing is masked, and every fact counts as news.

use std::sync::Arc;

use crate::agents::Agent;
use crate::commands::{Command, Commands};
use crate::llm::WireTool;
use crate::message::{Message, source};
use crate::prompt::{Fact, Prompt, Section};
use crate::tools::{Call, Output, Spec, Tool, Tools, WireRestriction};
use crate::{Code, Context, Effect, Result, Scope, Service, Table, async_trait};

struct Tables {
    ctx: Context,
    tools: Table<Tool>,
    sections: Table<Section>,
    facts: Table<Fact>,
    commands: Table<Command>,
}

pub(super) async fn provide(ctx: &Context) -> Result<Vec<(&'static str, Effect)>> {
    let tables = Arc::new(Tables {
        ctx: ctx.clone(),
        tools: Table::new("tool"),
        sections: Table::new("section"),
        facts: Table::new("fact"),
        commands: Table::new("command"),
    });
    Ok(vec![
        (<dyn Tools>::NAME, ctx.provide::<dyn Tools>(tables.clone()).await?),
        (<dyn Prompt>::NAME, ctx.provide::<dyn Prompt>(tables.clone()).await?),
        (<dyn Commands>::NAME, ctx.provide::<dyn Commands>(tables).await?),
    ])
}

#[async_trait]
impl Tools for Tables {
    async fn register(&self, ctx: &Context, tool: Tool) -> Result<Effect> {
        self.tools.insert(ctx, &tool.spec.name.clone(), tool).await
    }

    async fn mask(&self, ctx: &Context, _: Vec<String>) -> Result<Effect> {
        ctx.defer("mask", async { Ok(()) }).await
    }

    async fn restrict_wire(&self, ctx: &Context, _: WireRestriction) -> Result<Effect> {
        ctx.defer("restriction", async { Ok(()) }).await
    }

    async fn list(&self, scope: &Scope) -> Result<Vec<Arc<Spec>>> {
        Ok(self.tools.visible(scope).into_iter().map(|tool| Arc::new(tool.spec)).collect())
    }

    async fn wire(&self, scope: &Scope) -> Result<Vec<WireTool>> {
        let specs = self.tools.visible(scope).into_iter().map(|tool| tool.spec);
        Ok(specs.map(|it| WireTool::new(it.name, it.description, it.parameters)).collect())
    }

    async fn call(&self, call: Call) -> Result<Output> {
        let tool = self.tools.get(&call.agent.scope, &call.name);
        let tool =
            tool.ok_or_else(|| Code::NotFound.error(format!("there is no tool `{}`", call.name)))?;
        self.ctx.within(&call.agent.scope).waterfall(call, tool.run).await
    }
}

#[async_trait]
impl Prompt for Tables {
    async fn section(&self, ctx: &Context, section: Section) -> Result<Effect> {
        self.sections.insert(ctx, &section.name.clone(), section).await
    }

    async fn fact(&self, ctx: &Context, fact: Fact) -> Result<Effect> {
        self.facts.insert(ctx, &fact.name.clone(), fact).await
    }

    async fn system(&self, scope: &Scope) -> Result<String> {
        let mut texts = Vec::new();
        for section in self.sections.visible(scope) {
            texts.push(section.text.call(scope.clone()).await?);
        }
        Ok(texts.join("\n\n"))
    }

    async fn news(&self, agent: &Agent) -> Result<Vec<Message>> {
        let mut news = Vec::new();
        for fact in self.facts.visible(&agent.scope) {
            let source = format!("{}{}", source::FACT_PREFIX, fact.name);
            news.extend(fact.text.call(agent.clone()).await?.map(|it| Message::user(source, it)));
        }
        Ok(news)
    }
}

#[async_trait]
impl Commands for Tables {
    async fn register(&self, ctx: &Context, command: Command) -> Result<Effect> {
        self.commands.insert(ctx, &command.name.clone(), command).await
    }

    async fn list(&self, scope: &Scope) -> Result<Vec<Command>> {
        Ok(self.commands.visible(scope))
    }
}
