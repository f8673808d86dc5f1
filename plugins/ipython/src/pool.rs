//! What the kernels of one tree share: the environment, the template and the import path.

use std::time::Duration;

use dashr_sdk::Table;
use dashr_sdk::agents::Agent;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;
use tokio::sync::Semaphore;

use crate::Config;
use crate::environment::Environment;
use crate::installer::Installer;
use crate::kernel::Kernel;
use crate::template::Template;

const START_LIMIT: Duration = Duration::from_secs(60);
/// More at once would only make each slower, until some ran out of time.
const STARTS_PER_CORE: usize = 2;

pub struct Pool {
    pub ctx: Context,
    pub config: Config,
    pub workspace: Utf8PathBuf,
    pub sandbox: Handle<dyn Sandbox>,
    pub environment: Environment,
    pub import_path: Table<Utf8PathBuf>,
    starts: std::sync::OnceLock<Semaphore>,
    /// A failure is kept too, so that a build is not tried again by each who was waiting for it.
    template: tokio::sync::Mutex<Option<Result<Arc<Template>>>>,
}

impl Pool {
    pub async fn new(ctx: &Context, config: Config) -> Result<Arc<Self>> {
        let paths = ctx.service::<dyn Host>().await?.paths().await?;
        let sandbox = ctx.service::<dyn Sandbox>().await?;
        let installer = Installer::new(sandbox.clone(), &paths.launcher);
        Ok(Arc::new(Self {
            ctx: ctx.clone(),
            environment: Environment::new(ctx, installer, &paths.cache, &config.packages)?,
            config,
            workspace: paths.workspace,
            sandbox,
            import_path: Table::new("import path"),
            starts: std::sync::OnceLock::new(),
            template: tokio::sync::Mutex::default(),
        }))
    }

    /// A new, empty kernel. A template that has died is replaced.
    pub async fn start_kernel(&self, agent: &Agent) -> Result<Arc<Kernel>> {
        let template = self.template(None).await?;
        match self.fork(agent, &template).await {
            Ok(kernel) => Ok(kernel),
            Err(_) => self.fork(agent, &self.template(Some(&template)).await?).await,
        }
    }

    /// The template for the present policy, which is not `broken`.
    pub async fn template(&self, broken: Option<&Arc<Template>>) -> Result<Arc<Template>> {
        let mut current = self.template.lock().await;
        loop {
            let policy = self.sandbox.policy().await?;
            let is_broken = |it| broken.is_some_and(|broken| Arc::ptr_eq(broken, it));
            match &*current {
                Some(Ok(template)) if template.policy != policy || is_broken(template) => {}
                Some(outcome) => return outcome.clone(),
                None => {}
            }
            *current = None;
            let started =
                async { Template::start(&*self.sandbox, &self.environment.ready().await?).await };
            *current = Some(started.await.map(Arc::new));
        }
    }

    /// Whether a kernel is confined as the policy now says.
    pub async fn is_current(&self, kernel: &Kernel) -> bool {
        self.sandbox.policy().await.is_ok_and(|policy| policy == kernel.template.policy)
    }

    /// Lets the next kernel try again what has failed.
    pub fn forget_failure(&self) {
        if let Ok(mut current) = self.template.try_lock() {
            current.take_if(|outcome| outcome.is_err());
        }
    }

    /// Lets go of the template. It ends with the last of its kernels.
    pub async fn release_template(&self) {
        self.template.lock().await.take();
    }

    pub fn import_path(&self, agent: &Agent) -> Value {
        let mut folders = self.import_path.visible(&agent.scope);
        folders.sort();
        folders.dedup();
        json!(folders)
    }

    async fn fork(&self, agent: &Agent, template: &Arc<Template>) -> Result<Arc<Kernel>> {
        let starts = self.starts.get_or_init(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            Semaphore::new(cores * STARTS_PER_CORE)
        });
        let _turn = starts.acquire().await;
        let starting = Kernel::start(agent, &template.forker, template);
        let late = |_| Code::Failed.error("the kernel did not start in time; is the machine busy?");
        tokio::time::timeout(START_LIMIT, starting).await.map_err(late)?
    }
}
