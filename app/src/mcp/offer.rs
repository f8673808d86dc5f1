//! What a client is offered: which functions, and the words that go with them.

use dashr_distro::Plan;
use dashr_sdk::kernels::function_name;
use dashr_sdk::llm::{Choice, Llm, Model, Provider, Reply, Request};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Prompt, Section};
use dashr_sdk::tools::Tools;
use rmcp::model::Tool;

use crate::diagnostics::usage;
use crate::flags::Flags;
use dashr_host::Launch;

const CELL_TOOL: &str = "ipython";

/// The client has a loop, a context and a person of its own, and these would act on ours.
const OF_OUR_LOOP: [&str; 10] = [
    "ask_user_question",
    "compact",
    "create_goal",
    "exit_plan_mode",
    "get_goal",
    "recall",
    "refine",
    "rlm_heartbeat",
    "todo_write",
    "update_goal",
];

/// These call a model, or reach the agents that do.
const NEED_A_MODEL: [&str; 8] = [
    "agent_list",
    "agent_message",
    "agent_observe",
    "llm_query",
    "report",
    "rlm",
    "rlm_ralph",
    "rlm_workflow",
];

const PREFACE: &str = "This server gives you a persistent IPython kernel in the workspace. The \
    guide below is written for an agent that has no other tool. Yours still work, and nothing here \
    can wake you: a message for you comes with the result of your next cell.";

pub struct Offer {
    pub instructions: String,
    pub tools: Vec<Tool>,
}

/// Stands in for the root's model when there is none, as an agent cannot start without one.
struct NoModel;

impl Offer {
    /// Hides the functions that cannot work, and describes the rest.
    pub async fn prepare(launch: &Launch, flags: &Flags, plan: &Plan) -> Result<Self> {
        let (ctx, tools) = (&launch.ctx, launch.service::<dyn Tools>().await?);
        tools.mask(ctx, OF_OUR_LOOP.map(String::from).into()).await?;
        let llm = launch.service::<dyn Llm>().await?;
        let named = plan.config("llm").and_then(|llm| llm["model"].as_str());
        // A model that is named and cannot be used is a mistake, which starting the agent reports.
        if named.is_none_or(|name| name.trim().is_empty()) && llm.model(None).await.is_err() {
            tools.mask(ctx, NEED_A_MODEL.map(String::from).into()).await?;
            llm.register(&ctx.ordered(i32::MAX), "mcp", Handle::new(Arc::new(NoModel))).await?;
        }

        let wire = tools.wire(ctx.scope()).await?;
        if wire.iter().all(|tool| tool.name != CELL_TOOL) {
            let preset = plan.name();
            return Err(usage(format!("the preset `{preset}` has no kernel; use --preset rlm")));
        }
        let mut functions = tools.list(ctx.scope()).await?;
        functions.retain(|spec| spec.name != CELL_TOOL);
        let functions: Vec<_> = functions.iter().map(|spec| function_name(spec)).collect();
        let offered = wire.into_iter().map(|mut tool| {
            if tool.name == CELL_TOOL {
                tool.description += &primer(&functions, flags);
            }
            let schema = tool.parameters.as_object().cloned().unwrap_or_default();
            Tool::new(tool.name, tool.description, schema)
        });

        // In a scope of its own, so that children keep their persona.
        let client = ctx.within(&ctx.scope().child("client")).ordered(i32::MIN);
        let prompt = launch.service::<dyn Prompt>().await?;
        prompt.section(&client, Section::fixed("persona", PREFACE)).await?;
        Ok(Self { instructions: prompt.system(client.scope()).await?, tools: offered.collect() })
    }
}

/// Enough to start with, as some clients never show their model a server's instructions.
fn primer(functions: &[String], flags: &Flags) -> String {
    let mut text = format!(
        " Variables last between cells, so keep data in them and print little. These async \
         functions are globals there, as in `(await read(\"a.py\"))[\"text\"]`, and `help(f)` \
         describes each: {}.",
        functions.join(", ")
    );
    for binding in &flags.context {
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
