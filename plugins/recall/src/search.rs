//! Finds entries by tag, position, pattern and words, and pages them.

use std::fmt;

use dashr_sdk::prelude::*;
use dashr_sdk::text;
use regex::{Regex, RegexBuilder};
use tokio::task::spawn_blocking;

use crate::archive::{Archive, Bucket, Item};
use crate::shelf::{PRUNED, Shelf};
use crate::tag;
use crate::words::Splitter;

const DEFAULT_LIMIT: usize = 50;
const MAX_QUERY_WORDS: usize = 512;
/// BM25's usual constants: how soon repeats stop counting, and how much length counts against.
const K1: f32 = 1.2;
const B: f32 = 0.75;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Args {
    pub tag: Option<String>,
    /// Words to rank by.
    pub query: Option<String>,
    /// A regex.
    pattern: Option<String>,
    bucket: Option<Bucket>,
    seq: Option<u64>,
    offset: Option<usize>,
    #[schemars(range(min = 1))]
    pub limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub entries: Vec<Entry>,
    pub total: usize,
    next_offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Entry {
    /// None for a pruned result that no archive holds yet.
    tag: Option<String>,
    seq: u64,
    #[schemars(with = "String")]
    bucket: Bucket,
    pub text: String,
}

/// A search in progress. It sees one archive at a time, so they need not all fit in memory.
#[derive(Default)]
struct Search {
    bucket: Option<Bucket>,
    seq: Option<u64>,
    pattern: Option<Regex>,
    words: Box<[u32]>,
    hits: Vec<Hit>,
    /// For each word, how many items hold it.
    frequencies: Vec<u32>,
    items: u64,
    total_length: u64,
    nearest_seq: Option<u64>,
}

struct Hit {
    archive: usize,
    item: usize,
    length: u32,
    counts: Box<[u8]>,
    score: f32,
}

/// A page ends early once it has `max_bytes` of text, but an entry is never cut.
pub async fn find(shelf: &mut Shelf, args: Args, max_bytes: usize) -> Result<Page> {
    shelf.refresh().await?;
    let mut search = Search::new(&args)?;
    for number in archives(given(&args.tag), shelf.count())? {
        let archive = shelf.open(number).await?;
        search = spawn_blocking(move || search.scan(number, &archive)).await?;
    }
    let hits = search.finish()?;
    let (offset, total) = (args.offset.unwrap_or(0), hits.len());
    if offset > total {
        let message = format!("offset {offset} is past the {total} entries that match");
        return Err(Code::InvalidArgs.error(message + "; begin at 0, and follow nextOffset"));
    }
    let (mut entries, mut bytes) = (Vec::new(), 0);
    let mut open: Option<(usize, Arc<Archive>)> = None;
    for hit in hits.iter().skip(offset).take(args.limit.unwrap_or(DEFAULT_LIMIT)) {
        let archive = match open.take().filter(|(number, _)| *number == hit.archive) {
            Some((_, archive)) => archive,
            None => shelf.open(hit.archive).await?,
        };
        let Some(Item { seq, bucket, text }) = archive.items.get(hit.item).cloned() else { break };
        open = Some((hit.archive, archive));
        bytes += text.len();
        if bytes > max_bytes && !entries.is_empty() {
            break;
        }
        let tag = (hit.archive != PRUNED).then(|| tag::name(hit.archive));
        entries.push(Entry { tag, seq, bucket, text });
    }
    let next_offset = Some(offset + entries.len()).filter(|next| *next < total);
    Ok(Page { entries, total, next_offset })
}

/// The numbers of the archives to search, oldest first.
fn archives(tag: Option<&str>, count: usize) -> Result<Vec<usize>> {
    let Some(name) = tag else { return Ok((1..=count).chain([PRUNED]).collect()) };
    if let Some(number) = tag::number(name).filter(|number| (1..=count).contains(number)) {
        return Ok(vec![number]);
    }
    let known = match count {
        0 => "nothing has been summarised yet".to_owned(),
        _ => format!("the tags are {}", tag::up_to(count)),
    };
    let name = text::headline(name, 60);
    let message =
        format!("there is no tag {name:?}; {known}. To search everything, pass only query=");
    Err(Code::NotFound.error(message))
}

/// Models often fill an argument that they do not mean with an empty text.
fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.is_empty())
}

impl Search {
    fn new(args: &Args) -> Result<Self> {
        let compile = |pattern| RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        let pattern = given(&args.pattern).map(compile).transpose().map_err(|error| {
            Code::InvalidArgs.error(format!(
                "{}\nPut a backslash before a character that is meant literally, or use query= for \
                 plain words. There is no look-around and no back-reference.",
                text::clip(&error.to_string(), 500)
            ))
        })?;
        let words = Splitter::default().bag(given(&args.query).unwrap_or_default()).words;
        if given(&args.query).is_some() && !(1..=MAX_QUERY_WORDS).contains(&words.len()) {
            return Err(Code::InvalidArgs.error(format!(
                "query needs 1 to {MAX_QUERY_WORDS} different words; use pattern= for punctuation"
            )));
        }
        let frequencies = vec![0; words.len()];
        Ok(Self {
            bucket: args.bucket,
            seq: args.seq,
            pattern,
            words,
            frequencies,
            ..Self::default()
        })
    }

    fn scan(mut self, number: usize, archive: &Archive) -> Self {
        for (place, item) in archive.items.iter().enumerate() {
            let (length, counts) = (0, Box::default());
            let mut hit = Hit { archive: number, item: place, length, counts, score: 0.0 };
            if !self.words.is_empty() {
                let bag = &archive.bags()[place];
                hit.length = bag.length;
                hit.counts = self.words.iter().map(|word| bag.count(*word)).collect();
                self.tally(&hit);
                if hit.counts.iter().all(|count| *count == 0) && self.seq.is_none() {
                    continue;
                }
            }
            if self.admits(item) {
                self.hits.push(hit);
            }
        }
        self
    }

    fn tally(&mut self, hit: &Hit) {
        self.items += 1;
        self.total_length += u64::from(hit.length);
        for (frequency, count) in self.frequencies.iter_mut().zip(&hit.counts) {
            *frequency += u32::from(*count > 0);
        }
    }

    fn admits(&mut self, item: &Item) -> bool {
        if let Some(seq) = self.seq {
            let candidates = self.nearest_seq.into_iter().chain([item.seq]);
            self.nearest_seq = candidates.min_by_key(|candidate| candidate.abs_diff(seq));
        }
        self.seq.is_none_or(|seq| seq == item.seq)
            && self.bucket.is_none_or(|bucket| bucket == item.bucket)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&item.text))
    }

    fn finish(mut self) -> Result<Vec<Hit>> {
        if let Some(seq) = self.seq.filter(|seq| Some(*seq) != self.nearest_seq) {
            let remedy = self.nearest_seq.map_or("nothing has been compacted yet".into(), |near| {
                format!("the nearest is {near}")
            });
            return Err(Code::NotFound.error(format!("no entry here has seq {seq}; {remedy}")));
        }
        let items = self.items.max(1) as f32;
        let mean_length = (self.total_length as f32 / items).max(1.0);
        let rarity = |holders: &u32| ((items + 1.0) / (*holders as f32 + 0.5)).ln();
        let rarities: Vec<_> = self.frequencies.iter().map(rarity).collect();
        for hit in &mut self.hits {
            let damping = K1 * (1.0 - B + B * hit.length as f32 / mean_length);
            let counts = hit.counts.iter().map(|count| f32::from(*count));
            hit.score = counts.zip(&rarities).map(|(n, rarity)| rarity * n / (n + damping)).sum();
        }
        // The sort is stable, so without words the order stays that of the conversation.
        self.hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(self.hits)
    }
}

impl Entry {
    pub fn heading(&self) -> String {
        let tag = self.tag.as_deref().unwrap_or("pruned");
        format!("[{tag}, seq {}, {}]", self.seq, self.bucket.name())
    }
}

/// As a model that called directly reads it.
impl fmt::Display for Page {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {} entries.", self.entries.len(), self.total)?;
        if let Some(offset) = self.next_offset {
            write!(formatter, " For more, pass offset={offset}.")?;
        }
        self.entries
            .iter()
            .try_for_each(|it| write!(formatter, "\n\n{}\n{}", it.heading(), it.text))
    }
}
