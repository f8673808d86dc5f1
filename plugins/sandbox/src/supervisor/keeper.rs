//! Starts one command, and ends its whole family when their time has come.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, exit};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::WaitStatus;
use nix::unistd::{self, Pid};
use serde::{Deserialize, Serialize};

use super::family::{Family, outlive_descendants, reap};
use super::{CANNOT_RUN, catch, exit_after, fork, release_streams, system, wait_for};
use crate::enforcement::Enforcement;
use crate::plan::{self, Lifetime, Program};
use crate::processes::parent;
use crate::{seatbelt, stop_pipe};

const NOT_FOUND: i32 = 127;

pub struct Keeper {
    /// To the wrapper. A byte asks for an orderly stop, and its closing for a quick one.
    pub link: UnixStream,
    /// The stop pipe of what the command leaves behind. Without one, nothing may stay.
    pub leftovers: Option<File>,
    /// Absent below the server, which watches the launcher for all.
    pub lifetime: Option<Lifetime>,
    /// Those of [`Program::namespaces`].
    pub namespaces: Vec<OwnedFd>,
}

/// What a command would inherit from its wrapper, if it descended from it.
#[derive(Serialize, Deserialize)]
pub struct Surroundings {
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
}

/// The keeper's one message to the wrapper.
#[derive(Clone, Copy)]
pub struct Report {
    /// The command's exit code, if no signal ended it.
    pub code: u8,
    pub signal: u8,
    pub has_leftovers: bool,
}

impl Report {
    pub fn killed(signal: Signal) -> Self {
        Self { code: 0, signal: signal as u8, has_leftovers: false }
    }

    pub fn receive(link: &mut UnixStream) -> io::Result<Self> {
        let mut bytes = [0; 3];
        link.read_exact(&mut bytes)?;
        Ok(Self { code: bytes[0], signal: bytes[1], has_leftovers: bytes[2] != 0 })
    }

    fn send(self, mut link: &UnixStream) {
        // A wrapper that is gone needs no report.
        let _ = link.write_all(&[self.code, self.signal, self.has_leftovers.into()]);
    }
}

impl Keeper {
    pub fn run(self, program: &Program, surroundings: Option<Surroundings>) -> io::Result<()> {
        let family = Family::of(program, Pid::this());
        let start = || {
            let opened = self.lifetime.as_ref().map(Lifetime::open).transpose()?;
            unistd::setsid()?;
            if matches!(family, Family::Adopted) {
                // Under this name it survives `pkill -9 dashr`, and can clean up after that.
                system::adopt_orphans(c"sandbox-keeper")?;
            }
            let Some(command) = fork()? else {
                exit_after(self.become_command(program, &family, surroundings))
            };
            io::Result::Ok((opened.unzip(), command))
        };
        let ((stop, temporary), command) = start().inspect_err(|_| {
            Report { code: CANNOT_RUN as u8, signal: 0, has_leftovers: false }.send(&self.link);
        })?;
        // The link stays open to the end, as the wrapper takes its closing for our death.
        let watched = release_streams().and_then(|()| self.watch(command, &family, stop.as_ref()));
        if self.is_released() {
            if !program.may_stay && parent(command) == Some(Pid::this()) {
                kill(command, Signal::SIGKILL)?;
            }
            Report { has_leftovers: true, ..Report::killed(Signal::SIGTERM) }.send(&self.link);
            drop(stop);
            outlive_descendants();
            return Ok(());
        }
        family.kill();
        let has_launcher_died = watched?.is_some_and(stop_pipe::is_abandoned);
        if let Some(temporary) = temporary.flatten().filter(|_| has_launcher_died) {
            temporary.remove();
        }
        Ok(())
    }

    fn is_released(&self) -> bool {
        self.leftovers.as_ref().is_some_and(stop_pipe::is_released)
    }

    /// Returns when none of the family may stay: with a stop pipe, if that is why.
    fn watch<'a>(
        &'a self,
        command: Pid,
        family: &Family,
        stop: Option<&'a File>,
    ) -> io::Result<Option<&'a File>> {
        let mut deaths = catch(&[Signal::SIGCHLD])?;
        let (mut link, is_adopted) = (Some(&self.link), matches!(family, Family::Adopted));
        loop {
            let mut ended = None;
            let has_children = reap(|status| match status {
                WaitStatus::Exited(pid, code) if pid == command => ended = Some((code as u8, 0)),
                WaitStatus::Signaled(pid, signal, _) if pid == command => {
                    ended = Some((0, signal as u8));
                }
                _ => {}
            });
            if let Some((code, signal)) = ended
                && let Some(link) = link.take()
            {
                // The search for a marked family is slow, and the wrapper need not wait for it.
                Report { code, signal, has_leftovers: has_children || !is_adopted }.send(link);
            }
            // A search ends a child of ours, so one at each death would never stop.
            let is_over =
                if is_adopted { !has_children } else { ended.is_some() && !family.lives() };
            // While the command runs it answers to its wrapper, and afterwards to the policy.
            let owner = link.map(AsFd::as_fd).or(self.leftovers.as_ref().map(AsFd::as_fd));
            if is_over || owner.is_none() {
                return Ok(None);
            }
            match (wait_for([stop.map(AsFd::as_fd), Some(deaths.as_fd()), owner])?, link) {
                // A dying launcher's pipes close one by one, in any order.
                ([true, ..], _) => return Ok(stop),
                ([_, _, true], None) => return Ok(self.leftovers.as_ref()),
                ([_, _, true], Some(mut link)) => {
                    if link.read_exact(&mut [0]).is_ok() && !self.is_released() {
                        family.terminate();
                        Report::killed(Signal::SIGTERM).send(link);
                    }
                    return Ok(None);
                }
                _ => deaths.read_exact(&mut [0])?,
            }
        }
    }

    fn become_command(
        &self,
        program: &Program,
        family: &Family,
        surroundings: Option<Surroundings>,
    ) -> io::Result<()> {
        if !self.namespaces.is_empty() {
            system::enter_namespaces(&self.namespaces)?;
        }
        unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
        SigSet::empty().thread_set_mask()?;
        let mut command = match &program.rules.enforcement {
            Enforcement::Seatbelt(exec) => seatbelt::command(exec, &program.rules, &program.name),
            Enforcement::Landlock(_) => {
                system::die_with_parent()?;
                system::confine(&program.rules)?;
                Command::new(&program.name)
            }
        };
        if let Some(Surroundings { env, cwd }) = surroundings {
            command.env_clear().envs(env).current_dir(cwd);
        } else if let Some(cwd) = &program.cwd {
            command.current_dir(cwd);
        }
        if let Family::Marked { keeper, mark } = family {
            command.env(mark, keeper.to_string());
        }
        let error = command.args(&program.args).env_remove(plan::VARIABLE).exec();
        writeln!(io::stderr(), "dashr: cannot run {}: {error}", program.name)?;
        exit(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
    }
}
