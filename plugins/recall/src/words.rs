//! The words of a text, as the index takes them. It stems them itself.

/// What is ranked is a passage of about this many bytes, since what a model looks for is usually
/// one line of a long result.
const PASSAGE_BYTES: usize = 700;

/// The words in small letters, each with a space after it.
pub fn spaced(text: &str) -> String {
    let mut words = String::with_capacity(text.len());
    split(text, |word| {
        match word.is_ascii() || word.starts_with(is_unspaced) {
            true => words.push_str(word),
            false => words.push_str(&word.to_lowercase()),
        }
        words.push(' ');
    });
    words.make_ascii_lowercase();
    words
}

/// The different words of a text.
pub fn distinct(text: &str) -> Vec<String> {
    let mut words: Vec<_> = spaced(text).split_terminator(' ').map(str::to_owned).collect();
    words.sort_unstable();
    words.dedup();
    words
}

/// Cuts a text at the ends of lines, and a very long line between its words.
pub fn passages(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let least = text.floor_char_boundary(PASSAGE_BYTES);
        let most = text.floor_char_boundary(3 * PASSAGE_BYTES);
        let is_gap = |it: char| !it.is_alphanumeric();
        let line_end = text[least..most].find('\n');
        let gap = || text[least..most].rfind(is_gap).filter(|_| most < text.len());
        let (passage, rest) = text.split_at(line_end.or_else(gap).map_or(most, |at| least + at));
        text = rest;
        Some(passage).filter(|it| !it.is_empty())
    })
}

/// Finds words, the parts of `snake_case` and `camelCase` names, and, in scripts that are written
/// without spaces, each character and each pair.
fn split<'a>(text: &'a str, mut found: impl FnMut(&'a str)) {
    let (mut word, mut part) = (0, 0);
    let mut previous = ' ';
    for (at, character) in text.char_indices().chain([(text.len(), ' ')]) {
        let end = at + character.len_utf8();
        if character.is_alphanumeric() && !is_unspaced(character) {
            if character.is_uppercase() && previous.is_lowercase() {
                found(&text[part..at]);
                part = at;
            }
        } else {
            if word < at {
                found(&text[word..at]);
            }
            if word < part {
                found(&text[part..at]);
            }
            (word, part) = (end, end);
        }
        if is_unspaced(character) {
            found(&text[at..end]);
            if is_unspaced(previous) {
                found(&text[at - previous.len_utf8()..end]);
            }
        }
        previous = character;
    }
}

/// Thai and Lao, kana, Chinese characters, and Hangul, whose endings join their words.
fn is_unspaced(character: char) -> bool {
    matches!(character,
        '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_splits_into_words_parts_and_pairs() {
        let cases = [
            ("The lamp, lit.", "The lamp lit"),
            ("tide_table[42]", "tide table 42"),
            ("readTideTable()", "read Tide readTideTable Table"),
            ("灯塔的key值", "灯 塔 灯塔 的 塔的 key 值"),
            ("naïve Гавань", "naïve Гавань"),
            (" -- ", ""),
        ];
        for (text, expected) in cases {
            let mut words = Vec::new();
            split(text, |word| words.push(word));
            assert_eq!(words.join(" "), expected);
        }
    }
}
