//! `harness` and the four `memory_*` tools.

use dashr_sdk::harness::{Entry, Kind, Reach};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Tool, Tools};

use crate::draft;
use crate::service::Stores;

const MAX_FOUND: usize = 10;

const HARNESS: &str = "Edits your lasting notes, memories, skills and subagent specs.

`create` takes kind, title, content and scope. `get`, `update` and `delete` take id. `list` may \
take kind and scope, and gives `entries`, newest first.

A prompt_note is a standing instruction that you always see. A memory is a fact, given to you when \
a request matches it. A skill is a procedure, read with `skill(title)`. A subagent is instructions \
for a child, used by passing its title as `spec`.

The scope is `session` (the default; your children see it too), `project` or `global`. The user \
sees every change and can roll it back. Store no secrets.";

const MEMORY_ADD: &str = "Remembers a fact for later sessions.

Store one fact at a time, and no secrets. To change or delete one, use `harness`.";

const MEMORY_SEARCH: &str = "Finds memories by words.

It gives the ten best of all scopes, best first.";

const MEMORY_LIST: &str = "Lists all memories.

They are of all scopes, newest first.";

const MEMORY_FLUSH: &str = "Deletes a scope's memories.

The user can roll this back.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HarnessArgs {
    action: Action,
    /// A prompt_note is always shown to you.
    kind: Option<Kind>,
    title: Option<String>,
    content: Option<String>,
    /// Default session.
    scope: Option<Reach>,
    id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Create,
    Get,
    Update,
    Delete,
    List,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AddArgs {
    content: String,
    /// Default project.
    scope: Option<Reach>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchArgs {
    query: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListArgs {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FlushArgs {
    /// Default project.
    scope: Option<Reach>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Answer {
    One { entry: Entry },
    Many(Many),
}

// A catalog spells out an entry's fields once, under `harness`.
#[derive(Serialize, JsonSchema)]
struct One {
    #[schemars(with = "Value")]
    entry: Entry,
}

#[derive(Serialize, JsonSchema)]
struct Many {
    #[schemars(with = "Value")]
    entries: Vec<Entry>,
}

#[derive(Serialize, JsonSchema)]
struct Flushed {
    removed: usize,
}

pub async fn register(ctx: &Context, stores: &Arc<Stores>) -> Result<()> {
    let tools = ctx.service::<dyn Tools>().await?;
    for tool in [
        Tool::typed("harness", HARNESS, stores.clone(), harness),
        Tool::typed("memory_add", MEMORY_ADD, stores.clone(), add),
        Tool::typed("memory_search", MEMORY_SEARCH, stores.clone(), search).concurrent(),
        Tool::typed("memory_list", MEMORY_LIST, stores.clone(), list).concurrent(),
        Tool::typed("memory_flush", MEMORY_FLUSH, stores.clone(), flush),
    ] {
        tools.register(ctx, tool.doing(&[])).await?;
    }
    Ok(())
}

async fn harness(stores: Arc<Stores>, args: HarnessArgs, call: Call) -> Result<Answer> {
    let view = stores.view(&call.agent).await?;
    let (title, content) = (args.title.as_deref(), args.content.as_deref());
    let id = needed("id", args.id.as_deref());
    let entry = match args.action {
        Action::List => {
            let mut entries = view.all(args.kind.as_ref()).await?;
            entries.retain(|entry| args.scope.as_ref().is_none_or(|scope| entry.scope == *scope));
            return Ok(Answer::Many(Many { entries }));
        }
        Action::Create => {
            let (kind, content) = (needed("kind", args.kind)?, needed("content", content)?);
            let store = view.store(&args.scope.unwrap_or(Reach::Session))?;
            view.edit(store, &call, |draft| draft.create(kind, title, content)).await?
        }
        Action::Get => {
            let id = id?;
            let contents = view.store_of(id)?.read().await?;
            contents.get(id).cloned().ok_or_else(|| draft::no_entry(id))?
        }
        Action::Update => {
            let id = id?;
            let update = |draft: &mut draft::Draft| {
                let entry = draft.get(id).ok_or_else(|| draft::no_entry(id))?;
                if args.kind.is_some_and(|kind| kind != entry.kind)
                    || args.scope.is_some_and(|scope| scope != entry.scope)
                {
                    return Err(Code::InvalidArgs.error(
                        "an entry keeps its kind and scope; create a new one, then delete this",
                    ));
                }
                draft.update(id, title, content)
            };
            view.edit(view.store_of(id)?, &call, update).await?
        }
        Action::Delete => {
            let id = id?;
            view.edit(view.store_of(id)?, &call, |draft| draft.delete(id)).await?
        }
    };
    Ok(Answer::One { entry })
}

async fn add(stores: Arc<Stores>, args: AddArgs, call: Call) -> Result<One> {
    let view = stores.view(&call.agent).await?;
    let store = view.store(&args.scope.unwrap_or(Reach::Project))?;
    let added = view.edit(store, &call, |it| it.create(Kind::Memory, None, &args.content));
    Ok(One { entry: added.await? })
}

async fn search(stores: Arc<Stores>, args: SearchArgs, call: Call) -> Result<Many> {
    let view = stores.view(&call.agent).await?;
    let mut found = view.matching(&args.query).await?;
    // A part of a word, or a single Chinese character, is no term.
    if found.is_empty() {
        let query = args.query.trim().to_lowercase();
        found = view.newest(Some(&Kind::Memory), usize::MAX).await?;
        found.retain(|stored| stored.entry.content.to_lowercase().contains(&query));
    }
    Ok(Many { entries: found.iter().take(MAX_FOUND).map(|it| it.entry.clone()).collect() })
}

async fn list(stores: Arc<Stores>, _: ListArgs, call: Call) -> Result<Many> {
    Ok(Many { entries: stores.view(&call.agent).await?.all(Some(&Kind::Memory)).await? })
}

async fn flush(stores: Arc<Stores>, args: FlushArgs, call: Call) -> Result<Flushed> {
    let view = stores.view(&call.agent).await?;
    let store = view.store(&args.scope.unwrap_or(Reach::Project))?;
    let flushed = view.edit(store, &call, |draft| {
        let ids: Vec<_> = draft.entries(&Kind::Memory).map(|entry| entry.id.clone()).collect();
        ids.iter().try_for_each(|id| draft.delete(id).map(drop))?;
        Ok(Flushed { removed: ids.len() })
    });
    flushed.await
}

fn needed<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Code::InvalidArgs.error(format!("this action needs `{name}`")))
}
