//! Reads a range of lines in constant memory, and counts the rest.

use std::io::{BufRead, BufReader, Read};

use dashr_sdk::fs::{Lines, Text};
use dashr_sdk::prelude::*;
use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_BYTES: usize = 16 << 20;

pub fn read(path: Utf8PathBuf, file: impl Read, range: Lines, cancel: &Cancel) -> Result<Text> {
    let first = range.offset.unwrap_or(1).max(1);
    let wanted = first..first.saturating_add(range.limit.unwrap_or(u64::MAX));
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut reader = BufReader::with_capacity(64 << 10, decoded);
    let (mut bytes, mut line, mut is_line_open) = (Vec::new(), 1, false);
    loop {
        let chunk = reader.fill_buf().map_err(|error| Error::from(error).context(&path))?;
        let Some(last) = chunk.last() else { break };
        is_line_open = *last != b'\n';
        if line < wanted.end && memchr::memchr(0, chunk).is_some() {
            return Err(Code::NotText.error(format!(
                "{path} is binary; open it with a program, or with read_image if it is a picture"
            )));
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            if wanted.contains(&line) {
                bytes.extend_from_slice(&chunk[start..=end]);
            }
            (start, line) = (end + 1, line + 1);
        }
        if wanted.contains(&line) {
            bytes.extend_from_slice(&chunk[start..]);
        }
        if bytes.len() > MAX_BYTES {
            return Err(Code::TooLarge.error(format!(
                "that is over 16 MiB of {path}; pass an offset and a limit that cover less"
            )));
        }
        let length = chunk.len();
        reader.consume(length);
        if cancel.is_cancelled() {
            return Err(Error::cancelled());
        }
    }
    let total = line - 1 + u64::from(is_line_open);
    if first > total.max(1) {
        return Err(Code::InvalidArgs
            .error(format!("offset {first} is past the end of {path}, which has {total} lines")));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = first + memchr::memchr_iter(b'\n', valid).count() as u64;
        Code::NotText.error(format!(
            "line {line} of {path} is not UTF-8; open it with a program that is told its encoding"
        ))
    })?;
    Ok(Text::new(path, text, total))
}
