//! What a guest may ask of DASHR.

use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::llm::{Llm, Preamble, Purpose, Request};
use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Tools};

use crate::link::{Serve, not_now};

/// A wrapper that calls a tool that it wraps would otherwise never end.
const MAX_DEPTH: usize = 8;

tokio::task_local! {
    /// How many guests' calls lie around this one.
    static DEPTH: usize;
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    /// For whom it asks, if that is not within a call.
    agent: String,
    name: String,
    arguments: Value,
    text: String,
    delivery: Option<Delivery>,
    system: String,
    messages: Vec<Said>,
    max_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Said {
    role: String,
    text: String,
}

/// Answers what is asked within a call, or else outside any.
pub fn server(ctx: &Context, within: Option<&Call>) -> Serve {
    let state = Arc::new((ctx.clone(), within.cloned()));
    Callback::with(state, |state, (method, params): (String, Value)| async move {
        answer(&state.0, state.1.as_ref(), &method, params).await
    })
}

pub async fn answer(
    ctx: &Context,
    within: Option<&Call>,
    method: &str,
    params: Value,
) -> Result<Value> {
    let params = serde_json::from_value::<Option<Params>>(params)?.unwrap_or_default();
    match (method, within) {
        ("call", Some(call)) => call_tool(ctx, call.nested(&params.name, params.arguments)).await,
        ("generate", Some(call)) => generate(ctx, &call.agent, params, call.cancel.clone()).await,
        ("generate", None) => {
            let agent = agents(ctx).await?.state(&params.agent).await?.agent;
            generate(ctx, &agent, params, Cancel::new()).await
        }
        ("send", _) => {
            let message = Message::user(ctx.row(), params.text);
            let delivery = params.delivery.unwrap_or(Delivery::Inject);
            Ok(agents(ctx).await?.send(&params.agent, message, delivery).await?.into())
        }
        ("proceed", _) => Err(Code::InvalidArgs.error("only a wrapper can proceed with a call")),
        _ => Err(not_now()),
    }
}

pub async fn agents(ctx: &Context) -> Result<Handle<dyn Agents>> {
    ctx.optional().await?.ok_or_else(|| Code::Unavailable.error("no agent is running"))
}

async fn call_tool(ctx: &Context, call: Call) -> Result<Value> {
    let depth = DEPTH.try_with(|it| it + 1).unwrap_or(1);
    if depth > MAX_DEPTH {
        return Err(Code::Limit.error(format!(
            "the calls of `{}` are nested over {MAX_DEPTH} deep; does it call a tool that it wraps?",
            ctx.row()
        )));
    }
    let tools = ctx.service::<dyn Tools>().await?;
    // A task of its own keeps the stack shallow, and ends when this is dropped.
    let mut task = tokio::task::JoinSet::new();
    task.spawn(DEPTH.scope(depth, async move { tools.call(call).await }));
    Ok(task.join_next().await.ok_or_else(Error::cancelled)???.value)
}

/// The agent's own model answers, on its bill and within its limits.
async fn generate(ctx: &Context, agent: &Agent, params: Params, cancel: Cancel) -> Result<Value> {
    let llm = ctx.optional::<dyn Llm>().await?;
    let llm = llm.ok_or_else(|| Code::Unavailable.error("this preset has no model"))?;
    let model = agents(ctx).await?.state(&agent.id).await?.model;
    let message = |Said { role, text }| match role.as_str() {
        "assistant" => Arc::new(Message::assistant(vec![Block::Text { text }])),
        _ => Arc::new(Message::user(ctx.row(), text)),
    };
    let messages = params.messages.into_iter().map(message).collect();
    let limit = params.max_tokens.filter(|it| *it < model.max_output_tokens);
    let preamble = Preamble::new().with_system(params.system);
    let request = Request::new(agent.clone(), Purpose::Query, model, preamble, messages);
    let reply = llm.generate(request.with_max_output_tokens(limit), cancel).await?;
    Ok(json!({ "text": reply.message.text(), "isCut": reply.is_cut }))
}
