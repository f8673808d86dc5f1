//! Lets gpg sign in the sandbox, with no way to change the user's keys.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::process::Command;

use dashr_sdk::prelude::*;

use crate::layout::user_home;

const SECRET_KEYS: &str = "private-keys-v1.d";
/// It runs unconfined, so it is not looked for on a `PATH` that may lead into the workspace.
const GPGCONF: &str = "/usr/bin/gpgconf";

/// A home for gpg that it can lock and write: the user's settings and public keys are copied, and
/// their secret keys and their agent are linked.
pub struct Gnupg {
    pub home: Utf8PathBuf,
    /// The agent's restricted socket, which signs and decrypts but deletes and exports nothing.
    /// If no agent listens there, gpg starts one inside the sandbox.
    pub agent: Option<Utf8PathBuf>,
}

impl Gnupg {
    /// Nothing, if the user has no home for gpg.
    pub fn prepare(home: Utf8PathBuf) -> Option<Self> {
        let named = std::env::var("GNUPGHOME").ok().filter(|it| !it.is_empty());
        let real = named.map(Utf8PathBuf::from).or_else(|| Some(user_home()?.join(".gnupg")))?;
        let real = real.canonicalize_utf8().ok()?;
        copy_files(&real, &home).ok()?;
        let _ = copy_files(&real.join("public-keys.d"), &home.join("public-keys.d"));
        symlink(real.join(SECRET_KEYS), home.join(SECRET_KEYS)).ok()?;
        let agent = agent_socket().filter(|it| symlink(it, home.join("S.gpg-agent")).is_ok());
        Some(Self { home, agent })
    }
}

fn copy_files(from: &Utf8Path, to: &Utf8Path) -> io::Result<()> {
    let entries = from.read_dir_utf8()?.flatten();
    DirBuilder::new().mode(0o700).create(to)?;
    for entry in entries.filter(|it| it.path().is_file() && !it.file_name().ends_with(".lock")) {
        fs::copy(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}

fn agent_socket() -> Option<Utf8PathBuf> {
    let listed = Command::new(GPGCONF).args(["--list-dirs", "agent-extra-socket"]).output().ok()?;
    Utf8Path::new(str::from_utf8(&listed.stdout).ok()?.trim_end()).canonicalize_utf8().ok()
}
