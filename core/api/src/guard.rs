//! What a cell does by itself, with no tool: it starts programs, and writes files.
//!
//! A kernel reports these as they happen, so that rules hold in cells too. Code that means to get
//! past them can; only the sandbox holds against that.

use camino::Utf8PathBuf;
use dashr_macros::data;
use dashr_registry::{Event, Waterfall};
use dashr_wire::Cancel;

use crate::agents::Agent;

/// A cell is about to run. Its [`Attempt`]s are reported only if a listener answers.
#[data]
pub struct Watching {
    /// Whose cell.
    pub agent: Agent,
}

impl Event for Watching {
    const NAME: &'static str = "guard/watching";
    type Reply = Option<bool>;
}

/// A cell waits to do one thing. A listener allows it by running `next`, and denies it by
/// returning an error.
#[data]
pub struct Attempt {
    /// Whose cell.
    pub agent: Agent,
    /// The cell's current folder.
    pub cwd: Utf8PathBuf,
    /// The program that it would start, as a line for a shell.
    pub command: Option<String>,
    /// The absolute path of a file that it would write, move or remove.
    pub file: Option<Utf8PathBuf>,
    /// Fires when the cell no longer waits.
    #[optional]
    pub cancel: Cancel,
}

impl Waterfall for Attempt {
    const NAME: &'static str = "guard/attempt";
    type Output = ();
    type Patch = ();
}
