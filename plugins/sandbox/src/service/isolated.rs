//! The sandbox as an agent has it whose workspace is a copy.

use std::fs;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Access, Entrance, Mode, Place, Policy, Process, Sandbox};

use super::Confined;
use super::copies::WorkingCopy;
use crate::explain;
use crate::plan::{self, Borrowed, Plan};

/// Tells a process whose copy is at another path what that is a copy of.
const ORIGINAL: &str = "DASHR_COPY_OF";

pub struct Isolated {
    pub sandbox: Confined,
    pub copy: Arc<WorkingCopy>,
}

impl Isolated {
    fn original(&self) -> &Utf8Path {
        &self.sandbox.layout.paths.workspace
    }

    /// The copy, as its processes see it.
    fn top(&self) -> Place {
        match &self.copy.space {
            Some(space) => Place::new(space.root(), self.original()),
            None => Place::new("/", &self.copy.files),
        }
    }

    /// The copy's path for one that may name the original.
    fn moved(&self, path: &Utf8Path) -> Utf8PathBuf {
        let path = self.original().join(path);
        let rest = path.strip_prefix(self.original());
        rest.map_or(path.clone(), |rest| self.top().path.iter().chain(rest).collect())
    }

    /// An editable install names the original, which a copy at another path must come before.
    fn import_path(&self) -> Option<String> {
        let inside = |folder: Utf8PathBuf| {
            folder.read_dir_utf8().into_iter().flatten().flatten().map(|it| it.into_path())
        };
        let environments =
            inside(self.original().into()).filter(|it| it.join("pyvenv.cfg").exists());
        let files = environments.flat_map(|it| inside(it.join("lib")));
        let files = files.flat_map(|it| inside(it.join("site-packages")));
        let files = files.filter(|it| it.extension() == Some("pth"));
        let text = files
            .filter_map(|it| dashr_walk::read_small(it.as_ref()))
            .collect::<Vec<_>>()
            .join("\n");
        let inherited = std::env::var("PYTHONPATH").unwrap_or_default();
        let own =
            text.lines().map(str::trim).filter(|it| Utf8Path::new(it).starts_with(self.original()));
        let all = own.chain(inherited.split_terminator(':'));
        let all: Vec<_> = all.map(|it| self.moved(it.as_ref()).into_string()).collect();
        (!all.is_empty()).then(|| all.join(":"))
    }
}

#[async_trait]
impl Sandbox for Isolated {
    async fn policy(&self) -> Result<Policy> {
        self.sandbox.policy().await
    }

    async fn narrow(&self, ctx: &Context, mode: Mode) -> Result<Effect> {
        self.sandbox.narrow(ctx, mode).await
    }

    async fn hidden(&self) -> Result<Vec<String>> {
        self.sandbox.hidden().await
    }

    async fn scratch(&self) -> Result<Utf8PathBuf> {
        self.sandbox.scratch().await
    }

    async fn workspace_cache(&self) -> Result<Utf8PathBuf> {
        self.sandbox.workspace_cache().await
    }

    async fn wrap(&self, mut process: Process) -> Result<Process> {
        if process.unconfined {
            return Err(Code::Denied
                .error("an isolated agent cannot leave the sandbox; ask your parent to run this"));
        }
        let cwd = self.moved(&process.cwd.replace("/".into()).unwrap_or_default());
        // Only the server can lead into a copy.
        let mut process = self.sandbox.wrap(process.with_only_reads(false)).await?;
        let Some(plan) = process.env.get_mut(plan::VARIABLE) else {
            return Ok(process.with_cwd(cwd));
        };
        let Plan::Wrapper(mut wrapper) = serde_json::from_str(plan)? else { return Ok(process) };
        let program = &mut wrapper.program;
        match (&self.copy.space, self.sandbox.alive()) {
            (Some(space), _) => program.namespaces = space.namespaces(),
            (None, Some(confinement)) if self.sandbox.policy_now().mode == Mode::WorkspaceWrite => {
                program.rules = confinement.rules_beside(&self.copy.files);
            }
            (None, _) => {}
        }
        program.cwd = Some(cwd.clone());
        *plan = serde_json::to_string(&Plan::Wrapper(wrapper))?;
        process.env.insert("PWD".into(), cwd.into());
        if self.copy.space.is_none() {
            process.env.insert(ORIGINAL.into(), self.original().to_string());
            process.env.extend(self.import_path().map(|it| ("PYTHONPATH".into(), it)));
        }
        Ok(process)
    }

    async fn stop(&self, pid: u32) -> Result<()> {
        self.sandbox.stop(pid).await
    }

    async fn check(&self, path: Utf8PathBuf, access: Access) -> Result<Utf8PathBuf> {
        Ok(self.locate(path, access).await?.reach())
    }

    async fn locate(&self, path: Utf8PathBuf, access: Access) -> Result<Place> {
        let (top, sandbox) = (self.top(), &self.sandbox);
        let real = sandbox.resolve(&top.root, &self.moved(&path)).await?;
        let is_borrowed =
            |path: &Utf8Path| self.copy.borrowed.keys().any(|it| path.starts_with(it));
        // The policy is about the original's paths.
        let known = match real.strip_prefix(&top.path) {
            Ok(rest) => self.original().join(rest),
            Err(_) if self.copy.space.is_some() && is_borrowed(&real) => real.clone(),
            Err(_) => {
                let place = sandbox.locate(real, access.clone()).await?;
                let is_original =
                    place.path.starts_with(self.original()) || is_borrowed(&place.path);
                if is_original && access != Access::Read {
                    let cause = "is borrowed from the original workspace, and is read-only here";
                    return Err(Code::Denied.error(format!("{} {cause}", place.path)));
                }
                return Ok(place);
            }
        };
        if access == Access::Read || sandbox.may_write(&known) {
            return Ok(Place::new(top.root, real));
        }
        Err(Code::Denied.error(explain::refusal(sandbox, &known)))
    }

    async fn entrance(&self) -> Result<Entrance> {
        let namespaces = self.copy.space.iter().flat_map(|it| it.namespaces()).collect();
        Ok(Entrance::new(self.copy.id, self.top().path).with_namespaces(namespaces))
    }
}

/// With no namespaces, what is borrowed is linked to.
pub fn link_borrowed(copy: &WorkingCopy) -> std::io::Result<()> {
    for Borrowed { path, below, .. } in copy.borrowed.values() {
        let Some(real) = below.last().filter(|_| path.starts_with(&copy.files)) else { continue };
        if path.ends_with("objects") && path.with_file_name("HEAD").exists() {
            // Git has its own way to borrow, which leaves it room for new objects.
            fs::create_dir_all(path.join("info"))?;
            fs::write(path.join("info/alternates"), format!("{real}\n"))?;
        } else {
            fs::remove_dir(path).or_else(|_| fs::remove_file(path))?;
            std::os::unix::fs::symlink(real, path)?;
        }
    }
    Ok(())
}
