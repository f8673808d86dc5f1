//! The host's side: loading a library, and starting it.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abi_stable::library::{LibraryError, lib_header_from_path};
use abi_stable::std_types::RString;
use dashr_registry::{Manifest, Plugin};
use dashr_wire::{Callback, Code, Peer, Result};
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

use crate::layout::{FunctionsRef, Outlet};
use crate::{Contents, Hello, PROTOCOL};

/// The started libraries, by the address of their `receive`. An index here is an outlet's token.
/// A library is never unloaded, so none is ever removed.
static STARTED: Mutex<Vec<(usize, Arc<Peer>)>> = Mutex::new(Vec::new());

/// A plugin library whose layout and protocol fit this core.
pub struct Library {
    path: PathBuf,
    functions: FunctionsRef,
    manifests: Vec<Manifest>,
}

/// Why a file cannot be used as a plugin library.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The system's loader refused it.
    #[error("it is not a library that this machine can load ({0}); build the plugin again")]
    NotALibrary(String),
    /// It lacks the exported symbol.
    #[error("it is not a DASHR plugin; its crate must call `dashr_sdk::export!()` once")]
    NotAPlugin,
    /// Its layout is another.
    #[error(
        "it was built for another ABI; run `dashr plugin upgrade` on its crate, and build it again"
    )]
    WrongAbi,
    /// Its frames are of a later protocol.
    #[error("it needs a newer core (protocol {0}, and this one has {PROTOCOL}); upgrade dashr")]
    NeedsNewerCore(u32),
    /// It failed while listing its plugins.
    #[error("it could not list its plugins ({0}); report this to its author")]
    BadManifest(#[from] serde_json::Error),
}

impl Library {
    /// Loads a library, which runs its initialisers: check its hash first.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        // `RootModule::load_from_file` caches by type, and would return the first library again.
        let loaded = lib_header_from_path(path).and_then(|header| header.init_root_module());
        let functions: FunctionsRef = loaded.map_err(|error| match error {
            LibraryError::OpenError { err, .. } => LoadError::NotALibrary(err.to_string()),
            LibraryError::GetSymbolError { .. } => LoadError::NotAPlugin,
            _ => LoadError::WrongAbi,
        })?;
        let Contents { protocol, plugins } = serde_json::from_str(&functions.manifest()())?;
        if protocol > PROTOCOL {
            return Err(LoadError::NeedsNewerCore(protocol));
        }
        Ok(Self { path: path.to_owned(), functions, manifests: plugins })
    }

    /// Its plugins' names and needs.
    pub fn manifests(&self) -> &[Manifest] {
        &self.manifests
    }

    /// Its plugins, ready to mount. The first call starts its runtime.
    pub async fn plugins(&self) -> Result<Vec<Plugin>> {
        let hello = Hello { level: LevelFilter::current().to_string(), log: Callback::new(log) };
        self.peer()?.entry().call(hello).await
    }

    fn peer(&self) -> Result<Arc<Peer>> {
        let receive = self.functions.receive();
        let mut started = STARTED.lock();
        if let Some((_, peer)) = started.iter().find(|(address, _)| *address == receive as usize) {
            return Ok(peer.clone());
        }
        let failure = self.functions.open()(Outlet { token: started.len(), send: deliver });
        if !failure.is_empty() {
            return Err(
                Code::Failed.error(format!("{} did not start: {failure}", self.path.display()))
            );
        }
        let peer = Peer::new(move |frame| receive(frame.into()));
        started.push((receive as usize, peer.clone()));
        Ok(peer)
    }
}

extern "C" fn deliver(token: usize, frame: RString) {
    drop(catch_unwind(|| {
        let peer = STARTED.lock().get(token).map(|(_, peer)| peer.clone());
        peer.map(|peer| peer.receive(&frame))
    }));
}

async fn log((level, line): (String, String)) -> Result<()> {
    match level.as_str() {
        "ERROR" => tracing::error!(target: "plugin", "{line}"),
        "WARN" => tracing::warn!(target: "plugin", "{line}"),
        "INFO" => tracing::info!(target: "plugin", "{line}"),
        "DEBUG" => tracing::debug!(target: "plugin", "{line}"),
        _ => tracing::trace!(target: "plugin", "{line}"),
    }
    Ok(())
}
