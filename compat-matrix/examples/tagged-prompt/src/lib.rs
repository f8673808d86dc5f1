//! A replacement for a bundled service: `prompt`, with each section in a tag of its name, and with
//! sections that a preset can leave out.
//!
//! ```yaml
//! extends: rlm
//! plugins:
//!   - id: prompt
//!     plugin: tagged-prompt
//! ```

use dashr_sdk::Table;
use dashr_sdk::agents::Agent;
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt, Section};

dashr_sdk::export!();

const RETRACTION: &str = "The earlier note of this kind no longer holds.";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The first section.
    persona: String,
    /// The names of sections to leave out.
    omit: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { persona: "You are a careful coding agent.".into(), omit: Vec::new() }
    }
}

/// A `Table` ties each entry to the context that added it, so there is no teardown code here.
struct Tagged {
    sections: Table<Section>,
    facts: Table<Fact>,
    omit: Vec<String>,
}

/// Assembles the system prompt with each section in a tag.
#[plugin(name = "tagged-prompt", provide = [Prompt], smoke = include_str!("../smoke.yml"))]
async fn setup(ctx: Context, config: Config) -> Result<()> {
    let prompt =
        Tagged { sections: Table::new("section"), facts: Table::new("fact"), omit: config.omit };
    prompt.section(&ctx.ordered(i32::MIN), Section::fixed("persona", config.persona)).await?;
    ctx.provide::<dyn Prompt>(Arc::new(prompt)).await?;
    Ok(())
}

#[async_trait]
impl Prompt for Tagged {
    async fn section(&self, ctx: &Context, section: Section) -> Result<Effect> {
        self.sections.insert(ctx, &section.name.clone(), section).await
    }

    async fn fact(&self, ctx: &Context, fact: Fact) -> Result<Effect> {
        self.facts.insert(ctx, &fact.name.clone(), fact).await
    }

    async fn system(&self, scope: &Scope) -> Result<String> {
        let mut parts = Vec::new();
        for Section { name, text, .. } in self.sections.visible(scope) {
            let text = text.call(scope.clone()).await?;
            if !self.omit.contains(&name) && !text.trim().is_empty() {
                parts.push(format!("<{name}>\n{}\n</{name}>", text.trim()));
            }
        }
        Ok(parts.join("\n\n"))
    }

    async fn news(&self, agent: &Agent) -> Result<Vec<Message>> {
        let (surface, mut news) = (agent.session.surface().await?, Vec::new());
        for fact in self.facts.visible(&agent.scope) {
            let source = format!("{}{}", source::FACT_PREFIX, fact.name);
            let told = surface.iter().rfind(|node| node.message.source == source);
            let told = told.map(|node| node.message.text());
            let text = fact.text.call(agent.clone()).await?;
            let text = text.or(told.as_ref().map(|_| RETRACTION.into()));
            if text != told {
                news.extend(text.map(|text| Message::user(source, text)));
            }
        }
        Ok(news)
    }
}

#[cfg(test)]
mod tests {
    use dashr_sdk::sessions::Entry;
    use dashr_sdk::testkit::Bench;

    use super::*;

    #[tokio::test]
    async fn sections_are_tagged_or_left_out() -> Result<()> {
        let bench = Bench::with("tagged-prompt", json!({ "omit": ["persona"] })).await?;
        let prompt = bench.service::<dyn Prompt>().await?;
        prompt.section(&bench.ctx(), Section::fixed("style", "Be brief.")).await?;
        assert_eq!(bench.system_prompt().await?, "<style>\nBe brief.\n</style>");
        bench.finish().await
    }

    #[tokio::test]
    async fn a_fact_is_told_once() -> Result<()> {
        let bench = Bench::with("tagged-prompt", json!({})).await?;
        let prompt = bench.service::<dyn Prompt>().await?;
        let tide = Callback::new(|_| async { Ok(Some("The tide is out.".to_owned())) });
        prompt.fact(&bench.ctx(), Fact::new("tide", tide)).await?;
        let news = prompt.news(bench.agent()).await?;
        assert_eq!(news, [Message::user("fact:tide", "The tide is out.")]);
        bench.agent().session.append(Entry::new("message").showing(news[0].clone())).await?;
        assert_eq!(prompt.news(bench.agent()).await?, []);
        bench.finish().await
    }
}
