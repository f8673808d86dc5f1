//! From the bytes of a file to its text.

use encoding_rs::{DecoderResult, UTF_8};

use crate::{Code, Error};

/// Why bytes are no text. The message is meant to follow their name: `{path}: {error}`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Undecodable {
    /// They hold a NUL.
    #[error("it is binary, or UTF-16 with no byte order mark; if it is text, save it as UTF-8")]
    Binary,
    /// They are in another encoding, or damaged.
    #[error("line {line} is not {encoding}; convert it from its own encoding, as iconv does")]
    Malformed {
        /// Counting from 1.
        line: u64,
        /// The encoding that was tried.
        encoding: &'static str,
    },
}

impl From<Undecodable> for Error {
    fn from(error: Undecodable) -> Self {
        Code::NotText.error(error.to_string())
    }
}

/// The text of a file: UTF-8, or UTF-16 if a byte order mark says so. The mark is dropped, line
/// ends stay as they are, and nothing is guessed or replaced.
///
/// ```
/// use dashr_sdk::text::decode;
///
/// assert_eq!(decode(b"\xff\xfeo\0k\0").unwrap(), "ok");
/// assert!(decode(b"tea\ncaf\xe9").unwrap_err().to_string().starts_with("line 2 is not UTF-8"));
/// ```
pub fn decode(bytes: &[u8]) -> Result<String, Undecodable> {
    Decoder::default().decode(bytes, true)
}

/// Does what [`decode`] does, a piece at a time.
///
/// ```
/// let mut decoder = dashr_sdk::text::Decoder::default();
/// assert_eq!(decoder.decode(b"caf\xc3", false).unwrap(), "caf");
/// assert_eq!(decoder.decode(b"\xa9", true).unwrap(), "é");
/// ```
pub struct Decoder {
    inner: encoding_rs::Decoder,
    line: u64,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { inner: UTF_8.new_decoder(), line: 1 }
    }
}

impl Decoder {
    /// The text of the next piece. A character that it cuts comes with the one after it. No piece
    /// may follow the last.
    pub fn decode(&mut self, bytes: &[u8], is_last: bool) -> Result<String, Undecodable> {
        let room = self.inner.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut text = String::with_capacity(room.unwrap_or(usize::MAX));
        let (outcome, _) =
            self.inner.decode_to_string_without_replacement(bytes, &mut text, is_last);
        let encoding = self.inner.encoding();
        // The text ends at the first fault, and a binary file's first NUL may come later.
        if memchr::memchr(0, if encoding == UTF_8 { bytes } else { text.as_bytes() }).is_some() {
            return Err(Undecodable::Binary);
        }
        self.line += memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
        if outcome != DecoderResult::InputEmpty {
            return Err(Undecodable::Malformed { line: self.line, encoding: encoding.name() });
        }
        text.shrink_to_fit();
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_give_this_text_or_this_cause() {
        let malformed = |line, encoding| Err(Undecodable::Malformed { line, encoding });
        let cases: [(&str, &[u8], _); 9] = [
            ("nothing", b"", Ok("")),
            ("CRLF stays", b"caf\xc3\xa9\r\n", Ok("café\r\n")),
            ("only one mark goes", b"\xef\xbb\xbf\xef\xbb\xbfa", Ok("\u{feff}a")),
            ("big-endian", b"\xfe\xff\0\xe9", Ok("é")),
            ("Latin-1", b"a\nb\ncaf\xe9\n", malformed(3, "UTF-8")),
            ("a cut character", b"caf\xc3", malformed(1, "UTF-8")),
            ("half a pair", b"\xff\xfe\n\0\0\xd8a\0", malformed(2, "UTF-16LE")),
            ("UTF-16 with no mark", b"a\0b\0", Err(Undecodable::Binary)),
            ("a picture", b"\x89PNG\r\n\x1a\n\0\0", Err(Undecodable::Binary)),
        ];
        for (name, bytes, expected) in cases {
            assert_eq!(decode(bytes), expected.map(String::from), "{name}");
        }
    }
}
