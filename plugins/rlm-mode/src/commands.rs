//! `/py` and `/vars`: the person's own way into the agent's kernel.

use dashr_sdk::agents::{Agents, Delivery};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::kernels::Cell;
use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;

use crate::Mode;

pub async fn register(ctx: &Context, mode: &Mode) -> Result<()> {
    let commands = ctx.service::<dyn Commands>().await?;
    let run = Callback::with(mode.clone(), py);
    let py = Command::new("py", "Run Python in the agent's kernel; the model is told", run);
    commands.register(ctx, py.with_usage("CODE")).await?;
    let run = Callback::with(mode.clone(), vars);
    commands.register(ctx, Command::new("vars", "List the kernel's variables", run)).await?;
    Ok(())
}

async fn py(mode: Mode, invocation: Invocation) -> Result<String> {
    let Invocation { agent, arguments: code, cancel, .. } = invocation;
    if code.trim().is_empty() {
        return Err(Code::InvalidArgs.error("give /py some code, such as `/py len(rows)`"));
    }
    let cell = Cell::new(&code).with_functions(mode.functions(&agent).await?).with_cancel(cancel);
    let executed = mode.kernels.run(&agent, cell).await?;
    let printed = if executed.text.is_empty() { "[no output]" } else { &executed.text };
    if let Some(agents) = mode.ctx.optional::<dyn Agents>().await? {
        let note = format!("The user ran this in your kernel:\n{code}\n\nIts result:\n{printed}");
        let mut message = Message::user(mode.ctx.row(), note);
        message.content.extend(executed.images.iter().cloned().map(Block::Image));
        agents.send(&agent.id, message, Delivery::Inject).await?;
    }
    Ok(printed.to_owned())
}

async fn vars(mode: Mode, invocation: Invocation) -> Result<String> {
    let variables = mode.kernels.variables(&invocation.agent).await?;
    if variables.is_empty() {
        return Ok("The kernel has no variables.".into());
    }
    let names = variables.iter().map(|it| it.name.chars().count()).max().unwrap_or(0).min(40);
    let kinds = variables.iter().map(|it| it.kind.chars().count()).max().unwrap_or(0).min(40);
    let lines = variables.iter().map(|it| {
        format!("{:names$}  {:kinds$}  {}", it.name, it.kind, it.summary).trim_end().to_owned()
    });
    Ok(lines.collect::<Vec<_>>().join("\n"))
}
