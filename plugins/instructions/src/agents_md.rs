//! AGENTS.md: the user's, the project's, and those of the folders that tools touch.

use std::collections::{HashMap, HashSet};

use dashr_sdk::agents::events::Started;
use dashr_sdk::host::Host;
use dashr_sdk::message::source::FACT_PREFIX;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::tools::{Call, Output};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::files::{self, Stamp};

const SPELLINGS: [&str; 4] = ["AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD"];
const ORDER: i32 = 20;

/// What comes before the folder in the name of its fact.
const FACT: &str = "instructions:";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The most bytes of one AGENTS.md that the model is given.
    #[schemars(range(min = 1))]
    max_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_bytes: 64 * 1024 }
    }
}

struct Instructions {
    ctx: Context,
    prompt: Handle<dyn Prompt>,
    max_bytes: usize,
    home: Utf8PathBuf,
    /// From the root of the repository down to the workspace.
    project: Vec<Utf8PathBuf>,
    /// The message for each file, as it was when the file had that stamp.
    messages: Mutex<HashMap<Utf8PathBuf, (Stamp, Option<String>)>>,
    /// For each running agent, its context and the deeper folders that it has been told of.
    agents: Mutex<HashMap<String, (Context, HashSet<Utf8PathBuf>)>>,
}

/// Gives the model the AGENTS.md files that apply to its work.
#[plugin(name = "instructions", inject = [Host, Prompt], smoke = include_str!("../smoke/instructions.yml"))]
async fn instructions(ctx: Context, config: Config) -> Result<()> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    let this = Arc::new(Instructions {
        ctx: ctx.clone(),
        prompt: ctx.service().await?,
        max_bytes: config.max_bytes,
        home: paths.home,
        project: files::project_folders(&paths.workspace),
        messages: Mutex::default(),
        agents: Mutex::default(),
    });
    this.add_fact(&ctx.ordered(ORDER), &this.home).await?;
    // A folder's path sorts before the paths inside it, so the nearest file has the last word.
    for folder in this.project.iter().filter(|folder| **folder != this.home) {
        this.add_fact(&ctx.ordered(ORDER + 1), folder).await?;
    }
    ctx.on(this.clone(), Instructions::adopt).await?;
    ctx.wrap(this, Instructions::watch).await?;
    Ok(())
}

impl Instructions {
    async fn add_fact(self: &Arc<Self>, ctx: &Context, folder: &Utf8Path) -> Result<Effect> {
        let state = (self.clone(), folder.to_owned());
        let text =
            Callback::with(
                state,
                |(this, folder), _| async move { Ok(this.message(&folder).await) },
            );
        self.prompt.fact(ctx, Fact::new(format!("{FACT}{folder}"), text)).await
    }

    /// Starts to track an agent, with the folders that its past has told it of.
    async fn adopt(self: Arc<Self>, Started { agent, ctx, .. }: Started) -> Result<()> {
        // The facts must go when either the agent or this row does.
        let row = self.ctx.within(&agent.scope).ordered(ORDER + 2);
        let (owner, facts) = row.child("deeper instructions").await?;
        self.agents.lock().insert(agent.id.clone(), (owner, HashSet::new()));
        let (this, id) = (self.clone(), agent.id.clone());
        ctx.defer("deeper instructions", async move {
            this.agents.lock().remove(&id);
            facts.dispose().await;
            Ok(())
        })
        .await?;
        for node in agent.session.surface().await? {
            let fact = node.message.source.strip_prefix(FACT_PREFIX);
            if let Some(folder) = fact.and_then(|name| name.strip_prefix(FACT)) {
                self.enter(&agent.id, folder.into()).await?;
            }
        }
        Ok(())
    }

    async fn watch(self: Arc<Self>, call: Call, next: Next<Call>) -> Result<Output> {
        let output = next.run().await?;
        let touched = output.files.iter().flat_map(|file| file.path.ancestors().skip(1));
        for folder in touched.collect::<HashSet<_>>() {
            // The call has happened, so its result must get through.
            if let Err(error) = self.enter(&call.agent.id, folder).await {
                self.ctx.report("adding an AGENTS.md", error).await;
            }
        }
        Ok(output)
    }

    /// Makes a folder's file a fact for an agent, if it is in the project and is not one yet.
    async fn enter(self: &Arc<Self>, agent: &str, folder: &Utf8Path) -> Result<()> {
        let is_deeper = self.project.first().is_some_and(|root| folder.starts_with(root))
            && !self.project.iter().chain([&self.home]).any(|known| known == folder);
        if !is_deeper || files::find(folder, &SPELLINGS).is_none() {
            return Ok(());
        }
        let owner =
            self.agents.lock().get_mut(agent).and_then(|(owner, folders)| {
                folders.insert(folder.to_owned()).then(|| owner.clone())
            });
        if let Some(owner) = owner {
            self.add_fact(&owner, folder).await?;
        }
        Ok(())
    }

    /// What the model is told of a folder. The file is read only when it has changed.
    async fn message(&self, folder: &Utf8Path) -> Option<String> {
        let (path, stamp) = files::find(folder, &SPELLINGS)?;
        if let Some((known, message)) = self.messages.lock().get(&path)
            && *known == stamp
        {
            return message.clone();
        }
        let message = match self.compose(folder, &path).await {
            Ok(message) => message,
            Err(error) => {
                self.ctx.emit(Notice::warning(format!("{path} is skipped: {error}"))).await;
                None
            }
        };
        self.messages.lock().insert(path, (stamp, message.clone()));
        message
    }

    async fn compose(&self, folder: &Utf8Path, path: &Utf8Path) -> Result<Option<String>> {
        let file = files::read(&self.ctx, path, self.max_bytes).await?;
        let text = file.text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        let mut message = if folder == self.home {
            format!("The user's instructions for all work, from {path}:\n\n{text}")
        } else {
            format!(
                "Instructions from {path}, for work in that folder and below. Where two such \
                 files disagree, the deeper one wins.\n\n{text}"
            )
        };
        if file.is_cut {
            let limit = self.max_bytes;
            message +=
                &format!("\n\n[The file goes on after {limit} bytes. Read it for the rest.]");
            let warning = format!(
                "the model gets only the first {limit} bytes of {path}; shorten it, or raise \
                 `instructions.max_bytes`"
            );
            self.ctx.emit(Notice::warning(warning)).await;
        }
        Ok(Some(message))
    }
}
