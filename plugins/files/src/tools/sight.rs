//! Offers a tool only to agents whose model can see pictures. A cell can still call it.

use dashr_sdk::agents::Agents;
use dashr_sdk::agents::events::{Started, TurnStarted};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Tool, Tools};
use tokio::sync::Mutex;

struct Sight {
    /// The row's context, in the agent's scope.
    ctx: Context,
    agent: String,
    tool: Tool,
    /// The agent's own registration of the tool, and whether that is for a model that can see.
    registered: Mutex<Option<(Effect, bool)>>,
}

/// The person can change an agent's model, so each turn looks again.
pub async fn unlist_for_the_blind(ctx: &Context, tool: Tool) -> Result<()> {
    let follow = |(row, tool): (Context, Tool), Started { agent, ctx, .. }: Started| async move {
        // The registration must go when either the agent or this row does.
        let (owner, effect) = row.within(&agent.scope).child("sight").await?;
        ctx.defer("sight", async move {
            effect.dispose().await;
            Ok(())
        })
        .await?;
        let sight = Sight { ctx: owner.clone(), agent: agent.id, tool, registered: None.into() };
        sight.look().await?;
        let look = |sight: Arc<Sight>, _: TurnStarted| async move { sight.look().await };
        owner.on(Arc::new(sight), look).await.map(drop)
    };
    ctx.on((ctx.clone(), tool), follow).await.map(drop)
}

impl Sight {
    async fn look(&self) -> Result<()> {
        let Some(agents) = self.ctx.optional::<dyn Agents>().await? else { return Ok(()) };
        let can_see = agents.state(&self.agent).await?.model.vision;
        let mut registered = self.registered.lock().await;
        if let Some((outdated, _)) = registered.take_if(|(_, could_see)| *could_see != can_see) {
            outdated.dispose().await;
        }
        if registered.is_none() {
            let tool =
                Tool::new(self.tool.spec.clone().with_unlisted(!can_see), self.tool.run.clone());
            let effect = self.ctx.service::<dyn Tools>().await?.register(&self.ctx, tool).await?;
            *registered = Some((effect, can_see));
        }
        Ok(())
    }
}
