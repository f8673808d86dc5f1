//! What a relayed client is offered: which functions, and the words that go with them.

use dashr_distro::Plan;
use dashr_sdk::kernels::function_name;
use dashr_sdk::llm::{Choice, Llm, Model, Provider, Reply, Request};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Prompt, Section};
use dashr_sdk::tools::{SideEffect, Tools};

use crate::protocol::Offer;
use crate::{Binding, Launch, usage};

const PREFACE: &str = "This server gives you a persistent IPython kernel in the workspace. The \
    guide below is written for an agent that has no other tool. Yours still work, and nothing here \
    can wake you: a message for you comes with the result of your next cell.";

/// Stands in for the root's model when there is none, as an agent cannot start without one.
struct NoModel;

/// Hides the functions that cannot work, and describes the rest.
pub async fn prepare(launch: &Launch, plan: &Plan, bindings: &[Binding]) -> Result<Offer> {
    let (ctx, tools) = (&launch.ctx, launch.service::<dyn Tools>().await?);
    // The client has a loop, a context and a person of its own.
    mask(ctx, &*tools, SideEffect::Loop).await?;
    let llm = launch.service::<dyn Llm>().await?;
    let named = plan.config("llm").and_then(|llm| llm["model"].as_str());
    // A model that is named and cannot be used is a mistake, which starting the agent reports.
    if named.is_none_or(|name| name.trim().is_empty()) && llm.model(None).await.is_err() {
        mask(ctx, &*tools, SideEffect::Model).await?;
        llm.register(&ctx.ordered(i32::MAX), "mcp", Handle::new(Arc::new(NoModel))).await?;
    }

    let specs = tools.list(ctx.scope()).await?;
    let (cells, functions): (Vec<_>, Vec<_>) = specs.iter().partition(|it| it.shown.code.is_some());
    let mut wire = tools.wire(ctx.scope()).await?;
    let Some(cell) = wire.iter_mut().find(|tool| cells.iter().any(|it| it.name == tool.name))
    else {
        return Err(usage(format!("the preset `{}` has no kernel; use --preset rlm", plan.name())));
    };
    let functions: Vec<_> = functions.iter().map(|spec| function_name(spec)).collect();
    cell.description += &primer(&functions, bindings);

    // In a scope of its own, so that children keep their persona.
    let client = ctx.within(&ctx.scope().child("client")).ordered(i32::MIN);
    let prompt = launch.service::<dyn Prompt>().await?;
    prompt.section(&client, Section::fixed("persona", PREFACE)).await?;
    Ok(Offer { instructions: prompt.system(client.scope()).await?, tools: wire })
}

async fn mask(ctx: &Context, tools: &dyn Tools, effect: SideEffect) -> Result<Effect> {
    let mut specs = tools.list(ctx.scope()).await?;
    specs.retain(|spec| spec.effects.as_ref().is_some_and(|effects| effects.contains(&effect)));
    tools.mask(ctx, specs.iter().map(|spec| spec.name.clone()).collect()).await
}

/// Enough to start with, as some clients never show their model a server's instructions.
fn primer(functions: &[String], bindings: &[Binding]) -> String {
    let mut text = format!(
        " Variables last between cells, so keep data in them and print little. These async \
         functions are globals there, as in `(await read(\"a.py\"))[\"text\"]`, and `help(f)` \
         describes each: {}.",
        functions.join(", ")
    );
    for binding in bindings {
        text += &format!(" The variable `{}` holds the text of {}.", binding.name, binding.path);
    }
    text
}

#[async_trait]
impl Provider for NoModel {
    async fn default_model(&self) -> Result<Option<String>> {
        Ok(Some("client".into()))
    }

    async fn describe(&self, choice: Choice) -> Result<Model> {
        Ok(Model::new("mcp", choice.name, u32::MAX.into(), u32::MAX.into()))
    }

    async fn generate(&self, _: Request) -> Result<Reply> {
        Err(Code::Unavailable.error("this needs a model; start `dashr mcp` with --model"))
    }
}
