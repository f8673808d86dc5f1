//! Which tools a scope sees, and the stages of a call.

use std::sync::atomic::{AtomicU64, Ordering};

use dashr_sdk::llm::WireTool;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output, Spec, Tool, Tools, ToolsChanged, WireRestriction};
use dashr_sdk::{Table, text};

use crate::arguments::Checker;
use crate::nested;

/// The longest function name that every provider accepts.
const MAX_NAME: usize = 64;

pub struct Pipeline {
    ctx: Context,
    tools: Table<Arc<Registered>>,
    masks: Table<Arc<Vec<String>>>,
    masks_made: AtomicU64,
    restrictions: Table<Arc<WireRestriction>>,
}

struct Registered {
    spec: Arc<Spec>,
    run: Callback<Call, Output>,
    checker: Checker,
}

impl Pipeline {
    pub fn new(ctx: Context) -> Self {
        Self {
            ctx,
            tools: Table::new("tool"),
            masks: Table::new("mask"),
            masks_made: AtomicU64::new(0),
            restrictions: Table::new("restriction"),
        }
    }

    /// Adds an entry, and announces both its coming and its going.
    async fn announce<T: Clone + Send + 'static>(
        &self,
        ctx: &Context,
        table: &Table<T>,
        name: &str,
        entry: T,
    ) -> Result<Effect> {
        let emitter = self.ctx.within(ctx.scope());
        ctx.effect(name, |ctx| async move {
            let departure = emitter.clone();
            ctx.defer("announcement", async move {
                departure.emit(ToolsChanged::new()).await;
                Ok(())
            })
            .await?;
            table.insert(&ctx, name, entry).await?;
            emitter.emit(ToolsChanged::new()).await;
            Ok(())
        })
        .await
    }

    fn is_masked(&self, scope: &Scope) -> impl Fn(&String) -> bool {
        let masks = self.masks.visible(scope);
        move |name| masks.iter().any(|mask| mask.contains(name))
    }

    async fn find(&self, call: &Call) -> Result<Arc<Registered>> {
        let scope = &call.agent.scope;
        if call.is_direct
            && let Some(restriction) = self.restrictions.get(scope, "wire")
            && !restriction.only.contains(&call.name)
        {
            return Err(Code::Denied.error(restriction.refuse.call(call.clone()).await?));
        }
        let is_hidden = call.is_direct && self.is_masked(scope)(&call.name);
        if let Some(tool) = self.tools.get(scope, &call.name).filter(|_| !is_hidden) {
            return Ok(tool);
        }
        let known = self.list(scope).await?;
        let remedy = text::nearest(&call.name, known.iter().map(|spec| spec.name.as_str()))
            .map_or("use only the tools that you were given".into(), |name| {
                format!("did you mean `{name}`?")
            });
        Err(Code::NotFound
            .error(format!("there is no tool `{}`; {remedy}", text::clip(&call.name, MAX_NAME))))
    }

    async fn run(&self, mut call: Call) -> Result<Output> {
        let tool = self.find(&call).await?;
        tool.checker.prepare(&tool.spec, &mut call.arguments)?;
        if call.cancel.is_cancelled() {
            return Err(Error::cancelled());
        }
        self.ctx.within(&call.agent.scope).waterfall(call, tool.run.clone()).await
    }
}

#[async_trait]
impl Tools for Pipeline {
    async fn register(&self, ctx: &Context, tool: Tool) -> Result<Effect> {
        let name = tool.spec.name.clone();
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
        if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(is_allowed) {
            return Err(Code::InvalidArgs.error(format!(
                "`{name}` cannot name a tool; use 1 to {MAX_NAME} letters, digits, `_` or `-`"
            )));
        }
        let tool =
            Registered { spec: Arc::new(tool.spec), run: tool.run, checker: Checker::default() };
        self.announce(ctx, &self.tools, &name, Arc::new(tool)).await
    }

    async fn mask(&self, ctx: &Context, names: Vec<String>) -> Result<Effect> {
        let number = self.masks_made.fetch_add(1, Ordering::Relaxed);
        self.announce(ctx, &self.masks, &format!("mask-{number}"), Arc::new(names)).await
    }

    async fn restrict_wire(&self, ctx: &Context, restriction: WireRestriction) -> Result<Effect> {
        self.restrictions.insert(ctx, "wire", Arc::new(restriction)).await
    }

    async fn list(&self, scope: &Scope) -> Result<Vec<Arc<Spec>>> {
        let is_masked = self.is_masked(scope);
        let specs = self.tools.visible(scope).into_iter().map(|tool| tool.spec.clone());
        Ok(specs.filter(|spec| !is_masked(&spec.name)).collect())
    }

    async fn wire(&self, scope: &Scope) -> Result<Vec<WireTool>> {
        let restriction = self.restrictions.get(scope, "wire");
        let mut specs = self.list(scope).await?;
        specs.retain(|spec| !spec.unlisted);
        specs.retain(|spec| restriction.as_ref().is_none_or(|it| it.only.contains(&spec.name)));
        Ok(specs
            .iter()
            .map(|spec| WireTool::new(&spec.name, &spec.description, spec.parameters.clone()))
            .collect())
    }

    async fn call(&self, call: Call) -> Result<Output> {
        // The loop logs a direct call, because results must be committed in the model's order.
        if call.is_direct {
            return self.run(call).await;
        }
        let tool = self.tools.get(&call.agent.scope, &call.name);
        let entry = nested::Unfinished::new(&call, tool.as_ref().map(|tool| &*tool.spec));
        let outcome = self.run(call).await;
        entry.finish(&outcome).await?;
        outcome
    }
}
