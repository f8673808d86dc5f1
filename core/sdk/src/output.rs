//! Output of any length, kept in constant memory and shortened for a model.

mod screen;

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;

use camino::Utf8PathBuf;

use self::screen::Screen;

/// The most bytes that a model is shown.
pub const MAX_BYTES: usize = 50_000;
/// The most lines that a model is shown.
pub const MAX_LINES: usize = 2_000;
/// The most bytes that are written to a spill file.
const MAX_SPILL: usize = 64 << 20;

/// Keeps the head and the tail of a stream. Once it is too long, all of it also goes to a file.
///
/// ```
/// let mut capture = dashr_sdk::output::Capture::new("unused.txt".into());
/// capture.push(b"10%\r100%\n\x1b[31mred\x1b[0m\n");
/// assert_eq!(capture.finish().text, "100%\nred\n");
/// ```
pub struct Capture {
    /// Absent if the output is kept as it is.
    screen: Option<Screen>,
    ends: Ends,
}

/// What a [`Capture`] kept.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Captured {
    /// The output. If it was cut, a line in the middle says so.
    pub text: String,
    /// Whether it was cut.
    pub truncated: bool,
    /// The file that has the rest, or the bytes of output that is not UTF-8.
    pub spill_path: Option<Utf8PathBuf>,
}

struct Ends {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
    spill_path: Utf8PathBuf,
    spill: Option<std::io::Result<File>>,
}

impl Capture {
    /// An empty capture of output to show: with no ANSI codes, and of a line that is redrawn only
    /// the last drawing. The file and its folder are made only if they are needed.
    pub fn new(spill_path: Utf8PathBuf) -> Self {
        Self { screen: Some(Screen::default()), ..Self::verbatim(spill_path) }
    }

    /// An empty capture of output for a program, which gets every character.
    pub fn verbatim(spill_path: Utf8PathBuf) -> Self {
        let (head, tail) = Default::default();
        Self { screen: None, ends: Ends { head, tail, total: 0, spill_path, spill: None } }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        match &mut self.screen {
            Some(screen) => screen.push(bytes, |settled| self.ends.push(settled)),
            None => self.ends.push(bytes),
        }
    }

    /// The text that was kept.
    pub fn finish(mut self) -> Captured {
        let Some(screen) = self.screen else { return self.ends.finish(str::to_owned) };
        self.ends.push(&screen.finish());
        let is_utf8 = self.ends.is_cut() || str::from_utf8(&self.ends.head).is_ok();
        let mut captured = self.ends.finish(printable);
        if let Some(path) = captured.spill_path.as_ref().filter(|_| !is_utf8) {
            let text = captured.text.trim_end();
            captured.text =
                format!("{text}\n[Not all of this is UTF-8; its bytes are in {path}]\n");
        }
        captured
    }
}

impl Ends {
    fn push(&mut self, bytes: &[u8]) {
        if self.total + bytes.len() > MAX_BYTES {
            self.start_spill();
        }
        if let Some(Ok(file)) = &mut self.spill {
            let room = MAX_SPILL.saturating_sub(self.total).min(bytes.len());
            if let Err(error) = file.write_all(&bytes[..room]) {
                self.spill = Some(Err(error));
            }
        }
        self.total += bytes.len();
        self.head.extend(bytes.iter().take(MAX_BYTES - self.head.len()));
        self.tail.extend(&bytes[bytes.len().saturating_sub(MAX_BYTES / 2)..]);
        self.tail.drain(..self.tail.len().saturating_sub(MAX_BYTES / 2));
    }

    fn is_cut(&self) -> bool {
        self.total > MAX_BYTES || lines(&self.head).count() > MAX_LINES
    }

    fn finish(mut self, show: fn(&str) -> String) -> Captured {
        let truncated = self.is_cut();
        if truncated || str::from_utf8(&self.head).is_err() {
            self.start_spill();
        }
        let show = |bytes: &[u8]| show(&String::from_utf8_lossy(bytes));
        let text = if truncated { self.around_the_cut(show) } else { show(&self.head) };
        let spill_path = matches!(self.spill, Some(Ok(_))).then_some(self.spill_path);
        Captured { text, truncated, spill_path }
    }

    fn around_the_cut(&mut self, show: impl Fn(&[u8]) -> String) -> String {
        let head = &self.head[..self.head.len().min(MAX_BYTES / 2)];
        let head = &head[..lines(head).take(MAX_LINES / 2).map(<[u8]>::len).sum()];
        let tail = &*self.tail.make_contiguous();
        let tail = &tail
            [tail.len() - lines(tail).rev().take(MAX_LINES / 2).map(<[u8]>::len).sum::<usize>()..];
        let omitted = self.total.saturating_sub(head.len() + tail.len());
        let path = &self.spill_path;
        let rest = match &self.spill {
            Some(Err(error)) => format!("they could not be saved: {error}"),
            _ if self.total > MAX_SPILL => format!("the first 64 MiB of the output are in {path}"),
            _ => format!("the whole output is in {path}"),
        };
        // The cuts can fall inside a character.
        let (head, tail) = (show(head), show(tail));
        let (head, tail) =
            (head.trim_end_matches(['\u{fffd}', '\n']), tail.trim_start_matches('\u{fffd}'));
        format!("{head}\n[... {omitted} bytes left out; {rest} ...]\n{tail}")
    }

    fn start_spill(&mut self) {
        self.spill.get_or_insert_with(|| {
            self.spill_path.parent().map(std::fs::create_dir_all).transpose()?;
            let mut file = File::create(&self.spill_path)?;
            file.write_all(&self.head)?;
            Ok(file)
        });
    }
}

fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// A NUL is shown as its picture, since it often separates names.
fn printable(text: &str) -> String {
    anstream::adapter::strip_str(&text.replace('\0', "␀")).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_shown_as_it_ended_up_however_it_arrives() {
        let frames: String = (1..=5_000).map(|n| format!("\r{n:>4} of 5000 [{:40}]", "")).collect();
        let last_frame = format!("start\n5000 of 5000 [{:40}]\nend", "");
        let cases = [
            ("CRLF", "a\r\nb\r\r\n", "a\nb\n"),
            ("a bar", &format!("start\n{frames}\nend"), &last_frame),
            ("a bar that ends with a return", "1\r2\r\x1b[0m\nend", "2\nend"),
            ("a spinner", "wait ⠋\x08⠙\x08done\n\x08", "wait done\n"),
            ("by column", "one\x1b[2K\x1b[1Gtwo", "two"),
            ("two bars", "top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n", "top\na 2\nb 2\n"),
            ("a link", "\x1b]8;;http://a\x1b\\text\x1b]8;;\x1b\\", "text"),
            ("names", "a\0b\0", "a␀b␀"),
        ];
        for (name, output, shown) in cases {
            for piece in [1, 7, output.len()] {
                let mut capture = Capture::new("unused.txt".into());
                output.as_bytes().chunks(piece).for_each(|bytes| capture.push(bytes));
                assert_eq!(capture.finish().text, shown, "{name}, {piece} bytes at a time");
            }
        }
    }

    #[test]
    fn a_program_gets_every_character() {
        let mut capture = Capture::verbatim("unused.txt".into());
        capture.push(b"a\0\x1b[1mb\r\n1\r2");
        assert_eq!(capture.finish().text, "a\0\x1b[1mb\r\n1\r2");
    }
}
