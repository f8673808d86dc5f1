//! `llm_query`: one plain model call with no tools, or many at once.
//!
//! ```text
//! batch: the prompts of one call -> list:     the caller's whole list, which may come in parts
//!                                -> kept:     answers that were paid for and not used
//!                                -> cache:    answers for the whole project
//!                                -> progress: what the person sees
//! ```

mod batch;
mod cache;
mod kept;
mod list;
mod progress;

use std::collections::HashMap;

use dashr_sdk::agents::events::{Answered, Started};
use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::host::Host;
use dashr_sdk::llm::Llm;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Part, SideEffect, Tool, Tools};
use dashr_sdk::{text, user};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::batch::{Batch, Form};
use self::cache::Cache;
use self::kept::Kept;

const DESCRIPTION: &str = "Asks a model with no tools and none of your context, and returns its \
    text. A list of prompts runs concurrently and gives a list.\n\n\
    With `schema`, a JSON Schema, each answer must be JSON that fits, and its value is returned. \
    Every prompt of a list is tried. If the call or its cell fails, the answers are kept, so asking \
    again sends only the rest.";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The model to ask, as `provider/model`. The default is the calling agent's.
    model: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    prompt: Prompts,
    system: Option<String>,
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    schema: Option<Value>,
    /// Gives a failed prompt's error in its place, instead of raising it.
    #[serde(default)]
    return_exceptions: bool,
    /// Reuses and keeps answers for this project, instead of sampling anew.
    #[serde(default)]
    cache: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Prompts {
    One(String),
    Many(Vec<String>),
}

/// A hash of all that decides an answer: the model, the system prompt, the schema and the prompt.
type Question = [u8; 16];

struct Queries {
    ctx: Context,
    config: Config,
    llm: Handle<dyn Llm>,
    agents: Handle<dyn Agents>,
    cache: Cache,
    /// By agent id. Each is read from its log at the agent's first query.
    kept: Mutex<HashMap<String, Arc<OnceCell<Kept>>>>,
}

/// Offers `llm_query`, so that a program can ask about more text than fits in one window.
#[plugin(name = "llm-query", inject = [Llm, Agents, Host, Tools], smoke = include_str!("../smoke/llm-query.yml"))]
async fn llm_query(ctx: Context, config: Config) -> Result<()> {
    let queries = Arc::new(Queries {
        ctx: ctx.clone(),
        config,
        llm: ctx.service().await?,
        agents: ctx.service().await?,
        cache: Cache::new(&ctx.service::<dyn Host>().await?.paths().await?),
        kept: Mutex::default(),
    });
    ctx.on(queries.clone(), Queries::started).await?;
    ctx.on(queries.clone(), Queries::answered).await?;
    let tool = Tool::typed("llm_query", DESCRIPTION, queries, Queries::run);
    let mut tool = tool.concurrent().doing(&[SideEffect::Model]);
    tool.spec.batched_by = Some("prompt".into());
    ctx.service::<dyn Tools>().await?.register(&ctx.ordered(crate::ORDER + 2), tool).await?;
    Ok(())
}

impl Queries {
    async fn started(self: Arc<Self>, Started { agent, ctx, .. }: Started) -> Result<()> {
        let this = Arc::downgrade(&self);
        let forget = async move {
            this.upgrade().map(|this| this.kept.lock().remove(&agent.id));
            Ok(())
        };
        ctx.defer("kept answers", forget).await.map(drop)
    }

    async fn answered(self: Arc<Self>, Answered { agent, result, .. }: Answered) -> Result<()> {
        let kept = self.kept.lock().get(&agent.id).cloned();
        match kept.as_deref().and_then(OnceCell::get) {
            Some(kept) => kept.end_cell(!result.is_error).await,
            None => Ok(()),
        }
    }

    async fn run(self: Arc<Self>, args: Args, call: Call) -> Result<Value> {
        let state = self.agents.state(&call.agent.id).await?;
        let model = match &self.config.model {
            Some(name) => self.llm.model(Some(name.clone())).await?,
            None => state.model,
        };
        let form = Form::new(model, args.system, args.schema)?;
        let (prompts, is_list) = match args.prompt {
            Prompts::One(prompt) => (vec![prompt], false),
            Prompts::Many(prompts) => (prompts, true),
        };
        let starts: Vec<_> = prompts.iter().map(|prompt| text::headline(prompt, 40)).collect();
        let prompts: Vec<_> = prompts.into_iter().map(|text| form.prompt(text)).collect();

        let _waiting = user::waiting(&self.ctx, &call.agent).await;
        let kept = self.kept_of(&call.agent);
        let kept = kept.get_or_try_init(|| Kept::load(&self.ctx, &call.agent)).await?;
        let questions = prompts.iter().map(|prompt| prompt.question).collect();
        let share = kept.begin(&call, state.in_turn, questions);
        let cache = args.cache.then_some(&self.cache);
        let batch = Batch { llm: &*self.llm, call: &call, form, kept, list: &share.list, cache };
        let mut answers = batch.ask_all(prompts).await;

        let doom = share.list.doom();
        let value = match doom {
            _ if call.cancel.is_cancelled() => Err(Error::cancelled()),
            Some(doom) => Err(doom),
            None if args.return_exceptions && !is_list => Ok(in_place(answers.remove(0))),
            None if args.return_exceptions => Ok(answers.into_iter().map(in_place).collect()),
            None if !is_list => answers.remove(0),
            None => all_or_first_failure(answers, &starts, call.part.as_ref()),
        };
        share.end(value.is_ok()).await?;
        value
    }

    fn kept_of(&self, agent: &Agent) -> Arc<OnceCell<Kept>> {
        self.kept.lock().entry(agent.id.clone()).or_default().clone()
    }
}

/// A kernel turns this form of a failure into its exception.
fn in_place(answer: Result<Value>) -> Value {
    answer.unwrap_or_else(|Error { code, message, .. }| {
        json!({ "toolCallError": { "code": code, "message": message } })
    })
}

fn all_or_first_failure(
    answers: Vec<Result<Value>>,
    starts: &[String],
    part: Option<&Part>,
) -> Result<Value> {
    let mut failures =
        answers.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref().err()?)));
    let Some((at, error)) = failures.next() else { return answers.into_iter().collect() };
    let (offset, total) = part.map_or((0, answers.len()), |part| (part.start, part.total));
    let least = if total > answers.len() { "at least " } else { "" };
    Err(error.code.clone().error(format!(
        "{least}{} of {total} prompts failed, the first at index {} (\"{}\"): {error}\nThe other \
         answers are kept, so asking again sends only the rest. With return_exceptions=True, each \
         failure stands in its place.",
        failures.count() + 1,
        offset + at,
        starts[at]
    )))
}
