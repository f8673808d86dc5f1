//! What confined processes get: their server and its view, their rules, and the variables that let
//! programs live with those. It is set up at the first such process, as starting must be quick.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

use dashr_sdk::CancelGuard;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Mode;
use nix::unistd::geteuid;
use parking_lot::{Mutex, Once};

use crate::enforcement::Enforcement;
use crate::gnupg::Gnupg;
use crate::hosts::Hosts;
use crate::layout::{Layout, real_user_home};
use crate::plan::{Files, Lifetime, Rules};
use crate::project::Project;
use crate::server::Server;
use crate::temporary::Temporary;
use crate::view::{Layers, View, temporary_folders};
use crate::{caches, proxy};

/// The sockets through which the C library looks up users and hosts.
const NAME_SERVICES: [&str; 4] =
    ["/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes"];

type Variables = BTreeMap<String, String>;

/// What a confinement is made from.
pub struct Setup {
    pub layout: Arc<Layout>,
    /// The launcher's own binary.
    pub program: String,
    pub lifetime: Lifetime,
    pub temporary: Temporary,
    pub enforcement: Enforcement,
    pub network: bool,
    /// All that the network leads to, if it is limited.
    pub hosts: Option<Arc<Hosts>>,
    /// Whether the mode is ever wider than read-only.
    pub can_write: bool,
    pub wants_view: bool,
}

impl Setup {
    /// Where the launcher listens in the sandbox's own network, if it has one.
    pub fn listeners(&self) -> Vec<SocketAddr> {
        self.hosts.iter().flat_map(|hosts| hosts.listeners()).collect()
    }
}

pub struct Confinement {
    /// Seatbelt needs none.
    pub server: Option<Arc<Server>>,
    /// Why there is no private view, if there is none.
    pub no_view: Option<String>,
    pub project: Project,
    setup: Setup,
    gnupg: Option<Gnupg>,
    pnpm_store: Option<String>,
    /// What may be touched in the widest mode.
    files: Files,
    /// For read-only commands, and for the others.
    caches_linked: [Once; 2],
    strays: Mutex<HashSet<Utf8PathBuf>>,
    _proxy: Option<CancelGuard>,
}

impl Confinement {
    /// Starts the server: in a private view, or if the system refuses that, with none. It blocks.
    pub fn start(setup: Setup) -> Result<Self> {
        let Setup { layout, temporary, .. } = &setup;
        let gnupg = Gnupg::prepare(temporary.scratch().join("gnupg"));
        let mut files = read_only_files(&setup, gnupg.as_ref());
        let mut project = Project::default();
        if setup.can_write {
            project = Project::around(&layout.paths.workspace);
            files.writable.extend(layout.folders.iter().chain(&project.writable).cloned());
            files.writable.extend(layout.make_store());
            files.copies = temporary.make_slots();
        }
        let viewed = match setup.wants_view {
            _ if setup.enforcement.is_seatbelt() => Err(Code::Config.error("only Linux has one")),
            true => start_in_view(&setup, files.clone()),
            false => Err(Code::Config.error("`sandbox.private_view` is off")),
        };
        let no_view = viewed.as_ref().err().map(|error| error.message.clone());
        let (server, files) = viewed.or_else(|_| start_without_view(&setup, files))?;
        let listeners = server.iter().flat_map(|it| it.listeners.lock().split_off(0)).collect();
        let _proxy = setup.hosts.clone().map(|hosts| proxy::serve(hosts, listeners)).transpose()?;
        let strays = Mutex::new(server.iter().flat_map(|it| it.view.strays()).collect());
        let (server, caches_linked) = (server.map(Arc::new), [Once::new(), Once::new()]);
        let pnpm_store = caches::pnpm_store(&layout.paths.workspace);
        Ok(Self {
            server,
            no_view,
            project,
            setup,
            gnupg,
            pnpm_store,
            files,
            caches_linked,
            strays,
            _proxy,
        })
    }

    /// The rules that one command needs on top of the server's.
    pub fn rules(&self, mode: &Mode) -> Rules {
        if *mode != Mode::WorkspaceWrite && self.setup.can_write {
            let hidden = self.files.hidden.clone();
            let files = Files { hidden, ..read_only_files(&self.setup, self.gnupg.as_ref()) };
            return Rules { is_scoped: true, ..self.rules_for(Some(files)) };
        }
        let is_done = self.server.is_some() && self.files.are_lasting();
        self.rules_for((!is_done).then(|| self.files.clone()))
    }

    /// The rules of a command that may write one copy at its own path, and not the original.
    pub fn rules_beside(&self, copy: &Utf8Path) -> Rules {
        let (mut files, workspace) = (self.files.clone(), &self.setup.layout.paths.workspace);
        files
            .writable
            .retain(|it| !it.starts_with(workspace) && !self.project.writable.contains(it));
        files.protected.push(workspace.clone());
        files.copies = vec![copy.to_owned()];
        self.rules_for(Some(files))
    }

    fn rules_for(&self, files: Option<Files>) -> Rules {
        let is_offline = self.server.is_none() && !self.setup.network;
        Rules { enforcement: self.setup.enforcement.clone(), is_offline, is_scoped: false, files }
    }

    /// The view of its commands, if they have one.
    pub fn view(&self) -> Option<&View> {
        self.server.as_ref().filter(|_| self.no_view.is_none()).map(|server| &server.view)
    }

    pub fn variables(&self, mode: &Mode) -> Variables {
        let (scratch, is_writing) = (self.setup.temporary.scratch(), *mode == Mode::WorkspaceWrite);
        let mut variables = Variables::new();
        if !is_writing || self.no_view.is_some() {
            let store = is_writing.then(|| self.setup.layout.make_store()).flatten();
            let caches = store.unwrap_or(scratch.clone()).join("caches");
            self.caches_linked[usize::from(is_writing)]
                .call_once(|| caches::link_tool_folders(&caches));
            variables = caches::redirect(&caches);
        }
        let mut set = |name: &str, value: &str| variables.insert(name.into(), value.into());
        let mut default = |name: &str, value: &str| {
            set(name, &std::env::var(name).unwrap_or_else(|_| value.into()));
        };
        if self.no_view.is_none() {
            // No hard link can lead out of a private folder, and uv would warn of that each time.
            default("UV_LINK_MODE", "copy");
            self.pnpm_store.iter().for_each(|store| default("npm_config_store_dir", store));
        } else if !is_writing || !self.files.shared.iter().any(|folder| folder == "/tmp") {
            default("JAVA_TOOL_OPTIONS", &format!("-Djava.io.tmpdir={scratch}/tmp"));
        }
        set("TMPDIR", scratch.join("tmp").as_str());
        if let Some(gnupg) = &self.gnupg {
            set("GNUPGHOME", gnupg.home.as_str());
        }
        if geteuid().is_root() {
            // Root's tar restores owners, which takes a capability that it no longer has.
            set("TAR_OPTIONS", "--no-same-owner");
        }
        variables.extend(self.setup.hosts.iter().flat_map(|hosts| hosts.variables()));
        variables
    }

    /// The folders that commands can ever write.
    pub fn writable(&self) -> &[Utf8PathBuf] {
        &self.files.writable
    }

    /// What has been made directly in the private home since the last call, less tools' folders.
    pub fn new_strays(&self) -> Vec<Utf8PathBuf> {
        let mut told = self.strays.lock();
        let strays = self.view().into_iter().flat_map(View::strays);
        strays.filter(|path| told.insert(path.clone())).collect()
    }

    /// Whether a path that commands see is a temporary file of theirs, which tools may write too.
    pub fn is_temporary(&self, path: &Utf8Path) -> bool {
        let is_temporary = |folder: &Utf8PathBuf| temporary_folders().any(|it| it == *folder);
        match self.view() {
            Some(view) => view.private_mount(path).is_some_and(|it| is_temporary(&it.path)),
            None => self.files.shared.iter().any(|it| is_temporary(it) && path.starts_with(it)),
        }
    }
}

/// The rules of a process that writes nothing and connects nowhere. They need no server.
pub fn for_reading(layout: &Layout, enforcement: Enforcement) -> Rules {
    let (hidden, foreign_workspace) = (layout.hidden.clone(), is_foreign(layout));
    let files = Some(Files { hidden, foreign_workspace, ..Files::default() });
    Rules { enforcement, is_offline: true, is_scoped: true, files }
}

/// Whether root works in another user's folder.
fn is_foreign(layout: &Layout) -> bool {
    let is_anothers = |folder: &Utf8PathBuf| folder.metadata().is_ok_and(|it| it.uid() != 0);
    geteuid().is_root() && layout.folders.iter().any(is_anothers)
}

fn read_only_files(setup: &Setup, gnupg: Option<&Gnupg>) -> Files {
    let layout = &setup.layout;
    let may_look_up = setup.network && setup.hosts.is_none();
    let lookups = NAME_SERVICES.into_iter().filter(|_| may_look_up).map(String::from);
    let sockets = lookups.chain(std::env::var("SSH_AUTH_SOCK"));
    let sockets = sockets.flat_map(|path| Utf8Path::new(&path).canonicalize_utf8());
    Files {
        writable: vec![setup.temporary.scratch()],
        shared: Vec::new(),
        copies: Vec::new(),
        protected: layout.protected.clone(),
        hidden: layout.hidden.clone(),
        sockets: sockets.chain(gnupg.and_then(|gnupg| gnupg.agent.clone())).collect(),
        foreign_workspace: is_foreign(layout),
    }
}

fn start_in_view(setup: &Setup, mut files: Files) -> Result<(Option<Server>, Files)> {
    let layout = &setup.layout;
    layout.make_home()?;
    let layers = Layers::claim(layout, setup.temporary.layers());
    let view = View::new(layout, &files, setup.can_write, &layers);
    files.shared = view.private_folders().cloned().collect();
    // The view sees to these.
    (files.protected, files.hidden) = Default::default();
    Ok((Some(Server::start(setup, view, &files, layers.lock)?), files))
}

fn start_without_view(setup: &Setup, mut files: Files) -> Result<(Option<Server>, Files)> {
    if setup.can_write {
        let home = real_user_home();
        let layout = &setup.layout;
        let precious: Vec<_> =
            layout.folders.iter().chain(&layout.protected).chain(&home).collect();
        let holds_nothing =
            |folder: &Utf8PathBuf| !precious.iter().any(|it| it.starts_with(folder));
        files.shared = temporary_folders().chain(caches::opened()).filter(holds_nothing).collect();
    }
    if setup.enforcement.is_seatbelt() {
        // The stop pipes are handed out there.
        files.protected.push(setup.temporary.0.clone());
        return Ok((None, files));
    }
    Ok((Some(Server::start(setup, View::default(), &files, None)?), files))
}
