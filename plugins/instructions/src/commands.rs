//! Slash commands that are Markdown files. Each sends its text as the person's request.

mod request;
mod template;

use std::collections::{HashMap, HashSet};

use dashr_conventions::Places;
use dashr_conventions::commands::{PARENTS, markdown_files};
use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::{Started, TurnEnded};
use dashr_sdk::commands::{Command, Commands};
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;
use dashr_sdk::user::Notice;
use tokio::sync::Mutex;

pub use self::template::Template;
use crate::files::Source;

/// After the skills, so that a skill beats a command of its name.
const ORDER: i32 = 61;
const MAX_FILES: usize = 1000;

struct Folders {
    ctx: Context,
    source: Source,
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
    let roots = Places::of(&ctx).await?.folders(&PARENTS, "commands");
    offer(&ctx, Source::of(roots)).await
}

/// Offers the commands of a source until `ctx` is disposed.
pub async fn offer(ctx: &Context, source: Source) -> Result<()> {
    let ctx = ctx.ordered(ORDER);
    let folders = Arc::new(Folders { ctx: ctx.clone(), source, published: Mutex::default() });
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
        let found = self.source.roots.iter().flat_map(|root| named_files(root)).take(MAX_FILES);
        let found: Vec<_> = found.collect();
        let (mut published, mut templates) = (self.published.lock().await, Vec::new());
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
        if self.source.prefix.is_empty() {
            templates.extend(Template::parse("review", include_str!("commands/review.md")));
        }
        published.update(&self.ctx, agent, templates).await
    }

    async fn read(&self, name: &str, path: &Utf8Path) -> Result<Template> {
        let (name, text) =
            (self.source.prefix.clone() + name, self.source.read(&self.ctx, path).await?);
        let template =
            Template::parse(&name, &text).map_err(|it| Code::Failed.error(it.to_string()))?;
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
                let run = Callback::with((ctx.clone(), template.clone()), request::send);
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

/// Each file by its command's name: `a/b.md` is `a:b`.
fn named_files(root: &Utf8Path) -> Vec<(String, Utf8PathBuf)> {
    let folder = root.parent().filter(|_| root.is_file()).unwrap_or(root);
    let named = |path: Utf8PathBuf| {
        Some((path.strip_prefix(folder).ok()?.with_extension("").as_str().replace('/', ":"), path))
    };
    markdown_files(root).into_iter().filter_map(named).collect()
}
