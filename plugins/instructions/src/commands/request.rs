//! From the use of a command to the person's request.

use dashr_conventions::commands::{item, shell_lines};
use dashr_conventions::tools::Allowing;
use dashr_conventions::{Places, Variables, substitute, trust};
use dashr_sdk::agents::{Agents, Delivery};
use dashr_sdk::commands::Invocation;
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::shell::Finished;
use dashr_sdk::text::headline;
use dashr_sdk::tools::{Call, Tools};
use dashr_sdk::user::{Notice, Submitting};

use super::Template;

pub async fn send((ctx, template): (Context, Template), asked: Invocation) -> Result<String> {
    let agents = ctx.optional::<dyn Agents>().await?;
    let agents = agents.ok_or_else(|| Code::Unavailable.error("no agent is running"))?;
    let (places, ctx) = (Places::of(&ctx).await?, ctx.within(&asked.agent.scope));
    let typed = format!("/{} {}", template.name, asked.arguments);
    let submitting = Submitting::new(asked.agent.clone(), typed.trim_end());
    ctx.parallel(submitting.with_cancel(asked.cancel.clone())).await?;

    let folder = template.path.as_deref().and_then(Utf8Path::parent).unwrap_or("".into());
    let variables = Variables::from([
        ("CLAUDE_SKILL_DIR".into(), folder.to_string()),
        ("CLAUDE_PROJECT_DIR".into(), places.top().to_string()),
        ("CLAUDE_SESSION_ID".into(), asked.agent.id.clone()),
    ]);
    let mut outputs = Vec::new();
    if is_trusted(&ctx, &places, &template).await? {
        ctx.emit(Allowing { rules: template.allowed.clone() }).await;
        for (place, line) in shell_lines(&template.body) {
            let script = template.script(&substitute(line, &variables), &asked.arguments)?;
            let output = run(&ctx, &asked, script).await;
            let failed =
                format!("/{} sent nothing, as `{}` failed", template.name, headline(line, 80));
            outputs.push((place, output.map_err(|error| error.context(failed))?));
        }
    }
    let text = template.fill(&asked.arguments, &variables, outputs)?;
    let request = Message::user(source::USER, text);
    agents.send(&asked.agent.id, request, Delivery::Steer).await.map(|_| String::new())
}

/// The text of one that is not is used all the same.
async fn is_trusted(ctx: &Context, places: &Places, template: &Template) -> Result<bool> {
    let path = template.path.as_ref().filter(|path| places.is_projects(path));
    let item = path.and_then(|path| item(path, &template.body, &template.allowed));
    let Err(error) = trust::check(ctx, places, "", item.as_ref()).await else { return Ok(true) };
    if !shell_lines(&template.body).is_empty() {
        let text = format!("the shell lines of /{} are not run: {error}", template.name);
        ctx.emit(Notice::warning(text)).await;
    }
    Ok(false)
}

/// Through the tool, so that rules, hooks and the sandbox apply.
async fn run(ctx: &Context, asked: &Invocation, script: String) -> Result<String> {
    let tools = ctx.optional::<dyn Tools>().await?;
    let tools = tools.ok_or_else(|| Code::Unavailable.error("this preset has no tools"))?;
    let call = Call::new(asked.agent.clone(), "bash", json!({ "command": script }));
    let output = tools.call(call.with_cancel(asked.cancel.clone())).await?;
    let Finished { exit_code, stdout, stderr, .. } = serde_json::from_value(output.value)?;
    let text = (stdout.text + &stderr.text).trim_end().to_owned();
    match exit_code {
        0 => Ok(text),
        code => Err(Code::Failed.error(format!("exit code {code}: {}", headline(&text, 400)))),
    }
}
