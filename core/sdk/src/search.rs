//! Ranking short texts by the words that they share with a query.
//!
//! There is no index to keep in step: each text keeps its own [`Terms`], and a query scans them.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::text::words;

/// BM25's usual constants: how soon repeats stop counting, and how much length counts against.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;

/// The words of a text that say what it is about.
#[derive(Clone, Debug, Default)]
pub struct Terms(Vec<u64>);

impl Terms {
    /// The terms of a text.
    pub fn of(text: &str) -> Self {
        let words = words(text);
        let telling = words.iter().filter(|word| !is_filler(word));
        let mut terms: Vec<_> = telling.map(|word| hash(stem(word))).collect();
        terms.sort_unstable();
        Self(terms)
    }
}

/// The items that share a term with the query, best first. Equals keep their order.
///
/// ```
/// use dashr_sdk::search::{Terms, rank};
///
/// let texts = ["Lunch is at noon.", "The staging port is 8443.", "Ports are scarce."];
/// let terms = texts.map(Terms::of);
/// assert_eq!(rank("What is the staging port?", (0..3).zip(&terms)), [1, 2]);
/// ```
pub fn rank<'a, T>(query: &str, items: impl IntoIterator<Item = (T, &'a Terms)>) -> Vec<T> {
    let Terms(mut wanted) = Terms::of(query);
    wanted.dedup();
    let mut holders = vec![0.0_f32; wanted.len()];
    let (mut count, mut total_length, mut matches) = (0.0_f32, 0.0, Vec::new());
    for (item, Terms(terms)) in items {
        let runs = terms.chunk_by(u64::eq);
        let shared = runs.filter_map(|run| Some((wanted.binary_search(&run[0]).ok()?, run.len())));
        let shared: Vec<_> = shared.collect();
        shared.iter().for_each(|(term, _)| holders[*term] += 1.0);
        (count, total_length) = (count + 1.0, total_length + terms.len() as f32);
        if !shared.is_empty() {
            matches.push((item, terms.len() as f32, shared));
        }
    }
    let score = |length: f32, (term, repeats): (usize, usize)| {
        let rarity = ((count + 1.0) / (holders[term] + 0.5)).ln();
        let bulk = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length * count / total_length;
        rarity * repeats as f32 / (repeats as f32 + SATURATION * bulk)
    };
    let mut scored: Vec<(T, f32)> = matches
        .into_iter()
        .map(|(item, length, shared)| (item, shared.into_iter().map(|it| score(length, it)).sum()))
        .collect();
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    scored.into_iter().map(|(item, _)| item).collect()
}

/// Whether a word is so common that sharing it means nothing.
#[rustfmt::skip]
fn is_filler(word: &str) -> bool {
    matches!(
        word,
        "a" | "about" | "all" | "an" | "and" | "any" | "are" | "as" | "at" | "be" | "but" | "by"
            | "can" | "do" | "does" | "for" | "from" | "has" | "have" | "how" | "i" | "if" | "in"
            | "is" | "it" | "its" | "me" | "my" | "no" | "not" | "of" | "on" | "or" | "our"
            | "please" | "s" | "should" | "so" | "t" | "that" | "the" | "then" | "there" | "this"
            | "to" | "was" | "we" | "what" | "when" | "where" | "which" | "who" | "why" | "will"
            | "with" | "you" | "your" | "一个" | "一下" | "什么" | "可以" | "怎么" | "我们" | "这个"
    )
}

/// Makes the regular forms of an English word equal.
fn stem(word: &str) -> &str {
    ["s", "ing", "ed", "e"].into_iter().fold(word, |word, ending| {
        let is_stem = |rest: &&str| rest.len() >= 3 && !(ending == "s" && rest.ends_with('s'));
        word.strip_suffix(ending).filter(is_stem).unwrap_or(word)
    })
}

fn hash(word: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    word.hash(&mut hasher);
    hasher.finish()
}
