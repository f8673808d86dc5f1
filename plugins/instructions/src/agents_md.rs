//! AGENTS.md or else CLAUDE.md: the user's, the project's, and those of the folders that tools touch.

use std::collections::{HashMap, HashSet, VecDeque};

use dashr_sdk::agents::events::Started;
use dashr_sdk::host::Host;
use dashr_sdk::message::source::FACT_PREFIX;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::tools::{Call, Output};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::files::{self, Stamp};
use crate::imports;

/// A folder gives the first of these that it has.
const SPELLINGS: [&str; 8] = [
    "AGENTS.md",
    "agents.md",
    "Agents.md",
    "AGENTS.MD",
    "CLAUDE.md",
    "claude.md",
    "Claude.md",
    ".claude/CLAUDE.md",
];
const CLAUDE_FOLDER: &str = ".claude";
const MAX_HOPS: usize = 4;
const ORDER: i32 = 20;

/// What comes before the folder in the name of its fact.
const FACT: &str = "instructions:";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The most bytes of one AGENTS.md or CLAUDE.md, with its imports, that the model is given.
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
    /// The folders of the user's own files.
    users: Vec<Utf8PathBuf>,
    /// From the root of the repository down to the workspace.
    project: Vec<Utf8PathBuf>,
    told: Mutex<HashMap<Utf8PathBuf, Told>>,
    /// For each running agent, its context and the deeper folders that it has been told of.
    agents: Mutex<HashMap<String, (Context, HashSet<Utf8PathBuf>)>>,
}

/// The message for a file, as it was when that and its imports had these stamps.
struct Told {
    stamps: Vec<(Utf8PathBuf, Option<Stamp>)>,
    message: Option<String>,
}

/// Gives the model the AGENTS.md or CLAUDE.md files that apply to its work.
#[plugin(name = "instructions", inject = [Host, Prompt], smoke = include_str!("../smoke/instructions.yml"))]
async fn instructions(ctx: Context, config: Config) -> Result<()> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    let project = files::project_folders(&paths.workspace);
    // In a project that is the home folder, that file is the project's own.
    let claude =
        files::user_home().filter(|it| !project.contains(it)).map(|it| it.join(CLAUDE_FOLDER));
    let this = Arc::new(Instructions {
        ctx: ctx.clone(),
        prompt: ctx.service().await?,
        max_bytes: config.max_bytes,
        users: claude
            .filter(|it| it.is_dir() && *it != paths.home)
            .into_iter()
            .chain([paths.home])
            .collect(),
        project,
        told: Mutex::default(),
        agents: Mutex::default(),
    });
    for folder in &this.users {
        this.add_fact(&ctx.ordered(ORDER), folder).await?;
    }
    // A folder's path sorts before the paths inside it, so the nearest file has the last word.
    for folder in this.project.iter().filter(|folder| !this.users.contains(folder)) {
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
            && !self.project.iter().chain(&self.users).any(|known| known == folder)
            && !folder.ends_with(CLAUDE_FOLDER);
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

    /// What the model is told of a folder. Its files are read only when one has changed.
    async fn message(&self, folder: &Utf8Path) -> Option<String> {
        let (path, _) = files::find(folder, &SPELLINGS)?;
        if let Some(Told { stamps, message }) = self.told.lock().get(&path)
            && stamps.iter().all(|(file, stamp)| Stamp::of(file) == *stamp)
        {
            return message.clone();
        }
        let told = self.compose(folder, &path).await;
        let message = told.message.clone();
        self.told.lock().insert(path, told);
        message
    }

    /// A file, and then what it imports.
    async fn compose(&self, folder: &Utf8Path, first: &Utf8Path) -> Told {
        let is_users = self.users.iter().any(|it| it == folder);
        let has_imports = first.file_stem().is_some_and(|it| it.eq_ignore_ascii_case("claude"));
        let repository = self.project.first().and_then(|root| root.canonicalize_utf8().ok());
        let mut seen: HashSet<_> = first.canonicalize_utf8().into_iter().collect();
        let (mut waiting, mut stamps) = (VecDeque::from([(first.to_owned(), 0)]), Vec::new());
        let (mut parts, mut room) = (Vec::new(), self.max_bytes);
        while let Some((path, hops)) = waiting.pop_front() {
            stamps.push((path.clone(), Stamp::of(&path)));
            let file = match files::read(&self.ctx, &path, room).await {
                Ok(file) if file.text.trim().is_empty() && !file.is_cut => continue,
                Ok(file) => file,
                Err(error) => {
                    self.warn(format!("{path} is skipped: {error}")).await;
                    continue;
                }
            };
            let heading = match (hops, is_users) {
                (0, true) => format!("The user's instructions for all work, from {path}:"),
                (0, false) => format!(
                    "Instructions from {path}, for work in that folder and below. Where two such \
                     files disagree, the deeper one wins."
                ),
                _ => format!("Imported from {path}:"),
            };
            parts.extend([heading, file.text.trim().to_owned()]);
            if file.is_cut {
                parts.push(format!("[The file goes on after {room} bytes. Read it for the rest.]"));
                self.warn(format!(
                    "the model gets only the first {room} bytes of {path}; shorten it, or raise \
                     `instructions.max_bytes`"
                ))
                .await;
                break;
            }
            room = room.saturating_sub(file.text.len());
            let beside = path.parent().filter(|_| has_imports && hops < MAX_HOPS);
            let named = beside.map(|it| imports::named_in(&file.text, it)).unwrap_or_default();
            for import in named.into_iter().filter(|it| seen.insert(it.clone())).collect::<Vec<_>>()
            {
                match is_users || repository.as_ref().is_some_and(|root| import.starts_with(root)) {
                    true => waiting.push_back((import, hops + 1)),
                    false => self.warn(format!("{path} imports {import}, which is left out as it is outside the repository")).await,
                }
            }
        }
        Told { stamps, message: (!parts.is_empty()).then(|| parts.join("\n\n")) }
    }

    async fn warn(&self, text: String) {
        self.ctx.emit(Notice::warning(text)).await;
    }
}
