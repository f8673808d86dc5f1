//! Mounting by descriptor, so that no symlink that a command has made can redirect it.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::libc;
use nix::mount::{MntFlags, MsFlags, mount, umount2};

/// A file or a folder, which stays the same one whatever is later mounted on its path.
pub struct Node(File);

/// A folder that shows a real one, and keeps changes to itself.
pub struct Overlay(Node);

impl Node {
    /// A symlink at the end of the path is not followed.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        File::options()
            .read(true)
            .custom_flags(libc::O_PATH | libc::O_NOFOLLOW)
            .open(path)
            .map(Self)
    }

    /// A path that leads to it for as long as it is open.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    /// The folder of this name in it, which is made if it is missing.
    pub fn folder(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        let path = self.path().join(name.as_ref());
        let _ = fs::create_dir(&path);
        let node = Self::open(path)?;
        if node.metadata()?.is_dir() { Ok(node) } else { Err(io::ErrorKind::NotADirectory.into()) }
    }

    /// As [`Self::folder`], but empty.
    pub fn fresh_folder(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        let _ = fs::remove_dir_all(self.path().join(name.as_ref()));
        self.folder(name)
    }

    /// Shows it at another place too, with the mounts inside it. A read-only one is never writable
    /// there, even for a moment.
    #[allow(unsafe_code)]
    pub fn bind(&self, target: &Self, is_writable: bool) -> io::Result<()> {
        let (here, whole) = (c"".as_ptr(), (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as u32);
        let copy = whole | libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC;
        let both = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
        // The attributes to set, and three fields that are left empty.
        let attributes = [if is_writable { 0 } else { libc::MOUNT_ATTR_RDONLY }, 0, 0, 0];
        let (size, attributes) = (size_of_val(&attributes), attributes.as_ptr());
        let (source, target, checked) =
            (self.0.as_raw_fd(), target.0.as_raw_fd(), nix::Error::result);
        // SAFETY: the calls only read the empty string and the attributes, which outlive them. The
        // first returns a descriptor that nothing else has.
        unsafe {
            let tree = checked(libc::syscall(libc::SYS_open_tree, source, here, copy))? as RawFd;
            let _closed_at_the_end = File::from_raw_fd(tree);
            checked(libc::syscall(libc::SYS_mount_setattr, tree, here, whole, attributes, size))?;
            checked(libc::syscall(libc::SYS_move_mount, tree, here, target, here, both))?;
        }
        Ok(())
    }

    /// Lets the mount of which it is the top be written.
    #[allow(unsafe_code)]
    pub fn make_writable(&self) -> io::Result<()> {
        // The second field has the attributes to clear.
        let attributes = [0, libc::MOUNT_ATTR_RDONLY, 0, 0];
        let (size, attributes) = (size_of_val(&attributes), attributes.as_ptr());
        let (top, here, flags) = (self.0.as_raw_fd(), c"".as_ptr(), libc::AT_EMPTY_PATH);
        // SAFETY: the call only reads the empty string and the attributes, which outlive it.
        let outcome =
            unsafe { libc::syscall(libc::SYS_mount_setattr, top, here, flags, attributes, size) };
        Ok(nix::Error::result(outcome).map(drop)?)
    }
}

impl Overlay {
    /// `upper` takes the changes, and `work` is an empty folder on the same file system.
    pub fn mount(real: &Node, upper: &Node, work: &Node, path: &Path) -> io::Result<Self> {
        Self::stack(&[real], upper, work, path)
    }

    /// The same on the layers of other overlays, with the real folder last.
    pub fn stack(below: &[&Node], upper: &Node, work: &Node, path: &Path) -> io::Result<Self> {
        let real = below.last().ok_or(io::ErrorKind::InvalidInput)?;
        fs::set_permissions(upper.path(), real.metadata()?.permissions())?;
        let lower =
            std::env::join_paths(below.iter().map(|it| it.path())).map_err(io::Error::other)?;
        let [upper, work] = [upper, work].map(Node::path);
        // Unless it is volatile, unmounting waits until the whole disk has been synced.
        let options = format!(
            "lowerdir={},upperdir={},workdir={},userxattr,volatile,index=off",
            lower.display(),
            upper.display(),
            work.display()
        );
        let (target, kind) = (Node::open(path)?, Some("overlay"));
        mount(kind, &target.path(), kind, MsFlags::empty(), Some(&*options))?;
        // Linux makes these with no permissions, which would stop the user from removing them.
        fs::set_permissions(work.join("work"), Permissions::from_mode(0o700))?;
        let _ = fs::remove_dir_all(work.join("work/incompat"));
        Node::open(path).map(Self)
    }

    /// An overlay remembers which real files exist. Remounting makes it forget.
    pub fn refresh(&self) {
        let _ =
            mount(None::<&str>, &self.0.path(), None::<&str>, MsFlags::MS_REMOUNT, None::<&str>);
    }
}

/// Unmounts what is at a path, if anything is. A process that uses it can go on.
pub fn detach(path: &Path) {
    let _ = umount2(path, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW);
}
