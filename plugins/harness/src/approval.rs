//! The global scope reaches every later session, confined or not, so a change to it may need a person.

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Mode, Sandbox};
use dashr_sdk::user;

use crate::view::View;

impl View {
    /// It comes before any lock is taken, as other sessions would wait for the person too.
    pub async fn approve_global(
        &self,
        agent: &Agent,
        change: &Value,
        cancel: Cancel,
    ) -> Result<()> {
        let Some(sandbox) = self.ctx.optional::<dyn Sandbox>().await? else { return Ok(()) };
        match sandbox.policy().await?.mode {
            Mode::DangerFullAccess => Ok(()),
            Mode::WorkspaceWrite if !self.guards_global => Ok(()),
            _ => {
                let text = "Change the global harness, which every later session sees?";
                let approval =
                    user::approve(&self.ctx, agent, text, &format!("{change:#}"), cancel).await;
                approval.map_err(|error| error.context("the global harness is unchanged"))
            }
        }
    }
}
