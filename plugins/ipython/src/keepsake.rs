//! A *keepsake* is a fork of a kernel that only waits. It has the variables as they were, and
//! costs just the memory that the kernel has changed since.

use std::os::fd::AsFd;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use parking_lot::Mutex;

use crate::kernel::{Kernel, Process};
use crate::template::{Forker, Role, Template};
use crate::writer::Experience;

/// Dropping it ends its process.
pub struct Keepsake {
    pub forker: Forker,
    pub experience: Mutex<Experience>,
    pub home: Utf8PathBuf,
    template: Arc<Template>,
}

impl Keepsake {
    /// Asks a local kernel for one. It is made before the kernel's next cell, and nobody waits.
    pub fn of(kernel: &Kernel) -> Option<Self> {
        let Process::Local { forker: origin, template, .. } = &kernel.process else { return None };
        let (forker, theirs) = Forker::pair().ok()?;
        origin.request(Role::Keepsake, &[theirs.as_fd()]).ok()?;
        let (home, template) = (kernel.home.clone(), template.clone());
        Some(Self { forker, experience: Mutex::default(), home, template })
    }

    /// A kernel that goes on from here.
    pub async fn wake(&self, agent: &Agent) -> Result<Arc<Kernel>> {
        Kernel::start(agent, &self.forker, &self.template, &self.home, None).await
    }
}

/// Whether less than a tenth of the machine's memory is available.
pub fn is_memory_short() -> bool {
    let figures = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let figure = |name: &str| {
        let rest = figures.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse::<u64>().ok()
    };
    figure("MemAvailable:").zip(figure("MemTotal:")).is_some_and(|(free, all)| free < all / 10)
}
