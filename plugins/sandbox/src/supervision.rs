//! How long the sandbox's processes and its temporary folder last.

use std::fs::File;

use dashr_sdk::prelude::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::enforcement::Enforcement;
use crate::listing::Listing;
use crate::plan::{self, Lifetime, Plan};
use crate::processes;
use crate::stop_pipe::{self, StopPipe, shared_path};
use crate::temporary::Temporary;

pub struct Supervision {
    launcher: Utf8PathBuf,
    /// Held open, so that replacing the binary cannot change what supervises the next command.
    binary: Option<File>,
    /// Where orphans cannot be adopted, the variable by which they are known.
    pub mark: Option<String>,
    /// Absent once the sandbox is closed.
    state: Mutex<Option<State>>,
}

struct State {
    everything: StopPipe,
    leftovers: StopPipe,
    temporary: Option<Temporary>,
    keeps_processes: bool,
}

impl Supervision {
    pub fn new(launcher: &Utf8Path, enforcement: &Enforcement) -> Result<Self> {
        let lacks_proc = enforcement.is_seatbelt();
        let temporary = lacks_proc.then(Temporary::new).transpose()?;
        let (everything, leftovers) =
            (stop_pipe(temporary.as_ref())?, stop_pipe(temporary.as_ref())?);
        Ok(Self {
            launcher: launcher.to_owned(),
            binary: File::open(launcher).ok().filter(|_| !lacks_proc),
            mark: lacks_proc.then(|| format!("DASHR_KEEPER_{}", Uuid::new_v4().simple())),
            state: Mutex::new(Some(State {
                everything,
                leftovers,
                temporary,
                keeps_processes: false,
            })),
        })
    }

    /// The program that supervises.
    pub fn program(&self) -> String {
        self.binary.as_ref().map_or_else(|| self.launcher.to_string(), shared_path)
    }

    pub fn lifetime(&self) -> Result<Lifetime> {
        self.with(|state| {
            let temporary = state.temporary.clone().map(|temporary| temporary.0);
            Ok(Lifetime { stop: state.everything.address.clone(), temporary })
        })
    }

    pub fn leftovers(&self) -> Result<stop_pipe::Address> {
        self.with(|state| Ok(state.leftovers.address.clone()))
    }

    /// The temporary folder, which is made when it is first wanted.
    pub fn temporary(&self) -> Result<Temporary> {
        self.with(|state| {
            let temporary = state.temporary.clone().map_or_else(Temporary::new, Ok)?;
            state.temporary.insert(temporary.clone()).mend().map(|()| temporary)
        })
    }

    pub fn is_scratch(&self, path: &Utf8Path) -> bool {
        let temporary = self.state.lock().as_ref().and_then(|state| state.temporary.clone());
        temporary.is_some_and(|temporary| path.starts_with(temporary.scratch()))
    }

    /// Ends what the commands that have finished left running.
    pub fn stop_leftovers(&self) -> Result<()> {
        self.with(|state| {
            let next = stop_pipe(self.mark.as_ref().and(state.temporary.as_ref()))?;
            Ok(std::mem::replace(&mut state.leftovers, next).stop()?)
        })
    }

    /// Ends one supervised process, with its descendants.
    pub fn stop(&self, pid: u32) -> Result<()> {
        let Some(family) = self.family_of(Pid::from_raw(pid.try_into().unwrap_or(i32::MAX)))?
        else {
            return Err(Code::NotFound
                .error(format!("no cell or command of this session has a process {pid} running")));
        };
        for process in family {
            // It may have ended by itself meanwhile.
            let _ = kill(process, Signal::SIGKILL);
        }
        Ok(())
    }

    /// A process and its descendants, if it is supervised here.
    fn family_of(&self, target: Pid) -> Result<Option<Vec<Pid>>> {
        if let Some(mark) = &self.mark {
            let listing = Listing::take();
            return Ok(listing.marked(mark).contains(&target).then(|| listing.family_of(target)));
        }
        let pipe = self.lifetime()?.stop;
        let ancestors =
            std::iter::successors(processes::parent(target), |it| processes::parent(*it));
        let mut below_launcher = ancestors.take_while(|ancestor| *ancestor != Pid::this());
        let is_kept = below_launcher.any(|ancestor| pipe.is_held_by(ancestor.as_raw()));
        Ok(is_kept.then(|| [vec![target], processes::descendants(target)].concat()))
    }

    /// Has every keeper let its processes live on, and starts a reader of their output. It blocks.
    pub fn keep_processes(&self) -> Result<()> {
        if self.mark.is_some() {
            return Err(Code::Unavailable.error("only Linux can do that, so they end now"));
        }
        let plan = Plan::Reader { stop: self.lifetime()?.stop, pipes: processes::output_pipes() };
        let mut reader = std::process::Command::new(self.program());
        reader.arg(plan::ARGUMENT).env_clear().env(plan::VARIABLE, serde_json::to_string(&plan)?);
        // It lets go of its streams once it has the pipes open.
        reader.output()?;
        self.with(|state| {
            state.keeps_processes = true;
            Ok(state.leftovers.release()?)
        })
    }

    /// Ends every process, and then removes the temporary folder. If processes are kept, it says
    /// so, and the folder is the server's to remove. It blocks.
    pub fn close(&self, has_server: bool) -> Result<bool> {
        let Some(mut state) = self.state.lock().take() else { return Ok(false) };
        if state.keeps_processes { state.everything.release() } else { state.everything.stop() }?;
        state.everything.wait_for_readers();
        let State { temporary, keeps_processes, everything, leftovers } = state;
        drop((everything, leftovers));
        if let Some(temporary) = temporary.filter(|_| !(keeps_processes && has_server)) {
            // What a test suite left read-only is the system's to clear, and no fault of the run.
            let _ = std::fs::remove_dir_all(temporary.0);
        }
        Ok(keeps_processes)
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let closed = || Code::Disposed.error("the sandbox has been unmounted");
        work(self.state.lock().as_mut().ok_or_else(closed)?)
    }
}

fn stop_pipe(handed_out_in: Option<&Temporary>) -> std::io::Result<StopPipe> {
    handed_out_in.map_or_else(StopPipe::shared, |folder| StopPipe::handed_out_in(&folder.0))
}
