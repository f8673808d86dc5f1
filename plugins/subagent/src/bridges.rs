//! The functions that a cell has in place of the flat tools.

use dashr_sdk::kernels::Kernels;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, SideEffect, Spec, Tool, Tools};

use crate::listing::{self, ListArgs, Listed};
use crate::messages::{self, Sent};
use crate::spawn::{self, Spawned};

pub const MASKED: [&str; 5] =
    ["subagent", "subagent_fork", "interrupt_agent", "send_message", "list_agents"];

const RLM: &str = "Starts or stops a child agent. `spawn` gets only `prompt` and copies of the `variables` named; \
    `fork` gets your conversation and all variables; `interrupt` needs `subagent_id`. It returns at once, and the \
    answer comes as a message, unless run_in_background=False.\n\n\
    A child has your tools, so it can start children too. What a fork changes, you do not see. With `schema`, a \
    JSON Schema, the child's answer must be JSON that fits, and is returned as `value`. `spec` names a kind of \
    child. With isolate=True it works on its own copy of the workspace, its result has `changes`, and \
    agent_merge takes them. To wait for several children, gather calls with run_in_background=False.";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Spawn,
    Fork,
    Interrupt,
}

/// Only `mode` is read here. The others go on to the flat tool, which knows which it takes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code)]
struct RlmArgs {
    mode: Mode,
    prompt: Option<String>,
    label: Option<String>,
    run_in_background: Option<bool>,
    variables: Option<Vec<String>>,
    schema: Option<serde_json::Map<String, Value>>,
    spec: Option<String>,
    subagent_id: Option<String>,
    isolate: Option<bool>,
}

pub async fn install(tools: Handle<dyn Tools>, ctx: Context, _: Handle<dyn Kernels>) -> Result<()> {
    tools.mask(&ctx, MASKED.map(String::from).into()).await?;
    let spec = Spec::typed::<RlmArgs, Spawned>("rlm", RLM).with_shown(spawn::shown());
    let rlm = Tool::new(spec.doing(&[SideEffect::Model]), Callback::with(tools.clone(), rlm));
    tools.register(&ctx.ordered(ctx.order() - 1), rlm).await?;
    let aliases = [
        (
            Spec::typed::<messages::Args, Sent>("agent_message", messages::DESCRIPTION),
            "send_message",
        ),
        (
            Spec::typed::<ListArgs, Vec<Listed>>("agent_list", listing::LIST_DESCRIPTION),
            "list_agents",
        ),
    ];
    for (spec, target) in aliases {
        tools
            .register(&ctx, Tool::alias(spec.doing(&[SideEffect::Model]), tools.clone(), target))
            .await?;
    }
    Ok(())
}

async fn rlm(tools: Handle<dyn Tools>, call: Call) -> Result<dashr_sdk::tools::Output> {
    let RlmArgs { mode, prompt, subagent_id, .. } = call.parse()?;
    let wrong = |usage| Err(Code::InvalidArgs.error(format!("call it as {usage}")));
    let mut arguments = call.arguments.clone();
    arguments.as_object_mut().map(|arguments| arguments.shift_remove("mode"));
    let target = match (mode, prompt, subagent_id) {
        (Mode::Spawn, Some(_), None) => "subagent",
        (Mode::Fork, Some(_), None) => "subagent_fork",
        // `rlm("interrupt", id)` puts the id where the prompt goes, and can mean nothing else.
        (Mode::Interrupt, None, Some(id)) | (Mode::Interrupt, Some(id), None) => {
            arguments = json!({ "subagent_id": id });
            "interrupt_agent"
        }
        (Mode::Interrupt, ..) => return wrong("rlm(\"interrupt\", subagent_id=...)"),
        _ => {
            return wrong(
                "rlm(\"spawn\" or \"fork\", prompt, ...), with no subagent_id; agent_message reaches a child that exists",
            );
        }
    };
    tools.call(call.nested(target, arguments)).await
}
