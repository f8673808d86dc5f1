//! A shipped preset mounted in this process, for services that no headless run reaches.
//! Commands are still supervised and confined by the real binary.

use std::collections::VecDeque;

use dashr_distro::{Override, Selection, Tree};
use dashr_registry::Registry;
use dashr_sdk::Service;
use dashr_sdk::agents::{Agent, Agents, Delivery, Start, Status};
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Tools};
use dashr_sdk::user::{Question, User};
use dashr_testbed::{Bed, DONE, Reply, say, script};
use parking_lot::Mutex;

pub struct Mounted {
    pub ctx: Context,
    pub agent: Agent,
    pub person: Arc<Person>,
    registry: Registry,
    _tree: Tree,
}

/// Gives the answers that a test has lined up, and keeps the questions.
#[derive(Default)]
pub struct Person {
    pub answers: Mutex<VecDeque<&'static str>>,
    pub asked: Mutex<Vec<Question>>,
}

struct Launcher(Paths);

impl Mounted {
    pub async fn new(bed: &Bed) -> Self {
        Self::start(bed, "standard", None).await
    }

    pub async fn start(bed: &Bed, preset: &str, resume: Option<String>) -> Self {
        let utf8 = |path: &std::path::Path| Utf8PathBuf::try_from(path.to_owned()).unwrap();
        let cache = bed.env["DASHR_CACHE"].as_str();
        let paths = Paths::new(utf8(&bed.work), utf8(&bed.home), cache, utf8(&bed.binary));
        let (registry, person) =
            (Registry::new(|fault| eprintln!("{fault}")), Arc::<Person>::default());
        let (ctx, tree) = (registry.root(), Tree::new(&registry));
        ctx.provide::<dyn Host>(Arc::new(Launcher(paths.clone()))).await.unwrap();
        ctx.provide::<dyn User>(person.clone()).await.unwrap();
        let url = format!("llm.base_url={}/v1", bed.model.url());
        let settings = ["llm.model=compat/mock", &url, "llm.context_window=200000"];
        let overrides = settings.map(|setting| Override::set(setting).unwrap()).into();
        let selection = Selection { overrides, ..Selection::of(preset) };
        tree.reconcile(dashr_distro::plan(&paths, &selection).await.unwrap()).await.unwrap();
        let agents = ctx.optional::<dyn Agents>().await.unwrap().unwrap();
        let agent = agents.start(&ctx, Start::new().with_resume(resume)).await.unwrap();
        Self { ctx, agent, person, registry, _tree: tree }
    }

    pub async fn service<S: Service + ?Sized>(&self) -> Handle<S> {
        self.ctx.optional().await.unwrap().unwrap()
    }

    /// Calls a tool as a cell would.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<Value> {
        let tools = self.service::<dyn Tools>().await;
        Ok(tools.call(Call::new(self.agent.clone(), name, arguments)).await?.value)
    }

    /// Runs one turn, in which the model gives this reply and then its answer.
    pub async fn turn(&self, bed: &Bed, reply: Reply) {
        bed.model.play(script([reply, say(DONE)]));
        let (agents, id) = (self.service::<dyn Agents>().await, &self.agent.id);
        agents.send(id, Message::user(source::USER, "Go on."), Delivery::FollowUp).await.unwrap();
        let outcome = agents.settled(id, Cancel::new()).await.unwrap();
        assert_eq!(outcome.status, Status::Completed, "{outcome:?}");
    }

    pub async fn close(&self) {
        self.registry.clear().await;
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
