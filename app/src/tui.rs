//! The terminal UI.
//!
//! The [`View`] owns the screen and never waits. The [`Driver`] is the session's client, in a task
//! of its own. So a key is echoed at once, whatever the agents are doing.

mod desktop;
mod dialog;
mod driver;
mod editor;
mod history;
mod markdown;
mod menu;
mod news;
mod pager;
mod panels;
mod printer;
mod reply;
mod screen;
mod session;
mod stream;
mod table;
mod text;
mod view;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use crossterm::event::EventStream;
use dashr_sdk::host::Paths;
use dashr_sdk::sessions::Header;
use futures::StreamExt;
use nix::sys::signal::{Signal, raise};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use self::driver::{Driver, Ending, Opening};
use self::news::{News, Parting, Ui};
use self::screen::Screen;
use self::view::{Action, SPINNER_STEP, View};
use crate::commands;
use crate::diagnostics::{self, usage};
use crate::flags::Flags;
use crate::run::{HANG_UP, INTERRUPT, Signals};

/// News that arrives within this time shares a frame. A key gets a frame at once.
const FRAME_TIME: Duration = Duration::from_millis(16);
/// How far the view or the driver may fall behind before the other waits.
const BACKLOG: usize = 1024;

/// What the UI begins with.
#[derive(Default)]
pub struct Start {
    /// It is sent at once.
    pub prompt: Option<String>,
    /// They go with the first message.
    pub images: Vec<Utf8PathBuf>,
    /// Whether the UI closes once the prompt has its answer.
    pub is_brief: bool,
}

pub fn has_terminal() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|it| it == "dumb");
    !is_dumb && io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub async fn run(mut paths: Paths, mut flags: Flags, start: Start) -> Result<ExitCode> {
    if has_terminal() {
        (paths, flags.worktree) = (flags.place(paths)?, None);
    }
    open(paths, Opening::Flags(Box::new(flags)), start).await
}

/// Opens the UI on a session, which is started again if it has ended.
pub async fn attach(header: Header) -> Result<ExitCode> {
    let mut paths = dashr_host::paths(None)?;
    paths.workspace.clone_from(&header.cwd);
    open(paths, Opening::Attach(Box::new(header)), Start::default()).await
}

async fn open(paths: Paths, opening: Opening, start: Start) -> Result<ExitCode> {
    if !has_terminal() {
        return Err(usage("there is no terminal to draw on; use `dashr run PROMPT` instead").into());
    }
    let mut signals = Signals::listen()?;
    restore_on_panic();
    let ((ui, mut news), (orders, ordered)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
    let is_brief = start.is_brief;
    let mut view = View::new(&paths, start, Ui(ui.clone()), orders);
    let mut screen = Screen::open()?;
    view.draw(&mut screen)?;

    let (part, parted) = oneshot::channel();
    let driver = tokio::spawn(Driver::run(paths, opening, Ui(ui), ordered, parted));
    let mut console = Console { view, screen };
    let shown = console.show(&mut news, &mut signals).await;
    drop(news);
    let (parting, signal) = match shown {
        Ok(Exit::Parted(parting)) => (parting, None),
        Ok(Exit::Signal(HANG_UP)) | Err(_) => (Parting::Detach, Some(HANG_UP)),
        Ok(Exit::Signal(signal)) => (Parting::Leave, Some(signal)),
    };
    let _ = part.send(parting);
    // The terminal is the shell's again while kernels save their variables.
    drop(console.view.part(&mut console.screen));
    drop(console);
    let ending = tokio::select! {
        ending = driver => ending??,
        signal = signals.next() => return Ok((128 + signal).into()),
    };
    shown?;
    match ending {
        Ending::Demo => Box::pin(commands::demo::run()).await,
        Ending::Parted(words) => {
            diagnostics::remark(if is_brief { "" } else { &words });
            Ok(signal.map_or(ExitCode::SUCCESS, |signal| (128 + signal).into()))
        }
    }
}

/// Why the UI closes.
enum Exit {
    Parted(Parting),
    Signal(u8),
}

struct Console {
    view: View,
    screen: Screen,
}

impl Console {
    /// Draws until it is time to go.
    async fn show(
        &mut self,
        news: &mut mpsc::Receiver<News>,
        signals: &mut Signals,
    ) -> Result<Exit> {
        let (mut input, mut drawn, mut is_stale) = (EventStream::new(), Instant::now(), false);
        loop {
            let due = drawn + if is_stale { FRAME_TIME } else { SPINNER_STEP };
            tokio::select! {
                biased;
                signal = signals.next() => return Ok(Exit::Signal(signal)),
                event = input.next() => {
                    let Some(event) = event else { return Ok(Exit::Signal(HANG_UP)) };
                    match self.view.input(event.context("cannot read the terminal")?) {
                        None => {}
                        Some(Action::Part(parting)) => return Ok(Exit::Parted(parting)),
                        Some(Action::ClearScreen) => self.screen.clear()?,
                        Some(Action::Suspend) => {
                            self.screen.suspend();
                            raise(Signal::SIGTSTP)?;
                            self.screen.resume()?;
                        }
                        Some(Action::Edit(text)) => {
                            // The stream would take keys away from the editor.
                            drop(input);
                            if let Some(signal) = self.edit(&text, news, signals).await? {
                                return Ok(Exit::Signal(signal));
                            }
                            input = EventStream::new();
                        }
                    }
                }
                () = sleep_until(due), if is_stale || self.view.is_animated() => {}
                item = news.recv() => {
                    match item {
                        None | Some(News::Closed) => return Ok(Exit::Parted(Parting::Leave)),
                        Some(item) => self.view.hear(item),
                    }
                    if self.view.has_shown_all() {
                        return Ok(Exit::Parted(Parting::Quit));
                    }
                    is_stale = true;
                    continue;
                }
            }
            self.view.draw(&mut self.screen)?;
            (drawn, is_stale) = (Instant::now(), false);
        }
    }

    /// Lends the terminal to the person's own editor. The agents go on meanwhile.
    async fn edit(
        &mut self,
        text: &str,
        news: &mut mpsc::Receiver<News>,
        signals: &mut Signals,
    ) -> Result<Option<u8>> {
        self.screen.suspend();
        let mut editing = std::pin::pin!(edit_outside(text));
        let edited = loop {
            tokio::select! {
                edited = &mut editing => break edited,
                Some(item) = news.recv() => self.view.hear(item),
                // Ctrl+C is meant for the editor.
                signal = signals.next() => if signal != INTERRUPT { return Ok(Some(signal)) },
            }
        };
        self.screen.resume()?;
        match edited {
            Ok(text) => self
                .view
                .edited(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end()),
            Err(error) => self
                .view
                .warn(&format!("{error:#}. The text is unchanged; check $VISUAL or $EDITOR.")),
        }
        Ok(None)
    }
}

async fn edit_outside(text: &str) -> Result<String> {
    let named = |variable| std::env::var(variable).ok().filter(|it| !it.trim().is_empty());
    let editor = named("VISUAL").or_else(|| named("EDITOR")).unwrap_or_else(|| "vi".into());
    let file = tempfile::Builder::new().prefix("dashr-").suffix(".md").tempfile()?;
    std::fs::write(&file, text)?;
    // As for git, the variable is a shell command, which may have arguments.
    let mut shell = tokio::process::Command::new("sh");
    shell.arg("-c").arg(format!("exec {editor} \"$1\"")).arg("sh").arg(file.path());
    let status = shell.kill_on_drop(true).status().await?;
    anyhow::ensure!(status.success(), "`{editor}` ended with {status}");
    Ok(std::fs::read_to_string(&file)?)
}

/// A panic on any other thread is a plugin's, and comes back as the error of its call.
fn restore_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() == Some("main") {
            screen::restore();
        }
        report(panic);
    }));
}
