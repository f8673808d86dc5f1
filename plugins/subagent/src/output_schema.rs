//! Has the root agent answer in JSON of a given shape, as `schema` has a child.

use std::sync::atomic::{AtomicU32, Ordering};

use dashr_sdk::agents::events::{Finishing, TurnEnded};
use dashr_sdk::agents::records::AnswerValue;
use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};

use crate::answer::{self, Shape};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The JSON Schema that answers must fit. With none, any answer will do.
    schema: Option<Value>,
}

struct Judge {
    shape: Arc<Shape>,
    agents: Handle<dyn Agents>,
    /// How many answers of this turn did not fit.
    misfits: AtomicU32,
}

/// Asks the root agent again until its answer is JSON that fits a schema, or fails its turn.
#[plugin(name = "output-schema", inject = [Agents, Prompt])]
async fn output_schema(ctx: Context, config: Config) -> Result<()> {
    let shape = Shape::compile(config.schema).map_err(|it| Code::Config.error(it.message))?;
    let Some(shape) = shape else { return Ok(()) };
    let fact = Callback::with(shape.instruction(), |instruction, agent: Agent| async move {
        Ok(agent.parent.is_none().then_some(instruction))
    });
    ctx.service::<dyn Prompt>().await?.fact(&ctx, Fact::new("output-schema", fact)).await?;
    let judge = Arc::new(Judge { shape, agents: ctx.service().await?, misfits: 0.into() });
    // After every listener that could keep the turn going for a reason of its own.
    ctx.ordered(i32::MAX).on(judge.clone(), Judge::finishing).await?;
    ctx.on(judge, |judge, ended: TurnEnded| async move {
        if ended.agent.parent.is_none() {
            judge.misfits.store(0, Ordering::Relaxed);
        }
        Ok(())
    })
    .await
    .map(drop)
}

impl Judge {
    async fn finishing(
        self: Arc<Self>,
        Finishing { agent, text, .. }: Finishing,
    ) -> Result<Option<Message>> {
        // While children are at work this is no answer yet, since their notices start another turn.
        let others = self.agents.list().await?;
        if agent.parent.is_some() || others.iter().any(|it| it.is_busy && it.agent.id != agent.id) {
            return Ok(None);
        }
        match self.shape.check(&text) {
            Ok(value) => agent.session.log(&AnswerValue::new(value)).await.map(|_| None),
            Err(fault) if self.misfits.fetch_add(1, Ordering::Relaxed) < answer::RETRIES => {
                Ok(Some(Message::user("output-schema", self.shape.correction(&fault))))
            }
            Err(fault) => Err(answer::never_fitted(&fault, &text)),
        }
    }
}
