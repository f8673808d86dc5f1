//! The terminal UI on a pseudo-terminal: its first frame, the echo of a key, and its idle cost.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Bed, descendants, say, script};
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};

use super::agents::{NO_COMPACTION, long_session};
use super::{Benchmark, Figure, Setup, median};

pub const ALL: &[Benchmark] =
    &[("terminal start", start), ("terminal echo", echo), ("terminal idle", idle)];

const EDITOR: &str = "Ask anything";
const STATUS: &str = "compat/mock";

fn start(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, mut frames, mut sessions) = (setup.bed(), Vec::new(), Vec::new());
    for _ in 0..setup.size(21) {
        let mut terminal = Terminal::open(&bed, &[])?;
        frames.push(terminal.wait_for(EDITOR)? - terminal.started);
        sessions.push(terminal.wait_for(STATUS)? - terminal.started);
    }
    Ok(vec![
        Figure::time("terminal: first frame", median(frames)).at_most(50.0),
        Figure::time("terminal: session ready", median(sessions)),
    ])
}

fn echo(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, events, keys) = (setup.bed(), setup.size(10_000), 200);
    let session = long_session(&bed, events)?;
    let paragraph =
        "Some **bold** words and `code`, which go on for a while.\n\n- an item\n- another\n\n";
    let reply = say(paragraph.repeat(20_000) + "Finis.").paced(Duration::from_millis(1));
    bed.model.play(script([reply]));
    let mut terminal = Terminal::spawn(&bed, &[&["--resume", &session], NO_COMPACTION].concat())?;
    let resumed = terminal.wait_for(STATUS)? - terminal.started;
    terminal.write("Speak.\r")?;
    terminal.wait_for("another")?;
    let mut delays = Vec::new();
    for key in 0..keys {
        // Each is a character that nothing else on the screen has.
        let character = char::from_u32(0x4e00 + key as u32).context("too many keys")?.to_string();
        terminal.drain(Duration::from_millis(20))?;
        let pressed = Instant::now();
        terminal.write(&character)?;
        delays.push(terminal.wait_for(&character)? - pressed);
    }
    terminal.wait_for("another").context("the reply had stopped streaming")?;
    delays.sort();
    let name = |which| format!("terminal: echo of a key while streaming, {events} events, {which}");
    Ok(vec![
        Figure::time(name("median"), median(delays.clone())).at_most(16.0),
        Figure::time(name("p99"), delays[delays.len() * 99 / 100]).at_most(16.0),
        Figure::time(format!("terminal: resuming {events} events"), resumed),
    ])
}

fn idle(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, seconds) = (setup.bed(), setup.size(10));
    bed.model.play(script([dashr_testbed::cell("kept = 1"), say("Finis.")]));
    let mut terminal = Terminal::open(&bed, &[])?;
    terminal.wait_for(STATUS)?;
    terminal.write("Go.\r")?;
    terminal.wait_for("Finis.")?;
    // The kernel's snapshot follows a cell within two seconds.
    terminal.drain(Duration::from_secs(4))?;
    let (launcher, others) = (terminal.child.id(), descendants(terminal.child.id()));
    let spent = || (cpu_time(launcher), others.iter().copied().map(cpu_time).sum::<Duration>());
    let before = spent();
    ensure!(!before.0.is_zero(), "this kernel does not report CPU time in schedstat");
    let written = terminal.drain(Duration::from_secs(seconds as u64))?;
    let after = spent();
    let rate = |time: Duration| time.as_secs_f64() * 1e3 / seconds as f64;
    Ok(vec![
        Figure::new("terminal: CPU when idle", rate(after.0.saturating_sub(before.0)), "ms/s")
            .at_most(0.1),
        Figure::new(
            "terminal: CPU of its idle kernel",
            rate(after.1.saturating_sub(before.1)),
            "ms/s",
        ),
        Figure::new("terminal: output when idle", written as f64, "bytes"),
    ])
}

/// The time that a process's living threads have run for.
fn cpu_time(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    Duration::from_nanos(threads.filter_map(nanoseconds).sum())
}

struct Terminal {
    child: Child,
    master: File,
    started: Instant,
    /// The output that no wait has matched yet.
    unread: Vec<u8>,
}

impl Terminal {
    fn open(bed: &Bed, flags: &[&str]) -> Result<Self> {
        let model = bed.model_flags();
        Self::spawn(
            bed,
            &model.iter().map(String::as_str).chain(flags.iter().copied()).collect::<Vec<_>>(),
        )
    }

    fn spawn(bed: &Bed, args: &[&str]) -> Result<Self> {
        let pty = openpty(&Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
        let mut command = bed.command(args);
        command.env("TERM", "xterm-256color").env_remove("NO_COLOR");
        command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave);
        let started = Instant::now();
        Ok(Self { child: command.spawn()?, master: pty.master.into(), started, unread: Vec::new() })
    }

    fn write(&mut self, keys: &str) -> Result<()> {
        Ok(self.master.write_all(keys.as_bytes())?)
    }

    /// When a text next appears in the output.
    fn wait_for(&mut self, text: &str) -> Result<Instant> {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|it| it == text.as_bytes()) {
                self.unread.drain(..at + text.len());
                return Ok(Instant::now());
            }
            self.unread.drain(..self.unread.len().saturating_sub(text.len()));
            ensure!(self.read(deadline)?, "{text:?} never appeared");
        }
    }

    /// Discards the output for a while, and returns its size.
    fn drain(&mut self, time: Duration) -> Result<usize> {
        let deadline = Instant::now() + time;
        self.unread.clear();
        while self.read(deadline)? {}
        Ok(std::mem::take(&mut self.unread).len())
    }

    fn read(&mut self, deadline: Instant) -> Result<bool> {
        let left = u16::try_from(deadline.saturating_duration_since(Instant::now()).as_millis())?;
        if left == 0 || poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], left)? == 0
        {
            return Ok(false);
        }
        let mut buffer = [0; 1 << 14];
        let length = self.master.read(&mut buffer).context("the binary has ended")?;
        self.unread.extend(&buffer[..length]);
        Ok(true)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
