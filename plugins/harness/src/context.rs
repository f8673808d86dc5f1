//! What the model is told of the harness: notes in full, a menu of the rest, and the memories
//! that match a request. All but the notes fit in 4 KB together, however much is stored.

use dashr_sdk::agents::events::TurnStarted;
use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::harness::{Entry, Kind};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::text::{clip, headline};

use crate::service::Stores;
use crate::store::Stored;

pub const SOURCE: &str = "memories";
const NOTES_BYTES: usize = 32 * 1024;
const MATCH_BYTES: usize = 1_400;
const MAX_MATCHES: usize = 5;
/// More than this many lines fit in no menu.
const MAX_MENU_LINES: usize = 64;
/// A pasted log would match everything, and a request says what it wants near its start.
const MAX_QUERY_CHARS: usize = 4_000;

/// Each kind has a budget of its own, so that many memories cannot hide a skill.
const MENUS: [(Kind, &str, usize); 3] = [
    (Kind::Subagent, "Subagent specs (pass a name as `spec`):", 500),
    (Kind::Skill, "Skills that you saved (`skill` reads one):", 600),
    (Kind::Memory, "Newest memories (`memory_search` finds any):", 700),
];

pub async fn register(ctx: &Context, stores: &Arc<Stores>) -> Result<()> {
    let prompt = ctx.service::<dyn Prompt>().await?;
    prompt.fact(ctx, Fact::new("harness-notes", Callback::with(stores.clone(), notes))).await?;
    prompt.fact(ctx, Fact::new("harness-menu", Callback::with(stores.clone(), menu))).await?;
    ctx.on(stores.clone(), recollect).await?;
    Ok(())
}

async fn notes(stores: Arc<Stores>, agent: Agent) -> Result<Option<String>> {
    let notes = stores.view(&agent).await?.newest(Some(&Kind::PromptNote), usize::MAX).await?;
    let sections = notes.iter().map(|note| {
        let Entry { id, scope, content, .. } = &note.entry;
        format!("\n## {} ({scope}, {id})\n{content}", note.own_title().unwrap_or("Note"))
    });
    let (text, is_whole) = fill(sections, NOTES_BYTES);
    let rest = if is_whole { "" } else { "\n\nOlder notes did not fit. `harness` lists them." };
    Ok((!text.is_empty()).then(|| {
        format!("Your harness notes, newest first. The user's own words outrank them.{text}{rest}")
    }))
}

async fn menu(stores: Arc<Stores>, agent: Agent) -> Result<Option<String>> {
    let view = stores.view(&agent).await?;
    let mut menus = Vec::new();
    for (kind, heading, budget) in MENUS {
        let entries = view.newest(Some(&kind), MAX_MENU_LINES).await?;
        let lines = entries.iter().map(|stored| match &stored.entry {
            Entry { kind: Kind::Memory, id, title, .. } => format!("- {title} ({id})"),
            Entry { title, content, .. } => format!("- {title}: {}", headline(content, 80)),
        });
        let (text, is_whole) = fill(lines, budget);
        if !entries.is_empty() {
            let rest = if is_whole { "" } else { "\n- and more, which `harness` lists" };
            menus.push(format!("{heading}{text}{rest}"));
        }
    }
    Ok((!menus.is_empty()).then(|| menus.join("\n\n")))
}

/// Follows a new request with the memories that match it, less those that an earlier one brought.
async fn recollect(stores: Arc<Stores>, turn: TurnStarted) -> Result<()> {
    let requests = turn.messages.iter().filter(|message| message.is_request());
    let query: Vec<_> = requests.map(|message| clip(&message.text(), MAX_QUERY_CHARS)).collect();
    if query.is_empty() {
        return Ok(());
    }
    let matches = stores.view(&turn.agent).await?.matching(&query.join("\n")).await?;
    if matches.is_empty() {
        return Ok(());
    }
    let surface = turn.agent.session.surface().await?;
    let earlier = surface.iter().filter(|node| node.message.source == SOURCE);
    let told: String = earlier.map(|node| node.message.text()).collect();
    let lines = matches.iter().take(MAX_MATCHES).map(|memory| line(memory));
    let (text, _) = fill(lines.filter(|line| !told.contains(line)), MATCH_BYTES);
    if let Some(agents) = stores.ctx.optional::<dyn Agents>().await?.filter(|_| !text.is_empty()) {
        let text = format!("Memories that may bear on this request, and may be stale:{text}");
        agents.send(&turn.agent.id, Message::user(SOURCE, text), Delivery::Inject).await?;
    }
    Ok(())
}

fn line(memory: &Stored) -> String {
    let title = memory.own_title().map(|title| format!("{title}: ")).unwrap_or_default();
    format!(
        "- {} ({})",
        headline(&format!("{title}{}", memory.entry.content), 320),
        memory.entry.id
    )
}

/// As many lines as fit in a budget of bytes, each after a newline, and whether that is all.
fn fill(lines: impl Iterator<Item = String>, budget: usize) -> (String, bool) {
    let mut text = String::new();
    for line in lines {
        if text.len() + line.len() >= budget {
            return (text, false);
        }
        text.extend(["\n", &line]);
    }
    (text, true)
}
