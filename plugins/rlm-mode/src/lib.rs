//! RLM mode: the model's one tool is `ipython`, and every other is a function in its cells.

mod clock;
mod commands;
mod guard;
mod masking;

use std::time::Duration;

use dashr_sdk::Latch;
use dashr_sdk::agents::Agent;
use dashr_sdk::commands::Commands;
use dashr_sdk::kernels::{Cell, Functions, Kernels};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output, Shown, SideEffect, Spec, Tool, Tools, WireRestriction};

use crate::clock::{Clocks, Limit};

const TOOL: &str = "ipython";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Seconds that a cell may run, not counting waits for a subagent or a person.
    cell_timeout: f64,
    /// Tools that the model may also call directly.
    also_on_wire: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { cell_timeout: 600.0, also_on_wire: Vec::new() }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    cell: String,
    /// A few words for the user.
    #[serde(default, rename = "description", skip_serializing_if = "String::is_empty")]
    _description: String,
    #[schemars(extend("exclusiveMinimum" = 0))]
    timeout: Option<f64>,
}

#[derive(Clone)]
struct Mode {
    ctx: Context,
    kernels: Handle<dyn Kernels>,
    tools: Handle<dyn Tools>,
    clocks: Clocks,
    default_timeout: Duration,
}

/// Offers the `ipython` tool, makes every other tool a function in its cells, and keeps those
/// off the wire.
#[plugin(
    name = "rlm-mode",
    inject = [Commands, Kernels, Tools],
    smoke = include_str!("../smoke.yml")
)]
async fn rlm_mode(ctx: Context, config: Config) -> Result<()> {
    if config.cell_timeout <= 0.0 {
        return Err(Code::Config.error("`cell_timeout` must be more than 0 seconds"));
    }
    let mode = Mode {
        ctx: ctx.clone(),
        kernels: ctx.service().await?,
        tools: ctx.service().await?,
        clocks: Clocks::new(&ctx).await?,
        default_timeout: seconds(config.cell_timeout),
    };
    let description = "Runs a cell in your persistent IPython kernel.";
    let shown = Shown::new()
        .with_subject(vec!["description".into()])
        .with_code("cell".to_owned())
        .with_language("python");
    let mut spec = Spec::typed::<Args, String>(TOOL, description)
        .doing(&[SideEffect::Read, SideEffect::Write, SideEffect::Run, SideEffect::Network])
        .with_sandboxed(true)
        .with_shown(shown)
        .with_aliases(vec![("code".into(), "cell".into())])
        .with_tolerates_missing(vec!["description".into()]);
    spec.parameters["required"] = json!(["cell", "description"]);
    spec.parameters["properties"]["timeout"]["description"] =
        format!("Seconds, default {}.", config.cell_timeout).into();
    mode.tools.register(&ctx, Tool::new(spec, Callback::with(mode.clone(), Mode::call))).await?;

    let mut only = vec![TOOL.to_owned()];
    only.extend(config.also_on_wire);
    let refuse =
        Callback::with((mode.clone(), only.clone()), |(mode, only), call: Call| async move {
            Ok(guard::refusal(&call, &only, &mode.functions(&call.agent).await?.specs))
        });
    masking::register(&ctx, WireRestriction::new(only, refuse)).await?;
    commands::register(&ctx, &mode).await
}

impl Mode {
    async fn call(self, call: Call) -> Result<Output> {
        let args: Args = call.parse()?;
        let limit = match args.timeout {
            Some(timeout) => Limit::Given(seconds(timeout)),
            None => Limit::Default(self.default_timeout),
        };
        let (started, stop) = (Latch::new(), call.cancel.child());
        let on_start = Callback::with(started.clone(), |started, ()| async move {
            started.set();
            Ok(())
        });
        let cell = Cell::new(&args.cell)
            .with_functions(self.functions(&call.agent).await?)
            .with_call_id(&call.id)
            .with_on_start(on_start)
            .with_cancel(stop.clone());
        let mut running = self.kernels.run(&call.agent, cell);
        let expiring = async {
            started.wait().await;
            self.clocks.expiry(&call.agent, limit, &args.cell).await
        };
        let (executed, expired) = tokio::select! {
            executed = &mut running => (executed?, None),
            elapsed = expiring => {
                stop.cancel();
                (running.await?, Some(elapsed))
            }
        };
        let verdict = match expired {
            // It caught the interrupt, or only another task had to be stopped.
            Some(elapsed) if !executed.is_error => format!(
                "[The cell timed out after {} s, but then ran to its end.]",
                elapsed.as_secs_f64()
            ),
            Some(elapsed) => format!(
                "[The cell timed out after {} s and was interrupted. Pass a larger `timeout`, or \
                 do long work in the background.]",
                elapsed.as_secs_f64()
            ),
            None if executed.interrupted => "[The cell was interrupted.]".into(),
            None if executed.text.is_empty() => "[no output]".into(),
            None => String::new(),
        };
        let text = format!("{}\n{verdict}", executed.text).trim_matches('\n').to_owned();
        Ok(Output::new(text.clone().into())
            .with_text(text)
            .with_images(executed.images)
            .with_is_error(executed.is_error))
    }

    /// Every tool that the agent may know of, but this one.
    async fn functions(&self, agent: &Agent) -> Result<Functions> {
        let mut specs = self.tools.list(&agent.scope).await?;
        specs.retain(|spec| spec.name != TOOL);
        let call =
            Callback::with(self.tools.clone(), |tools, call| async move { tools.call(call).await });
        Ok(Functions::new(specs, call))
    }
}

/// A length of time. Past a year it makes no difference, and clocks cannot overflow.
fn seconds(seconds: f64) -> Duration {
    let year = Duration::from_secs(365 * 24 * 3600);
    Duration::try_from_secs_f64(seconds).map_or(year, |it| it.min(year))
}
