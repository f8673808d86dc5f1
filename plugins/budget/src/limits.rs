//! Hard stops over a whole agent tree, counted from each launch.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use dashr_sdk::agents::events::Step;
use dashr_sdk::llm::{self, Dollars, Generation, Model, Purpose, Reply, Spent, Usage};
use dashr_sdk::prelude::*;
use parking_lot::Mutex;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The most steps that all agents together may take.
    max_steps: Option<NonZeroU64>,
    /// The most input and output tokens, as providers report them.
    max_tokens: Option<NonZeroU64>,
    /// The most dollars. A model with no price is then refused.
    #[schemars(extend("exclusiveMinimum" = 0))]
    max_cost: Option<f64>,
}

struct Meter {
    name: &'static str,
    limit: u64,
    used: AtomicU64,
}

struct Budget {
    steps: Meter,
    tokens: Meter,
    max_cost: Option<Dollars>,
    spent: Mutex<Usage>,
}

/// Starts no model request once the tree has reached its limit of steps, tokens or dollars.
#[plugin(name = "budget")]
async fn budget(ctx: Context, config: Config) -> Result<()> {
    let budget = Arc::new(Budget {
        steps: Meter::new("steps", config.max_steps),
        tokens: Meter::new("tokens", config.max_tokens),
        max_cost: config.max_cost.map(Dollars::from),
        spent: Mutex::default(),
    });
    ctx.ordered(crate::OUTERMOST).wrap(budget.clone(), take_step).await?;
    ctx.ordered(llm::order::BUDGET).wrap(budget.clone(), admit_request).await?;
    ctx.on(budget, |budget, spent: Spent| async move {
        budget.tokens.used.fetch_add(spent.usage.total().min(u32::MAX.into()), SeqCst);
        *budget.spent.lock() += spent.usage;
        Ok(())
    })
    .await?;
    Ok(())
}

async fn take_step(budget: Arc<Budget>, _: Step, next: Next<Step>) -> Result<Reply> {
    budget.steps.admit(budget.steps.used.fetch_add(1, SeqCst))?;
    next.run().await
}

async fn admit_request(
    budget: Arc<Budget>,
    request: Generation,
    next: Next<Generation>,
) -> Result<Reply> {
    budget.tokens.admit(budget.tokens.used.load(SeqCst))?;
    budget.afford(&request.model)?;
    // The other two purposes belong to a step, which has been admitted already.
    if !matches!(request.purpose, Purpose::Agent | Purpose::Compaction) {
        budget.steps.admit(budget.steps.used.load(SeqCst))?;
    }
    next.run().await
}

impl Budget {
    fn afford(&self, model: &Model) -> Result<()> {
        let Some(limit) = self.max_cost else { return Ok(()) };
        if model.cost.is_none() {
            return Err(Code::Config.error(format!(
                "{} has no known price, so --max-cost cannot hold for it; run `dashr models \
                 update`, give it a `cost` in its endpoint's `models`, or use --max-tokens",
                model.id()
            )));
        }
        let spent = *self.spent.lock();
        match spent.cost {
            None if spent == Usage::new() => Ok(()),
            Some(cost) if cost < limit => Ok(()),
            Some(_) => Err(reached("cost", &limit.to_string())),
            None => Err(Code::Limit
                .error("a server did not say how many tokens it used, so --max-cost cannot hold; resume with --max-steps instead")
                .with_data(json!({ "limit": "cost" }))),
        }
    }
}

impl Meter {
    fn new(name: &'static str, limit: Option<NonZeroU64>) -> Self {
        Self { name, limit: limit.map_or(u64::MAX, NonZeroU64::get), used: AtomicU64::new(0) }
    }

    fn admit(&self, used: u64) -> Result<()> {
        let Self { name, limit, .. } = self;
        if used < *limit { Ok(()) } else { Err(reached(name, &format!("{limit} {name}"))) }
    }
}

fn reached(name: &str, limit: &str) -> Error {
    let remedy = format!("resume with a higher --max-{name} to go on");
    let error = Code::Limit.error(format!("the limit of {limit} has been reached; {remedy}"));
    error.with_data(json!({ "limit": name }))
}
