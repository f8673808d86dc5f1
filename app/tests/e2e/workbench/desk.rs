//! A shipped preset mounted in this process, with a scripted person in front of it.

use std::collections::VecDeque;

use dashr_distro::{Override, Selection, Tree};
use dashr_registry::Registry;
use dashr_sdk::agents::{Agent, Agents, Delivery, Start};
use dashr_sdk::commands::{Commands, Invocation};
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::user::{Question, User};
use dashr_testbed::{Bed, DONE, Reply, Request, say, script};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

pub struct Desk<'a> {
    pub agent: Agent,
    pub person: Arc<Person>,
    bed: &'a Bed,
    preset: &'static str,
    registry: Registry,
    agents: Handle<dyn Agents>,
    runtime: Runtime,
}

#[derive(Default)]
pub struct Person {
    pub answers: Mutex<VecDeque<&'static str>>,
    pub asked: Mutex<Vec<Question>>,
}

struct Launcher(Paths);

impl<'a> Desk<'a> {
    pub fn open(bed: &'a Bed, preset: &'static str) -> Self {
        Self::start(bed, preset, None)
    }

    fn start(bed: &'a Bed, preset: &'static str, resume: Option<&str>) -> Self {
        let path = |path: &std::path::Path| Utf8PathBuf::try_from(path.to_owned()).unwrap();
        let cache = &bed.env["DASHR_CACHE"];
        let paths = Paths::new(path(&bed.work), path(&bed.home), cache, path(&bed.binary));
        let url = format!("llm.base_url={}/v1", bed.model.url());
        let settings = ["llm.model=compat/mock", "llm.context_window=200000", &url];
        let selection = Selection {
            preset: Some(preset.into()),
            recorded: None,
            overrides: settings.map(|setting| Override::set(setting).unwrap()).into(),
            locked: false,
        };
        let (runtime, person) = (Runtime::new().unwrap(), Arc::<Person>::default());
        let registry = Registry::new(|fault| eprintln!("{fault}"));
        let started = runtime.block_on(async {
            let ctx = registry.root();
            ctx.provide::<dyn Host>(Arc::new(Launcher(paths.clone()))).await?;
            ctx.provide::<dyn User>(person.clone()).await?;
            Tree::new(&registry).reconcile(dashr_distro::plan(&paths, &selection).await?).await?;
            let agents = ctx.optional::<dyn Agents>().await?.unwrap();
            let start = Start::new().with_resume(resume.map(String::from));
            Result::<_>::Ok((agents.start(&ctx, start).await?, agents))
        });
        let (agent, agents) = started.unwrap();
        Self { agent, person, bed, preset, registry, agents, runtime }
    }

    /// Sends a request that these replies and a final answer meet. It returns their results.
    pub fn turn(&self, replies: impl IntoIterator<Item = Reply>) -> Vec<String> {
        let replies: Vec<_> = replies.into_iter().collect();
        let count = replies.len();
        self.bed.model.play(script(replies.into_iter().chain([say(DONE)])));
        self.send();
        self.settle();
        let results = self.last_request().results();
        results[results.len() - count..].to_vec()
    }

    /// Sends a request, and does not wait.
    pub fn send(&self) {
        let request = Message::user(source::USER, "Go on.");
        self.runtime
            .block_on(self.agents.send(&self.agent.id, request, Delivery::FollowUp))
            .unwrap();
    }

    /// Runs a slash command, and waits for any turns that it starts.
    pub fn command(&self, name: &str, arguments: &str) -> Result<String> {
        let text = self.runtime.block_on(async {
            let commands = self.registry.root().optional::<dyn Commands>().await?.unwrap();
            let commands = commands.list(&self.agent.scope).await?;
            let command = commands.iter().find(|command| command.name == name).unwrap();
            command.run.call(Invocation::new(self.agent.clone()).with_arguments(arguments)).await
        });
        self.settle();
        text
    }

    pub fn settle(&self) {
        let outcome = self.runtime.block_on(self.agents.settled(&self.agent.id, Cancel::new()));
        assert_eq!(outcome.unwrap().error, None);
    }

    pub fn last_request(&self) -> Arc<Request> {
        self.bed.model.requests().pop().unwrap()
    }

    /// Closes the session and opens it again.
    pub fn resume(self) -> Self {
        let (bed, preset, id) = (self.bed, self.preset, self.agent.id.clone());
        drop(self);
        Self::start(bed, preset, Some(&id))
    }
}

impl Drop for Desk<'_> {
    fn drop(&mut self) {
        self.runtime.block_on(self.registry.clear());
    }
}

#[async_trait]
impl User for Person {
    async fn is_present(&self) -> Result<bool> {
        Ok(true)
    }

    async fn ask(&self, question: Question, _: Cancel) -> Result<String> {
        self.asked.lock().push(question);
        Ok(self.answers.lock().pop_front().expect("one question too many").into())
    }
}

#[async_trait]
impl Host for Launcher {
    async fn paths(&self) -> Result<Paths> {
        Ok(self.0.clone())
    }

    async fn key(&self, _: &str, _: &str) -> Result<Option<String>> {
        Ok(None)
    }
}
