//! How a text is saved: its encoding, its byte order mark and its line ends.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

/// Whether a file that starts so is UTF-16.
pub fn is_wide(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_some_and(|(it, _)| it == UTF_16LE || it == UTF_16BE)
}

/// A text in the encoding of another file, with its mark if it has one.
pub fn encode_like(file: &[u8], text: &str) -> Vec<u8> {
    let Some((encoding, mark)) = Encoding::for_bom(file) else { return text.into() };
    let (mut bytes, text) = (file[..mark].to_vec(), text.strip_prefix('\u{feff}').unwrap_or(text));
    let to_bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
    match is_wide(file) {
        true => bytes.extend(text.encode_utf16().flat_map(to_bytes)),
        false => bytes.extend(text.as_bytes()),
    }
    bytes
}

/// The new text with CRLF, if every line of the old one ends so: a model is not shown line ends,
/// and writes LF. A text that differs in nothing else is meant to change them.
pub fn end_lines_like<'a>(old: &str, new: &'a str) -> Cow<'a, str> {
    let returns = old.matches("\r\n").count();
    if returns == 0 || returns < old.matches('\n').count() || old.replace("\r\n", "\n") == new {
        return new.into();
    }
    new.replace("\r\n", "\n").replace('\n', "\r\n").into()
}

#[cfg(test)]
mod tests {
    use dashr_sdk::text::decode;

    use super::*;

    #[test]
    fn new_text_is_saved_as_the_old_was() {
        let cases: [(&str, &[u8], &str, &[u8]); 8] = [
            ("plain", b"a\n", "b\r\n", b"b\r\n"),
            ("a mark", b"\xef\xbb\xbfa", "b", b"\xef\xbb\xbfb"),
            ("a mark in both", b"\xef\xbb\xbfa", "\u{feff}b", b"\xef\xbb\xbfb"),
            ("UTF-16 and CRLF", b"\xff\xfea\0\r\0\n\0", "é\n", b"\xff\xfe\xe9\0\r\0\n\0"),
            ("big-endian", b"\xfe\xff\0a", "b", b"\xfe\xff\0b"),
            ("a line is added with LF", b"a\r\n", "a\r\nb\n", b"a\r\nb\r\n"),
            ("only the ends change", b"a\r\nb\r\n", "a\nb\n", b"a\nb\n"),
            ("mixed ends", b"a\r\nb\n", "a\r\nc\n", b"a\r\nc\n"),
        ];
        for (name, old, new, saved) in cases {
            let new = end_lines_like(&decode(old).unwrap(), new);
            assert_eq!(encode_like(old, &new), saved, "{name}");
        }
    }
}
