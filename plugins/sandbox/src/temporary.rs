//! The folder that lasts as long as one sandbox.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use dashr_sdk::prelude::*;

/// Programs put sockets below it, and a socket's path has at most 107 bytes.
const LONGEST_PARENT: usize = 36;
/// How many copies of the workspace there can be at once.
pub const SLOTS: usize = 32;

#[derive(Clone)]
pub struct Temporary(pub Utf8PathBuf);

impl Temporary {
    pub fn new() -> Result<Self> {
        let parent = std::env::temp_dir();
        let is_usable = parent.as_os_str().len() <= LONGEST_PARENT && parent.is_dir();
        let parent = if is_usable { parent } else { "/tmp".into() };
        let mut builder = tempfile::Builder::new();
        builder.prefix("dashr-").permissions(PermissionsExt::from_mode(0o700));
        let made = builder.tempdir_in(&parent).and_then(|made| {
            Utf8PathBuf::try_from(made.keep().canonicalize()?).map_err(|it| it.into_io_error())
        });
        made.map(Self).map_err(|error| {
            let parent = parent.display();
            Code::Failed.error(format!("cannot make a folder in {parent}: {error}; set TMPDIR"))
        })
    }

    /// The part that confined processes can write. `$TMPDIR` is inside it.
    pub fn scratch(&self) -> Utf8PathBuf {
        self.0.join("own")
    }

    /// Makes `$TMPDIR`, which a command may have removed.
    pub fn mend(&self) -> Result<()> {
        Ok(fs::create_dir_all(self.scratch().join("tmp"))?)
    }

    /// The part that has a folder for each copy of the workspace, named by its number.
    pub fn copies(&self) -> Utf8PathBuf {
        self.0.join("copies")
    }

    /// Makes those folders. Landlock takes no rule once a process runs, so they cannot wait.
    pub fn make_slots(&self) -> Vec<Utf8PathBuf> {
        let slots = (0..SLOTS).map(|number| self.copies().join(number.to_string()));
        slots.filter(|slot| fs::create_dir_all(slot).is_ok()).collect()
    }

    /// The part that has what covers hidden files.
    pub fn covers(&self) -> Utf8PathBuf {
        self.layers().join("covers")
    }

    /// The part that the private view stores things in.
    pub fn layers(&self) -> Utf8PathBuf {
        self.0.join("view")
    }
}
