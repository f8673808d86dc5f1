//! A child's `spec`: where it comes from, and how its limits are kept.

use dashr_sdk::agents::Agent;
use dashr_sdk::guard::{Attempt, Watching};
use dashr_sdk::harness::{Harness, Kind};
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::subagents::{ChildSpec, FindSpec};
use dashr_sdk::tools::Tools;

use crate::family::Family;

/// Before anything that would ask a person.
const ORDER: i32 = -30;

impl Family {
    /// From whoever knows the name, or else from the harness.
    pub async fn spec(&self, parent: &Agent, name: &str) -> Result<ChildSpec> {
        let wanted = FindSpec::new(parent.clone(), name);
        if let Some(spec) = self.ctx.within(&parent.scope).serial(wanted).await? {
            return Ok(spec);
        }
        let harness = self.ctx.optional::<dyn Harness>().await?;
        let harness = harness.ok_or_else(|| {
            Code::Unavailable.error("this preset has no harness, so leave out `spec`")
        })?;
        let entry = harness.find(parent, Kind::Subagent, name).await?;
        Ok(ChildSpec::new(entry.title).with_instructions(entry.content))
    }

    pub fn model_for(&self, spec: Option<&ChildSpec>) -> Option<String> {
        spec.and_then(|spec| spec.model.clone()).or_else(|| self.config.model.clone())
    }

    /// Takes tools from a child that is running. Its cells then cannot do their work either.
    pub async fn withhold(&self, child: &str, tools: &[String]) -> Result<()> {
        if tools.is_empty() {
            return Ok(());
        }
        let ctx = self.context_of(child)?.ordered(ORDER);
        self.ctx.service::<dyn Tools>().await?.mask(&ctx, tools.to_vec()).await?;
        let lacks = |name: &str| tools.iter().any(|tool| tool == name);
        let mut closed = None;
        if let Some(host) =
            self.ctx.optional::<dyn Host>().await?.filter(|_| lacks("write") && lacks("edit"))
        {
            closed = Some(host.paths().await?.workspace);
        }
        ctx.on((), |(), _: Watching| async { Ok(Some(true)) }).await?;
        ctx.wrap((lacks("bash"), closed), refuse).await.map(drop)
    }
}

async fn refuse(
    (lacks_bash, closed): (bool, Option<Utf8PathBuf>),
    Attempt { file, .. }: Attempt,
    next: Next<Attempt>,
) -> Result<()> {
    let what = match file {
        None if lacks_bash => "run commands",
        Some(file) if closed.is_some_and(|folder| file.starts_with(folder)) => "change files",
        _ => return next.run().await,
    };
    Err(Code::Denied.error(format!("your spec does not let you {what}; say so in your answer")))
}
