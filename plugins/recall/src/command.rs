//! `/recall`: the archives, for a person.

use dashr_sdk::commands::Invocation;
use dashr_sdk::prelude::*;
use dashr_sdk::text;

use crate::archive_cache::ArchiveCache;
use crate::search::{self, Args};
use crate::words::Splitter;
use crate::{Recall, tag};

const LIMIT: usize = 20;

pub async fn run(recall: Arc<Recall>, invocation: Invocation) -> Result<String> {
    let cache = recall.cache(&invocation.agent);
    let answer = async {
        let mut cache = cache.lock().await;
        match invocation.arguments.trim() {
            "" => list(&mut cache).await,
            arguments => find(&mut cache, arguments).await,
        }
    };
    Ok(text::inert(&invocation.cancel.run(answer).await??))
}

async fn list(cache: &mut ArchiveCache) -> Result<String> {
    let Some((newest, _)) = cache.refresh().await? else {
        return Ok("Nothing has been summarised yet.".to_owned());
    };
    let older = newest.saturating_sub(LIMIT);
    let mut lines = Vec::from_iter((older > 0).then(|| format!("{}, then:", tag::up_to(older))));
    for number in older + 1..=newest {
        let archive = cache.open(number).await?;
        let requests = tag::requests(&archive).map(|it| format!(": {it}")).unwrap_or_default();
        lines.push(format!("{}  {}{requests}", tag::name(number), tag::span(&archive)));
    }
    Ok(lines.join("\n"))
}

async fn find(cache: &mut ArchiveCache, arguments: &str) -> Result<String> {
    let (first, rest) = arguments.split_once(char::is_whitespace).unwrap_or((arguments, ""));
    let (tag, query) = if tag::number(first).is_some() { (first, rest) } else { ("", arguments) };
    let mut args = Args::default();
    (args.tag, args.query, args.limit) = (Some(tag.into()), Some(query.into()), Some(LIMIT));
    let page = search::find(cache, args, usize::MAX).await?;
    let mut lines = vec![format!("{} of {} entries.", page.entries.len(), page.total)];
    lines.extend(page.entries.iter().map(|entry| {
        format!("{} {}", entry.heading(), text::headline(best_line(&entry.text, query), 160))
    }));
    Ok(lines.join("\n"))
}

/// The first line with the most words of the query, or the whole text if there is no query.
fn best_line<'a>(text: &'a str, query: &str) -> &'a str {
    let mut splitter = Splitter::default();
    let words = splitter.bag(query).words;
    let matches = |line: &&str| {
        let bag = splitter.bag(line);
        words.iter().filter(|word| bag.count(**word) > 0).count()
    };
    text.lines().rev().filter(|_| !query.is_empty()).max_by_key(matches).unwrap_or(text)
}
