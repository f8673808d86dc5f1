//! The slash commands that change which session, preset or model is in front.

use dashr_sdk::agents::Agent;
use dashr_sdk::commands::Commands;
use dashr_sdk::llm::Llm;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Fork, NewSession, Sessions, Summary};
use jiff::Timestamp;

use super::Driver;
use crate::flags::Flags;
use crate::launch;
use crate::tui::news::Offer;
use dashr_transcript::export::{self, Format};

const OWN: [(&str, &str, &str); 10] = [
    ("help", "", "List the commands and keys"),
    ("new", "", "Start a new session"),
    ("resume", "[ID]", "Go on with an earlier session"),
    ("fork", "", "Go on in a copy of this session"),
    ("rewind", "", "Take back files, conversation or both"),
    ("model", "[PROVIDER/MODEL]", "Change the model"),
    ("export", "[FILE]", "Write this session as .html, .md or .ipynb"),
    ("plugins", "", "List the rows of the preset"),
    ("reload", "[PRESET]", "Apply the edited preset, or another"),
    ("quit", "", "Leave; the session can be resumed"),
];

const KEYS: &str = "\
enter    Send, or steer a turn
tab      Complete, or queue for after the turn
ctrl+j   Start a new line, as alt+enter does
esc      Stop the turn, and keep the variables
↑ ↓      Bring back earlier messages
ctrl+o   Show all that is folded
ctrl+t   Expand agents, todos and variables
ctrl+g   Open the message in $EDITOR
ctrl+d   Quit";

pub fn is_own(name: &str) -> bool {
    OWN.iter().any(|(own, ..)| *own == name)
}

/// The UI's own commands and those of the plugins, by name.
pub async fn offers(ctx: &Context, agent: &Agent) -> Result<Vec<Offer>> {
    let own = OWN.map(|(name, usage, description)| Offer {
        name: name.into(),
        usage: usage.into(),
        description: description.into(),
    });
    let mut offers = own.to_vec();
    if let Some(commands) = ctx.optional::<dyn Commands>().await? {
        let commands =
            commands.list(&agent.scope).await?.into_iter().filter(|it| !is_own(&it.name));
        offers.extend(commands.map(|it| Offer {
            name: it.name,
            usage: it.usage,
            description: it.description,
        }));
    }
    offers.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(offers)
}

/// A moment in the person's own time zone.
pub fn local_time(milliseconds: u64) -> String {
    let time = i64::try_from(milliseconds).ok().and_then(|it| Timestamp::from_millisecond(it).ok());
    time.unwrap_or_default()
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%b %d %H:%M")
        .to_string()
}

impl Driver {
    /// Runs a command, and returns its text for the person.
    pub(super) async fn own_command(&mut self, name: &str, arguments: &str) -> Result<String> {
        let argument = Some(arguments.to_owned()).filter(|it| !it.is_empty());
        match name {
            "new" => self.start_new().await,
            "resume" => self.resume(argument).await,
            "fork" => self.fork(None).await,
            "rewind" => self.rewind().await,
            "model" => self.choose_model(argument).await,
            "export" => self.export(argument).await,
            "plugins" => Ok(self.plugins()),
            "reload" => self.reload(argument).await,
            _ => self.help().await,
        }
    }

    /// Goes on in a copy of this session that stops before a seq.
    pub(super) async fn fork(&mut self, before: Option<u64>) -> Result<String> {
        self.require_idle().await?;
        let (launch, original) = (self.front.launch.clone(), self.front.agent.id.clone());
        let had_recorded_preset = self.front.has_recorded_preset;
        // Stopping takes the kernel's last snapshot, which the copy starts from.
        launch.stop_agent().await;
        let forked = async {
            let (ctx, held) = launch.ctx.child("fork").await?;
            let new = NewSession::new().with_fork(Fork::new(&original).with_before(before));
            let copy =
                launch.service::<dyn Sessions>().await?.create(&ctx, new).await?.header().await;
            held.dispose().await;
            self.switch(&Flags { resume: Some(copy?.id), ..self.flags.clone() }).await
        };
        if let Err(error) = forked.await {
            self.restart().await?;
            return Err(error);
        }
        self.front.has_recorded_preset = had_recorded_preset;
        self.keep_model().await?;
        Ok(format!("This is a copy. `/resume {original}` goes back to the original."))
    }

    pub(super) async fn require_idle(&self) -> Result<()> {
        if self.agents().await?.state(&self.front.agent.id).await?.is_busy {
            return Err(Code::Unavailable.error(
                "An agent is at work. Wait, or stop it first: esc stops the turn, and /agents the children.",
            ));
        }
        Ok(())
    }

    /// The flags, with the model too if only this session's record names it.
    async fn flags_with_model(&self) -> Result<Flags> {
        let mut flags = self.flags.clone();
        if self.front.has_recorded_preset && flags.model.is_none() {
            let model = self.agents().await?.state(&self.front.agent.id).await?.model;
            (flags.model, flags.base_url) = (Some(model.id()), model.base_url);
        }
        Ok(flags)
    }

    async fn help(&self) -> Result<String> {
        let offers = offers(&self.front.launch.ctx, &self.front.agent).await?;
        let lines = offers.iter().map(|Offer { name, usage, description }| {
            format!("{:25}  {description}\n", format!("/{name} {usage}"))
        });
        Ok(format!("{}\n{KEYS}", lines.collect::<String>()))
    }

    async fn start_new(&mut self) -> Result<String> {
        let flags = self.flags_with_model().await?;
        self.switch(&flags).await?;
        self.flags = flags;
        self.keep_model().await?;
        Ok("This is a new session, with an empty context and a new kernel.".into())
    }

    async fn resume(&mut self, id: Option<String>) -> Result<String> {
        let sessions = self.front.launch.service::<dyn Sessions>().await?;
        let id = match id {
            Some(prefix) => sessions.find(&prefix).await?.id,
            None => {
                let mut others = sessions.list(None).await?;
                others.retain(|it| {
                    it.header.cwd == self.paths.workspace && it.header.id != self.front.agent.id
                });
                if others.is_empty() {
                    return Ok("No other session has run in this folder.".into());
                }
                let label = |it: &Summary| {
                    format!("{}  {}  {}", local_time(it.updated), it.header.id, it.title)
                };
                let choice =
                    self.ui.choose("Resume which session?", others.iter().map(label).collect());
                others.swap_remove(choice.await?).header.id
            }
        };
        if id == self.front.agent.id {
            return Ok("That is this session.".into());
        }
        self.switch(&Flags { resume: Some(id), ..self.flags.clone() }).await?;
        self.model = None;
        Ok(String::new())
    }

    async fn choose_model(&mut self, name: Option<String>) -> Result<String> {
        let current = self.agents().await?.state(&self.front.agent.id).await?.model;
        let question = format!("The model is {}. Which PROVIDER/MODEL next?", current.id());
        let name = match name {
            Some(name) => name,
            None => self.ui.read(&question, false).await?,
        };
        let model = self.front.launch.service::<dyn Llm>().await?.model(Some(name)).await?;
        let said = format!("From the next step on, the model is {}.", model.id());
        self.model = Some(model);
        self.keep_model().await.map(|()| said)
    }

    async fn export(&self, file: Option<String>) -> Result<String> {
        let id = &self.front.agent.id;
        let path = self.paths.workspace.join(file.unwrap_or_else(|| format!("dashr-{id}.html")));
        let unknown = || Code::InvalidArgs.error("Name a file that ends in .html, .md or .ipynb.");
        let sessions = self.front.launch.service::<dyn Sessions>().await?;
        let text = export::render(&*sessions, id, Format::of(&path).ok_or_else(unknown)?).await?;
        if path.exists() {
            let options = vec!["Keep it".into(), "Replace it".into()];
            if self.ui.choose(&format!("{path} exists."), options).await? == 0 {
                return Err(Error::cancelled());
            }
        }
        let written = std::fs::write(&path, text);
        written.map_err(|error| Error::from(error).context(format!("Cannot write {path}")))?;
        Ok(format!("Wrote {path}"))
    }

    fn plugins(&self) -> String {
        let (plan, fibers) = (&self.front.mounted.plan, self.front.launch.registry.fibers());
        let lines = plan.rows().into_iter().map(|row| {
            let fiber = fibers.iter().find(|fiber| fiber.row == row.id);
            let status =
                fiber.map(|it| format!("{:?}", it.status).to_lowercase()).unwrap_or_default();
            let name =
                if row.id == row.plugin { row.id } else { format!("{} ({})", row.id, row.plugin) };
            format!("\n{name:16} {status:8} {} {}", row.version, row.source)
        });
        format!("The preset is {}.{}", plan.name(), lines.collect::<String>())
    }

    async fn reload(&mut self, preset: Option<String>) -> Result<String> {
        if self.front.has_recorded_preset && preset.is_none() {
            return Err(Code::InvalidArgs.error(
                "This session runs the preset that it recorded. Name the one to apply: /reload PRESET",
            ));
        }
        self.require_idle().await?;
        let flags = Flags {
            preset: preset.or(self.flags.preset.clone()),
            ..self.flags_with_model().await?
        };
        let kept = |error: Error| error.context("The old preset stays");
        // Most mistakes show here, before anything is stopped.
        dashr_distro::plan(&self.paths, &flags.choice()?.selection()?).await.map_err(kept)?;
        let launch = self.front.launch.clone();
        launch.stop_agent().await;
        let old = self.front.mounted.plan.clone();
        let applied = async {
            self.front.mounted = launch::mount(&launch, &flags).await?;
            self.restart().await
        };
        if let Err(error) = applied.await {
            launch.stop_agent().await;
            launch.apply(&old).await?;
            self.front.mounted.plan = old;
            self.restart().await?;
            return Err(kept(error));
        }
        (self.flags, self.front.has_recorded_preset) = (flags, false);
        Ok(format!("The preset {} is applied.", self.front.mounted.plan.name()))
    }
}
