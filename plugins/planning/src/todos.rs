//! `todo_write`, and the reminder of the list once compaction has taken it out of sight.

use std::collections::HashMap;

use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::Started;
use dashr_sdk::message::Role;
use dashr_sdk::planning::{Todo, TodoStatus, Todos};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::sessions::Query;
use dashr_sdk::tools::{Call, SideEffect, Tool, Tools};
use parking_lot::Mutex;

const DESCRIPTION: &str = "Replaces your todo list, which the user sees.

Use it for work of several steps. Send the whole list each time, and mark an item completed as \
soon as it is done. It gives the number of items that remain.";

const MAX_TODOS: usize = 200;

/// For each agent, its list and the seq at which that was logged.
type Lists = Arc<Mutex<HashMap<String, (u64, Arc<Todos>)>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    todos: Vec<Item>,
}

// Models trained on other agents add keys such as `id`, which do no harm.
#[derive(Deserialize, JsonSchema)]
struct Item {
    content: String,
    status: Status,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

#[derive(Serialize, JsonSchema)]
struct Written {
    remaining: usize,
}

pub async fn register(ctx: &Context) -> Result<()> {
    let lists = Lists::default();
    let tool = Tool::typed("todo_write", DESCRIPTION, lists.clone(), write);
    ctx.service::<dyn Tools>().await?.register(ctx, tool.doing(&[SideEffect::Loop])).await?;
    let fact = Fact::new("todos", Callback::with(lists.clone(), reminder));
    ctx.service::<dyn Prompt>().await?.fact(ctx, fact).await?;
    ctx.on(lists, restore).await.map(drop)
}

async fn write(lists: Lists, args: Args, call: Call) -> Result<Written> {
    if args.todos.len() > MAX_TODOS {
        return Err(
            Code::TooLarge.error(format!("a list has at most {MAX_TODOS} items; group them"))
        );
    }
    let todos = args.todos.into_iter().map(|item| {
        let status = match item.status {
            Status::Pending => TodoStatus::Pending,
            Status::InProgress => TodoStatus::InProgress,
            Status::Completed => TodoStatus::Completed,
        };
        Ok(Todo::new(crate::require_text("content", &item.content)?, status))
    });
    let list = Todos::new(todos.collect::<Result<_>>()?);
    let (seq, remaining) = (call.agent.session.log(&list).await?, remaining(&list));
    lists.lock().insert(call.agent.id, (seq, Arc::new(list)));
    Ok(Written { remaining })
}

async fn restore(lists: Lists, Started { agent, ctx, .. }: Started) -> Result<()> {
    let newest = Query::of::<Todos>().with_limit(1).with_newest(true);
    for event in agent.session.read(newest).await? {
        let list = event.entry.record().unwrap_or_default();
        lists.lock().insert(agent.id.clone(), (event.seq, Arc::new(list)));
    }
    let forget = async move {
        lists.lock().remove(&agent.id);
        Ok(())
    };
    ctx.defer("todo list", forget).await.map(drop)
}

async fn reminder(lists: Lists, agent: Agent) -> Result<Option<String>> {
    let known = lists.lock().get(&agent.id).cloned();
    let Some((seq, list)) = known.filter(|(_, list)| remaining(list) > 0) else { return Ok(None) };
    // Compaction takes the oldest messages first, so any earlier reply vouches for the later.
    let surface = agent.session.surface().await?;
    if surface.iter().any(|node| node.seq < seq && node.message.role == Role::Assistant) {
        return Ok(None);
    }
    let lines = list.todos.iter().map(|todo| format!("\n- [{}] {}", todo.status, todo.content));
    Ok(Some(format!("Your todo list:{}", lines.collect::<String>())))
}

fn remaining(list: &Todos) -> usize {
    list.todos.iter().filter(|todo| todo.status != TodoStatus::Completed).count()
}
