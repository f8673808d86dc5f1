//! A sidecar's tools and prompt text, as effects of its row.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use dashr_sdk::agents::events::{Started, TurnEnded, TurnStarted};
use dashr_sdk::agents::{Agent, Delivery};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt, Section};
use dashr_sdk::sandbox::PolicyChanged;
use dashr_sdk::text::clip;
use dashr_sdk::tools::{Call, Spec, Tool, Tools};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::link::Listed;
use crate::row::{Brought, Row};
use crate::{Guest, asks, extras};

const ORDER: i32 = 90;
const MAX_PROMPT_CHARS: usize = 32_000;
/// A plugin that changes its tools without end is followed no more often than this.
const LIST_PAUSE: Duration = Duration::from_millis(100);
/// The loop waits no longer than this for a plugin that hears of a turn.
const EVENT_WAIT: Duration = Duration::from_secs(20);

struct Offer {
    row: Arc<Row>,
    ctx: Context,
    /// Those in the system prompt, which stays as it is so that providers can cache it.
    sections: Vec<String>,
    /// What each agent was last told, for when the sidecar cannot be asked.
    told: Mutex<HashMap<String, String>>,
    registered: tokio::sync::Mutex<Registered>,
}

/// The tools that are registered, by the plugin's name for each.
type Registered = BTreeMap<String, (Listed, Effect)>;

pub async fn mount(row: Arc<Row>) -> Result<()> {
    let ctx = row.ctx.ordered(ORDER);
    ctx.defer("sidecar", row.clone().stop()).await?;
    if row.is_confined() {
        // A process keeps the policy that it started under.
        ctx.on(row.clone(), |row, _: PolicyChanged| row.stop_when_started()).await?;
    }
    let Brought { sections, commands, skills, wraps, follows, .. } = row.begin().await?;
    let name = format!("{}:{}", row.guest.kind().to_lowercase(), ctx.row());
    let prompt = ctx.service::<dyn Prompt>().await?;
    let text = clip(&sections.join("\n\n"), MAX_PROMPT_CHARS);
    prompt.section(&ctx, Section::fixed(&name, text)).await?;
    extras::commands(&ctx, &row, commands).await?;
    extras::skills(&ctx, skills).await?;
    extras::wrappers(&ctx, &row, wraps).await?;

    let mut lists = row.ears.tools.subscribe();
    let (told, registered) = Default::default();
    let offer = Arc::new(Offer { row, ctx: ctx.clone(), sections, told, registered });
    if matches!(offer.row.guest, Guest::Dsh(_)) {
        let news = |it: Arc<Offer>, agent| async move { Ok(it.news(agent).await) };
        prompt.fact(&ctx, Fact::new(name, Callback::with(offer.clone(), news))).await?;
    }
    if follows {
        offer.follow_agents().await?;
    }
    offer.refresh().await?;
    let follow = async move {
        while lists.changed().await.is_ok() {
            if let Err(error) = offer.refresh().await {
                offer.ctx.emit(Notice::warning(error.message)).await;
            }
            tokio::time::sleep(LIST_PAUSE).await;
        }
        Ok(())
    };
    ctx.spawn("sidecar's tool list", follow).await.map(drop)
}

impl Offer {
    /// The plugin's runtime context, and whichever sections the system prompt lacks.
    async fn news(&self, agent: Agent) -> Option<String> {
        let Some(texts) = self.row.texts(&agent.id).await else {
            return self.told.lock().get(&agent.id).cloned();
        };
        let changed = texts.sections.into_iter().filter(|it| !self.sections.contains(it));
        let text = changed.chain(texts.contexts).collect::<Vec<_>>().join("\n\n");
        if text.is_empty() {
            self.told.lock().remove(&agent.id);
            return None;
        }
        let (row, text) = (self.ctx.row(), clip(&text, MAX_PROMPT_CHARS));
        let text = format!("The plugin `{row}` now says:\n{text}");
        self.told.lock().insert(agent.id, text.clone());
        Some(text)
    }

    async fn follow_agents(self: &Arc<Self>) -> Result<()> {
        let started = |this: Arc<Self>, it: Started| async move {
            this.tell("started", &it.agent, json!({ "resumed": it.resumed })).await
        };
        let turn = |this: Arc<Self>, it: TurnStarted| async move {
            let asked = it.messages.iter().filter(|it| it.is_request()).map(|it| it.text());
            this.tell("turn", &it.agent, json!({ "texts": asked.collect::<Vec<_>>() })).await
        };
        let ended = |this: Arc<Self>, it: TurnEnded| async move {
            let outcome = json!({ "status": it.outcome.status, "text": it.outcome.text });
            this.tell("ended", &it.agent, outcome).await
        };
        self.ctx.on(self.clone(), started).await?;
        self.ctx.on(self.clone(), turn).await?;
        self.ctx.on(self.clone(), ended).await.map(drop)
    }

    /// Tells the plugin of an event. It may answer with texts for the model, or by adding tools.
    async fn tell(self: &Arc<Self>, event: &str, agent: &Agent, mut params: Value) -> Result<()> {
        params["agent"] = self.row.caller(&agent.id, None);
        params["agent"]["parent"] = json!(agent.parent);
        let serve = asks::server(&self.ctx, None);
        let request = self.row.request::<Option<Vec<String>>>(event, params, &serve);
        let texts = tokio::time::timeout(EVENT_WAIT, request).await.map_err(|_| {
            Code::Failed.error(format!("it took over {EVENT_WAIT:?}, and was not waited for"))
        })??;
        for text in texts.into_iter().flatten() {
            let message = Message::user(self.ctx.row(), clip(&text, MAX_PROMPT_CHARS));
            asks::agents(&self.ctx).await?.send(&agent.id, message, Delivery::Inject).await?;
        }
        self.refresh().await
    }

    async fn refresh(self: &Arc<Self>) -> Result<()> {
        let mut registered = self.registered.lock().await;
        let listed = self.row.ears.tools.borrow().clone();
        let wanted: BTreeMap<_, _> = listed.into_iter().map(|it| (it.name.clone(), it)).collect();
        let stale = registered.extract_if(.., |name, (tool, _)| wanted.get(name) != Some(tool));
        for (_, (_, effect)) in stale.collect::<Vec<_>>() {
            effect.dispose().await;
        }
        let tools = self.ctx.service::<dyn Tools>().await?;
        for (name, tool) in wanted {
            if let Entry::Vacant(place) = registered.entry(name) {
                let effect = tools.register(&self.ctx, self.tool(&tool)).await;
                place.insert((tool, effect.map_err(with_remedy)?));
            }
        }
        Ok(())
    }

    fn tool(self: &Arc<Self>, listed: &Listed) -> Tool {
        let name = format!("{}{}", self.row.settings.prefix, listed.name);
        let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let mut parameters = listed.parameters.as_object().cloned().unwrap_or_default();
        // Cells make a signature from these.
        parameters.entry("type").or_insert_with(|| json!("object"));
        parameters.entry("properties").or_insert_with(|| json!({}));
        let spec = Spec::new(name, &listed.description, parameters.into())
            .with_sandboxed(self.row.is_confined());
        let state = (self.clone(), listed.name.clone());
        let run = Callback::with(state, |(this, tool), call: Call| async move {
            call.cancel.run(this.row.call(&tool, &call)).await?
        });
        Tool::new(spec.with_returns(listed.returns.clone()), run)
    }
}

fn with_remedy(error: Error) -> Error {
    match error.code {
        Code::Duplicate => Code::Config.error(format!(
            "{error}. `sidecar: {{prefix: dsh_}}` in its config renames this plugin's tools"
        )),
        _ => error,
    }
}
