//! `/py` and `/vars`: the person's own way into the agent's kernel.

use dashr_sdk::commands::{Command, Commands, Completions, Invocation};
use dashr_sdk::kernels::Cell;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::Output;

use crate::Mode;

const LANGUAGE: &str = "python";

pub async fn register(ctx: &Context, mode: &Mode) -> Result<()> {
    let commands = ctx.service::<dyn Commands>().await?;
    let run = Callback::with(mode.clone(), py);
    let py = Command::new("py", "Run Python in the agent's kernel; the model is told", run);
    let py = py.with_usage("CODE").with_runs(LANGUAGE.to_owned());
    commands.register(ctx, py.with_complete(Callback::with(mode.clone(), complete))).await?;
    let run = Callback::with(mode.clone(), vars);
    commands
        .register(
            ctx,
            Command::new(
                "vars",
                "List the kernel's variables, and what the last cell changed",
                run,
            ),
        )
        .await?;
    Ok(())
}

async fn py(mode: Mode, invocation: Invocation) -> Result<String> {
    let Invocation { agent, arguments: code, cancel, .. } = &invocation;
    if code.trim().is_empty() {
        return Err(Code::InvalidArgs.error("give /py some code, such as `/py len(rows)`"));
    }
    let run = async |id: String| {
        let cell = Cell::new(code).with_functions(mode.functions(agent).await?).with_call_id(id);
        let executed = mode.kernels.run(agent, cell.with_cancel(cancel.clone())).await?;
        let output = Output::new(Value::Null).with_text(executed.text);
        Ok(output.with_images(executed.images).with_is_error(executed.is_error))
    };
    invocation.run_program(&mode.ctx, LANGUAGE, "in your kernel", run).await
}

async fn complete(
    mode: Mode,
    Invocation { agent, arguments, cancel, .. }: Invocation,
) -> Result<Completions> {
    mode.kernels.complete(&agent, &arguments, cancel).await
}

async fn vars(mode: Mode, invocation: Invocation) -> Result<String> {
    let variables = mode.kernels.variables(&invocation.agent).await?;
    // An older provider does not know.
    let changes = mode.kernels.changes(&invocation.agent).await.unwrap_or_default();
    let changes = match changes.is_empty() {
        true => String::new(),
        false => format!("\n\nThe last cell changed:\n{}", changes.join("\n")),
    };
    if variables.is_empty() {
        return Ok(format!("The kernel has no variables.{changes}"));
    }
    let names = variables.iter().map(|it| it.name.chars().count()).max().unwrap_or(0).min(40);
    let kinds = variables.iter().map(|it| it.kind.chars().count()).max().unwrap_or(0).min(40);
    let lines = variables.iter().map(|it| {
        format!("{:names$}  {:kinds$}  {}", it.name, it.kind, it.summary).trim_end().to_owned()
    });
    Ok(lines.collect::<Vec<_>>().join("\n") + &changes)
}
