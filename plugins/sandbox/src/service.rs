//! The `sandbox` service.

mod copies;
mod isolated;
mod space;
mod wrapping;

use dashr_sdk::credentials::Credentials;
use dashr_sdk::kernels::Finding;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Access, Isolation, Mode, Place, Policy, PolicyChanged, Process, Sandbox};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use self::copies::Copies;
use crate::confinement::{Confinement, Setup};
use crate::enforcement::{self, Enforcement};
use crate::hiding::Hiding;
use crate::hosts::Hosts;
use crate::layout::{Layout, resolve_below};
use crate::supervision::Supervision;
use crate::view::temporary_folders;
use crate::{Config, explain, health};

#[derive(Clone)]
pub struct Confined(Arc<Shared>);

pub struct Shared {
    pub ctx: Context,
    pub layout: Arc<Layout>,
    pub enforcement: Enforcement,
    pub hiding: Hiding,
    pub hosts: Option<Arc<Hosts>>,
    configured: Policy,
    wants_view: bool,
    credentials: Handle<dyn Credentials>,
    hide_env: Vec<String>,
    supervision: Supervision,
    copies: Copies,
    narrowings: Mutex<Vec<Mode>>,
    confinement: Mutex<Option<Arc<Confinement>>>,
    /// Held while a confinement is set up or closed.
    starting: Mutex<()>,
}

impl std::ops::Deref for Confined {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Confined {
    pub fn new(
        ctx: &Context,
        layout: Layout,
        credentials: Handle<dyn Credentials>,
        config: Config,
    ) -> Result<Self> {
        let (configured, enforcement) =
            (Policy::new(config.mode, config.network), Enforcement::here());
        enforcement.require(&configured)?;
        let wants_view = config.private_view && !enforcement.is_seatbelt();
        let hosts = config.allow_hosts.as_deref().map(Hosts::new).transpose()?;
        Ok(Self(Arc::new(Shared {
            hiding: Hiding::default(),
            hosts: hosts.filter(|_| config.network).map(Arc::new),
            ctx: ctx.clone(),
            supervision: Supervision::new(&layout.paths.launcher, &enforcement)?,
            layout: Arc::new(layout),
            enforcement,
            configured,
            wants_view,
            credentials,
            hide_env: config.hide_env,
            copies: Copies::new(),
            narrowings: Mutex::default(),
            confinement: Mutex::default(),
            starting: Mutex::default(),
        })))
    }

    pub async fn close(self) -> Result<()> {
        let closing = spawn_blocking(move || {
            let _starting = self.starting.lock();
            let confinement = self.confinement.lock().take();
            let keeps_processes = self.supervision.close(confinement.is_some())?;
            if let Some(confinement) = confinement.filter(|_| !keeps_processes) {
                confinement.server.iter().for_each(|server| server.reap());
                confinement.project.tidy();
            }
            Ok(())
        });
        closing.await?
    }

    pub fn policy_now(&self) -> Policy {
        let narrowings = self.narrowings.lock();
        let modes = narrowings.iter().chain([&self.configured.mode]);
        let mode = modes.min_by_key(|mode| breadth(mode)).cloned().unwrap_or(Mode::ReadOnly);
        let runs_nothing =
            mode != Mode::DangerFullAccess && self.enforcement.why_unable().is_some();
        Policy::new(mode, self.configured.network).with_runs_nothing(runs_nothing)
    }

    pub fn is_narrowed(&self) -> bool {
        self.policy_now() != self.configured
    }

    /// The confinement that there is now, with its view up to date.
    pub async fn running(&self) -> Result<Option<Arc<Confinement>>> {
        let Some(confinement) = self.alive() else { return Ok(None) };
        self.refresh(confinement).await.map(Some)
    }

    async fn refresh(&self, confinement: Arc<Confinement>) -> Result<Arc<Confinement>> {
        if let Some(server) = &confinement.server {
            let hidden = self.hiding.now(&self.layout).await?.for_view(confinement.writable());
            server.refresh(hidden).await?;
        }
        Ok(confinement)
    }

    /// Why commands see the real files, if they do. This starts the confinement.
    pub async fn why_no_view(&self) -> Result<Option<String>> {
        if self.configured.mode == Mode::DangerFullAccess {
            return Ok(Some("the mode is danger-full-access".into()));
        }
        let cause = self.confinement().await?.no_view.clone();
        Ok(cause.map(|cause| format!("there is no private view ({cause})")))
    }

    /// The confinement, which is set up if need be.
    pub async fn confinement(&self) -> Result<Arc<Confinement>> {
        let temporary = self.supervision.temporary()?;
        if let Some(confinement) = self.running().await? {
            return Ok(confinement);
        }
        let this = self.clone();
        let starting = spawn_blocking(move || {
            let _starting = this.starting.lock();
            if let Some(confinement) = this.alive() {
                return Ok(confinement);
            }
            let started = Confinement::start(Setup {
                layout: this.layout.clone(),
                program: this.supervision.program(),
                lifetime: this.supervision.lifetime()?,
                temporary,
                enforcement: this.enforcement.clone(),
                network: this.configured.network,
                hosts: this.hosts.clone(),
                can_write: breadth(&this.configured.mode) > 0,
                wants_view: this.wants_view,
            });
            let started = started.map_err(|error| error.context("the sandbox could not start"))?;
            Ok::<_, Error>(this.confinement.lock().insert(Arc::new(started)).clone())
        });
        self.refresh(starting.await??).await
    }

    pub fn alive(&self) -> Option<Arc<Confinement>> {
        self.confinement.lock().clone().filter(|it| it.server.iter().all(|it| it.is_alive()))
    }

    async fn change(&self, edit: impl FnOnce(&mut Vec<Mode>)) -> Result<()> {
        let before = self.policy_now();
        edit(&mut self.narrowings.lock());
        let policy = self.policy_now();
        if policy == before {
            return Ok(());
        }
        let narrowed = breadth(&policy.mode) < breadth(&before.mode);
        if narrowed {
            self.supervision.stop_leftovers()?;
        }
        self.ctx.emit(PolicyChanged::new(policy, narrowed)).await;
        Ok(())
    }

    /// The real path behind one, as seen from a root, unless it is hidden.
    async fn resolve(&self, root: &Utf8Path, path: &Utf8Path) -> Result<Utf8PathBuf> {
        let real = resolve_below(root, &self.layout.paths.workspace.join(path))
            .map_err(|error| Error::from(error).context(path))?;
        if self.layout.is_hidden(&real) {
            return Err(Code::Denied.error(format!("{real} holds keys, so no tool may use it")));
        }
        if self.hiding.now(&self.layout).await?.has(&real) {
            return Err(Code::Denied.error(format!(
                "the user's rules keep {real} from you; do not try to get around that"
            )));
        }
        Ok(real)
    }

    fn may_write(&self, path: &Utf8Path) -> bool {
        let mode = self.policy_now().mode;
        let folders: &[_] = if mode == Mode::WorkspaceWrite { &self.layout.folders } else { &[] };
        mode == Mode::DangerFullAccess
            || folders.iter().any(|root| self.layout.opens(root, path))
            || self.supervision.is_scratch(path)
    }
}

#[async_trait]
impl Sandbox for Confined {
    async fn policy(&self) -> Result<Policy> {
        Ok(self.policy_now())
    }

    async fn narrow(&self, ctx: &Context, mode: Mode) -> Result<Effect> {
        enforcement::require_known(&mode)?;
        let (sandbox, undone) = (self.clone(), mode.clone());
        let widen = async move {
            let remove = |modes: &mut Vec<Mode>| {
                modes.iter().position(|mode| *mode == undone).map(|index| modes.remove(index));
            };
            sandbox.change(remove).await
        };
        ctx.effect("narrowed sandbox", |ctx| async move {
            let changed = self.change(|modes| modes.push(mode)).await;
            ctx.defer("widening", widen).await?;
            changed
        })
        .await
    }

    async fn hide(&self, globs: Vec<String>) -> Result<()> {
        self.hiding.add(globs).await
    }

    async fn hidden(&self) -> Result<Vec<String>> {
        Ok(self.hiding.now(&self.layout).await?.globs())
    }

    async fn scratch(&self) -> Result<Utf8PathBuf> {
        Ok(self.supervision.temporary()?.scratch())
    }

    async fn workspace_cache(&self) -> Result<Utf8PathBuf> {
        let store = &self.layout.store;
        std::fs::create_dir_all(store).map_err(|error| {
            Code::Failed.error(format!("cannot make {store}: {error}; set DASHR_CACHE"))
        })?;
        Ok(store.clone())
    }

    async fn wrap(&self, process: Process) -> Result<Process> {
        self.supervised(process).await
    }

    async fn stop(&self, pid: u32) -> Result<()> {
        self.supervision.stop(pid)
    }

    async fn check(&self, path: Utf8PathBuf, access: Access) -> Result<Utf8PathBuf> {
        let real = self.resolve("/".into(), &path).await?;
        if access == Access::Read || self.may_write(&real) {
            return Ok(real);
        }
        Err(Code::Denied.error(explain::refusal(self, &real)))
    }

    async fn locate(&self, path: Utf8PathBuf, access: Access) -> Result<Place> {
        let (real, mode) = (self.resolve("/".into(), &path).await?, self.policy_now().mode);
        if self.may_write(&real) {
            return Ok(Place::new("/", real));
        }
        let may_be_temporary = access == Access::Write
            && mode == Mode::WorkspaceWrite
            && temporary_folders().any(|folder| real.starts_with(folder));
        let confinement =
            if may_be_temporary { Some(self.confinement().await?) } else { self.running().await? };
        let mut place = Place::new("/", real);
        if let Some(Confinement { server: Some(server), .. }) = confinement.as_deref()
            && server.view.private_mount(&place.path).is_some()
        {
            place.path = self.resolve(&server.root, &path).await?;
            if server.view.private_mount(&place.path).is_some() {
                place.root = server.root.clone();
            }
        }
        let is_temporary =
            may_be_temporary && confinement.is_some_and(|it| it.is_temporary(&place.path));
        if access == Access::Read || is_temporary || self.may_write(&place.path) {
            return Ok(place);
        }
        Err(Code::Denied.error(explain::refusal(self, &place.path)))
    }

    async fn keep_processes(&self) -> Result<()> {
        let this = self.clone();
        spawn_blocking(move || this.supervision.keep_processes()).await?
    }

    async fn health(&self) -> Result<Vec<Finding>> {
        health::findings(self).await
    }

    async fn isolate(&self, ctx: &Context, isolation: Isolation) -> Result<Effect> {
        self.copies.add(ctx, isolation).await
    }

    async fn isolated(&self, scope: &Scope) -> Result<Option<Handle<dyn Sandbox>>> {
        self.in_copy_of(scope).await
    }
}

/// A mode that this version does not know allows nothing.
fn breadth(mode: &Mode) -> u8 {
    match mode {
        Mode::DangerFullAccess => 2,
        Mode::WorkspaceWrite => 1,
        _ => 0,
    }
}
