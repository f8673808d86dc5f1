//! Skills: a menu first, search, and the body on request.

pub mod format;
mod library;
mod menu;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use dashr_conventions::commands::SKILL_PARENTS;
use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::{Started, TurnStarted};
use dashr_sdk::harness::{self, Harness, Kind};
use dashr_sdk::host::Host;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::search::rank;
use dashr_sdk::text::{headline, nearest};
use dashr_sdk::tools::{Call, Output, SideEffect, Spec, Tool, Tools};
use tokio::sync::{Mutex, MutexGuard};

use self::library::{Library, Skill};
use crate::commands::{Published, Template};
use crate::files::{self, Source};

const ORDER: i32 = 60;
const MAX_FOUND: usize = 10;

const SKILL: &str = "Reads a skill's instructions.

`path` is its SKILL.md, and the files that it names are relative to that folder. A skill that has \
no folder has no path.";

const SKILL_SEARCH: &str = "Finds skills by words.

It gives the ten best, best first, whether or not they are in the menu.";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// More folders of skills, which come after the project's and before the user's.
    dirs: Vec<String>,
    /// The most bytes that the menu of skills takes.
    menu_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { dirs: Vec::new(), menu_bytes: 3_200 }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadArgs {
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct Read {
    name: String,
    path: Option<String>,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchArgs {
    query: String,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    skills: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    name: String,
    description: String,
}

/// Lets a pack bring skills.
#[dashr_sdk::service("skill-sources")]
pub trait SkillSources {
    /// Adds a source, after the others, until `ctx` is disposed.
    async fn add(&self, ctx: &Context, source: Source) -> Result<Effect>;
}

struct Sources(Arc<Skills>);

#[async_trait]
impl SkillSources for Sources {
    async fn add(&self, ctx: &Context, source: Source) -> Result<Effect> {
        let (skills, prefix) = (self.0.clone(), source.prefix.clone());
        skills.offered.lock().await.library.change_sources(|sources| sources.push(source));
        let remove = async move {
            let library = &mut skills.offered.lock().await.library;
            library.change_sources(|sources| sources.retain(|it| it.prefix != prefix));
            Ok(())
        };
        ctx.defer("skills", remove).await
    }
}

struct Skills {
    ctx: Context,
    menu_bytes: usize,
    offered: Mutex<Offered>,
}

/// The library, and what has been made of it.
struct Offered {
    library: Library,
    menu: String,
    import_paths: HashMap<Utf8PathBuf, Effect>,
    commands: Published,
}

/// Offers the skills of the project and the user, in the Agent Skills format.
#[plugin(name = "skills", inject = [Host, Prompt, Tools], provide = [SkillSources], smoke = include_str!("../smoke/skills.yml"))]
async fn skills(ctx: Context, config: Config) -> Result<()> {
    let ctx = ctx.ordered(ORDER);
    let library = Library::new(Source::of(roots(&ctx, &config).await?));
    let offered = Offered {
        library,
        menu: String::new(),
        import_paths: HashMap::new(),
        commands: Published::default(),
    };
    let this = Arc::new(Skills {
        ctx: ctx.clone(),
        menu_bytes: config.menu_bytes,
        offered: offered.into(),
    });

    let tools = ctx.service::<dyn Tools>().await?;
    let run = Callback::with(this.clone(), |this, call: Call| async move {
        let skill = read(&this, call.parse()?, &call.agent).await?;
        let source = skill.path.as_ref().map(|path| format!(", from {path}")).unwrap_or_default();
        let text = format!("The skill {}{source}:\n\n{}", skill.name, skill.content);
        Ok(Output::of(&skill)?.with_text(text))
    });
    let tool = Tool::new(Spec::typed::<ReadArgs, Read>("skill", SKILL), run);
    tools.register(&ctx, tool.concurrent().doing(&[SideEffect::Read])).await?;
    let tool = Tool::typed("skill_search", SKILL_SEARCH, this.clone(), search);
    tools.register(&ctx, tool.concurrent().doing(&[SideEffect::Read])).await?;

    let menu = Callback::with(this.clone(), |this, _| async move {
        Ok(Some(this.offered(Library::is_stale).await?.menu.clone()))
    });
    ctx.service::<dyn Prompt>().await?.fact(&ctx, Fact::new("skills", menu)).await?;
    ctx.on(this.clone(), |this, it: Started| async move { this.publish(&it.agent).await }).await?;
    ctx.provide::<dyn SkillSources>(Arc::new(Sources(this.clone()))).await?;
    // The person may have edited a skill since their last request.
    ctx.on(this, |this, it: TurnStarted| async move { this.publish(&it.agent).await }).await?;
    Ok(())
}

/// The folders that hold skills, nearest first.
async fn roots(ctx: &Context, config: &Config) -> Result<Vec<Utf8PathBuf>> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    let within = |folder: Utf8PathBuf| SKILL_PARENTS.map(|it| folder.join(it).join("skills"));
    let user = files::user_home();
    let mut roots: Vec<_> =
        files::project_folders(&paths.workspace).into_iter().rev().flat_map(within).collect();
    for dir in &config.dirs {
        let folder = match (dir.strip_prefix("~/"), &user) {
            (Some(rest), Some(user)) => user.join(rest),
            _ => paths.workspace.join(dir),
        };
        if !folder.is_dir() {
            return Err(Code::Config.error(format!("{folder} is no folder; correct `skills.dirs`")));
        }
        roots.push(folder);
    }
    roots.push(paths.home.join("skills"));
    let personal = user.into_iter().flat_map(within).filter(|folder| !roots.contains(folder));
    roots.extend(personal.collect::<Vec<_>>());
    Ok(roots)
}

impl Skills {
    /// What is offered, after a scan if one is called for.
    async fn offered(
        &self,
        must_scan: impl Fn(&Library) -> bool,
    ) -> Result<MutexGuard<'_, Offered>> {
        let mut offered = self.offered.lock().await;
        if !must_scan(&offered.library) {
            return Ok(offered);
        }
        offered.library.scan(&self.ctx).await;
        offered.menu = menu::compose(&offered.library.skills, self.menu_bytes);
        let packages = offered.library.skills.iter().flat_map(|skill| &skill.packages);
        let wanted: Vec<_> = packages.filter_map(|it| it.parent().map(Utf8PathBuf::from)).collect();
        let gone: Vec<_> = offered.import_paths.extract_if(|it, _| !wanted.contains(it)).collect();
        for (_, effect) in gone {
            effect.dispose().await;
        }
        if let Some(kernels) = self.ctx.optional::<dyn Kernels>().await? {
            for folder in wanted {
                if let Entry::Vacant(place) = offered.import_paths.entry(folder.clone()) {
                    place.insert(kernels.add_import_path(&self.ctx, folder).await?);
                }
            }
        }
        Ok(offered)
    }

    /// Looks at the skills again for a root agent, and makes each that is on disk a slash command.
    async fn publish(&self, agent: &Agent) -> Result<()> {
        if agent.parent.is_some() {
            return Ok(());
        }
        let Offered { library, commands, .. } = &mut *self.offered(|_| true).await?;
        let template = |skill: &Arc<Skill>| {
            let path = skill.path.clone()?;
            let body = format!("Follow the skill {}, from {path}:\n\n{}", skill.name, skill.body);
            let (name, description) = (skill.name.clone(), skill.description.clone());
            let (hint, allowed) = (String::new(), skill.allowed.clone());
            Some(Template { name, description, hint, body, allowed, path: Some(path) })
        };
        let templates = library.skills.iter().chain(&library.for_people).filter_map(template);
        commands.update(&self.ctx, agent, templates.collect()).await
    }

    /// The skills that the agent has saved in its harness.
    async fn saved(&self, agent: &Agent) -> Result<Vec<Arc<Skill>>> {
        let Some(harness) = self.ctx.optional::<dyn Harness>().await? else {
            return Ok(Vec::new());
        };
        let entries = harness.visible(agent, Kind::Skill).await?.into_iter();
        let skill = |it: harness::Entry| {
            let mut skill = Skill::new(&it.title, &it.content, it.content.clone());
            skill.name = it.title;
            Arc::new(skill)
        };
        Ok(entries.map(skill).collect())
    }

    async fn all(&self, agent: &Agent) -> Result<Vec<Arc<Skill>>> {
        let on_disk = self.offered(|_| true).await?.library.skills.clone();
        Ok([on_disk, self.saved(agent).await?].concat())
    }
}

async fn read(this: &Skills, args: ReadArgs, agent: &Agent) -> Result<Read> {
    let (name, skills) = (args.name.trim(), this.all(agent).await?);
    let exact = skills.iter().find(|skill| skill.name == name);
    if let Some(skill) = exact.or_else(|| skills.iter().find(|skill| skill.answers_to(name))) {
        let path = skill.path.as_ref().map(Utf8PathBuf::to_string);
        return Ok(Read { name: skill.name.clone(), path, content: skill.body.clone() });
    }
    if let Some(fault) = this.offered.lock().await.library.fault_of(name) {
        return Err(Code::NotFound.error(fault.message));
    }
    let remedy = nearest(name, skills.iter().map(|skill| skill.name.as_str()))
        .map_or("`skill_search` finds one by words".into(), |it| format!("did you mean `{it}`?"));
    Err(Code::NotFound.error(format!("there is no skill `{}`; {remedy}", headline(name, 64))))
}

async fn search(this: Arc<Skills>, args: SearchArgs, call: Call) -> Result<Found> {
    let skills = this.all(&call.agent).await?;
    let mut found = rank(&args.query, skills.iter().map(|skill| (skill, skill.terms())));
    // A part of a word, or a single Chinese character, is no term.
    if found.is_empty() {
        let query = args.query.trim().to_lowercase();
        let has = |text: &str| text.to_lowercase().contains(&query);
        found = skills.iter().filter(|skill| has(&skill.name) || has(&skill.description)).collect();
    }
    let listed = found.iter().take(MAX_FOUND);
    let listed = listed
        .map(|skill| Listed { name: skill.name.clone(), description: skill.description.clone() });
    Ok(Found { skills: listed.collect() })
}
