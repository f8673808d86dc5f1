//! Applies the rules to this process, for good.

use std::error::Error;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use dashr_sdk::prelude::Utf8PathBuf;
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use nix::libc;

use crate::enforcement::Enforcement;
use crate::plan::{Files, Rules, is_version_of};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// What in `/dev` ordinary programs write: sinks, terminals of their own, shared memory and GPUs.
const DEVICES: [&str; 13] = [
    "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm", "mqueue", "dri",
    "kfd", "dxg",
];
/// `CAP_DAC_OVERRIDE` and `CAP_FOWNER`.
const FILE_CAPABILITIES: u32 = 1 << 1 | 1 << 3;

/// The running system's Landlock ABI, or 0.
#[allow(unsafe_code)]
pub fn landlock_abi() -> u32 {
    const GET_VERSION: usize = 1;
    // SAFETY: with this flag and a null pointer the call only returns a number.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, GET_VERSION) };
    abi.try_into().unwrap_or(0)
}

pub fn apply(rules: &Rules) -> io::Result<()> {
    restrict(rules).map_err(io::Error::other)?;
    if rules.is_offline {
        super::offline::apply().map_err(io::Error::other)?;
    }
    let Some(files) = &rules.files else { return Ok(()) };
    keep_capabilities(if files.foreign_workspace { FILE_CAPABILITIES } else { 0 })
}

fn restrict(rules: &Rules) -> Outcome {
    let Enforcement::Landlock(abi) = rules.enforcement else { return Err("no Landlock".into()) };
    let abi = ABI::from(i32::try_from(abi)?);
    // Whatever is asked for here must be enforced. The gaps of an old ABI are never asked for.
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let is_scoped = rules.is_scoped && abi >= ABI::V6;
    if is_scoped {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    if let Some(files) = &rules.files {
        let ruleset = ruleset.handle_access(AccessFs::from_write(abi) | AccessFs::ReadFile)?;
        let mut grants = Grants { ruleset: ruleset.create()?, abi };
        grants.add_files(files)?;
        grants.ruleset.restrict_self()?;
    } else if is_scoped {
        // Unless it is granted, moving a file to another folder is refused by every set of rules.
        let mut grants = Grants { ruleset: ruleset.handle_access(AccessFs::Refer)?.create()?, abi };
        grants.add(Path::new("/"), AccessFs::Refer.into())?;
        grants.ruleset.restrict_self()?;
    }
    Ok(())
}

struct Grants {
    ruleset: RulesetCreated,
    abi: ABI,
}

impl Grants {
    fn add_files(&mut self, files: &Files) -> Outcome {
        self.add_except(Path::new("/"), &files.hidden, AccessFs::ReadFile.into())?;
        let write = AccessFs::from_write(self.abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let devices = entries(Path::new("/dev")).filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            DEVICES.contains(&&*name) || name.starts_with("nvidia")
        });
        // A root inside another may since have been moved away, and a symlink put on its path.
        let is_in_place = |root: &PathBuf| root.canonicalize().is_ok_and(|real| real == *root);
        for root in files.writable.iter().map(PathBuf::from).filter(is_in_place).chain(devices) {
            self.add_except(&root, &files.protected, write)?;
        }
        for root in files.copies.iter().map(PathBuf::from).filter(is_in_place) {
            self.add(&root, write)?;
        }
        for root in files.shared.iter().map(PathBuf::from).filter(is_in_place) {
            self.add(&root, write & !AccessFs::ResolveUnix)?;
        }
        for socket in &files.sockets {
            self.add(socket.as_ref(), AccessFs::ResolveUnix.into())?;
        }
        // A browser's own sandbox maps its user there. Root could change the system's settings.
        if !nix::unistd::geteuid().is_root() {
            self.add(Path::new("/proc"), AccessFs::WriteFile | AccessFs::Truncate)?;
        }
        Ok(())
    }

    /// Landlock only allows, so a folder that holds an exception is granted entry by entry.
    fn add_except(
        &mut self,
        path: &Path,
        exceptions: &[Utf8PathBuf],
        access: BitFlags<AccessFs>,
    ) -> Outcome {
        let is_exception = |exception: &Utf8PathBuf| {
            path == exception || is_version_of(path.as_ref(), exception.as_str()) && path.is_file()
        };
        if exceptions.iter().any(is_exception) {
            return Ok(());
        }
        if !exceptions.iter().any(|exception| exception.starts_with(path)) {
            return self.add(path, access);
        }
        entries(path).try_for_each(|entry| self.add_except(&entry, exceptions, access))
    }

    /// What is missing needs no rule, and a symlink gets none: its target is judged by itself.
    fn add(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Outcome {
        let flags = libc::O_PATH | libc::O_NOFOLLOW;
        let Ok(file) = File::options().read(true).custom_flags(flags).open(path) else {
            return Ok(());
        };
        let Ok(kind) = file.metadata().map(|metadata| metadata.file_type()) else { return Ok(()) };
        let possible = if kind.is_dir() { AccessFs::from_all } else { AccessFs::from_file };
        let access = access & possible(self.abi);
        if !kind.is_symlink() && !access.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(file, access))?;
        }
        Ok(())
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Root could otherwise read other processes' environments. Landlock has set `no_new_privs`, so
/// running a program brings nothing back.
#[allow(unsafe_code)]
pub fn keep_capabilities(kept: u32) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // The effective, permitted and inheritable sets: their low halves, then their high halves.
    let mut sets = [0u32; 6];
    // SAFETY: both arrays have the size and layout that version 3 of the call writes.
    nix::Error::result(unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) })?;
    let sets = [sets[0] & kept, sets[1] & kept, 0, 0, 0, 0];
    // SAFETY: as above, and this call only reads the sets.
    nix::Error::result(unsafe {
        libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets)
    })?;
    Ok(())
}
