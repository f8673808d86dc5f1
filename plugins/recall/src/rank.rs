//! Scores entries by the words of a query.
//!
//! What a model looks for is usually one line of a long result, which plain BM25 ranks below short
//! entries that match less. So a word always counts for something (BM25+), and the best entries
//! gain more for words that stand close together.

use crate::words::{Bag, Splitter};

/// BM25's usual constants: how soon repeats stop counting, and how much length counts against.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// What a word counts in the longest entry: as much again as in one of average length.
const FLOOR: f32 = 1.0 / (1.0 + K1);
/// About two lines, in words.
const NEAR: usize = 24;

/// A query, and what the entries so far have shown of its words.
#[derive(Default)]
pub struct Ranking {
    /// In order.
    pub words: Box<[u32]>,
    /// For each word, how many entries hold it.
    holders: Vec<u32>,
    entries: u64,
    total_length: u64,
}

/// What one entry holds of a query.
#[derive(Default)]
pub struct Overlap {
    length: u32,
    counts: Box<[u8]>,
}

impl Ranking {
    pub fn new(query: &str) -> Self {
        let words = Splitter::default().bag(query).words;
        Self { holders: vec![0; words.len()], words, entries: 0, total_length: 0 }
    }

    /// Counts an entry, and returns its overlap if it has any.
    pub fn add(&mut self, bag: &Bag) -> Option<Overlap> {
        let counts: Box<[u8]> = self.words.iter().map(|word| bag.count(*word)).collect();
        self.entries += 1;
        self.total_length += u64::from(bag.length);
        for (holders, count) in self.holders.iter_mut().zip(&counts) {
            *holders += u32::from(*count > 0);
        }
        counts.iter().any(|count| *count > 0).then_some(Overlap { length: bag.length, counts })
    }

    /// An entry's score, once all have been added.
    pub fn score(&self, overlap: &Overlap) -> f32 {
        let mean_length = (self.total_length as f32 / self.entries.max(1) as f32).max(1.0);
        let damping = K1 * (1.0 - B + B * overlap.length as f32 / mean_length);
        let counts = overlap.counts.iter().map(|count| f32::from(*count)).enumerate();
        let found = counts.filter(|(_, count)| *count > 0.0);
        found.map(|(word, count)| self.rarity(word) * (FLOOR + count / (count + damping))).sum()
    }

    /// The most weight of different words that any short run of these words holds.
    pub fn closeness(&self, text: &[u32]) -> f32 {
        let found = text.iter().enumerate();
        let found = found.filter_map(|(at, word)| Some((at, self.words.binary_search(word).ok()?)));
        let found: Vec<_> = found.collect();
        let mut in_run = vec![0_usize; self.words.len()];
        let (mut start, mut weight, mut best) = (0, 0.0, 0.0_f32);
        for &(at, word) in &found {
            in_run[word] += 1;
            weight += if in_run[word] == 1 { self.rarity(word) } else { 0.0 };
            while let Some(&(_, old)) = found.get(start).filter(|(then, _)| then + NEAR <= at) {
                in_run[old] -= 1;
                weight -= if in_run[old] == 0 { self.rarity(old) } else { 0.0 };
                start += 1;
            }
            best = best.max(weight);
        }
        best
    }

    fn rarity(&self, word: usize) -> f32 {
        ((self.entries as f32 + 1.0) / (self.holders[word] as f32 + 0.5)).ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_in_a_long_entry_beats_the_same_words_far_apart() {
        let gap = |words| "lorem ".repeat(words);
        let texts = [
            format!("{0} the staging ports moved {0}", gap(2_000)),
            format!("staging {0} port {0} moved", gap(100)),
            "the staging area".to_owned(),
            gap(300),
        ];
        let (mut ranking, mut splitter) = (Ranking::new("moved staging port"), Splitter::default());
        let overlaps = texts.each_ref().map(|text| ranking.add(&splitter.bag(text)));
        let scores = overlaps.iter().zip(&texts).filter_map(|(overlap, text)| {
            Some(ranking.score(overlap.as_ref()?) + ranking.closeness(&splitter.words(text)))
        });
        let scores: Vec<_> = scores.collect();
        assert!(scores.len() == 3 && scores.is_sorted_by(|a, b| a > b), "{scores:?}");
    }
}
