//! Mounts the parts of a pack, which whoever installed it has found.

use std::collections::BTreeMap;

use dashr_conventions::servers::Server;
use dashr_conventions::{Places, Variables};
use dashr_sdk::commands::Commands;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;

use crate::files::Source;
use crate::skills::SkillSources;
use crate::{agent_files, commands};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// What its commands, skills, agents and servers are named after. The default is the row's id.
    name: Option<String>,
    /// Its folder. A `bin` in it is on the PATH of its hooks and servers.
    root: String,
    /// Folders that are each a skill, or hold skills.
    skills: Vec<String>,
    /// Markdown commands, or folders of them.
    commands: Vec<String>,
    /// Agent files, or folders of them.
    agents: Vec<String>,
    /// As the config of a `hooks` row.
    hooks: serde_json::Map<String, Value>,
    /// As in `.mcp.json`.
    servers: BTreeMap<String, Value>,
    /// What `${NAME}` stands for in its parts.
    variables: Variables,
}

/// Mounts the skills, commands, agents, hooks and MCP servers of one pack.
#[plugin(name = "pack", inject = [Commands, Host, Prompt])]
async fn pack(ctx: Context, config: Config) -> Result<()> {
    let (places, root) = (Places::of(&ctx).await?, Utf8PathBuf::from(&config.root));
    let (name, mut variables) = (config.name.unwrap_or(ctx.row().into()), config.variables);
    variables.entry("CLAUDE_PROJECT_DIR".into()).or_insert_with(|| places.top().to_string());
    let source = |paths: &[String]| Source {
        roots: paths.iter().map(|path| root.join(path)).collect(),
        prefix: format!("{name}:"),
        variables: variables.clone(),
    };
    commands::offer(&ctx, source(&config.commands)).await?;
    agent_files::offer(&ctx, source(&config.agents)).await?;
    ctx.whenever::<dyn SkillSources, _, _>(
        source(&config.skills),
        |source, ctx, skills| async move { skills.add(&ctx, source).await.map(drop) },
    )
    .await?
    .rest()
    .await?;

    if root.join("bin").is_dir() {
        let usual = std::env::var("PATH").unwrap_or_default();
        variables.insert("PATH".into(), format!("{usual}:{root}/bin"));
    }
    if !config.hooks.is_empty() {
        let mut hooks = config.hooks;
        hooks.extend([("settings".into(), false.into()), ("env".into(), json!(variables))]);
        dashr_conventions::mount(&ctx, &format!("{name}-hooks"), "hooks", hooks.into()).await?;
    }
    let server = |(server, entry)| Server {
        name: format!("plugin_{name}_{server}"),
        entry,
        file: root.clone(),
    };
    Server::mount_all(&ctx, config.servers.into_iter().map(server).collect(), &variables).await;
    Ok(())
}
