//! Replaces text in a file's bytes, whatever its line ends, and changes nothing else.

use dashr_sdk::fs::Edit;
use dashr_sdk::prelude::*;
use dashr_sdk::text;
use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::{format, lookalike};

/// How many of the matching lines an ambiguous edit names.
const MAX_LINES_NAMED: usize = 5;
const MAX_RESULT_BYTES: usize = 256 << 20;

/// Why an edit left the file unchanged.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("old_string is empty; pass the text to replace, or use write to create a file")]
    Empty,
    #[error("old_string and new_string are the same, so there is nothing to change")]
    Same,
    #[error("it is not text; change it with a program")]
    Binary,
    #[error("it is not UTF-8, so new_string can hold only ASCII; change it with a program")]
    OtherEncoding,
    #[error("the result would be over 256 MiB; change it with a program")]
    TooLarge,
    #[error("old_string does not occur; read the file again and copy the text exactly")]
    NoMatch,
    #[error("old_string occurs at line {0} only with other spacing; copy its whitespace exactly")]
    OtherSpacing(usize),
    #[error(
        "old_string occurs at line {0} only with other quotes, dashes or spaces, which look alike; \
         copy them exactly, or replace a part that has none"
    )]
    OtherPunctuation(usize),
    #[error(
        "old_string occurs {count} times (lines {lines}); add nearby lines, or pass replace_all"
    )]
    Ambiguous { count: usize, lines: String },
}

impl Refusal {
    /// `number` says which of several edits it is about.
    pub fn at(self, path: &Utf8Path, number: Option<usize>) -> Error {
        let code = match self {
            Self::Empty | Self::Same => Code::InvalidArgs,
            Self::Binary | Self::OtherEncoding => Code::NotText,
            Self::TooLarge => Code::TooLarge,
            Self::NoMatch | Self::OtherSpacing(_) | Self::OtherPunctuation(_) => Code::NoMatch,
            Self::Ambiguous { .. } => Code::Ambiguous,
        };
        let which = number.map(|number| format!("in edit {number}, ")).unwrap_or_default();
        code.error(format!("{path} is unchanged: {which}{self}"))
    }
}

/// The edited file, and the number of replacements.
pub fn apply(file: &[u8], edit: &Edit) -> Result<(Vec<u8>, usize), Refusal> {
    if !format::is_wide(file) {
        return replace(file, edit);
    }
    let (edited, count) = replace(text::decode(file).or(Err(Refusal::Binary))?.as_bytes(), edit)?;
    Ok((format::encode_like(file, &String::from_utf8_lossy(&edited)), count))
}

fn replace(file: &[u8], edit: &Edit) -> Result<(Vec<u8>, usize), Refusal> {
    if memchr(0, file).is_some() {
        return Err(Refusal::Binary);
    }
    let folded = Folded::new(file);
    // Splitting a CRLF text at LF leaves a CR on each line, which belongs to the line's end.
    let halves_a_line_end = edit.old.ends_with('\r') && !folded.returns.is_empty();
    let [old, new] = [&edit.old, &edit.new].map(|text| {
        let text = text.strip_suffix('\r').filter(|_| halves_a_line_end).unwrap_or(text);
        text.replace("\r\n", "\n")
    });
    if old.is_empty() {
        return Err(Refusal::Empty);
    }
    let starts = find(&folded.text, &old, edit.all)?;
    if old == new {
        return Err(Refusal::Same);
    }
    if starts.len().saturating_mul(new.len()) > MAX_RESULT_BYTES {
        return Err(Refusal::TooLarge);
    }
    // What both texts share is not rewritten, so in a file of mixed line ends it keeps its own.
    let (old, new) = (old.as_bytes(), new.as_bytes());
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tails = old[head..].iter().rev().zip(new[head..].iter().rev());
    let tail = tails.take_while(|(a, b)| a == b).count();
    let inserted = &new[head..new.len() - tail];
    if !inserted.is_ascii() && str::from_utf8(file).is_err() {
        return Err(Refusal::OtherEncoding);
    }
    let last_line_end = memrchr(b'\n', &folded.text);

    let (mut edited, mut copied, mut line_end) = (Vec::with_capacity(file.len()), 0, None);
    for start in &starts {
        let (from, to) = (start + head, start + old.len() - tail);
        if line_end.is_none_or(|end| end < from) && last_line_end.is_some_and(|end| end >= from) {
            line_end = memchr(b'\n', &folded.text[from..]).map(|distance| from + distance);
        }
        let is_crlf = last_line_end
            .map(|last| line_end.filter(|end| *end >= from).unwrap_or(last))
            .is_some_and(|end| folded.returns.binary_search(&end).is_ok());
        edited.extend_from_slice(&file[copied..folded.original(from)]);
        for byte in inserted {
            edited.extend((is_crlf && *byte == b'\n').then_some(b'\r'));
            edited.push(*byte);
        }
        copied = folded.original(to);
    }
    edited.extend_from_slice(&file[copied..]);
    Ok((edited, starts.len()))
}

/// A file with each CRLF folded to LF.
struct Folded {
    text: Vec<u8>,
    /// Where in the text the LFs are that had a CR.
    returns: Vec<usize>,
}

impl Folded {
    fn new(file: &[u8]) -> Self {
        let (mut text, mut returns, mut copied) = (Vec::with_capacity(file.len()), Vec::new(), 0);
        for position in memmem::find_iter(file, b"\r\n") {
            text.extend_from_slice(&file[copied..position]);
            returns.push(text.len());
            copied = position + 1;
        }
        text.extend_from_slice(&file[copied..]);
        Self { text, returns }
    }

    /// The position in the file. That of a folded LF is its CR's.
    fn original(&self, position: usize) -> usize {
        position + self.returns.partition_point(|folded| *folded < position)
    }
}

fn find(text: &[u8], old: &str, all: bool) -> Result<Vec<usize>, Refusal> {
    let mut starts: Vec<_> = memmem::find_iter(text, old).collect();
    if let ([only], false) = (&starts[..], all) {
        // "aa" is in "aaa" twice.
        let overlapping = memmem::find(&text[only + 1..], old.as_bytes()).map(|it| only + 1 + it);
        starts.extend(overlapping);
    }
    match starts.len() {
        0 => Err(explain_absence(text, old)),
        count if count > 1 && !all => {
            let named =
                starts.iter().take(MAX_LINES_NAMED).map(|it| line_of(text, *it).to_string());
            let more = (count > MAX_LINES_NAMED).then(|| "...".to_owned());
            Err(Refusal::Ambiguous {
                count,
                lines: named.chain(more).collect::<Vec<_>>().join(", "),
            })
        }
        _ => Ok(starts),
    }
}

fn explain_absence(text: &[u8], old: &str) -> Refusal {
    let in_plain_characters = || {
        let text = lookalike::plain(str::from_utf8(text).ok()?);
        find_loosely(text.as_bytes(), &lookalike::plain(old)).map(Refusal::OtherPunctuation)
    };
    let in_other_spacing = find_loosely(text, old).map(Refusal::OtherSpacing);
    in_other_spacing.or_else(in_plain_characters).unwrap_or(Refusal::NoMatch)
}

/// The line at which a text would match if whitespace did not count.
fn find_loosely(text: &[u8], old: &str) -> Option<usize> {
    let is_ink = |byte: &u8| !byte.is_ascii_whitespace();
    let [squeezed, old] =
        [text, old.as_bytes()].map(|it| it.iter().copied().filter(is_ink).collect::<Vec<_>>());
    let found = memmem::find(&squeezed, &old).filter(|_| !old.is_empty())?;
    let (position, _) = text.iter().enumerate().filter(|(_, byte)| is_ink(byte)).nth(found)?;
    Some(line_of(text, position))
}

fn line_of(text: &[u8], position: usize) -> usize {
    memchr_iter(b'\n', &text[..position]).count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    type Case =
        (&'static str, &'static [u8], &'static str, &'static str, Result<&'static [u8], Refusal>);

    #[test]
    fn an_edit_gives_these_bytes_or_this_refusal() {
        let twice = |lines: &str| Err(Refusal::Ambiguous { count: 2, lines: lines.into() });
        let cases: [Case; 18] = [
            ("a line is added", b"a\r\nb\r\n", "a\n", "a\nx\n", Ok(b"a\r\nx\r\nb\r\n")),
            ("after the last line end", b"a\r\nb", "b", "b\nc", Ok(b"a\r\nb\r\nc")),
            ("CRLF in the arguments", b"a\nb\n", "a\r\nb", "x\r\ny", Ok(b"x\ny\n")),
            ("a line split at LF", b"a\r\nb\r\n", "a\r", "x\r", Ok(b"x\r\nb\r\n")),
            ("mixed ends", b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nx", Ok(b"a\r\nb\nx\r\n")),
            ("Latin-1", b"caf\xe9 = 1\n", "= 1", "= 2", Ok(b"caf\xe9 = 2\n")),
            ("UTF-8 into Latin-1", b"caf\xe9 b", "b", "é", Err(Refusal::OtherEncoding)),
            ("UTF-16", b"\xff\xfea\0\r\0\n\0", "a\n", "\n\n", Ok(b"\xff\xfe\r\0\n\0\r\0\n\0")),
            ("two places", b"a\nb\na\n", "a", "x", twice("1, 3")),
            ("overlapping places", b"aaa", "aa", "x", twice("1, 1")),
            ("tabs for spaces", b"x\n\tif y:\n", "    if y:", "z", Err(Refusal::OtherSpacing(2))),
            ("curly quotes", "x\n“a”".as_bytes(), "\"a\"", "b", Err(Refusal::OtherPunctuation(2))),
            ("typography stays", "“a” — b \n".as_bytes(), "b", "c", Ok("“a” — c \n".as_bytes())),
            ("no pattern is expanded", b"a b", "b", "$& $$ \\1", Ok(b"a $& $$ \\1")),
            ("a return as data", b"1%\r2%\ra\n", "a", "b", Ok(b"1%\r2%\rb\n")),
            ("absent", b"a\n", "b", "c", Err(Refusal::NoMatch)),
            ("binary", b"a\0", "a", "b", Err(Refusal::Binary)),
            ("nothing to find", b"a", "", "b", Err(Refusal::Empty)),
        ];
        for (name, file, old, new, expected) in cases {
            let edited = apply(file, &Edit::new(old, new)).map(|(bytes, _)| bytes);
            assert_eq!(edited, expected.map(<[u8]>::to_vec), "{name}");
        }
    }

    /// However a file is saved, editing it is saving the plainly edited text in the same way.
    #[test]
    fn editing_commutes_with_saving() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut text = |most: usize| -> String {
            let alphabet = ['a', 'b', 'é', 'è', '𝄞', ' ', '\n', '\n'];
            (0..random.usize(..=most)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
        };
        let ways: [fn(&str) -> Vec<u8>; 4] = [
            |text| text.into(),
            |text| text.replace('\n', "\r\n").into(),
            |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        let mut edits = 0;
        for _ in 0..5_000 {
            let (file, old, new) = (text(12) + "\n" + &text(12), text(3), text(4));
            let count = if old.is_empty() || old == new { 0 } else { file.matches(&old).count() };
            edits += count;
            for save in ways {
                let expected = (count > 0).then(|| (save(&file.replace(&old, &new)), count));
                let edited = apply(&save(&file), &Edit::new(&old, &new).with_all(true));
                assert_eq!(edited.ok(), expected, "{old:?} to {new:?} in {:?}", save(&file));
            }
        }
        assert!(edits > 1_000, "only {edits} replacements were tried");
    }
}
