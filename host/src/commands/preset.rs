//! `/plugins` and `/reload`.

use dashr_distro::Plan;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;

use super::Use;
use crate::host::Host;
use crate::protocol::Commanded;
use crate::{Choice, Flag};

impl Use<'_> {
    pub(super) fn plugins(&self) -> Result<Commanded> {
        let (plan, fibers) = (self.host.plan()?, self.host.launch.registry.fibers());
        let lines = plan.rows().into_iter().map(|row| {
            let fiber = fibers.iter().find(|fiber| fiber.row == row.id);
            let status =
                fiber.map(|it| format!("{:?}", it.status).to_lowercase()).unwrap_or_default();
            let name =
                if row.id == row.plugin { row.id } else { format!("{} ({})", row.id, row.plugin) };
            format!("\n{name:16} {status:8} {} {}", row.version, row.source)
        });
        Ok(format!("The preset is {}.{}", plan.name(), lines.collect::<String>()).into())
    }

    pub(super) async fn reload(&self) -> Result<Commanded> {
        let (host, _held) = (self.host, self.hold_idle().await?);
        let choice = self.choice_to_reload().await?;
        let kept = |error: Error| error.context("The old preset stays");
        // Most mistakes show here, before anything is stopped.
        let (new, old) = (choice.plan(&host.launch.paths).await.map_err(kept)?, host.plan()?);
        let recorded = host.now.lock().settings.preset.replace(new.record());
        if let Err(error) = host.restart_under(new.clone()).await {
            host.now.lock().settings.preset = recorded;
            host.restart_under(old).await?;
            return Err(kept(error));
        }
        host.now.lock().options.choice = choice;
        host.log_settings().await?;
        Ok(format!("The preset {} is applied.", new.name()).into())
    }

    async fn choice_to_reload(&self) -> Result<Choice> {
        let mut choice = self.host.options().choice;
        if choice.recorded.take().is_some() && choice.preset.is_none() {
            if self.argument.is_none() {
                return Err(Code::InvalidArgs.error(
                    "This session runs the preset that it recorded. Name the one to apply: /reload PRESET",
                ));
            }
            // Only the record may have named the model.
            let model = self.host.model().await?;
            let kept = [("model", json!(model.id())), ("base_url", json!(model.base_url))];
            choice.flags.splice(..0, kept.map(|(key, it)| Flag::new("/reload", "llm", key, it)));
        }
        choice.preset = self.argument.map(str::to_owned).or(choice.preset);
        Ok(choice)
    }
}

impl Host {
    pub(super) fn plan(&self) -> Result<Plan> {
        self.now.lock().plan.clone().ok_or_else(Error::cancelled)
    }

    /// Stops the root agent, which saves its variables, and starts it again under a plan. A session
    /// with no events is gone by then, so a new one takes its place.
    pub(super) async fn restart_under(self: &Arc<Self>, plan: Plan) -> Result<()> {
        self.launch.stop_agent().await;
        self.launch.apply(&plan).await?;
        let stored = self.launch.service::<dyn Sessions>().await?.find(&self.root()?.id).await;
        self.now.lock().resumed = stored.ok();
        self.start_root(plan).await
    }
}
