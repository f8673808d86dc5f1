//! Keeps the other tools off the wire, except while no cell can run to call them.

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{PolicyChanged, Sandbox};
use dashr_sdk::tools::{Tools, WireRestriction};
use tokio::sync::Mutex;

struct Masking {
    ctx: Context,
    restriction: WireRestriction,
    in_force: Mutex<Option<Effect>>,
}

pub async fn register(ctx: &Context, restriction: WireRestriction) -> Result<()> {
    let masking = Arc::new(Masking { ctx: ctx.clone(), restriction, in_force: Mutex::default() });
    ctx.on(masking.clone(), |masking, changed: PolicyChanged| async move {
        masking.set(!changed.policy.runs_nothing).await
    })
    .await?;
    let runs_nothing = match ctx.optional::<dyn Sandbox>().await? {
        Some(sandbox) => sandbox.policy().await?.runs_nothing,
        None => false,
    };
    masking.set(!runs_nothing).await
}

impl Masking {
    async fn set(&self, is_wanted: bool) -> Result<()> {
        let mut in_force = self.in_force.lock().await;
        if is_wanted && in_force.is_none() {
            let tools = self.ctx.service::<dyn Tools>().await?;
            *in_force = Some(tools.restrict_wire(&self.ctx, self.restriction.clone()).await?);
        }
        if let Some(lifted) = in_force.take_if(|_| !is_wanted) {
            lifted.dispose().await;
        }
        Ok(())
    }
}
