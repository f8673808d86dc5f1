//! Which Python environment the kernels of a tree run in: the project's, or the kernel's own.

mod find;

use std::path::PathBuf;

use dashr_sdk::agents::Agent;
use dashr_sdk::agents::records::AssistantMessage;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use dashr_sdk::sessions::Record;
use dashr_sdk::user::Notice;

pub use self::find::folders;
use crate::python::{self, Interpreter};

pub const AUTO: &str = "auto";
const OWN: &str = "own";

pub struct Project {
    ctx: Context,
    sandbox: Handle<dyn Sandbox>,
    workspace: Utf8PathBuf,
    setting: String,
    /// Decided at first need, since mounting must run nothing of the workspace's.
    state: tokio::sync::Mutex<Option<State>>,
}

/// Where kernels run now.
#[derive(Clone, PartialEq)]
pub enum Choice {
    Own,
    Project(Runnable),
    /// They run in their own, for the reason given.
    Unusable {
        folder: Utf8PathBuf,
        why: String,
    },
}

/// A project's environment whose Python works.
#[derive(Clone, PartialEq)]
pub struct Runnable {
    pub folder: Utf8PathBuf,
    pub python: Interpreter,
}

struct State {
    choice: Choice,
    /// What the environment's `bin/python` led to. When that changes, it is looked at again.
    target: Option<PathBuf>,
    /// What the session's log says.
    logged: Chosen,
}

/// The environment that a session resumes in, unless the setting has changed by then.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Chosen {
    setting: String,
    /// Nothing stands for the kernel's own.
    folder: Option<Utf8PathBuf>,
}

impl Record for Chosen {
    const TYPE: &'static str = "kernel/environment";
}

impl Project {
    pub fn new(
        ctx: &Context,
        sandbox: Handle<dyn Sandbox>,
        workspace: &Utf8Path,
        setting: &str,
    ) -> Self {
        let setting = match setting.trim() {
            word if word.is_empty() || word.eq_ignore_ascii_case(AUTO) => AUTO.to_owned(),
            word if word.eq_ignore_ascii_case(OWN) => OWN.to_owned(),
            path => path.to_owned(),
        };
        let (ctx, workspace) = (ctx.clone(), workspace.to_owned());
        Self { ctx, sandbox, workspace, setting, state: tokio::sync::Mutex::default() }
    }

    /// The choice. If this is the first time, a root agent's past has its say.
    pub async fn choice(&self, agent: Option<&Agent>) -> Result<Choice> {
        let mut state = self.state.lock().await;
        let state = match &mut *state {
            Some(state) => state,
            undecided => undecided.insert(self.decide(agent).await?),
        };
        if let Some(folder) = state.choice.folder()
            && target_of(folder) != state.target
        {
            let choice = self.examine(folder.to_owned()).await;
            self.settle(state, choice).await;
        }
        Ok(state.choice.clone())
    }

    /// Writes the choice in a root agent's log, unless a resume would come to it anyway.
    pub async fn log(&self, agent: &Agent) -> Result<()> {
        let mut state = self.state.lock().await;
        let Some(state) = state.as_mut().filter(|_| agent.parent.is_none()) else { return Ok(()) };
        let folder = state.choice.folder().map(Utf8Path::to_owned);
        let chosen = Chosen { setting: self.setting.clone(), folder };
        if chosen != state.logged {
            agent.session.log(&chosen).await?;
            state.logged = chosen;
        }
        Ok(())
    }

    /// Moves to `own`, or to an environment if it can be used.
    pub async fn switch(&self, place: &str) -> Result<()> {
        let choice = self.named(place).await;
        if let Choice::Unusable { folder, why } = choice {
            return Err(Code::Failed.error(format!("{folder} cannot be used, as {why}")));
        }
        if let Some(state) = self.state.lock().await.as_mut() {
            self.settle(state, choice).await;
        }
        Ok(())
    }

    /// Falls back to the kernel's own environment, as no kernel starts in this one.
    pub async fn give_up(&self, Runnable { folder, .. }: Runnable, why: String) {
        if let Some(state) = self.state.lock().await.as_mut() {
            self.settle(state, Choice::Unusable { folder, why }).await;
        }
    }

    /// An environment among the project's files that is not the chosen one.
    pub fn other_than(&self, choice: &Choice) -> Option<Utf8PathBuf> {
        let real = |folder: &Utf8Path| folder.canonicalize().ok();
        find::in_project(&self.workspace)
            .filter(|found| real(found) != choice.folder().and_then(real))
    }

    /// Whether the user has ruled the project's environments out.
    pub fn is_ruled_out(&self) -> bool {
        self.setting == OWN
    }

    async fn decide(&self, agent: Option<&Agent>) -> Result<State> {
        // A session with no record began with no environment, or under DASHR 0.1.0.
        let mut logged = Chosen { setting: AUTO.into(), folder: None };
        let mut has_begun = false;
        if let Some(Agent { session, parent: None, .. }) = agent {
            let record = session.last::<Chosen>().await?;
            has_begun = record.is_some() || session.last::<AssistantMessage>().await?.is_some();
            logged = record.unwrap_or(logged);
        }
        let choice = if has_begun && logged.setting == self.setting {
            self.named(logged.folder.as_ref().map_or(OWN, |folder| folder.as_str())).await
        } else if self.setting != AUTO {
            self.named(&self.setting).await
        } else {
            let found = find::auto(&*self.sandbox, &self.workspace).await;
            self.named(found.as_ref().map_or(OWN, |folder| folder.as_str())).await
        };
        let mut state = State { choice: Choice::Own, target: None, logged };
        self.settle(&mut state, choice).await;
        Ok(state)
    }

    /// People name an environment by its interpreter too, and from their home.
    async fn named(&self, place: &str) -> Choice {
        let path = match (place.strip_prefix("~/"), std::env::var("HOME")) {
            _ if place == OWN => return Choice::Own,
            (Some(rest), Ok(home)) => Utf8Path::new(&home).join(rest),
            _ => self.workspace.join(place),
        };
        let folder = path.ancestors().nth(usize::from(path.is_file()) * 2).unwrap_or(&path);
        self.examine(folder.components().collect()).await
    }

    async fn examine(&self, folder: Utf8PathBuf) -> Choice {
        let program = folder.join("bin/python");
        let probed = match (target_of(&folder), program.read_link_utf8()) {
            (Some(_), _) => python::probe(&*self.sandbox, Process::new(program.as_str())).await,
            (None, Ok(link)) => Err(format!("is a broken link to {link}")),
            (None, Err(_)) => Err("is missing".into()),
        };
        match probed {
            Ok(python) => Choice::Project(Runnable {
                folder,
                python: Interpreter { path: program.into(), ..python },
            }),
            Err(why) => Choice::Unusable { folder, why: format!("its Python {why}") },
        }
    }

    async fn settle(&self, state: &mut State, choice: Choice) {
        if self.sandbox.policy().await.is_ok_and(|policy| policy.runs_nothing) {
            // It could not be tried. With no target, it is tried again.
            (state.target, state.choice) = (None, choice);
            return;
        }
        if let Choice::Unusable { folder, why } = &choice {
            let text =
                format!("{folder} cannot be used, as {why}. The kernel uses its own environment.");
            self.ctx.emit(Notice::warning(text)).await;
        }
        (state.target, state.choice) = (choice.folder().and_then(target_of), choice);
    }
}

impl Choice {
    /// The project's environment that is wanted, whether or not it works.
    pub fn folder(&self) -> Option<&Utf8Path> {
        match self {
            Self::Own => None,
            Self::Project(Runnable { folder, .. }) | Self::Unusable { folder, .. } => Some(folder),
        }
    }

    pub fn runnable(self) -> Option<Runnable> {
        match self {
            Self::Project(runnable) => Some(runnable),
            Self::Own | Self::Unusable { .. } => None,
        }
    }
}

fn target_of(folder: &Utf8Path) -> Option<PathBuf> {
    folder.join("bin/python").canonicalize().ok()
}
