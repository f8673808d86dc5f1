//! Kernels on this machine: their environment, and the template that they are forked from.

mod briefing;

use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::host::Host;
use dashr_sdk::kernels::Finding;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{self, Entrance, Sandbox};
use tokio::sync::Semaphore;

use self::briefing::Briefing;
use crate::environment::{Environment, Ready};
use crate::installer::Installer;
use crate::kernel::{Kernel, Process};
use crate::pool::Source;
use crate::project::{Choice, Project, Runnable};
use crate::python::Trusted;
use crate::template::{self, Template};

const START_LIMIT: Duration = Duration::from_secs(60);
/// More at once would only make each slower, until some ran out of time.
const STARTS_PER_CORE: usize = 2;
const POLICY_CHANGED: &str = "The kernel was restarted, as the sandbox's policy changed.";
const ENVIRONMENT_CHANGED: &str = "The kernel was restarted, as its Python environment changed.";
const COPY_CHANGED: &str = "The kernel was restarted, as your copy of the workspace was made anew.";

pub struct Local {
    workspace: Utf8PathBuf,
    sandbox: Handle<dyn Sandbox>,
    environment: Environment,
    project: Project,
    briefing: Briefing,
    starts: std::sync::OnceLock<Semaphore>,
    /// A failure is kept too, so that a build is not tried again by each who was waiting for it.
    template: tokio::sync::Mutex<Option<Result<Arc<Template>>>>,
}

impl Local {
    pub async fn new(ctx: &Context, environment: &str, packages: Vec<String>) -> Result<Self> {
        let paths = ctx.service::<dyn Host>().await?.paths().await?;
        let sandbox = ctx.service::<dyn Sandbox>().await?;
        let briefing = Briefing::new(&paths.workspace, &packages);
        let installer = Installer {
            ctx: ctx.clone(),
            trusted: Trusted::new(sandbox.clone(), &paths.workspace),
            packages,
            wheels: paths.launcher.with_file_name("wheels"),
        };
        Ok(Self {
            environment: Environment::new(installer, &paths.cache)?,
            project: Project::new(ctx, sandbox.clone(), &paths.workspace, environment),
            briefing,
            workspace: paths.workspace,
            sandbox,
            starts: std::sync::OnceLock::new(),
            template: tokio::sync::Mutex::default(),
        })
    }

    /// The template for the present policy and environment, which is not `broken`.
    async fn template(&self, broken: Option<&Arc<Template>>) -> Result<Arc<Template>> {
        self.admit().await?;
        let mut current = self.template.lock().await;
        loop {
            let is_broken = |it| broken.is_some_and(|broken| Arc::ptr_eq(broken, it));
            match &*current {
                Some(Ok(it)) if is_broken(it) || self.change_since(it).await?.is_some() => {}
                Some(outcome) => return outcome.clone(),
                None => {}
            }
            *current = None;
            *current = Some(self.start_template().await.map(Arc::new));
        }
    }

    async fn change_since(&self, template: &Template) -> Result<Option<&'static str>> {
        if template.policy != self.sandbox.policy().await? {
            return Ok(Some(POLICY_CHANGED));
        }
        let project = self.project.choice(None).await?.runnable();
        Ok((template.project != project).then_some(ENVIRONMENT_CHANGED))
    }

    async fn start_template(&self) -> Result<Template> {
        let own = self.environment.ready().await?;
        if let Choice::Project(project) = self.project.choice(None).await? {
            let starting = async {
                let packages = self.environment.fetch_for(project.python.minor()).await?;
                self.start_in(&Ready { packages, ..own.clone() }, Some(&project)).await
            };
            match starting.await {
                Ok(template) => return Ok(template),
                Err(error) => self.project.give_up(project, error.message).await,
            }
        }
        self.start_in(&own, None).await.map_err(|error| {
            let folder = self.environment.folder();
            Code::Failed.error(format!("{error}; delete {folder}, and then run `dashr setup`"))
        })
    }

    /// A start that was killed from outside looks like a broken environment, so there are two tries.
    async fn start_in(&self, own: &Ready, project: Option<&Runnable>) -> Result<Template> {
        match Template::start(&*self.sandbox, own, project).await {
            Ok(template) => Ok(template),
            Err(_) => Template::start(&*self.sandbox, own, project).await,
        }
    }

    /// A template for one agent, whose copy of the workspace no running process can move into.
    async fn start_template_for(&self, agent: &Agent) -> Result<Arc<Template>> {
        let (mut own, project) = (self.environment.ready().await?, self.template(None).await?);
        let project = project.project.as_ref();
        if let Some(project) = project {
            own.packages = self.environment.fetch_for(project.python.minor()).await?;
        }
        let sandbox = sandbox::of(&self.sandbox, &agent.scope).await?;
        Template::start(&*sandbox, &own, project).await.map(Arc::new)
    }

    async fn fork(
        &self,
        agent: &Agent,
        template: &Arc<Template>,
        entrance: Option<&Entrance>,
    ) -> Result<Arc<Kernel>> {
        let starts = self.starts.get_or_init(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            Semaphore::new(cores * STARTS_PER_CORE)
        });
        let _turn = starts.acquire().await;
        let home = entrance.map_or(&self.workspace, |it| &it.workspace);
        let starting = Kernel::start(agent, &template.forker, template, home, entrance);
        let late = |_| Code::Failed.error("the kernel did not start in time; is the machine busy?");
        tokio::time::timeout(START_LIMIT, starting).await.map_err(late)?
    }
}

#[async_trait]
impl Source for Local {
    /// A template that has died is replaced.
    async fn start_kernel(&self, agent: &Agent) -> Result<Arc<Kernel>> {
        self.project.choice(Some(agent)).await?;
        let entrance = self.entrance(agent).await?;
        let entrance = entrance.as_ref();
        if entrance.is_some_and(|it| it.namespaces.is_empty()) {
            return self.fork(agent, &self.start_template_for(agent).await?, entrance).await;
        }
        let template = self.template(None).await?;
        match self.fork(agent, &template, entrance).await {
            Ok(kernel) => Ok(kernel),
            Err(_) => self.fork(agent, &self.template(Some(&template)).await?, entrance).await,
        }
    }

    async fn entrance(&self, agent: &Agent) -> Result<Option<Entrance>> {
        match sandbox::of(&self.sandbox, &agent.scope).await?.entrance().await {
            Err(error) if matches!(error.code, Code::NotFound | Code::Unavailable) => Ok(None),
            entrance => entrance.map(Some),
        }
    }

    async fn check(&self, agent: &Agent) -> Result<()> {
        self.project.choice(Some(agent)).await?;
        self.environment.check_buildable().await
    }

    async fn admit(&self) -> Result<()> {
        if !self.sandbox.policy().await?.runs_nothing {
            return Ok(());
        }
        Err(Code::Denied.error(
            "this system cannot confine a cell or a command, so none runs while planning; call the \
             tools that read, directly",
        ))
    }

    async fn warm_up(&self) -> Result<()> {
        self.template(None).await.map(drop)
    }

    fn forget_failure(&self) {
        if let Ok(mut current) = self.template.try_lock() {
            current.take_if(|outcome| outcome.is_err());
        }
    }

    async fn why_outdated(&self, agent: &Agent, kernel: &Kernel) -> Option<&'static str> {
        let Process::Local { template, copy, .. } = &kernel.process else { return None };
        let change = self.change_since(template).await.unwrap_or(Some(POLICY_CHANGED));
        if change.is_some() || copy.is_none() {
            return change;
        }
        let present = self.entrance(agent).await.ok().flatten();
        (present.map(|it| it.id) != *copy).then_some(COPY_CHANGED)
    }

    async fn switch_environment(&self, place: &str) -> Result<()> {
        self.project.switch(place).await
    }

    async fn policy_changed(&self) {
        self.close().await;
    }

    /// The template ends with the last of its kernels, and takes what their cells left running.
    async fn close(&self) {
        self.template.lock().await.take();
    }

    async fn describe(&self, agent: &Agent) -> Result<String> {
        let choice = self.project.choice(Some(agent)).await?;
        self.project.log(agent).await?;
        let layers = template::layers(&*self.sandbox, choice.clone().runnable().as_ref()).await?;
        Ok(self.briefing.text(&self.project, &choice, layers))
    }

    async fn prepare(&self) -> Result<String> {
        let own = self.environment.ready().await?.description;
        self.forget_failure();
        Ok(match &self.template(None).await?.project {
            Some(project) => format!("{own}. Here, cells run in {}", project.folder),
            None => own,
        })
    }

    async fn health(&self) -> Result<Vec<Finding>> {
        let environment = &self.environment;
        let mut findings = vec![environment.health().await];
        let project = self.project.choice(None).await?.runnable();
        let is_fetched =
            project.is_none_or(|it| environment.packages_for(it.python.minor()).exists());
        if environment.is_built() && is_fetched {
            findings.push(match self.template(None).await {
                Ok(_) => Finding::new("kernel", "IPython starts inside the sandbox"),
                Err(error) => Finding::new("kernel", error.message)
                    .with_fix(format!("delete {}, and run `dashr setup`", environment.folder())),
            });
        }
        let in_use = match self.project.choice(None).await? {
            Choice::Project(it) => {
                format!("cells run in {} (Python {})", it.folder, it.python.version)
            }
            Choice::Own => "cells run in the kernel's own".into(),
            Choice::Unusable { folder, why } => {
                format!("cells run in the kernel's own: {folder} cannot be used, as {why}")
            }
        };
        findings.push(Finding::new("environment", in_use));
        Ok(findings)
    }
}
