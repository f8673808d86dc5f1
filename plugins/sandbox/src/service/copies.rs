//! The copies of the workspace: who has one, and in which of the few slots it is.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Weak;
use std::sync::atomic::{AtomicU64, Ordering};

use dashr_sdk::Table;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Isolation, Mode, Policy, Sandbox};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::Confined;
use super::isolated::{self, Isolated};
use super::space::Space;
use crate::confinement::Confinement;
use crate::layout::short_hash;
use crate::plan::{Borrowed, CopyPlan, MountKind, UPPER};
use crate::project;
use crate::temporary::SLOTS;

const NAME: &str = "copy";

pub struct Copies {
    by_scope: Table<Arc<Tenant>>,
    /// Who has each slot, or had it last.
    slots: Mutex<Vec<Weak<Tenant>>>,
    clock: AtomicU64,
}

/// A scope that has a copy.
struct Tenant {
    isolation: Isolation,
    /// The nearest scope around it that has one.
    parent: Option<Arc<Tenant>>,
    copy: Mutex<Option<Arc<WorkingCopy>>>,
    last_used: AtomicU64,
}

/// A filled slot.
pub struct WorkingCopy {
    pub id: u64,
    pub files: Utf8PathBuf,
    /// By the path that processes know it by.
    pub borrowed: BTreeMap<Utf8PathBuf, Borrowed>,
    /// Without one, processes see the copy at its own path.
    pub space: Option<Space>,
    /// It borrows from that, which must therefore stay.
    parent: Option<Arc<WorkingCopy>>,
}

impl Copies {
    pub fn new() -> Self {
        Self { by_scope: Table::new(NAME), slots: Mutex::default(), clock: AtomicU64::new(0) }
    }

    pub async fn add(&self, ctx: &Context, isolation: Isolation) -> Result<Effect> {
        let (parent, last_used) = (self.by_scope.get(ctx.scope(), NAME), self.tick().into());
        let tenant = Tenant { isolation, parent, copy: Mutex::default(), last_used };
        self.by_scope.insert(ctx, NAME, Arc::new(tenant)).await
    }

    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed)
    }

    /// The number of a slot that is free, or that the copy which was used longest ago gives up.
    async fn claim(&self, tenant: &Arc<Tenant>) -> Result<usize> {
        let mut slots = self.slots.lock().await;
        let own = slots.iter().position(|it| it.as_ptr() == Arc::as_ptr(tenant));
        if own.is_some() || slots.len() < SLOTS {
            slots.extend(own.is_none().then(|| Arc::downgrade(tenant)));
            return Ok(own.unwrap_or(slots.len() - 1));
        }
        let mut others: Vec<_> = slots.iter().map(Weak::upgrade).enumerate().collect();
        others.sort_by_key(|(_, it)| it.as_ref().map(|it| it.last_used.load(Ordering::Relaxed)));
        for (number, other) in others {
            if let Some(other) = other {
                let Ok(mut copy) = other.copy.try_lock() else { continue };
                if copy.as_ref().is_some_and(|it| Arc::strong_count(it) > 1)
                    || !other.isolation.may_remove.call(()).await?
                {
                    continue;
                }
                copy.take().iter().flat_map(|it| &it.space).for_each(Space::vacate);
            }
            slots[number] = Arc::downgrade(tenant);
            return Ok(number);
        }
        Err(Code::Limit.error(format!(
            "{SLOTS} isolated agents are at work, which is the most; wait until one is done"
        )))
    }
}

impl Confined {
    pub(super) async fn in_copy_of(&self, scope: &Scope) -> Result<Option<Handle<dyn Sandbox>>> {
        let Some(tenant) = self.copies.by_scope.get(scope, NAME) else { return Ok(None) };
        // In a task of its own, a copy is never left half made.
        let this = self.clone();
        let copy = tokio::spawn(async move { this.copy_for(&tenant).await }).await?;
        // To a caller, `UNAVAILABLE` would mean that the real workspace will do.
        let copy = copy.map_err(|error| match error.code {
            Code::Unavailable => Code::Failed.error(error.message),
            _ => error,
        });
        let copy = copy.map_err(|it| it.context("the copy of the workspace cannot be made"))?;
        self.hide_in(&copy).await?;
        Ok(Some(Handle::new(Arc::new(Isolated { sandbox: self.clone(), copy }))))
    }

    /// Hides what the view has come to hide since a copy's namespaces were made from it.
    async fn hide_in(&self, copy: &Arc<WorkingCopy>) -> Result<()> {
        let is_from_view = copy.space.as_ref().is_some_and(|it| it.origin.is_some());
        let Some(confinement) = self.alive().filter(|_| is_from_view) else { return Ok(()) };
        let found = self.hiding.now(&self.layout).await?;
        let mut hidden = found.for_view(confinement.writable()).unwrap_or_default();
        let own = confinement.view().into_iter().flat_map(|view| &view.mounts);
        let own = own.filter(|it| it.kind == MountKind::Covered);
        hidden.paths.extend(own.map(|it| it.path.clone()));
        if hidden.paths.is_empty() {
            return Ok(());
        }
        let (program, copy) = (self.supervision.program(), copy.clone());
        let covers = self.supervision.temporary()?.covers();
        let hide =
            move || copy.space.as_ref().map_or(Ok(()), |it| it.hide(&program, covers, hidden));
        spawn_blocking(hide)
            .await?
            .map_err(|it| Code::Failed.error(format!("a denied file cannot be hidden: {it}")))
    }

    async fn copy_for(&self, tenant: &Arc<Tenant>) -> Result<Arc<WorkingCopy>> {
        tenant.last_used.store(self.copies.tick(), Ordering::Relaxed);
        let confinement = match self.policy_now() {
            Policy { mode: Mode::DangerFullAccess, .. } | Policy { runs_nothing: true, .. } => None,
            _ => Some(self.confinement().await?),
        };
        let (confinement, mut made) = (confinement.as_deref(), tenant.copy.lock().await);
        let origin = confinement.and_then(|it| Some(&it.server.as_ref()?.root));
        let is_current = |it: &Space| it.origin.as_ref() == origin;
        if let Some(copy) = made.clone().filter(|it| it.space.as_ref().is_none_or(is_current)) {
            return Ok(copy);
        }
        let parent = match &tenant.parent {
            Some(parent) => Some(Box::pin(self.copy_for(parent)).await?),
            None => None,
        };
        let (files, borrowed) = match &*made {
            // Only the namespaces are outdated.
            Some(old) => (old.files.clone(), old.borrowed.clone()),
            None => self.fill(tenant, parent.as_deref(), confinement).await?,
        };
        let mut copy = WorkingCopy { id: self.copies.tick(), files, borrowed, space: None, parent };
        copy.space = match self.space_for(&copy, confinement).await {
            Err(_) if confinement.is_none() && made.is_none() => None,
            space => space?,
        };
        if copy.space.is_none() {
            isolated::link_borrowed(&copy)?;
        }
        Ok(made.insert(Arc::new(copy)).clone())
    }

    async fn fill(
        &self,
        tenant: &Arc<Tenant>,
        parent: Option<&WorkingCopy>,
        confinement: Option<&Confinement>,
    ) -> Result<(Utf8PathBuf, BTreeMap<Utf8PathBuf, Borrowed>)> {
        let (workspace, copies) =
            (&self.layout.paths.workspace, self.supervision.temporary()?.copies());
        let files = copies.join(self.copies.claim(tenant).await?.to_string());
        let emptied = files.clone();
        spawn_blocking(move || empty(&emptied)).await??;
        let inside = tenant.isolation.fill.call(files.clone()).await?;
        // A commit or a build may write outside a workspace that is a part of its repository.
        let outside = confinement.map(|it| it.project.writable.clone()).unwrap_or_else(|| {
            let top = dashr_walk::project_top(workspace.as_ref()).and_then(Utf8Path::from_path);
            top.and_then(project::git_folder)
                .filter(|it| !it.starts_with(workspace))
                .into_iter()
                .collect()
        });
        let layers = files.with_extension(self.copies.tick().to_string());
        let borrow = |known: Utf8PathBuf| {
            let within = |top: &Utf8Path| known.strip_prefix(workspace).map(|it| top.join(it)).ok();
            let below = match parent.and_then(|it| it.borrowed.get(&known)) {
                Some(theirs) => [vec![theirs.layer.join(UPPER)], theirs.below.clone()].concat(),
                None => vec![parent.and_then(|it| within(&it.files)).unwrap_or(known.clone())],
            };
            let (path, layer) =
                (within(&files).unwrap_or(known.clone()), layers.join(short_hash(&known)));
            (known, Borrowed { path, layer, below })
        };
        let borrowed =
            inside.iter().map(|it| workspace.join(it)).chain(outside).map(borrow).collect();
        Ok((files, borrowed))
    }

    async fn space_for(
        &self,
        copy: &WorkingCopy,
        confinement: Option<&Confinement>,
    ) -> Result<Option<Space>> {
        if !self.wants_view || confinement.is_some_and(|it| it.no_view.is_some()) {
            return Ok(None);
        }
        let owner =
            copy.parent.as_ref().and_then(|it| Some(it.space.as_ref()?.namespaces().remove(0)));
        let server = confinement.and_then(|it| Some(it.server.as_ref()?.root.clone()));
        let of_server =
            |root: &Utf8PathBuf| ["ns/user", "ns/mnt"].map(|it| root.with_file_name(it));
        let plan = CopyPlan {
            origin: server
                .as_ref()
                .map_or(Vec::from_iter(owner.clone()), |it| of_server(it).into()),
            owner: owner.filter(|_| server.is_some()),
            is_for_the_unprivileged: server.is_some() || !nix::unistd::geteuid().is_root(),
            copies: self.supervision.temporary()?.copies(),
            files: copy.files.clone(),
            workspace: self.layout.paths.workspace.clone(),
            borrowed: copy.borrowed.values().cloned().collect(),
        };
        let program = self.supervision.program();
        spawn_blocking(move || Space::build(&program, &plan, server)).await?.map(Some)
    }
}

/// Keeps the folder itself, since that is what Landlock's rule is on, and removes its layers.
fn empty(slot: &Utf8Path) -> std::io::Result<()> {
    fs::create_dir_all(slot)?;
    if slot.is_symlink() {
        return Err(std::io::Error::other(format!("{slot} has been replaced by a link")));
    }
    for entry in fs::read_dir(slot)? {
        let entry = entry?;
        let remove = if entry.file_type()?.is_dir() { fs::remove_dir_all } else { fs::remove_file };
        remove(entry.path())?;
    }
    let beside = slot.with_file_name("").read_dir_utf8()?.flatten().map(|it| it.into_path());
    let layers = beside.filter(|it| it != slot && it.file_stem() == slot.file_name());
    layers.for_each(|it| drop(fs::remove_dir_all(it)));
    Ok(())
}
