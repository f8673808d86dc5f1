//! The system prompt, and facts that arrive as messages.

use std::collections::HashMap;

use dashr_sdk::Table;
use dashr_sdk::agents::Agent;
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt, Section};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The first line of the system prompt.
    persona: String,
    /// Text for the end of the system prompt.
    append: String,
}

impl Default for Config {
    fn default() -> Self {
        let persona = "You are DASHR, a coding agent. Do the user's task yourself with your tools, \
                       check the result, then answer briefly.";
        Self { persona: persona.into(), append: String::new() }
    }
}

struct Registry {
    ctx: Context,
    sections: Table<Section>,
    facts: Table<Fact>,
}

/// Assembles the system prompt from the sections of other plugins, and keeps their facts current.
#[plugin(name = "prompt", provide = [Prompt])]
async fn prompt(ctx: Context, config: Config) -> Result<()> {
    let registry =
        Registry { ctx: ctx.clone(), sections: Table::new("section"), facts: Table::new("fact") };
    registry.section(&ctx.ordered(i32::MIN), Section::fixed("persona", config.persona)).await?;
    registry.section(&ctx.ordered(i32::MAX), Section::fixed("append", config.append)).await?;
    ctx.provide::<dyn Prompt>(Arc::new(registry)).await?;
    Ok(())
}

#[async_trait]
impl Prompt for Registry {
    async fn section(&self, ctx: &Context, section: Section) -> Result<Effect> {
        self.sections.insert(ctx, &section.name.clone(), section).await
    }

    async fn fact(&self, ctx: &Context, fact: Fact) -> Result<Effect> {
        self.facts.insert(ctx, &fact.name.clone(), fact).await
    }

    async fn system(&self, scope: &Scope) -> Result<String> {
        let mut texts = Vec::new();
        for section in self.sections.visible(scope) {
            let text = section.text.call(scope.clone()).await;
            let text = text
                .map_err(|error| error.context(format!("the prompt section `{}`", section.name)))?;
            texts.push(text.trim().to_owned());
        }
        texts.retain(|text| !text.is_empty());
        Ok(texts.join("\n\n"))
    }

    async fn news(&self, agent: &Agent) -> Result<Vec<Message>> {
        let surface = agent.session.surface().await?;
        // A later message of a fact overwrites an earlier one.
        let told: HashMap<&str, &Message> = surface
            .iter()
            .filter_map(|node| {
                Some((node.message.source.strip_prefix(source::FACT_PREFIX)?, &*node.message))
            })
            .collect();
        let mut news = Vec::new();
        for Fact { name, text, .. } in self.facts.visible(&agent.scope) {
            let told = told.get(&*name).map(|message| message.text());
            let current = match text.call(agent.clone()).await {
                Ok(current) => current.or_else(|| told.as_deref().map(retraction)),
                Err(error) => {
                    self.ctx.report(&format!("stating the fact `{name}`"), error).await;
                    continue;
                }
            };
            if let Some(text) = current.filter(|text| told.as_ref() != Some(text)) {
                news.push(Message::user(format!("{}{name}", source::FACT_PREFIX), text));
            }
        }
        Ok(news)
    }
}

/// What stands for a fact that has nothing to say any more. A retraction stands for itself.
fn retraction(told: &str) -> String {
    const OPENING: &str = "This earlier note no longer holds:";
    if told.starts_with(OPENING) {
        return told.to_owned();
    }
    format!("{OPENING} \"{}\"", dashr_sdk::text::headline(told, 80))
}
