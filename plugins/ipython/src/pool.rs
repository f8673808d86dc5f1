//! What the kernels of one tree share: where they come from, their limits and the import path.

use dashr_sdk::Table;
use dashr_sdk::agents::Agent;
use dashr_sdk::host::Paths;
use dashr_sdk::kernels::{Finding, Help};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Entrance;

use crate::kernel::Kernel;

pub struct Pool {
    pub ctx: Context,
    pub limits: Limits,
    pub source: Box<dyn Source>,
    pub workspace: Utf8PathBuf,
    /// The folder through which the snapshots of all sessions share their chunks.
    pub chunks: Utf8PathBuf,
    pub import_path: Table<Utf8PathBuf>,
    pub help: Table<Arc<Help>>,
}

pub struct Limits {
    pub max_variable_bytes: u64,
    pub max_history_bytes: u64,
    pub undo_cells: usize,
    pub idle_seconds: u64,
}

/// Where kernels come from: this machine, or Jupyter Servers.
#[async_trait]
pub trait Source: Send + Sync {
    /// A new, empty kernel.
    async fn start_kernel(&self, agent: &Agent) -> Result<Arc<Kernel>>;

    /// Fails quickly if it is plain that the agent can have no kernel.
    async fn check(&self, agent: &Agent) -> Result<()>;

    /// The way into the agent's copy of the workspace, if its cells are to run in one.
    async fn entrance(&self, _: &Agent) -> Result<Option<Entrance>> {
        Ok(None)
    }

    /// Fails while no cell may run. Unlike a kernel that cannot start, that does not end the turn.
    async fn admit(&self) -> Result<()> {
        Ok(())
    }

    /// Does the slow work that all kernels share.
    async fn warm_up(&self) -> Result<()> {
        Ok(())
    }

    /// Lets the next kernel try again what has failed.
    fn forget_failure(&self) {}

    /// How a kernel differs from one that started now, in a sentence for its model.
    async fn why_outdated(&self, _: &Agent, _: &Kernel) -> Option<&'static str> {
        None
    }

    /// Starts later kernels in another Python environment.
    async fn switch_environment(&self, _: &str) -> Result<()> {
        Err(Code::Unavailable.error("this kernel's environment is its Jupyter Server's to choose"))
    }

    async fn policy_changed(&self);

    /// Ends what is left once every agent's kernel has closed.
    async fn close(&self);

    /// What an agent's model is told of its kernel.
    async fn describe(&self, agent: &Agent) -> Result<String>;

    async fn prepare(&self) -> Result<String>;

    async fn health(&self) -> Result<Vec<Finding>>;
}

impl Pool {
    pub fn new(
        ctx: &Context,
        limits: Limits,
        paths: Paths,
        source: impl Source + 'static,
    ) -> Arc<Self> {
        let (source, import_path) = (Box::new(source), Table::new("import path"));
        let (chunks, help) = (paths.home.join("chunks"), Table::new("help"));
        let workspace = paths.workspace;
        Arc::new(Self { ctx: ctx.clone(), limits, source, workspace, chunks, import_path, help })
    }

    /// The folders that an agent's cells import from, as its kernel knows them.
    pub async fn import_path(&self, agent: &Agent, kernel: &Kernel) -> Value {
        let mut folders = self.import_path.visible(&agent.scope);
        folders.sort();
        folders.dedup();
        let mut known = Vec::new();
        for folder in folders {
            known.push(kernel.share_folder(folder).await);
        }
        json!(known)
    }
}
