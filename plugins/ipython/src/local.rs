//! Kernels on this machine: the environment, and the template that they are forked from.

use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::host::Host;
use dashr_sdk::kernels::Finding;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;
use tokio::sync::{OnceCell, Semaphore};

use crate::environment::Environment;
use crate::installer::Installer;
use crate::inventory;
use crate::kernel::Kernel;
use crate::pool::Source;
use crate::template::{self, Template};

const START_LIMIT: Duration = Duration::from_secs(60);
/// More at once would only make each slower, until some ran out of time.
const STARTS_PER_CORE: usize = 2;

pub struct Local {
    packages: Vec<String>,
    workspace: Utf8PathBuf,
    sandbox: Handle<dyn Sandbox>,
    environment: Environment,
    /// Told once: the model knows what it installs later.
    description: OnceCell<String>,
    starts: std::sync::OnceLock<Semaphore>,
    /// A failure is kept too, so that a build is not tried again by each who was waiting for it.
    template: tokio::sync::Mutex<Option<Result<Arc<Template>>>>,
}

impl Local {
    pub async fn new(ctx: &Context, packages: Vec<String>) -> Result<Self> {
        let paths = ctx.service::<dyn Host>().await?.paths().await?;
        let sandbox = ctx.service::<dyn Sandbox>().await?;
        let installer = Installer::new(sandbox.clone(), &paths.launcher);
        Ok(Self {
            environment: Environment::new(ctx, installer, &paths.cache, &packages)?,
            packages,
            workspace: paths.workspace,
            sandbox,
            description: OnceCell::new(),
            starts: std::sync::OnceLock::new(),
            template: tokio::sync::Mutex::default(),
        })
    }

    /// The template for the present policy, which is not `broken`.
    async fn template(&self, broken: Option<&Arc<Template>>) -> Result<Arc<Template>> {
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
            *current = Some(self.start_template().await.map(Arc::new));
        }
    }

    /// A start that was killed from outside looks like a broken environment, so there are two tries.
    async fn start_template(&self) -> Result<Template> {
        let environment = self.environment.ready().await?;
        match Template::start(&*self.sandbox, &environment).await {
            Ok(template) => Ok(template),
            Err(_) => Template::start(&*self.sandbox, &environment).await,
        }
    }

    async fn fork(&self, agent: &Agent, template: &Arc<Template>) -> Result<Arc<Kernel>> {
        let starts = self.starts.get_or_init(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            Semaphore::new(cores * STARTS_PER_CORE)
        });
        let _turn = starts.acquire().await;
        let starting = Kernel::start(agent, &template.forker, template, &self.workspace);
        let late = |_| Code::Failed.error("the kernel did not start in time; is the machine busy?");
        tokio::time::timeout(START_LIMIT, starting).await.map_err(late)?
    }
}

#[async_trait]
impl Source for Local {
    /// A template that has died is replaced.
    async fn start_kernel(&self, agent: &Agent) -> Result<Arc<Kernel>> {
        let template = self.template(None).await?;
        match self.fork(agent, &template).await {
            Ok(kernel) => Ok(kernel),
            Err(_) => self.fork(agent, &self.template(Some(&template)).await?).await,
        }
    }

    async fn check(&self, _: &Agent) -> Result<()> {
        self.environment.check_buildable().await
    }

    async fn warm_up(&self) -> Result<()> {
        self.template(None).await.map(drop)
    }

    fn forget_failure(&self) {
        if let Ok(mut current) = self.template.try_lock() {
            current.take_if(|outcome| outcome.is_err());
        }
    }

    async fn is_current(&self, kernel: &Kernel) -> bool {
        self.sandbox.policy().await.is_ok_and(|policy| kernel.policy() == Some(&policy))
    }

    async fn policy_changed(&self) {
        self.close().await;
    }

    /// The template ends with the last of its kernels, and takes what their cells left running.
    async fn close(&self) {
        self.template.lock().await.take();
    }

    async fn describe(&self, _: &Agent) -> String {
        self.description.get_or_init(|| describe_packages(self)).await.clone()
    }

    async fn prepare(&self) -> Result<String> {
        let description = self.environment.ready().await?.description;
        self.forget_failure();
        self.warm_up().await?;
        Ok(description)
    }

    async fn health(&self) -> Vec<Finding> {
        let environment = &self.environment;
        let mut findings = vec![environment.health().await];
        if environment.is_built() {
            findings.push(match self.template(None).await {
                Ok(_) => Finding::new("kernel", "IPython starts inside the sandbox"),
                Err(error) => Finding::new("kernel", error.message)
                    .with_fix(format!("delete {}, and run `dashr setup`", environment.folder())),
            });
        }
        findings
    }
}

async fn describe_packages(local: &Local) -> String {
    let mut names = local.packages.clone();
    if let Ok(layer) = template::layer(&*local.sandbox).await {
        let entries = |folder: &Utf8Path| folder.read_dir_utf8().into_iter().flatten().flatten();
        for python in entries(&layer) {
            let packages = python.path().join("lib").join(python.file_name()).join("site-packages");
            names.extend(entries(&packages).filter_map(|entry| {
                Some(entry.file_name().strip_suffix(".dist-info")?.split_once('-')?.0.to_owned())
            }));
        }
    }
    names.sort();
    names.dedup();
    let more =
        if names.is_empty() { String::new() } else { format!(", {}", inventory::list(&names)) };
    format!(
        "The kernel has Python's standard library{more} and no more; `%pip install` adds to it."
    )
}
