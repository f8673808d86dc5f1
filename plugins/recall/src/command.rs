//! `/recall`: the archives, for a person.

use dashr_sdk::commands::Invocation;
use dashr_sdk::prelude::*;
use dashr_sdk::text;

use crate::archive_cache::ArchiveCache;
use crate::search::{self, Args};
use crate::{Recall, index, tag, words};

const LIMIT: usize = 20;
const MAX_LINES: usize = 2_000;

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

/// The line that fits the query best, or the whole text if there is no query.
fn best_line<'a>(text: &'a str, query: &str) -> &'a str {
    let (lines, words) = (Vec::from_iter(text.lines().take(MAX_LINES)), words::distinct(query));
    if words.is_empty() { text } else { index::best_line(&lines, &words).unwrap_or(text) }
}
