//! Graphs of child agents, and loops of fresh ones.
//!
//! Both start their children by calling the `subagent` tool, so its limits and any policy apply.

mod graph;
mod ralph;

use dashr_sdk::kernels::Kernels;
use dashr_sdk::prelude::*;
use dashr_sdk::subagents::Subagents;
use dashr_sdk::tools::{Call, SideEffect, Spec, Tool, Tools};

/// Right after the other agent functions.
const ORDER: i32 = 31;

/// Offers `workflow` and `ralph`, wherever there are subagents.
#[plugin(name = "workflow", inject = [Tools], smoke = include_str!("../smoke.yml"))]
async fn workflow(ctx: Context) -> Result<()> {
    ctx.ordered(ORDER).whenever(ctx.service().await?, offer).await?;
    Ok(())
}

async fn offer(tools: Handle<dyn Tools>, ctx: Context, _: Handle<dyn Subagents>) -> Result<()> {
    let flat = [graph::tool(tools.clone()), ralph::tool(tools.clone())];
    let flat = flat.map(|tool| tool.doing(&[SideEffect::Model]));
    let specs = flat.each_ref().map(|tool| tool.spec.clone());
    for mut tool in flat {
        tool.spec.shown.hidden = true;
        tools.register(&ctx, tool).await?;
    }
    ctx.whenever((tools, specs), bridge).await?;
    Ok(())
}

/// In a cell each has `rlm_` before its name, which stands it beside `rlm`.
async fn bridge(
    (tools, specs): (Handle<dyn Tools>, [Spec; 2]),
    ctx: Context,
    _: Handle<dyn Kernels>,
) -> Result<()> {
    for mut spec in specs {
        let flat = spec.name.clone();
        spec.name.insert_str(0, "rlm_");
        tools.register(&ctx, Tool::alias(spec, tools.clone(), &flat)).await?;
        tools.mask(&ctx, vec![flat]).await?;
    }
    Ok(())
}

/// Runs a child to its end, and returns its checked value or else its text.
async fn ask_child(
    tools: &dyn Tools,
    call: &Call,
    label: &str,
    prompt: String,
    schema: Option<&Value>,
) -> Result<Value> {
    let arguments = json!({ "prompt": prompt, "label": label, "schema": schema, "run_in_background": false, "is_step": true });
    let mut done = tools.call(call.nested("subagent", arguments)).await?.value;
    Ok(done[if schema.is_some() { "value" } else { "output" }].take())
}

/// An answer as it stands in a prompt.
fn text_of(answer: &Value) -> String {
    answer.as_str().map_or_else(|| answer.to_string(), str::to_owned)
}
