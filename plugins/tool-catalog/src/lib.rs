//! The tools of a kernel in the system prompt: the common ones as Python signatures, and the rest
//! by name, under the topics of `help`.
//!
//! The catalog is fixed when it is first asked for, and every agent of the tree gets that text, so
//! they all share a cached prefix. Whatever differs from it later is told as a fact.

mod entries;
mod topics;

use std::sync::OnceLock;

use dashr_sdk::agents::Agent;
use dashr_sdk::kernels::{Kernels, function_name};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt, Section};
use dashr_sdk::tools::{Spec, Tools};
use dashr_sdk::user::User;

const ORDER: i32 = 150;
const NAME: &str = "tool-catalog";
const HEADING: &str =
    "# Tool Catalog\n`x?` is optional, and no type means str. `help(f)` says more.";

struct Catalog {
    ctx: Context,
    tools: Handle<dyn Tools>,
    published: OnceLock<Published>,
}

struct Published {
    specs: Vec<Arc<Spec>>,
    text: String,
}

/// Lists the kernel's functions in the system prompt, and tells the model when they change.
#[plugin(name = "tool-catalog", inject = [Prompt, Tools], smoke = include_str!("../smoke.yml"))]
async fn tool_catalog(ctx: Context) -> Result<()> {
    let (ctx, prompt) = (ctx.ordered(ORDER), ctx.service::<dyn Prompt>().await?);
    let tools = ctx.service().await?;
    let catalog = Arc::new(Catalog { ctx: ctx.clone(), tools, published: OnceLock::new() });
    let section = Callback::with(catalog.clone(), Catalog::section);
    prompt.section(&ctx, Section::new(NAME, section)).await?;
    prompt.fact(&ctx, Fact::new(NAME, Callback::with(catalog.clone(), Catalog::changes))).await?;
    prompt.fact(&ctx, Fact::new("sight", Callback::with(catalog, Catalog::sight))).await?;
    ctx.whenever((), add_help).await?;
    Ok(())
}

async fn add_help((): (), ctx: Context, kernels: Handle<dyn Kernels>) -> Result<()> {
    for page in topics::pages() {
        match kernels.add_help(&ctx, page).await {
            // Its provider is older than topics, and has `help(f)` alone.
            Err(error) if error.code == Code::Unavailable => break,
            added => drop(added?),
        }
    }
    Ok(())
}

impl Catalog {
    async fn section(self: Arc<Self>, scope: Scope) -> Result<String> {
        if let Some(published) = self.published.get() {
            return Ok(published.text.clone());
        }
        let specs = self.functions(&scope).await?;
        let has_person = match self.ctx.optional::<dyn User>().await? {
            Some(user) => user.is_present().await?,
            None => false,
        };
        let mut offered: Vec<&Spec> = specs.iter().map(|spec| &**spec).collect();
        offered.retain(|spec| has_person || !topics::FOR_A_PERSON.contains(&spec.name.as_str()));
        let text = match offered.is_empty() {
            true => String::new(),
            false => format!("{HEADING}\n{}", entries::render_by_topic(&offered)),
        };
        Ok(self.published.get_or_init(|| Published { specs, text }).text.clone())
    }

    async fn changes(self: Arc<Self>, agent: Agent) -> Result<Option<String>> {
        let Some(Published { specs: published, .. }) = self.published.get() else {
            return Ok(None);
        };
        let mut present = self.functions(&agent.scope).await?;
        let is_same = |a: &Arc<Spec>, b: &Arc<Spec>| Arc::ptr_eq(a, b) || a == b;
        if published.len() == present.len()
            && published.iter().zip(&present).all(|(a, b)| is_same(a, b))
        {
            return Ok(None);
        }
        let gone = published.iter().filter(|old| present.iter().all(|it| it.name != old.name));
        let gone: Vec<_> = gone.map(|spec| function_name(spec)).collect();
        present.retain(|new| !published.iter().any(|old| is_same(old, new)));
        let mut text = "Your functions now differ from the Tool Catalog in just this.".to_owned();
        if !gone.is_empty() {
            text += &format!("\nGone: {}.", gone.join(", "));
        }
        if !present.is_empty() {
            text += &format!(
                "\nNew or changed:\n{}",
                entries::render(&present.iter().map(|it| &**it).collect::<Vec<_>>())
            );
        }
        Ok(Some(text))
    }

    async fn sight(self: Arc<Self>, agent: Agent) -> Result<Option<String>> {
        let can_see = self
            .tools
            .list(&agent.scope)
            .await?
            .iter()
            .any(|it| it.name == topics::SIGHT && !it.unlisted);
        Ok(can_see
            .then(|| "You see a cell's figures, and a picture by `await read_image(path)`.".into()))
    }

    async fn functions(&self, scope: &Scope) -> Result<Vec<Arc<Spec>>> {
        let mut specs = self.tools.list(scope).await?;
        specs.retain(|spec| {
            !["ipython", topics::SIGHT].contains(&spec.name.as_str()) && !spec.unlisted
        });
        Ok(specs)
    }
}
