//! A guest's commands, skills and wrappers, as effects of its row.

use dashr_sdk::Mount;
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;
use dashr_sdk::tools::{Call, Output};
use parking_lot::Mutex;

use crate::asks;
use crate::row::{Item, Row};

/// The bundled plugin that offers folders of skills.
const PACK: &str = "pack";

pub async fn commands(ctx: &Context, row: &Arc<Row>, items: Vec<Item>) -> Result<()> {
    if !items.is_empty() {
        ctx.whenever((row.clone(), items), register).await?;
    }
    Ok(())
}

async fn register(
    (row, items): (Arc<Row>, Vec<Item>),
    ctx: Context,
    commands: Handle<dyn Commands>,
) -> Result<()> {
    for Item { name, description, usage, .. } in items {
        let state = (row.clone(), name.clone());
        let run = Callback::with(state, |(row, name), it: Invocation| async move {
            let agent = row.caller(&it.agent.id, None);
            let params = json!({ "name": name, "arguments": it.arguments, "agent": agent });
            let call = Call::new(it.agent, name, json!({})).with_cancel(it.cancel.clone());
            let serve = asks::server(&row.ctx, Some(&call));
            it.cancel.run(row.request::<String>("command", params, &serve)).await?
        });
        let command = Command::new(name, headline(&description, 100), run);
        commands.register(&ctx, command.with_usage(usage)).await?;
    }
    Ok(())
}

/// Writes them as files, which is how every other skill comes.
pub async fn skills(ctx: &Context, items: Vec<Item>) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let pack = dashr_sdk::linked().into_iter().find(|it| it.manifest.name == PACK);
    let pack = pack.ok_or_else(|| Code::Unavailable.error("this build cannot offer its skills"))?;
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().to_owned();
    for (index, Item { name, description, content, .. }) in items.into_iter().enumerate() {
        let (folder, about) = (root.join(index.to_string()), json!(headline(&description, 1024)));
        std::fs::create_dir(&folder)?;
        let text = format!("---\nname: {}\ndescription: {about}\n---\n{content}\n", json!(name));
        std::fs::write(folder.join("SKILL.md"), text)?;
    }
    ctx.defer("skills' folder", async move { Ok(scratch.close()?) }).await?;
    let config = json!({ "name": ctx.row(), "root": root, "skills": [root] });
    ctx.mount(Mount::new(ctx.row(), pack).with_config(config)).await.map(drop)
}

pub async fn wrappers(ctx: &Context, row: &Arc<Row>, tools: Vec<String>) -> Result<()> {
    if tools.is_empty() {
        return Ok(());
    }
    let state = (row.clone(), Arc::new(tools));
    let listener = |(row, tools): (Arc<Row>, Arc<Vec<String>>), call: Call, next: Next<Call>| async move {
        match tools.iter().any(|it| it == "*" || *it == call.name) {
            true => wrap(&row, &call, next).await,
            false => next.run().await,
        }
    };
    ctx.wrap(state, listener).await.map(drop)
}

/// Only the value goes to the guest. If that comes back as it was, so do the text and pictures.
async fn wrap(row: &Row, call: &Call, next: Next<Call>) -> Result<Output> {
    let (latest, inside) = (Arc::new(Mutex::new(None::<Output>)), Arc::new(()));
    let state = (next, latest.clone(), Arc::downgrade(&inside), asks::server(&row.ctx, Some(call)));
    let serve = Callback::with(state, |state, (method, params): (String, Value)| async move {
        let (next, latest, inside, other) = state;
        if method != "proceed" {
            return other.call((method, params)).await;
        }
        let _inside = inside.upgrade();
        let output = next.run().await?;
        Ok(latest.lock().insert(output).value.clone())
    });
    let mut request =
        std::pin::pin!(row.request::<Value>("wrap", row.describe(&call.name, call), &serve));
    let value = match call.cancel.run(&mut request).await {
        // A tool that is running hears of the cancellation itself, and may have more to say.
        Err(_) if Arc::strong_count(&inside) > 1 => request.await?,
        outcome => outcome??,
    };
    let latest = latest.lock().take();
    Ok(match latest {
        Some(output) if output.value == value => output,
        Some(output) => Output::new(value).with_files(output.files),
        None => Output::new(value),
    })
}
