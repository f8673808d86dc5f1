//! The terminal: finished rows scroll away into its own scrollback, above a few live ones.
//!
//! The cursor only ever moves relative to where it is. So nothing waits for the terminal to
//! report a position, and the live rows can change in number at each frame.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::cursor::{Hide, MoveDown, MoveTo, MoveToColumn, MoveUp, Show};
use crossterm::event::{
    DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange,
    KeyboardEnhancementFlags, PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::{Attribute, PrintStyledContent, SetAttribute};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, Clear, ClearType, DisableLineWrap, EnableLineWrap,
    EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use dashr_sdk::message::Image;
use ratatui::backend::IntoCrossterm;
use ratatui::style::Style;

use super::desktop;
use super::text::{self, Row};

// A panic hook has to know what there is to undo.
static IS_RAW: AtomicBool = AtomicBool::new(false);
static IS_ALTERNATE: AtomicBool = AtomicBool::new(false);

/// What goes into the scrollback.
#[derive(Default)]
pub struct Finished {
    pub rows: Vec<Row>,
    /// Pictures, each by the index of the row that names it.
    pub pictures: Vec<(usize, Image)>,
    /// Sequences of our own for the terminal, which draw nothing.
    pub signals: String,
}

/// What is drawn below the finished rows.
#[derive(Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<Row>,
    /// The row and column of the text cursor, if it is shown.
    pub cursor: Option<(usize, usize)>,
}

/// The terminal in raw mode. Dropping this restores it.
pub struct Screen {
    frame: Frame,
    size: (usize, usize),
    has_colour: bool,
    draws_pictures: bool,
}

impl Frame {
    /// Puts another frame below this one, and takes over its cursor.
    pub fn append(&mut self, below: Self) {
        self.cursor = below.cursor.map(|(row, column)| (row + self.rows.len(), column));
        self.rows.extend(below.rows);
    }

    /// Drops rows from the top until it fits, as a row that scrolled away could not be erased.
    pub fn fitted(mut self, height: usize) -> Self {
        let excess = self.rows.len().saturating_sub(height);
        self.rows.drain(..excess);
        self.cursor =
            self.cursor.and_then(|(row, column)| Some((row.checked_sub(excess)?, column)));
        self
    }
}

/// The terminal's columns and rows.
pub fn size() -> (usize, usize) {
    let size = terminal::window_size().ok().filter(|it| it.columns > 0 && it.rows > 0);
    size.map_or((80, 24), |it| (it.columns.into(), it.rows.into()))
}

/// Gives the terminal back as it was found. This is safe to call twice.
pub fn restore() {
    let mut out = io::stdout();
    // The terminal may be gone, and then there is nothing to restore.
    if IS_ALTERNATE.swap(false, Ordering::SeqCst) {
        drop(execute!(out, LeaveAlternateScreen));
    }
    if IS_RAW.swap(false, Ordering::SeqCst) {
        drop(queue!(
            out,
            PopKeyboardEnhancementFlags,
            DisableBracketedPaste,
            DisableFocusChange,
            EnableLineWrap
        ));
        drop(execute!(out, SetAttribute(Attribute::Reset), Show, EndSynchronizedUpdate));
        drop(terminal::disable_raw_mode());
    }
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        let draws_pictures = desktop::draws_pictures();
        let mut screen = Self { frame: Frame::default(), size: size(), has_colour, draws_pictures };
        screen.resume()?;
        Ok(screen)
    }

    /// Erases the live rows and restores the terminal, for another program to use.
    pub fn suspend(&mut self) {
        drop(self.draw(&Finished::default(), Frame::default(), size()));
        restore();
    }

    pub fn resume(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        IS_RAW.store(true, Ordering::SeqCst);
        // Terminals that know this flag then tell Shift+Enter from Enter. Others ignore it.
        let keys = KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES;
        execute!(
            io::stdout(),
            EnableBracketedPaste,
            EnableFocusChange,
            PushKeyboardEnhancementFlags(keys)
        )
    }

    /// Starts again from an empty screen.
    pub fn clear(&mut self) -> io::Result<()> {
        self.frame = Frame::default();
        execute!(io::stdout(), Clear(ClearType::All), MoveTo(0, 0))
    }

    /// Fills the alternate screen, until the next [`Self::draw`].
    pub fn cover(&mut self, rows: &[Row]) -> io::Result<()> {
        let mut out = Vec::new();
        if !IS_ALTERNATE.load(Ordering::SeqCst) {
            self.draw(&Finished::default(), Frame::default(), size())?;
            IS_ALTERNATE.store(true, Ordering::SeqCst);
            queue!(out, EnterAlternateScreen)?;
        }
        queue!(out, BeginSynchronizedUpdate, Hide)?;
        for (index, row) in rows.iter().enumerate() {
            queue!(out, MoveTo(0, short(index)))?;
            self.print(&mut out, row)?;
        }
        queue!(out, EndSynchronizedUpdate)?;
        send(&out)
    }

    /// Adds finished rows, and replaces the live ones. Both were laid out for `size`.
    pub fn draw(
        &mut self,
        finished: &Finished,
        frame: Frame,
        size: (usize, usize),
    ) -> io::Result<()> {
        let mut out = finished.signals.clone().into_bytes();
        if IS_ALTERNATE.swap(false, Ordering::SeqCst) {
            queue!(out, LeaveAlternateScreen)?;
        }
        let is_whole = !finished.rows.is_empty() || size != self.size;
        if !is_whole && out.is_empty() && frame == self.frame {
            return Ok(());
        }
        queue!(out, BeginSynchronizedUpdate, Hide, MoveToColumn(0))?;
        up(&mut out, self.rows_above_cursor(size.0))?;
        if is_whole {
            erase_down(&mut out)?;
            self.frame.rows.clear();
        }
        for (index, row) in finished.rows.iter().enumerate() {
            match finished.pictures.iter().find(|(at, _)| *at == index) {
                Some((_, picture)) => self.print_picture(&mut out, row, picture)?,
                None => self.print(&mut out, row).map(|()| out.extend(b"\r\n"))?,
            }
        }
        // If the terminal thinks a character wider than we do, its row must still be one row.
        queue!(out, DisableLineWrap)?;
        for (index, row) in frame.rows.iter().enumerate() {
            if index > 0 {
                out.extend(b"\r\n");
            }
            if self.frame.rows.get(index) != Some(row) {
                self.print(&mut out, row)?;
            }
        }
        if frame.rows.is_empty() {
            erase_down(&mut out)?;
        } else if frame.rows.len() < self.frame.rows.len() {
            queue!(out, MoveDown(1), MoveToColumn(0), Clear(ClearType::FromCursorDown), MoveUp(1))?;
        }
        let (row, column) = frame.cursor.unwrap_or_default();
        up(&mut out, frame.rows.len().saturating_sub(row + 1))?;
        queue!(out, EnableLineWrap, MoveToColumn(short(column)))?;
        if frame.cursor.is_some() {
            queue!(out, Show)?;
        }
        queue!(out, EndSynchronizedUpdate)?;
        (self.frame, self.size) = (frame, size);
        send(&out)
    }

    /// A terminal that has become narrower has wrapped the live rows, and moved the cursor along.
    fn rows_above_cursor(&self, width: usize) -> usize {
        let (row, column) = self.frame.cursor.unwrap_or_default();
        if width >= self.size.0 {
            return row;
        }
        let above = self.frame.rows.iter().take(row);
        above.map(|it| text::width(it).div_ceil(width).max(1)).sum::<usize>() + column / width
    }

    /// The row is a link to the picture, which follows it if the terminal can draw.
    fn print_picture(&self, out: &mut Vec<u8>, row: &Row, picture: &Image) -> io::Result<()> {
        let link = url::Url::from_file_path(&picture.path).map(String::from).unwrap_or_default();
        write!(out, "\x1b]8;;{link}\x1b\\")?;
        self.print(out, row)?;
        out.extend(b"\x1b]8;;\x1b\\\r\n");
        if self.draws_pictures {
            send(&std::mem::take(out))?;
            // If its file is gone or damaged, the row still names it.
            drop(desktop::draw(picture, self.size.0));
            out.push(b'\r');
        }
        Ok(())
    }

    fn print(&self, out: &mut Vec<u8>, row: &Row) -> io::Result<()> {
        queue!(out, Clear(ClearType::CurrentLine))?;
        for span in row.iter().filter(|span| !span.content.is_empty()) {
            let style = Style { fg: span.style.fg.filter(|_| self.has_colour), ..span.style };
            queue!(out, PrintStyledContent(style.into_crossterm().apply(&*span.content)))?;
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if IS_RAW.load(Ordering::SeqCst) {
            self.suspend();
        }
    }
}

/// Erases the cursor's row and all below. Done in one go from the top left corner, that would
/// make tmux save the screen to its scrollback first.
fn erase_down(out: &mut Vec<u8>) -> io::Result<()> {
    queue!(out, MoveToColumn(1), Clear(ClearType::FromCursorDown))?;
    queue!(out, Clear(ClearType::CurrentLine), MoveToColumn(0))
}

fn up(out: &mut Vec<u8>, rows: usize) -> io::Result<()> {
    // A terminal takes a move of zero rows for one.
    if rows == 0 { Ok(()) } else { queue!(out, MoveUp(short(rows))) }
}

fn short(count: usize) -> u16 {
    u16::try_from(count).unwrap_or(u16::MAX)
}

fn send(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes)?;
    out.flush()
}
