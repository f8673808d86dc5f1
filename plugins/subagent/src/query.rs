//! `llm_query`: one plain model call with no tools, or many at once.

use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::llm::{Llm, Model, Preamble, Purpose, Request};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::subagents::QueryReply;
use dashr_sdk::tools::{Call, Tool, Tools};
use dashr_sdk::user;
use futures::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};

use crate::answer::{self, RETRIES, Shape};

/// How many prompts of one list are under way at once. The tree's own limit on requests is lower
/// by default, and this keeps a long list from filling its queue.
const IN_FLIGHT: usize = 64;

const DESCRIPTION: &str = "Asks a model with no tools and none of your context, and returns its text. A list of \
    prompts runs concurrently and gives a list.\n\n\
    With `schema`, a JSON Schema, each answer must be JSON that fits, and its value is returned.";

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
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Prompts {
    One(String),
    Many(Vec<String>),
}

struct Queries {
    ctx: Context,
    config: Config,
    llm: Handle<dyn Llm>,
    agents: Handle<dyn Agents>,
}

/// What the prompts of one call share.
struct Batch<'a> {
    llm: &'a dyn Llm,
    agent: Agent,
    model: Model,
    preamble: Arc<Preamble>,
    shape: Option<Arc<Shape>>,
    cancel: Cancel,
}

/// Offers `llm_query`, so that a program can ask about more text than fits in one window.
#[plugin(name = "llm-query", inject = [Llm, Agents, Tools], smoke = include_str!("../smoke/llm-query.yml"))]
async fn llm_query(ctx: Context, config: Config) -> Result<()> {
    let queries = Queries {
        ctx: ctx.clone(),
        config,
        llm: ctx.service().await?,
        agents: ctx.service().await?,
    };
    let mut tool =
        Tool::typed("llm_query", DESCRIPTION, Arc::new(queries), Queries::run).concurrent();
    tool.spec.batched_by = Some("prompt".into());
    ctx.service::<dyn Tools>().await?.register(&ctx.ordered(crate::ORDER + 2), tool).await?;
    Ok(())
}

impl Queries {
    async fn run(self: Arc<Self>, args: Args, Call { agent, cancel, .. }: Call) -> Result<Value> {
        let model = match &self.config.model {
            Some(name) => self.llm.model(Some(name.clone())).await?,
            None => self.agents.state(&agent.id).await?.model,
        };
        let shape = Shape::compile(args.schema)?;
        let system: Vec<_> = args
            .system
            .into_iter()
            .chain(shape.as_ref().map(|shape| shape.instruction()))
            .collect();
        let preamble = Arc::new(Preamble::new().with_system(system.join("\n\n")));
        let _waiting = user::waiting(&self.ctx, &agent).await;
        let batch = Batch { llm: &*self.llm, agent, model, preamble, shape, cancel };
        match args.prompt {
            Prompts::One(prompt) => batch.ask(prompt).await,
            Prompts::Many(prompts) => batch.ask_all(prompts).await.map(Value::Array),
        }
    }
}

impl Batch<'_> {
    async fn ask_all(&self, prompts: Vec<String>) -> Result<Vec<Value>> {
        let asked =
            futures::stream::iter(prompts).enumerate().map(|(position, prompt)| async move {
                let start = dashr_sdk::text::headline(&prompt, 40);
                let answer = self
                    .ask(prompt)
                    .await
                    .map_err(|error| error.context(format!("the prompt \"{start}\"")))?;
                Ok::<_, Error>((position, answer))
            });
        let mut answers: Vec<_> = asked.buffer_unordered(IN_FLIGHT).try_collect().await?;
        answers.sort_unstable_by_key(|(position, _)| *position);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    async fn ask(&self, prompt: String) -> Result<Value> {
        if prompt.trim().is_empty() {
            return Err(Code::InvalidArgs.error("a prompt is empty"));
        }
        let hash = hex::encode(Sha256::digest(&prompt));
        let mut messages = vec![Arc::new(Message::user("llm-query", prompt))];
        let mut retries = RETRIES;
        loop {
            let reply = self.generate(messages.clone(), &hash).await?;
            let Some(shape) = &self.shape else { return Ok(reply.text().into()) };
            match shape.check(&reply.text()) {
                Ok(value) => return Ok(value),
                Err(fault) if retries == 0 => {
                    return Err(answer::never_fitted(&fault, &reply.text()));
                }
                Err(fault) => messages.extend([
                    reply,
                    Arc::new(Message::user("llm-query", shape.correction(&fault))),
                ]),
            }
            retries -= 1;
        }
    }

    async fn generate(&self, messages: Vec<Arc<Message>>, hash: &str) -> Result<Arc<Message>> {
        let request = Request::new(
            self.agent.clone(),
            Purpose::Query,
            self.model.clone(),
            self.preamble.clone(),
            messages,
        );
        let reply = self.llm.generate(request, self.cancel.clone()).await;
        if let Ok(reply) = &reply {
            let record = QueryReply::new(hash, reply.message.text(), reply.usage);
            self.agent.session.log(&record.with_cut(reply.is_cut)).await?;
        }
        match reply {
            Ok(reply) if reply.is_cut => Err(Code::Failed.error("the output limit cut the answer; ask for a shorter one")),
            Ok(reply) => Ok(reply.message),
            Err(error) if error.code == Code::Overflow => Err(Code::TooLarge.error(format!(
                "the prompt does not fit the model's window of {} tokens; cut the text into smaller pieces",
                self.model.context_window
            ))),
            Err(error) => Err(error),
        }
    }
}
