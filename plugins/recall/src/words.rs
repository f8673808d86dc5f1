//! The words of a text, for ranking. They are kept as hashes, at five bytes each.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rust_stemmers::{Algorithm, Stemmer};

/// A longer run of letters is data, and stemming it would only take time.
const MAX_STEMMED_BYTES: usize = 24;

/// How often each word occurs in one text.
pub struct Bag {
    /// In order.
    pub words: Box<[u32]>,
    counts: Box<[u8]>,
    pub length: u32,
}

/// Remembers the words that it has stemmed.
#[derive(Default)]
pub struct Splitter<'a> {
    known: HashMap<&'a str, u32>,
}

impl Bag {
    pub fn count(&self, word: u32) -> u8 {
        self.words.binary_search(&word).map_or(0, |place| self.counts[place])
    }
}

impl<'a> Splitter<'a> {
    pub fn bag(&mut self, text: &'a str) -> Bag {
        let mut words = Vec::new();
        split(text, |word| words.push(*self.known.entry(word).or_insert_with(|| hash(word))));
        words.sort_unstable();
        let runs = || words.chunk_by(|a, b| a == b);
        Bag {
            words: runs().map(|run| run[0]).collect(),
            counts: runs().map(|run| run.len().try_into().unwrap_or(u8::MAX)).collect(),
            length: words.len().try_into().unwrap_or(u32::MAX),
        }
    }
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

fn hash(word: &str) -> u32 {
    let word = word.to_lowercase();
    let mut hasher = DefaultHasher::new();
    if word.len() <= MAX_STEMMED_BYTES && word.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        Stemmer::create(Algorithm::English).stem(&word).hash(&mut hasher);
    } else {
        word.hash(&mut hasher);
    }
    hasher.finish() as u32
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

    #[test]
    fn case_and_english_endings_do_not_matter() {
        let bag = Splitter::default().bag("Failed, failing, FAILS; ГАВАНЬ");
        assert_eq!([hash("fail"), hash("гавань"), hash("sail")].map(|it| bag.count(it)), [3, 1, 0]);
    }
}
