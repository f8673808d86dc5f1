use dashr_sdk::Table;
use dashr_sdk::commands::{Command, Commands};
use dashr_sdk::prelude::*;

struct Registry(Table<Command>);

/// Keeps the slash commands that plugins offer to front ends.
#[plugin(name = "commands", provide = [Commands])]
async fn commands(ctx: Context) -> Result<()> {
    ctx.provide::<dyn Commands>(Arc::new(Registry(Table::new("command")))).await?;
    Ok(())
}

#[async_trait]
impl Commands for Registry {
    async fn register(&self, ctx: &Context, command: Command) -> Result<Effect> {
        self.0.insert(ctx, &command.name.clone(), command).await
    }

    async fn list(&self, scope: &Scope) -> Result<Vec<Command>> {
        Ok(self.0.visible(scope))
    }
}
