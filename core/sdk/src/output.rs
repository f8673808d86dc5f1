//! Output of any length, kept in constant memory and shortened for a model.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;

use camino::Utf8PathBuf;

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
/// capture.push(b"\x1b[31mred\x1b[0m\n");
/// assert_eq!(capture.finish().text, "red\n");
/// ```
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
    spill_path: Utf8PathBuf,
    spill: Option<std::io::Result<File>>,
}

/// What a [`Capture`] kept.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Captured {
    /// The output without ANSI codes. If it was cut, a line in the middle says so.
    pub text: String,
    /// Whether it was cut.
    pub truncated: bool,
    /// The file that has the rest.
    pub spill_path: Option<Utf8PathBuf>,
}

impl Capture {
    /// An empty capture. The file and its folder are made only if they are needed.
    pub fn new(spill_path: Utf8PathBuf) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), total: 0, spill_path, spill: None }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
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

    /// The text to show.
    pub fn finish(mut self) -> Captured {
        if self.spill.is_none() && lines(&self.head).count() <= MAX_LINES {
            return Captured { text: plain(&self.head), truncated: false, spill_path: None };
        }
        self.start_spill();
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
        let (head, tail) = (plain(head), plain(tail));
        let (head, tail) =
            (head.trim_end_matches(['\u{fffd}', '\n']), tail.trim_start_matches('\u{fffd}'));
        Captured {
            text: format!("{head}\n[... {omitted} bytes left out; {rest} ...]\n{tail}"),
            truncated: true,
            spill_path: matches!(self.spill, Some(Ok(_))).then_some(self.spill_path),
        }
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

fn plain(bytes: &[u8]) -> String {
    anstream::adapter::strip_str(&String::from_utf8_lossy(bytes)).to_string()
}
