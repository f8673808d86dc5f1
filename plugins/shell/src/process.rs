//! One running command: its output, its end, and stopping it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::output::Capture;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Process;
use dashr_sdk::shell::Script;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

const CHUNK_BYTES: usize = 64 << 10;
/// The most that a pipe can hold, and so the most that an ended command can have left in it.
const PIPE_BYTES: usize = 1 << 20;
/// How long a `tee` in a process substitution gets to pass on the shell's last words.
const LAST_WORDS: Duration = Duration::from_millis(20);
/// How long the sandbox gets to end a command in good order.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// Dropping it kills the command with its descendants.
pub struct Running {
    child: Child,
    /// Standard output, and standard error unless it is merged into that.
    pipes: [Pipe; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Exited,
    TimedOut,
    Stopped,
}

/// Absent after its end of file.
struct Pipe(Option<Receiver>);

/// Makes the captures of one command's output.
pub struct Captures {
    spill_stem: Utf8PathBuf,
    is_tidy: bool,
}

impl Captures {
    pub fn new(script: &Script, name: &str) -> Self {
        Self {
            spill_stem: script.agent.folder.join("output").join(name),
            is_tidy: !script.verbatim,
        }
    }

    pub fn named(&self, part: &str) -> Capture {
        let spill_path = self.spill_stem.with_extension(format!("{part}.txt"));
        if self.is_tidy { Capture::new(spill_path) } else { Capture::verbatim(spill_path) }
    }
}

impl Running {
    pub fn start(process: &Process, merge_streams: bool) -> io::Result<Self> {
        let (stdout, stdout_writer) = Pipe::new()?;
        let (stderr, stderr_writer) =
            if merge_streams { (Pipe(None), stdout_writer.try_clone()?) } else { Pipe::new()? };
        let mut command = Command::from(process.command());
        command.stdin(Stdio::null()).stdout(stdout_writer).stderr(stderr_writer);
        Ok(Self { child: command.kill_on_drop(true).spawn()?, pipes: [stdout, stderr] })
    }

    /// Hands each piece of output to `sink` with its stream's index, until the shell exits.
    /// Returns the exit code, and why it ended.
    pub async fn finish(
        self,
        limit: Option<Duration>,
        stop: impl Future<Output = ()>,
        mut sink: impl FnMut(usize, &[u8]),
    ) -> Result<(i32, Ending)> {
        let Self { mut child, pipes: [mut stdout, mut stderr] } = self;
        let end = async {
            let ending = tokio::select! {
                biased;
                status = child.wait() => return status.map(|status| (status, Ending::Exited)),
                () = stop => Ending::Stopped,
                () = sleep(limit.unwrap_or(Duration::MAX)) => Ending::TimedOut,
            };
            if let Some(pid) = child.id().and_then(|pid| pid.try_into().ok()) {
                kill(Pid::from_raw(pid), Signal::SIGTERM)?;
            }
            if timeout(STOP_PATIENCE, child.wait()).await.is_err() {
                child.start_kill()?;
            }
            child.wait().await.map(|status| (status, ending))
        };
        let (status, ending) = tokio::select! {
            ended = end => ended?,
            () = async {
                pump(&mut stdout, &mut stderr, &mut sink).await;
                std::future::pending().await
            } => return Err(Error::cancelled()),
        };
        let _ = timeout(LAST_WORDS, pump(&mut stdout, &mut stderr, &mut sink)).await;
        for (index, pipe) in [stdout, stderr].into_iter().enumerate() {
            pipe.abandon(|bytes| sink(index, bytes));
        }
        Ok((status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1), ending))
    }
}

/// Reads both pipes until both have ended.
async fn pump(stdout: &mut Pipe, stderr: &mut Pipe, sink: &mut impl FnMut(usize, &[u8])) {
    let mut buffers = vec![0; 2 * CHUNK_BYTES];
    let (out, err) = buffers.split_at_mut(CHUNK_BYTES);
    loop {
        tokio::select! {
            Some(bytes) = stdout.read(out) => sink(0, bytes),
            Some(bytes) = stderr.read(err) => sink(1, bytes),
            else => return,
        }
    }
}

impl Pipe {
    fn new() -> io::Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(Some(Receiver::from_owned_fd(reader.into())?)), writer))
    }

    async fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        match self.0.as_mut()?.read(buffer).await {
            Ok(length @ 1..) => return Some(&buffer[..length]),
            _ => self.0 = None,
        }
        None
    }

    /// Takes what is in the pipe now. What a leftover process writes later is read and dropped,
    /// as a closed pipe would kill it.
    fn abandon(self, mut sink: impl FnMut(&[u8])) {
        let Some(mut pipe) = self.0 else { return };
        let mut buffer = vec![0; PIPE_BYTES];
        if let Ok(length) = nix::unistd::read(&pipe, &mut buffer) {
            sink(&buffer[..length]);
        }
        tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
    }
}
