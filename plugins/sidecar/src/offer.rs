//! A sidecar's tools and prompt text, as effects of its row.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt, Section};
use dashr_sdk::sandbox::PolicyChanged;
use dashr_sdk::text::clip;
use dashr_sdk::tools::{Call, Spec, Tool, Tools};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::link::Listed;
use crate::row::Row;

const ORDER: i32 = 90;
const MAX_PROMPT_CHARS: usize = 32_000;
/// A plugin that changes its tools without end is followed no more often than this.
const LIST_PAUSE: Duration = Duration::from_millis(100);

struct Offer {
    row: Arc<Row>,
    ctx: Context,
    workspace: Utf8PathBuf,
    /// Those in the system prompt, which stays as it is so that providers can cache it.
    sections: Vec<String>,
    /// What each agent was last told, for when the sidecar cannot be asked.
    told: Mutex<HashMap<String, String>>,
}

/// The tools that are registered, by the plugin's name for each.
type Registered = BTreeMap<String, (Listed, Effect)>;

pub async fn mount(row: Arc<Row>) -> Result<()> {
    let ctx = row.ctx.ordered(ORDER);
    ctx.defer("sidecar", row.clone().stop()).await?;
    if row.package.findings.is_confined() {
        // A process keeps the policy that it started under.
        ctx.on(row.clone(), |row, _: PolicyChanged| row.stop_when_started()).await?;
    }
    let sections = row.begin().await?.sections;
    let (prompt, name) = (ctx.service::<dyn Prompt>().await?, format!("dsh:{}", ctx.row()));
    let text = clip(&sections.join("\n\n"), MAX_PROMPT_CHARS);
    prompt.section(&ctx, Section::fixed(&name, text)).await?;

    let workspace = ctx.service::<dyn Host>().await?.paths().await?.workspace;
    let mut lists = row.tools.subscribe();
    let offer =
        Arc::new(Offer { row, ctx: ctx.clone(), workspace, sections, told: Mutex::default() });
    let news = Callback::with(offer.clone(), |it, agent| async move { Ok(it.news(agent).await) });
    prompt.fact(&ctx, Fact::new(name, news)).await?;

    let mut registered = Registered::new();
    offer.refresh(&mut registered).await?;
    let follow = async move {
        while lists.changed().await.is_ok() {
            if let Err(error) = offer.refresh(&mut registered).await {
                offer.ctx.emit(Notice::warning(error.message)).await;
            }
            tokio::time::sleep(LIST_PAUSE).await;
        }
        Ok(())
    };
    ctx.spawn("dsh tool list", follow).await.map(drop)
}

impl Offer {
    /// The plugin's runtime context, and whichever sections the system prompt lacks.
    async fn news(&self, agent: Agent) -> Option<String> {
        let Some(texts) = self.row.texts(&agent.id, &self.workspace).await else {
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

    async fn refresh(self: &Arc<Self>, registered: &mut Registered) -> Result<()> {
        let listed = self.row.tools.borrow().clone();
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
            .with_sandboxed(self.row.package.findings.is_confined());
        let state = (self.clone(), listed.name.clone());
        let run = Callback::with(state, |(this, tool), call: Call| async move {
            let cwd = call.cwd.as_ref().unwrap_or(&this.workspace);
            call.cancel.run(this.row.call(&tool, &call, cwd)).await?
        });
        Tool::new(spec.with_returns(listed.returns.clone()), run)
    }
}

fn with_remedy(error: Error) -> Error {
    match error.code {
        Code::Duplicate => Code::Config.error(format!(
            "{error}. `sidecar: {{prefix: dsh_}}` in its config renames a dsh plugin's tools"
        )),
        _ => error,
    }
}
