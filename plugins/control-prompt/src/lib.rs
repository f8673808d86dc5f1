//! The part of the system prompt that teaches RLM mode.
//!
//! Every request pays for it, so it teaches what most tasks need and leaves the rest to `help`.
//! Models do what a prompt shows and little else, so each part has an example, and a test runs
//! them all. The first part says early that `ipython` is the only direct call, because models
//! otherwise take the catalog for their list of tools.

use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Prompt, Section};
use dashr_sdk::tools::Tools;

const ORDER: i32 = 100;
const BASICS: &str = include_str!("../prompt/basics.md");

/// Each further part, and the tools without which it would mislead.
const PARTS: [(&str, &[&str]); 4] = [
    (include_str!("../prompt/files.md"), &["grep", "edit", "glob", "read", "bash"]),
    (include_str!("../prompt/query.md"), &["llm_query"]),
    (include_str!("../prompt/agents.md"), &["rlm"]),
    (include_str!("../prompt/recall.md"), &["recall"]),
];

/// Teaches the model to act by writing cells.
#[plugin(name = "control-prompt", inject = [Prompt, Tools], smoke = include_str!("../smoke.yml"))]
async fn control_prompt(ctx: Context) -> Result<()> {
    let section = Section::new("control-prompt", Callback::with(ctx.service().await?, text));
    ctx.service::<dyn Prompt>().await?.section(&ctx.ordered(ORDER), section).await?;
    Ok(())
}

async fn text(tools: Handle<dyn Tools>, scope: Scope) -> Result<String> {
    let specs = tools.list(&scope).await?;
    let exists = |name: &&str| specs.iter().any(|spec| spec.name == *name && !spec.unlisted);
    let mut parts = vec![BASICS.to_owned()];
    let direct = tools
        .wire(&scope)
        .await?
        .into_iter()
        .map(|tool| tool.name)
        .filter(|name| name != "ipython");
    let direct = direct.collect::<Vec<_>>().join("`, `");
    if !direct.is_empty() {
        parts.push(format!("As an exception, you may also call these directly: `{direct}`.\n"));
    }
    parts.extend(
        PARTS
            .iter()
            .filter(|(_, needs)| needs.iter().all(exists))
            .map(|(text, _)| (*text).to_owned()),
    );
    Ok(parts.concat())
}
