//! Slash commands that are Markdown files. Each sends its text as the person's request.

mod template;

use std::collections::{HashMap, HashSet};

use dashr_sdk::agents::events::{Started, TurnEnded};
use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::host::Host;
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;
use dashr_sdk::user::Notice;
use tokio::sync::Mutex;

pub use self::template::Template;
use crate::files;

/// After the skills, so that a skill beats a command of its name.
const ORDER: i32 = 61;
const FOLDERS: [&str; 2] = [".agents/commands", ".claude/commands"];
const MAX_DEPTH: usize = 4;
const MAX_FILES: usize = 1000;
const MAX_FILE_BYTES: usize = 1 << 20;

struct Folders {
    ctx: Context,
    /// Nearest first.
    roots: Vec<Utf8PathBuf>,
    published: Mutex<Published>,
}

/// The templates that are commands now. One whose name was taken has no effect.
#[derive(Default)]
pub struct Published {
    by_name: HashMap<String, (Template, Option<Effect>)>,
    warnings: HashSet<String>,
}

/// Offers the project's and the user's Markdown commands, and `/review`.
#[plugin(name = "markdown-commands", inject = [Commands, Host])]
async fn markdown_commands(ctx: Context) -> Result<()> {
    let (paths, ctx) = (ctx.service::<dyn Host>().await?.paths().await?, ctx.ordered(ORDER));
    let within = |folder: Utf8PathBuf| FOLDERS.map(|name| folder.join(name));
    let project = files::project_folders(&paths.workspace).into_iter().rev().flat_map(within);
    let user = files::user_home().into_iter().flat_map(within);
    let roots = project.chain([paths.home.join("commands")]).chain(user).collect();
    let folders = Arc::new(Folders { ctx: ctx.clone(), roots, published: Mutex::default() });
    // Not before an agent starts, as by then every row has taken the names that it wants.
    ctx.on(folders.clone(), |this, it: Started| async move { this.publish(&it.agent).await })
        .await?;
    ctx.on(folders, |this, it: TurnEnded| async move { this.publish(&it.agent).await })
        .await
        .map(drop)
}

impl Folders {
    async fn publish(&self, agent: &Agent) -> Result<()> {
        if agent.parent.is_some() {
            return Ok(());
        }
        let (mut found, mut templates) = (Vec::new(), Vec::new());
        self.roots.iter().for_each(|root| walk(root, "", &mut found));
        let mut published = self.published.lock().await;
        for (name, path) in found {
            match self.read(&name, &path).await {
                Ok(template) => templates.push(Template { path: Some(path), ..template }),
                Err(error) => {
                    published
                        .warn(&self.ctx, format!("the command {path} is skipped: {error}"))
                        .await
                }
            }
        }
        templates.extend(Template::parse("review", include_str!("commands/review.md")));
        published.update(&self.ctx, agent, templates).await
    }

    async fn read(&self, name: &str, path: &Utf8Path) -> Result<Template> {
        let file = files::read(&self.ctx, path, MAX_FILE_BYTES).await?;
        if file.is_cut {
            return Err(Code::TooLarge.error("it is over 1 MiB; move the bulk to other files"));
        }
        let template =
            Template::parse(name, &file.text).map_err(|it| Code::Failed.error(it.to_string()))?;
        Some(template)
            .filter(|it| !it.body.is_empty())
            .ok_or_else(|| Code::Failed.error("it has no text"))
    }
}

impl Published {
    /// Makes these the commands. Of two with one name the first counts, and none replaces a plugin's.
    pub async fn update(
        &mut self,
        ctx: &Context,
        agent: &Agent,
        mut wanted: Vec<Template>,
    ) -> Result<()> {
        let Some(commands) = ctx.optional::<dyn Commands>().await? else { return Ok(()) };
        let mut names = HashSet::new();
        wanted.retain_mut(|template| {
            template.name =
                template.name.replace(|it: char| !it.is_alphanumeric() && !"_:".contains(it), "-");
            names.insert(template.name.clone())
        });
        let mut old = std::mem::take(&mut self.by_name);
        wanted.retain(|template| {
            let is_same = old.get(&template.name).is_some_and(|(known, _)| known == template);
            self.by_name.extend(is_same.then(|| old.remove_entry(&template.name)).flatten());
            !is_same
        });
        for effect in old.into_values().filter_map(|(_, effect)| effect) {
            effect.dispose().await;
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let taken: HashSet<_> =
            commands.list(&agent.scope).await?.into_iter().map(|it| it.name).collect();
        for template in wanted {
            let Template { name, description, hint, path, .. } = &template;
            let mut effect = None;
            if !taken.contains(name) {
                let run = Callback::with((ctx.clone(), template.clone()), send);
                let command = Command::new(name, headline(description, 100), run).with_usage(hint);
                effect = Some(commands.register(ctx, command).await?);
            } else if let Some(path) = path {
                self.warn(ctx, format!("/{name} is taken, so {path} is no command; rename it"))
                    .await;
            }
            self.by_name.insert(name.clone(), (template, effect));
        }
        Ok(())
    }

    async fn warn(&mut self, ctx: &Context, text: String) {
        if self.warnings.insert(text.clone()) {
            ctx.emit(Notice::warning(text)).await;
        }
    }
}

async fn send((ctx, template): (Context, Template), asked: Invocation) -> Result<String> {
    let agents = ctx.optional::<dyn Agents>().await?;
    let agents = agents.ok_or_else(|| Code::Unavailable.error("no agent is running"))?;
    if template.has_shell_lines() {
        let text = format!(
            "the shell lines of /{} are not run; the model gets them as text",
            template.name
        );
        ctx.emit(Notice::warning(text)).await;
    }
    let request = Message::user(source::USER, template.fill(&asked.arguments)?);
    agents.send(&asked.agent.id, request, Delivery::Steer).await.map(|_| String::new())
}

/// Each file by its command's name: `a/b.md` is `a:b`.
fn walk(folder: &Utf8Path, prefix: &str, found: &mut Vec<(String, Utf8PathBuf)>) {
    let entries = folder.read_dir_utf8().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.into_path()).take(MAX_FILES).collect();
    paths.sort();
    for path in paths {
        let Some(stem) =
            path.file_stem().filter(|it| !it.starts_with('.') && found.len() < MAX_FILES)
        else {
            continue;
        };
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")) && path.is_file() {
            found.push((format!("{prefix}{stem}"), path.clone()));
        } else if prefix.matches(':').count() < MAX_DEPTH {
            walk(&path, &format!("{prefix}{stem}:"), found);
        }
    }
}
