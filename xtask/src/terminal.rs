//! The binary on a pseudo-terminal, with nothing between it and the reader.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dashr_testbed::Bed;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};

pub struct Terminal {
    pub child: Child,
    master: File,
    pub started: Instant,
    /// The output that no wait has matched yet.
    unread: Vec<u8>,
}

impl Terminal {
    pub fn open(bed: &Bed, flags: &[&str]) -> Result<Self> {
        let model = bed.model_flags();
        Self::spawn(
            bed,
            &model.iter().map(String::as_str).chain(flags.iter().copied()).collect::<Vec<_>>(),
        )
    }

    pub fn spawn(bed: &Bed, args: &[&str]) -> Result<Self> {
        let pty = openpty(&Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
        let mut command = bed.command(args);
        command.env("TERM", "xterm-256color").env_remove("NO_COLOR");
        command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave);
        let started = Instant::now();
        Ok(Self { child: command.spawn()?, master: pty.master.into(), started, unread: Vec::new() })
    }

    pub fn write(&mut self, keys: &str) -> Result<()> {
        Ok(self.master.write_all(keys.as_bytes())?)
    }

    /// When a text next appears in the output.
    pub fn wait_for(&mut self, text: &str) -> Result<Instant> {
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
    pub fn drain(&mut self, time: Duration) -> Result<usize> {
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
