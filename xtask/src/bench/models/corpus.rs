//! Seeded text in made-up English, Chinese and code, with facts planted in it.
//!
//! Words follow Zipf's law. A fact uses the same words as the text around it, and its query has
//! only some of them, out of order and beside two that it lacks, and never its number.

use fastrand::Rng;
use serde::Serialize;

const VOCABULARY: usize = 30_000;
const CHINESE_CHARACTERS: u32 = 3_000;
/// The words that carry meaning in a fact are drawn from all but the commonest.
const COMMON_WORDS: usize = 100;

#[derive(Clone, Copy)]
pub enum Language {
    English,
    Chinese,
    Code,
}

#[derive(Serialize)]
pub struct Fact {
    pub text: String,
    pattern: String,
    query: String,
}

pub struct Corpus {
    random: Rng,
    english: Vec<String>,
    chinese: Vec<String>,
}

impl Corpus {
    pub fn new() -> Self {
        let mut random = Rng::with_seed(5);
        let mut english = |rank: usize| {
            let letters = ["bcdfghjklmnprstvwz", "aeiou"].map(str::as_bytes);
            let length = 2 + (rank + 1).ilog(4) as usize;
            let letter = |at: usize| letters[at % 2][random.usize(..letters[at % 2].len())] as char;
            (0..length).map(letter).collect()
        };
        let english = (0..VOCABULARY).map(&mut english).collect();
        let mut character = || char::from_u32(0x4e00 + random.u32(..CHINESE_CHARACTERS));
        let chinese =
            (0..VOCABULARY).map(|_| (0..2).filter_map(|_| character()).collect()).collect();
        Self { random, english, chinese }
    }

    /// Lines of about this many tokens: four ASCII characters each, or one Chinese.
    pub fn text(&mut self, language: Language, tokens: usize) -> String {
        let (mut text, mut quarters) = (String::new(), 0);
        while quarters < tokens * 4 {
            let ranks = [0; 6].map(|_| self.rank(1));
            let line = self.line(language, ranks);
            quarters += line.chars().map(|it| if it.is_ascii() { 1 } else { 4 }).sum::<usize>();
            text += &line;
        }
        text
    }

    pub fn fact(&mut self, language: Language, number: usize) -> Fact {
        let ranks = [0; 6].map(|_| self.rank(COMMON_WORDS));
        let (line, value) = (self.line(language, ranks), self.random.u32(..));
        let asked = [ranks[4], self.rank(1), ranks[0], ranks[2], self.rank(1), ranks[1]];
        Fact {
            text: format!("FACT-{number}: {line}\t\"{value:x}\" \\ ok"),
            pattern: format!("FACT-{number}:"),
            query: match language {
                Language::Chinese => asked.map(|rank| &*self.chinese[rank]).concat(),
                _ => asked.map(|rank| &*self.english[rank]).join(" "),
            },
        }
    }

    fn rank(&mut self, least: usize) -> usize {
        let span = VOCABULARY as f64 / least as f64;
        (least as f64 * span.powf(self.random.f64())) as usize - 1
    }

    fn line(&self, language: Language, ranks: [usize; 6]) -> String {
        let [a, b, c, d, e, f] = ranks.map(|rank| &*self.english[rank]);
        match language {
            Language::English => format!("{a} {b} {c}, {d} {e} {f}.\n"),
            Language::Chinese => ranks.map(|rank| &*self.chinese[rank]).concat() + "。\n",
            Language::Code => format!("    {a}_{b} = {c}.{d}({e}[\"{f}\"])\n"),
        }
    }
}
