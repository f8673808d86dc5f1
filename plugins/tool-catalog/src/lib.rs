//! The tools of a kernel, as Python signatures in the system prompt.
//!
//! The catalog is fixed when it is first asked for, and every agent of the tree gets that text, so
//! they all share a cached prefix. Whatever differs from it later is told as a fact.

mod entries;

use std::sync::OnceLock;

use dashr_sdk::agents::Agent;
use dashr_sdk::kernels::function_name;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt, Section};
use dashr_sdk::tools::{Spec, Tools};

const ORDER: i32 = 150;
const NAME: &str = "tool-catalog";
const HEADING: &str = "# Tool Catalog\nAsync functions for cells. `x?` may be absent, an argument \
    with no type is a str, and `{..}` is a dict. `help(f)` says more.";

struct Catalog {
    tools: Handle<dyn Tools>,
    published: OnceLock<Vec<Arc<Spec>>>,
}

/// Lists the kernel's functions in the system prompt, and tells the model when they change.
#[plugin(name = "tool-catalog", inject = [Prompt, Tools], smoke = include_str!("../smoke.yml"))]
async fn tool_catalog(ctx: Context) -> Result<()> {
    let (ctx, prompt) = (ctx.ordered(ORDER), ctx.service::<dyn Prompt>().await?);
    let tools = ctx.service().await?;
    let catalog = Arc::new(Catalog { tools, published: OnceLock::new() });
    let section = Callback::with(catalog.clone(), Catalog::section);
    prompt.section(&ctx, Section::new(NAME, section)).await?;
    prompt.fact(&ctx, Fact::new(NAME, Callback::with(catalog, Catalog::changes))).await?;
    Ok(())
}

impl Catalog {
    async fn section(self: Arc<Self>, scope: Scope) -> Result<String> {
        let functions = self.functions(&scope).await?;
        let published = self.published.get_or_init(|| functions);
        if published.is_empty() {
            return Ok(String::new());
        }
        Ok(format!("{HEADING}\n{}", entries::render(published)))
    }

    async fn changes(self: Arc<Self>, agent: Agent) -> Result<Option<String>> {
        let Some(published) = self.published.get() else { return Ok(None) };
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
            text += &format!("\nNew or changed:\n{}", entries::render(&present));
        }
        Ok(Some(text))
    }

    async fn functions(&self, scope: &Scope) -> Result<Vec<Arc<Spec>>> {
        let mut specs = self.tools.list(scope).await?;
        specs.retain(|spec| spec.name != "ipython");
        Ok(specs)
    }
}
