//! How long the sandbox's processes and its temporary folder last.

use std::fs::File;

use dashr_sdk::prelude::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::plan::{self, Lifetime, Plan};
use crate::processes;
use crate::stop_pipe::{self, StopPipe, shared_path};
use crate::temporary::Temporary;

pub struct Supervision {
    launcher: Utf8PathBuf,
    /// Held open, so that replacing the binary cannot change what supervises the next command.
    binary: Option<File>,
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
    pub fn new(launcher: &Utf8Path) -> Result<Self> {
        let (everything, leftovers) = (StopPipe::new()?, StopPipe::new()?);
        let state = State { everything, leftovers, temporary: None, keeps_processes: false };
        let binary = File::open(launcher).ok();
        Ok(Self { launcher: launcher.to_owned(), binary, state: Mutex::new(Some(state)) })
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
        self.with(|state| Ok(std::mem::replace(&mut state.leftovers, StopPipe::new()?).stop()?))
    }

    /// Ends one supervised process, with its descendants.
    pub fn stop(&self, pid: u32) -> Result<()> {
        let pipe = self.lifetime()?.stop;
        let target = Pid::from_raw(pid.try_into().unwrap_or(i32::MAX));
        let ancestors =
            std::iter::successors(processes::parent(target), |it| processes::parent(*it));
        let mut below_launcher = ancestors.take_while(|ancestor| *ancestor != Pid::this());
        if !below_launcher.any(|ancestor| pipe.is_held_by(ancestor.as_raw())) {
            return Err(Code::NotFound
                .error(format!("no cell or command of this session has a process {pid} running")));
        }
        for process in [target].into_iter().chain(processes::descendants(target)) {
            // It may have ended by itself meanwhile.
            let _ = kill(process, Signal::SIGKILL);
        }
        Ok(())
    }

    /// Has every keeper let its processes live on, and starts a reader of their output. It blocks.
    pub fn keep_processes(&self) -> Result<()> {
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
        if let Some(temporary) = state.temporary.filter(|_| !(state.keeps_processes && has_server))
        {
            // What a test suite left read-only is the system's to clear, and no fault of the run.
            let _ = std::fs::remove_dir_all(temporary.0);
        }
        Ok(state.keeps_processes)
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let closed = || Code::Disposed.error("the sandbox has been unmounted");
        work(self.state.lock().as_mut().ok_or_else(closed)?)
    }
}
