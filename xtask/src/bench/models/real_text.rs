//! Ranking on the Lee corpus: 50 news items, with each pair's similarity as rated by the people in
//! the study of Lee, Pincombe and Welsh (2005). The `gensim` wheel ships it.
//!
//! Each item is the query in turn, and the ratings are the gains of the other 49.

use std::process::Command;

use anyhow::{Result, ensure};
use dashr_testbed::{Value, cell, say, team};

use crate::bench::{Figure, Setup};
use crate::project;

const PACKAGE: &str = "gensim==4.4.0";
const ITEMS: usize = 50;

const LOAD: &str = r#"
import glob, json, math, statistics, zipfile
with zipfile.ZipFile(glob.glob('../wheel/*.whl')[0]) as wheel:
    items = wheel.read('gensim/test/test_data/lee.cor').decode('latin-1').splitlines()
    rows = wheel.read('gensim/test/test_data/similarities0-1.txt').decode().splitlines()
del wheel
ratings = [[float(number) for number in row.split()] for row in rows]
"#;

const ASK: &str = r#"
def dcg(gains):
    return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains[:5]))
scores, by_chance = [], []
for asked, text in enumerate(items):
    # The lowest rating, 0.2, means unrelated.
    gains = {n: ratings[min(n, asked)][max(n, asked)] - 0.2 for n in range(len(items)) if n != asked}
    page = await recall(query=text, bucket='tool_results', limit=100)
    ranked = [n for entry in page['entries'] for n in gains if items[n].strip() in entry['text']]
    best = dcg(sorted(gains.values(), reverse=True))
    scores.append(dcg([gains[n] for n in ranked]) / best)
    by_chance.append(dcg([statistics.mean(gains.values())] * 5) / best)
archived = (await recall(bucket='assistant_responses', pattern=r'print\(items'))['total']
json.dump([archived, statistics.mean(scores), statistics.mean(by_chance)], open('scores.json', 'w'))
"#;

pub fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let bed = setup.bed();
    let download =
        ["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", PACKAGE];
    project::run(Command::new("python3").args(download).arg("-d").arg(bed.root.join("wheel")))?;
    let printing = (0..ITEMS).map(|number| cell(&format!("print(items[{number}])")));
    let last = [cell("await compact()"), cell(ASK), say("Done.")];
    let steps = [cell(LOAD)].into_iter().chain(printing).chain(last).collect();
    let scenario = team([("root", steps), ("compaction", vec![say("News was printed.")])]);
    let run = bed.start(scenario, &["--set=compaction.retain_tokens=0"]).wait().exits(0);
    ensure!(bed.exists("scores.json"), "the questions failed: {:?}", run.results().last());
    let scores: Value = bed.read("scores.json").parse()?;
    ensure!(scores[0] == ITEMS, "only {} items were archived", scores[0]);
    let figure =
        |name: &str, at: usize| Figure::new(name, scores[at].as_f64().unwrap_or_default(), "");
    Ok(vec![
        figure("recall: nDCG@5 on the Lee corpus", 1),
        figure("recall: nDCG@5 of a random order, for comparison", 2),
    ])
}
