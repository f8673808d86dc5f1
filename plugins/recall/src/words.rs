//! The words of a text, for ranking. They are kept as hashes, at five bytes each.

use std::collections::HashMap;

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

/// Remembers the words that it has stemmed, by their hashes.
#[derive(Default)]
pub struct Splitter {
    stems: HashMap<u64, u64>,
}

impl Bag {
    pub fn count(&self, word: u32) -> u8 {
        self.words.binary_search(&word).map_or(0, |place| self.counts[place])
    }
}

impl Splitter {
    /// The words of a text, in its order.
    pub fn words(&mut self, text: &str) -> Vec<u32> {
        let mut words = Vec::new();
        split(text, |word| words.push(self.identify(word)));
        words
    }

    pub fn bag(&mut self, text: &str) -> Bag {
        let mut words = self.words(text);
        words.sort_unstable();
        let runs = || words.chunk_by(|a, b| a == b);
        // Growing and then shrinking these would leave holes in the heap for as long as they live.
        let distinct = runs().count();
        let (mut unique, mut counts) = (Vec::with_capacity(distinct), Vec::with_capacity(distinct));
        unique.extend(runs().map(|run| run[0]));
        counts.extend(runs().map(|run| run.len().try_into().unwrap_or(u8::MAX)));
        let length = words.len().try_into().unwrap_or(u32::MAX);
        Bag { words: unique.into(), counts: counts.into(), length }
    }

    fn identify(&mut self, word: &str) -> u32 {
        let mut id = hash(word);
        if word.len() <= MAX_STEMMED_BYTES && word.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            let stem = || hash(&Stemmer::create(Algorithm::English).stem(&word.to_lowercase()));
            id = *self.stems.entry(id).or_insert_with(stem);
        }
        (id ^ (id >> 32)) as u32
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

/// FNV-1a of a word in small letters. The standard hasher would take most of a search's time.
fn hash(word: &str) -> u64 {
    let add = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let of = |word: &str| {
        word.bytes().map(|it| it.to_ascii_lowercase()).fold(0xcbf2_9ce4_8422_2325, add)
    };
    if word.is_ascii() || word.starts_with(is_unspaced) {
        of(word)
    } else {
        of(&word.to_lowercase())
    }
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
        let mut splitter = Splitter::default();
        let bag = splitter.bag("Failed, failing, FAILS; ГАВАНЬ");
        let counts = splitter.words("fail гавань sail").into_iter().map(|word| bag.count(word));
        assert_eq!(counts.collect::<Vec<_>>(), [3, 1, 0]);
    }
}
