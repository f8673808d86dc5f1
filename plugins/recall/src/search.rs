//! Finds entries by tag, position, pattern and words, and pages them.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use dashr_sdk::prelude::*;
use dashr_sdk::text;
use regex::{Regex, RegexBuilder};
use tokio::task::spawn_blocking;

use crate::archive::{self, Archive, Bucket, Item};
use crate::archive_cache::{ArchiveCache, PRUNED};
use crate::index::Hit;
use crate::{tag, words};

const DEFAULT_LIMIT: usize = 50;
const MAX_QUERY_WORDS: usize = 512;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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
    /// The call that gave a tool result.
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<String>,
    pub text: String,
}

/// A search in progress. It sees one archive at a time, so they need not all fit in memory.
#[derive(Default)]
struct Search {
    bucket: Option<Bucket>,
    seq: Option<u64>,
    pattern: Option<Regex>,
    words: Vec<String>,
    summaries: Vec<u64>,
    hits: Vec<Hit>,
    nearest_seq: Option<u64>,
}

/// A page ends early once it has `max_bytes` of text, but an entry is never cut.
pub async fn find(cache: &mut ArchiveCache, args: Args, max_bytes: usize) -> Result<Page> {
    cache.refresh_pruned().await?;
    cache.refresh().await?;
    let mut search = Search { summaries: cache.summaries(), ..Search::new(&args)? };
    let numbers = archives(given(&args.tag), cache.count())?;
    let words = std::mem::take(&mut search.words);
    let is_a_search = search.pattern.is_some() || !words.is_empty();
    let is_indexed = !words.is_empty() && search.pattern.is_none() && args.seq.is_none();
    let mut hits = if is_indexed {
        let mut hits = cache.rank(&words, numbers, args.bucket.is_some()).await?;
        hits.retain(|hit| args.bucket.is_none_or(|wanted| wanted == hit.bucket));
        hits
    } else {
        // What is only pruned is the newest.
        let (pruned, summarised): (Vec<_>, Vec<_>) = numbers.clone().partition(|it| *it == PRUNED);
        for number in [summarised, pruned].concat() {
            let archive = cache.open(number).await?;
            search = spawn_blocking(move || search.scan(number, &archive)).await?;
        }
        search.check_seq()?;
        match words.is_empty() || args.seq.is_some() {
            true => search.hits,
            false => in_order_of(cache.rank(&words, numbers, true).await?, search.hits),
        }
    };
    if is_a_search && args.bucket.is_none() {
        // Each summary repeats the one before, and none says more than its originals.
        let summaries: Vec<_> =
            hits.extract_if(.., |hit| hit.bucket == Bucket::Summaries).collect();
        hits.extend(summaries.into_iter().take(1));
    }
    let (offset, total) = (args.offset.unwrap_or(0), hits.len());
    if offset > total {
        let message = format!("offset {offset} is past the {total} entries that match");
        return Err(Code::InvalidArgs.error(message + "; begin at 0, and follow nextOffset"));
    }
    let (mut entries, mut bytes) = (Vec::new(), 0);
    for hit in hits.iter().skip(offset).take(args.limit.unwrap_or(DEFAULT_LIMIT)) {
        let Item { seq, text, .. } = cache.item(*hit, is_indexed).await?;
        bytes += text.len();
        if bytes > max_bytes && !entries.is_empty() {
            break;
        }
        let tag = (hit.archive != PRUNED).then(|| tag::name(hit.archive));
        let call = match hit.bucket {
            Bucket::ToolResults => archive::call_behind(&*cache.session, seq).await?,
            _ => None,
        };
        entries.push(Entry { tag, seq, bucket: hit.bucket, call, text });
    }
    let next_offset = Some(offset + entries.len()).filter(|next| *next < total);
    Ok(Page { entries, total, next_offset })
}

/// Those of the ranked entries that are among the matching ones.
fn in_order_of(ranked: Vec<Hit>, matching: Vec<Hit>) -> Vec<Hit> {
    let matching: HashMap<_, _> =
        matching.into_iter().map(|it| ((it.archive, it.item), it)).collect();
    ranked.iter().filter_map(|it| matching.get(&(it.archive, it.item)).copied()).collect()
}

/// The numbers of the archives to search.
fn archives(tag: Option<&str>, count: usize) -> Result<Range<usize>> {
    let Some(name) = tag else { return Ok(PRUNED..count + 1) };
    if let Some(number) = tag::number(name).filter(|number| (1..=count).contains(number)) {
        return Ok(number..number + 1);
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
        let words = words::distinct(given(&args.query).unwrap_or_default());
        if given(&args.query).is_some() && !(1..=MAX_QUERY_WORDS).contains(&words.len()) {
            return Err(Code::InvalidArgs.error(format!(
                "query needs 1 to {MAX_QUERY_WORDS} different words; use pattern= for punctuation"
            )));
        }
        Ok(Self { bucket: args.bucket, seq: args.seq, pattern, words, ..Self::default() })
    }

    fn scan(mut self, number: usize, archive: &Archive) -> Self {
        for (place, item) in archive.items.iter().enumerate() {
            let bucket = item.bucket_among(&self.summaries);
            if self.admits(item, bucket) {
                self.hits.push(Hit { archive: number, item: place, bucket });
                // The files of a direct call share its result's seq, and come later.
                if self.seq.is_some() && item.bucket != Bucket::FileOps {
                    break;
                }
            }
        }
        self
    }

    fn admits(&mut self, item: &Item, bucket: Bucket) -> bool {
        if let Some(seq) = self.seq {
            let candidates = self.nearest_seq.into_iter().chain([item.seq]);
            self.nearest_seq = candidates.min_by_key(|candidate| candidate.abs_diff(seq));
        }
        self.seq.is_none_or(|seq| seq == item.seq)
            && self.bucket.is_none_or(|wanted| wanted == bucket)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&item.text))
    }

    fn check_seq(&self) -> Result<()> {
        if let Some(seq) = self.seq.filter(|seq| Some(*seq) != self.nearest_seq) {
            let remedy = self.nearest_seq.map_or("nothing has been compacted yet".into(), |near| {
                format!("the nearest is {near}")
            });
            return Err(Code::NotFound.error(format!("no entry here has seq {seq}; {remedy}")));
        }
        Ok(())
    }
}

impl Entry {
    pub fn heading(&self) -> String {
        let tag = self.tag.as_deref().unwrap_or("pruned");
        let call = self.call.as_ref().map(|call| format!(", {call}")).unwrap_or_default();
        format!("[{tag}, seq {}, {}{call}]", self.seq, self.bucket.name())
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
