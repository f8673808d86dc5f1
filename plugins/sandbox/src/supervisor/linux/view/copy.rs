//! Namespaces in which a copy of the workspace is at the workspace's own path.
//!
//! The process that builds them reads its plan from stdin, which is a socket, and answers with a
//! byte. The launcher then opens its namespaces, which last for as long as it has them open.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use dashr_sdk::prelude::Utf8PathBuf;
use nix::sched::{CloneFlags, setns};
use serde::de::DeserializeOwned;

use super::covers::Covers;
use super::mounts::{Node, Overlay, detach};
use super::{enter_namespace, enter_user_namespace, failed};
use crate::plan::{Borrowed, CopyPlan, CoverPlan, UPPER};
use crate::supervisor::linux::confine;

pub fn serve<P: DeserializeOwned>(follow: fn(P) -> io::Result<()>) -> io::Result<()> {
    let mut launcher = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    BufReader::new(&launcher).read_line(&mut line)?;
    follow(serde_json::from_str(&line)?)?;
    launcher.write_all(b".")?;
    launcher.read_to_end(&mut Vec::new()).map(drop)
}

pub fn build(plan: CopyPlan) -> io::Result<()> {
    let (origin, owner) = (open(&plan.origin)?, open(plan.owner.as_slice())?);
    origin.iter().try_for_each(|it| join(it).map(drop))?;
    enter_namespace(false).map_err(|error| failed("make a namespace", &error))?;
    mount(&plan).map_err(|error| failed("mount the copy", &error))?;
    if plan.is_for_the_unprivileged {
        // A process with no capabilities can join only a user namespace below its own.
        owner.iter().try_for_each(|it| join(it).map(drop))?;
        enter_user_namespace().map_err(|error| failed("make a namespace", &error))?;
    }
    Ok(())
}

pub fn cover(CoverPlan { namespaces, covers, hidden }: CoverPlan) -> io::Result<()> {
    open(&namespaces)?.iter().try_for_each(|it| join(it).map(drop))?;
    let mut covers = Covers::new(covers.as_ref())?;
    hidden.pinned.iter().try_for_each(|folder| covers.pin(folder.as_ref()))?;
    hidden.paths.iter().try_for_each(|path| covers.cover(path.as_ref()))
}

/// Opens the files of namespaces, which a confined process could not.
pub fn open(namespaces: &[Utf8PathBuf]) -> io::Result<Vec<OwnedFd>> {
    namespaces.iter().map(|path| File::open(path).map(OwnedFd::from)).collect()
}

/// Moves this process into a user and a mount namespace, with no more rights than it had.
pub fn enter(namespaces: &[OwnedFd]) -> io::Result<()> {
    let [user, mounts] = namespaces else { return Ok(()) };
    let has_gained = join(user)?;
    setns(mounts, CloneFlags::CLONE_NEWNS)?;
    if has_gained { confine::keep_capabilities(0) } else { Ok(()) }
}

/// Linux refuses the user namespace that a process is in already, which gives `false`.
fn join(namespace: &OwnedFd) -> io::Result<bool> {
    match setns(namespace, CloneFlags::empty()) {
        Err(nix::Error::EINVAL) => Ok(false),
        joined => Ok(joined.map(|()| true)?),
    }
}

fn mount(plan: &CopyPlan) -> io::Result<()> {
    // In the view, all copies are read-only.
    Node::open(&plan.copies)?.bind(&Node::open(&plan.copies)?, true)?;
    Node::open(&plan.copies)?.make_writable()?;
    let mounted = fs::read("/proc/self/mountinfo")?;
    for borrowed in &plan.borrowed {
        // What has been removed since it was listed stays an empty folder or file.
        let _ = borrow(borrowed, &mounted);
    }
    Node::open(&plan.files)?.bind(&Node::open(&plan.workspace)?, true)?;
    detach(plan.copies.as_ref());
    Ok(())
}

fn borrow(Borrowed { path, layer, below }: &Borrowed, mounted: &[u8]) -> io::Result<()> {
    let below = below.iter().map(Node::open).collect::<io::Result<Vec<_>>>()?;
    let Some(real) = below.last() else { return Ok(()) };
    let overlay = || {
        fs::create_dir_all(layer)?;
        let layer = Node::open(layer)?;
        let (upper, work) = (layer.folder(UPPER)?, layer.fresh_folder("work")?);
        Overlay::stack(&below.iter().collect::<Vec<_>>(), &upper, &work, path.as_ref())
    };
    // An overlay would show what the mounts inside it cover.
    let is_plain = real.metadata()?.is_dir() && !has_mounts(&real.path().read_link()?, mounted);
    if is_plain && overlay().is_ok() {
        return Ok(());
    }
    fs::create_dir_all(layer.join(UPPER))?;
    real.bind(&Node::open(path)?, false)
}

/// Whether anything is mounted inside a folder. The list writes some bytes of a path in octal.
fn has_mounts(folder: &Path, mounted: &[u8]) -> bool {
    let escape = |byte: &u8| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![*byte],
    };
    let start: Vec<_> = folder.as_os_str().as_bytes().iter().chain(b"/").flat_map(escape).collect();
    let lines = mounted.split(|byte| *byte == b'\n');
    let mut places = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    places.any(|place| place.starts_with(&start))
}
