//! The `sandbox` service.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::OnceLock;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Access, Mode, Policy, PolicyChanged, Process, Sandbox};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use parking_lot::Mutex;

use crate::enforcement::Enforcement;
use crate::layout::{Layout, resolve};
use crate::lifeline::{Lifeline, shared_path};
use crate::plan::{self, Files, Plan, Rules};
use crate::{caches, explain, keys, processes, worktree};

/// Kernels put sockets in the scratch folder, and a socket's path has at most 107 bytes.
const LONGEST_TEMP_DIR: usize = 48;

#[derive(Clone)]
pub struct Confined(Arc<Shared>);

pub struct Shared {
    pub ctx: Context,
    pub layout: Layout,
    pub enforcement: Enforcement,
    configured: Policy,
    hidden_variables: Vec<String>,
    /// Held open, so that replacing the binary cannot change what supervises the next command.
    launcher: Option<File>,
    /// Found at the first command, as starting must be quick.
    toolchain_paths: OnceLock<Vec<Utf8PathBuf>>,
    state: Mutex<State>,
}

struct State {
    narrowings: Vec<Mode>,
    scratch: Option<Utf8PathBuf>,
    /// Absent once the sandbox is closed.
    lifeline: Option<Lifeline>,
    leftovers: Lifeline,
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
        configured: Policy,
        enforcement: Enforcement,
        hide_env: Vec<String>,
    ) -> Result<Self> {
        let state = State {
            narrowings: Vec::new(),
            scratch: None,
            lifeline: Some(Lifeline::new()?),
            leftovers: Lifeline::new()?,
        };
        Ok(Self(Arc::new(Shared {
            ctx: ctx.clone(),
            launcher: File::open(&layout.paths.launcher).ok(),
            layout,
            enforcement,
            configured,
            hidden_variables: keys::hidden_variables(hide_env),
            toolchain_paths: OnceLock::new(),
            state: Mutex::new(state),
        })))
    }

    /// Ends every process, and then removes the scratch folder.
    pub async fn close(self) -> Result<()> {
        let (lifeline, scratch) = {
            let mut state = self.state.lock();
            (state.lifeline.take(), state.scratch.take())
        };
        let closing = tokio::task::spawn_blocking(move || {
            lifeline.map(Lifeline::cut_and_wait).transpose()?;
            // What a test suite left read-only is the system's to clear, and no fault of the run.
            drop(scratch.map(std::fs::remove_dir_all));
            Ok(())
        });
        closing.await?
    }

    pub fn policy_now(&self) -> Policy {
        let state = self.state.lock();
        let modes = state.narrowings.iter().chain([&self.configured.mode]);
        let mode = modes.min_by_key(|mode| breadth(mode)).cloned().unwrap_or(Mode::ReadOnly);
        Policy::new(mode, self.configured.network)
    }

    pub fn is_narrowed(&self) -> bool {
        self.policy_now() != self.configured
    }

    async fn change(&self, edit: impl FnOnce(&mut Vec<Mode>)) -> Result<()> {
        let before = self.policy_now();
        edit(&mut self.state.lock().narrowings);
        let policy = self.policy_now();
        if policy == before {
            return Ok(());
        }
        let narrowed = breadth(&policy.mode) < breadth(&before.mode);
        if narrowed {
            std::mem::replace(&mut self.state.lock().leftovers, Lifeline::new()?).cut()?;
        }
        self.ctx.emit(PolicyChanged::new(policy, narrowed)).await;
        Ok(())
    }

    fn make_scratch(&self) -> Result<Utf8PathBuf> {
        let mut state = self.state.lock();
        state.lifeline.as_ref().ok_or_else(closed)?;
        if let Some(scratch) = state.scratch.as_ref().filter(|it| it.join("tmp").is_dir()) {
            return Ok(scratch.clone());
        }
        let parent = std::env::temp_dir();
        let is_usable = parent.as_os_str().len() <= LONGEST_TEMP_DIR && parent.is_dir();
        let parent = if is_usable { parent } else { "/tmp".into() };
        let make = || {
            let scratch = match &state.scratch {
                Some(emptied) if emptied.is_dir() => emptied.clone(),
                _ => {
                    let mut builder = tempfile::Builder::new();
                    builder.prefix("dashr-").permissions(PermissionsExt::from_mode(0o700));
                    let made = builder.tempdir_in(&parent)?.keep().canonicalize()?;
                    Utf8PathBuf::try_from(made).map_err(|error| error.into_io_error())?
                }
            };
            std::fs::create_dir(scratch.join("tmp")).map(|()| scratch)
        };
        let scratch = make().map_err(|error| {
            let parent = parent.display();
            Code::Failed.error(format!("cannot make a folder in {parent}: {error}; set TMPDIR"))
        })?;
        Ok(state.scratch.insert(scratch).clone())
    }

    /// The rules for files, and the variables that let programs live with them.
    fn confine_files(&self, mode: &Mode, process: &mut Process) -> Result<Files> {
        let (layout, scratch) = (&self.layout, self.make_scratch()?);
        let mut writable = vec![scratch.clone()];
        let mut cache = scratch.join("caches");
        if *mode == Mode::WorkspaceWrite {
            writable.extend(layout.folders.iter().cloned());
            writable.extend_from_slice(self.toolchain_paths.get_or_init(|| {
                let git = worktree::git_folder(&layout.paths.workspace);
                caches::writable().into_iter().chain(git).collect()
            }));
            if std::fs::create_dir_all(&layout.store).is_ok() {
                writable.push(layout.store.clone());
                cache = layout.store.join("caches");
            }
        }
        let mut env = caches::redirect(&cache);
        env.insert("TMPDIR".into(), scratch.join("tmp").into());
        if geteuid().is_root() {
            // Root's tar restores owners, which takes a capability that it no longer has.
            env.insert("TAR_OPTIONS".into(), "--no-same-owner".into());
        }
        env.append(&mut process.env);
        process.env = env;
        let is_foreign = |it: &Utf8PathBuf| it.metadata().is_ok_and(|it| it.uid() != 0);
        Ok(Files {
            writable,
            protected: layout.protected.clone(),
            secret: layout.secret.clone(),
            foreign_workspace: layout.folders.iter().any(is_foreign),
        })
    }

    fn may_write(&self, mode: &Mode, path: &Utf8Path) -> bool {
        let folders: &[_] = if *mode == Mode::WorkspaceWrite { &self.layout.folders } else { &[] };
        let scratch = self.state.lock().scratch.clone();
        *mode == Mode::DangerFullAccess
            || folders.iter().chain(&scratch).any(|root| self.layout.opens(root, path))
    }
}

#[async_trait]
impl Sandbox for Confined {
    async fn policy(&self) -> Result<Policy> {
        Ok(self.policy_now())
    }

    async fn narrow(&self, ctx: &Context, mode: Mode) -> Result<Effect> {
        self.enforcement.require(&Policy::new(mode.clone(), true))?;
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

    async fn scratch(&self) -> Result<Utf8PathBuf> {
        self.make_scratch()
    }

    async fn workspace_cache(&self) -> Result<Utf8PathBuf> {
        let store = &self.layout.store;
        std::fs::create_dir_all(store).map_err(|error| {
            Code::Failed.error(format!("cannot make {store}: {error}; set DASHR_CACHE"))
        })?;
        Ok(store.clone())
    }

    async fn wrap(&self, mut process: Process) -> Result<Process> {
        let hidden = self.hidden_variables.iter().filter(|name| !process.env.contains_key(*name));
        process.env_remove.extend(hidden.cloned().collect::<Vec<_>>());
        process.cwd.get_or_insert_with(|| self.layout.paths.workspace.clone());
        if cfg!(not(target_os = "linux")) {
            return Ok(process);
        }
        let Policy { mode, network, .. } = self.policy_now();
        let files = (!process.unconfined && mode != Mode::DangerFullAccess)
            .then(|| self.confine_files(&mode, &mut process))
            .transpose()?;
        let is_confined = files.is_some() || !(network || process.unconfined);
        let state = self.state.lock();
        let plan = Plan {
            program: std::mem::take(&mut process.program),
            args: std::mem::replace(&mut process.args, vec![plan::ARGUMENT.into()]),
            lifeline: state.lifeline.as_ref().ok_or_else(closed)?.address.clone(),
            leftovers: state.leftovers.address.clone(),
            scratch: state.scratch.clone(),
            rules: is_confined.then_some(Rules { abi: self.enforcement.abi, network, files }),
        };
        process.env.insert(plan::VARIABLE.into(), serde_json::to_string(&plan)?);
        let by_name = || self.layout.paths.launcher.to_string();
        process.program = self.launcher.as_ref().map_or_else(by_name, shared_path);
        Ok(process)
    }

    async fn stop(&self, pid: u32) -> Result<()> {
        let lifeline = self.state.lock().lifeline.as_ref().ok_or_else(closed)?.address.clone();
        let target = Pid::from_raw(pid.try_into().unwrap_or(i32::MAX));
        let ancestors =
            std::iter::successors(processes::parent(target), |it| processes::parent(*it));
        let mut below_launcher = ancestors.take_while(|ancestor| *ancestor != Pid::this());
        if !below_launcher.any(|ancestor| lifeline.is_held_by(ancestor.as_raw())) {
            return Err(Code::NotFound
                .error(format!("no cell or command of this session has a process {pid} running")));
        }
        for process in [target].into_iter().chain(processes::descendants(target)) {
            // It may have ended by itself meanwhile.
            let _ = kill(process, Signal::SIGKILL);
        }
        Ok(())
    }

    async fn check(&self, path: Utf8PathBuf, access: Access) -> Result<Utf8PathBuf> {
        let real = resolve(&self.layout.paths.workspace.join(&path))
            .map_err(|error| Error::from(error).context(&path))?;
        if self.layout.is_secret(&real) {
            return Err(Code::Denied.error(format!("{real} holds keys, so no tool may use it")));
        }
        if access == Access::Read || self.may_write(&self.policy_now().mode, &real) {
            return Ok(real);
        }
        Err(Code::Denied.error(explain::refusal(self, &real)))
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

fn closed() -> Error {
    Code::Disposed.error("the sandbox has been unmounted")
}
