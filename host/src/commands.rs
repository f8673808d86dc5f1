//! Slash commands. A line is read as one here and nowhere else, so every front end has them all.

mod going_back;
mod mode;
mod model;
mod preset;
mod rewind;
mod sessions;
mod undo;
mod usage;

use dashr_sdk::agents::Agent;
use dashr_sdk::commands::{Command, Commands, Completions, Invocation};
use dashr_sdk::prelude::*;
use dashr_sdk::user::{Question, User};
use tokio::sync::RwLockWriteGuard;

use crate::host::Host;
use crate::protocol::{CommandInfo, Commanded, Input};
use crate::slash::command_in;

/// The commands that change which session, preset or model runs. Plugins have the others.
const OWN: [(&str, &str, &str); 14] = [
    ("new", "", "Start a new session"),
    ("resume", "[ID]", "Go on with an earlier session"),
    ("fork", "", "Go on in a copy of this session"),
    ("rewind", "[TURN] [files|conversation]", "Go back to before a turn"),
    ("undo", "", "Take back the last cell's variables and files"),
    ("model", "[PROVIDER/MODEL]", "Change the model"),
    ("effort", "[LEVEL]", "Change how hard the model thinks"),
    ("mode", "[work|ask|plan]", "Change how much the agent may do by itself"),
    ("name", "[NAME]", "Give this session a name"),
    ("cost", "", "Show what each agent has spent"),
    ("context", "", "Show what fills the model's window"),
    ("export", "[FILE]", "Write this session as .html, .md or .ipynb"),
    ("plugins", "", "List the rows of the preset"),
    ("reload", "[PRESET]", "Apply the edited preset, or another"),
];

/// One use of a command of the host's own.
struct Use<'a> {
    host: &'a Arc<Host>,
    /// What was typed after the name.
    argument: Option<&'a str>,
    cancel: Cancel,
    usage: String,
}

impl Host {
    /// The host's commands and those of the plugins, by name.
    pub(crate) async fn commands(&self, agent: &Agent) -> Result<Vec<CommandInfo>> {
        let info = |(name, usage, description): (&str, &str, &str)| CommandInfo {
            name: name.into(),
            usage: usage.into(),
            description: description.into(),
            runs: None,
        };
        let mut commands = OWN.map(info).to_vec();
        let others = self.commands_of_plugins(agent).await?;
        commands.extend(others.into_iter().map(
            |Command { name, usage, description, runs, .. }| CommandInfo {
                name,
                usage,
                description,
                runs,
            },
        ));
        commands.sort_by(|a, b| a.name.cmp(&b.name));
        commands.dedup_by(|later, own| later.name == own.name);
        Ok(commands)
    }

    /// Runs the command that an input names, if there is one of that name.
    pub(crate) async fn command(
        self: &Arc<Self>,
        input: &Input,
        cancel: Cancel,
    ) -> Result<Option<Commanded>> {
        let Some((name, arguments)) = command_in(&input.text) else { return Ok(None) };
        let had_worked = self.has_worked.is_set();
        let outcome = if let Some((_, usage, _)) = OWN.iter().find(|(own, ..)| *own == name) {
            let (argument, usage) =
                (Some(arguments).filter(|it| !it.is_empty()), format!("/{name} {usage}"));
            Use { host: self, argument, cancel, usage }.run(name).await
        } else {
            let Some(outcome) = self.command_of_plugin(input, cancel).await.transpose() else {
                return Ok(None);
            };
            outcome
        };
        self.state_wanted.notify_one();
        // A first turn that it began may be over already, and `run` must still give its answer.
        let is_busy = self.is_busy().await || self.has_worked.is_set() && !had_worked;
        Ok(Some(Commanded { is_busy, ..outcome? }))
    }

    pub(crate) async fn complete(&self, input: &Input, cancel: Cancel) -> Result<Completions> {
        match self.find_command(input, cancel).await? {
            Some((Command { complete: Some(complete), .. }, invocation)) => {
                // Spaces at the end of the text count here.
                let typed = input.text.split_once(char::is_whitespace).unwrap_or_default().1;
                complete.call(invocation.with_arguments(typed)).await
            }
            _ => Ok(Completions::new()),
        }
    }

    async fn command_of_plugin(&self, input: &Input, cancel: Cancel) -> Result<Option<Commanded>> {
        let Some((Command { run, language, .. }, invocation)) =
            self.find_command(input, cancel).await?
        else {
            return Ok(None);
        };
        if !self.is_busy().await {
            self.failure.send_replace(None);
        }
        Ok(Some(Commanded { language, ..run.call(invocation).await?.into() }))
    }

    async fn find_command(
        &self,
        input: &Input,
        cancel: Cancel,
    ) -> Result<Option<(Command, Invocation)>> {
        let Some((name, arguments)) = command_in(&input.text) else { return Ok(None) };
        let id = input.agent.clone().unwrap_or(self.root()?.id);
        let agent = self.agents().await?.state(&id).await?.agent;
        let command =
            self.commands_of_plugins(&agent).await?.into_iter().find(|it| it.name == name);
        Ok(command
            .map(|it| (it, Invocation::new(agent).with_arguments(arguments).with_cancel(cancel))))
    }

    async fn commands_of_plugins(&self, agent: &Agent) -> Result<Vec<Command>> {
        match self.launch.ctx.optional::<dyn Commands>().await? {
            Some(commands) => commands.list(&agent.scope).await,
            None => Ok(Vec::new()),
        }
    }
}

impl Use<'_> {
    async fn run(&self, name: &str) -> Result<Commanded> {
        match name {
            "new" => self.start_new(),
            "resume" => self.resume().await,
            "fork" => self.fork().await,
            "rewind" => self.rewind().await,
            "undo" => self.undo().await,
            "model" => self.model().await,
            "effort" => self.effort().await,
            "mode" => self.mode().await,
            "name" => self.name().await,
            "cost" => self.cost().await,
            "context" => self.context().await,
            "export" => self.export().await,
            "plugins" => self.plugins(),
            _ => self.reload().await,
        }
    }

    /// Keeps messages away from an idle tree until the guard is dropped.
    async fn hold_idle(&self) -> Result<RwLockWriteGuard<'_, ()>> {
        let held = self.host.rearranging.write().await;
        if self.host.is_busy().await {
            return Err(Code::Unavailable.error(
                "An agent is at work. Wait, or stop it first: interrupt the turn, and `/agents stop all` the children.",
            ));
        }
        Ok(held)
    }

    /// What the person answers. A question with no agent is the host's own.
    async fn ask(&self, question: Question) -> Result<String> {
        if !self.host.questions.is_attended {
            return Err(self.misused("there is nobody to ask"));
        }
        self.host.questions.ask(question, self.cancel.clone()).await
    }

    /// The one of these things that the person chooses by its label.
    async fn choose<T>(&self, text: &str, choices: Vec<(String, T)>) -> Result<T> {
        let labels = choices.iter().map(|(label, _)| label.clone()).collect();
        let answer = self.ask(Question::new("", text).with_options(labels)).await?;
        let chosen = choices.into_iter().find(|(label, _)| *label == answer);
        chosen.map(|(_, thing)| thing).ok_or_else(Error::cancelled)
    }

    fn misused(&self, cause: &str) -> Error {
        Code::InvalidArgs.error(format!("{cause}; write it as {}", self.usage))
    }
}

impl<T: Into<String>> From<T> for Commanded {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}
