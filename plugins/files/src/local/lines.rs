//! Reads a range of lines in constant memory, and counts the rest.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use dashr_sdk::fs::{Lines, Text};
use dashr_sdk::prelude::*;
use dashr_sdk::text::{Decoder, Undecodable};

use super::disk::Version;
use super::format;

const MAX_BYTES: usize = 16 << 20;

/// The wanted lines of a file that passes by. Only these need be text.
struct Selection {
    wanted: Range<u64>,
    bytes: Vec<u8>,
    line: u64,
    is_line_open: bool,
}

pub fn read(path: Utf8PathBuf, file: &File, range: Lines, cancel: &Cancel) -> Result<Text> {
    let first = range.offset.unwrap_or(1).max(1);
    let wanted = first..first.saturating_add(range.limit.unwrap_or(u64::MAX));
    let mut selection = Selection { wanted, bytes: Vec::new(), line: 1, is_line_open: false };
    let (mut reader, mut version) =
        (BufReader::with_capacity(64 << 10, file), Version::of_file(file)?);
    let failed = |error| Error::from(error).context(&path);
    let not_text = |error| {
        match error {
        Undecodable::Binary => Code::NotText.error(format!(
            "{path} is binary, or UTF-16 with no byte order mark; open it with a program, or search \
             it with grep"
        )),
        other => Error::from(other).context(&path),
    }
    };
    // In UTF-16 no line can be found before it is decoded.
    let mut wide = format::is_wide(reader.fill_buf().map_err(failed)?).then(Decoder::default);
    loop {
        let chunk = reader.fill_buf().map_err(failed)?;
        version.add(chunk);
        let narrow = match &mut wide {
            Some(it) => {
                Cow::from(it.decode(chunk, chunk.is_empty()).map_err(not_text)?.into_bytes())
            }
            None => Cow::from(chunk),
        };
        selection.add(&narrow).map_err(not_text)?;
        if selection.bytes.len() > MAX_BYTES {
            return Err(Code::TooLarge.error(format!(
                "that is over 16 MiB of {path}; pass an offset and a limit that cover less"
            )));
        }
        match chunk.len() {
            0 => break,
            _ if cancel.is_cancelled() => return Err(Error::cancelled()),
            length => reader.consume(length),
        }
    }
    let total = selection.line - 1 + u64::from(selection.is_line_open);
    if first > total.max(1) {
        return Err(Code::InvalidArgs
            .error(format!("offset {first} is past the end of {path}, which has {total} lines")));
    }
    let text = selection.decode().map_err(not_text)?;
    Ok(Text::new(path, text, total).with_version(version.finish()))
}

impl Selection {
    fn add(&mut self, chunk: &[u8]) -> Result<(), Undecodable> {
        let (mut start, known) = (0, self.bytes.len());
        for end in memchr::memchr_iter(b'\n', chunk) {
            if self.wanted.contains(&self.line) {
                self.bytes.extend_from_slice(&chunk[start..=end]);
            }
            (start, self.line) = (end + 1, self.line + 1);
        }
        if self.wanted.contains(&self.line) {
            self.bytes.extend_from_slice(&chunk[start..]);
        }
        self.is_line_open = chunk.last().map_or(self.is_line_open, |last| *last != b'\n');
        // A large binary file is refused at once, and not when all of it has been counted.
        memchr::memchr(0, &self.bytes[known..]).map_or(Ok(()), |_| Err(Undecodable::Binary))
    }

    fn decode(&self) -> Result<String, Undecodable> {
        let (mut decoder, skipped) = (Decoder::default(), self.wanted.start - 1);
        if skipped > 0 {
            // Only the start of a file can hold a byte order mark.
            decoder.decode(b" ", false)?;
        }
        decoder.decode(&self.bytes, true).map_err(|error| match error {
            Undecodable::Malformed { line, encoding } => {
                Undecodable::Malformed { line: line + skipped, encoding }
            }
            other => other,
        })
    }
}
