//! Ten million tokens through a 64k window, and then a thousand facts asked back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Bed, Reply, Request, Value, call, json, say};
use parking_lot::Mutex;

use super::corpus::{Corpus, Language};
use crate::bench::{Figure, Setup, median, memory};

const WINDOW: usize = 64_000;
/// Every tenth result is large enough to be pruned, and its facts lie in the part that goes.
const RESULT_TOKENS: [usize; 10] = [800, 1500, 400, 1800, 1200, 1600, 600, 1900, 1400, 6000];

const ASK: &str = r#"
import itertools, json, re, statistics, time
facts = json.load(open('../facts.json'))
def holds(fact, page):
    return any(fact['text'] in entry['text'] for entry in page['entries'])
async def timed(**arguments):
    start = time.perf_counter()
    page = await recall(**arguments)
    times[next(iter(arguments))].append((time.perf_counter() - start) * 1e3)
    return page
times, tagged = {'pattern': [], 'query': []}, set()
try:
    for number in itertools.count(1):
        offset = 0
        while offset is not None:
            page = await recall(f'ctx-{number}', offset=offset)
            offset = page['nextOffset']
            for entry in page['entries']:
                numbers = map(int, re.findall(r'FACT-(\d+):', entry['text']))
                tagged.update(n for n in numbers if facts[n]['text'] in entry['text'])
except ToolCallError as error:
    assert error.code == 'NOT_FOUND', error
matched = [holds(fact, await timed(pattern=fact['pattern'])) for fact in facts]
ranked = [holds(fact, await timed(query=fact['query'], limit=5)) for fact in facts]
json.dump({
    'archives': number - 1, 'tag': len(tagged), 'pattern': sum(matched), 'query': sum(ranked),
    'patternMs': statistics.median(times['pattern']), 'queryMs': statistics.median(times['query']),
    'coldQueryMs': times['query'][0],
}, open('answers.json', 'w'))
"#;

/// What the model has seen of a run.
#[derive(Default)]
struct Tally {
    steps: usize,
    previous: Option<(String, Instant)>,
    gaps: Vec<Duration>,
    bytes: usize,
    repeated: usize,
}

pub fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, facts) = (setup.bed(), setup.size(1_000));
    let results = plant(&bed, setup.size(10_000_000), facts)?;
    let (tally, peak, answers) = drive(&bed, results, &[])?;
    let session = std::fs::read_dir(bed.home.join("sessions"))?.next().context("no session")??;
    std::fs::remove_dir_all(session.path().join("trunks"))?;
    let (_, _, rebuilt) = drive(&bed, 0, &["--continue"])?;

    // A step costs more the fuller the window is, so each end is a sample of several fillings.
    let sample = (results / 10).max(1);
    let cost = |gaps: &[Duration]| median(gaps.iter().copied()).as_secs_f64();
    let (early, late) = (cost(&tally.gaps[..sample]), cost(&tally.gaps[results - sample..results]));
    let number = |answers: &Value, name: &str| answers[name].as_f64().unwrap_or_default();
    let found = |name: &str, answers, way| {
        Figure::new(name, number(answers, way), "facts").at_least(facts as f64)
    };
    let time = |name: &str, way| Figure::new(name, number(&answers, way), "ms");
    let share =
        |name: &str, part: f64, whole: usize| Figure::new(name, 100.0 * part / whole as f64, "%");
    Ok(vec![
        Figure::new("recall: compactions in the session", number(&answers, "archives"), ""),
        found("recall: byte for byte, by tag", &answers, "tag"),
        found("recall: byte for byte, by pattern", &answers, "pattern"),
        found("recall: by tag, after deleting `trunks/`", &rebuilt, "tag"),
        found("recall: by pattern, after deleting `trunks/`", &rebuilt, "pattern"),
        share("recall: in the first 5 of a word query", number(&answers, "query"), facts)
            .at_least(95.0),
        time("recall: a warm search of everything, by pattern", "patternMs").at_most(50.0),
        time("recall: a warm search of everything, by words", "queryMs").at_most(50.0),
        time("recall: the first search by words", "coldQueryMs"),
        Figure::new("recall: peak launcher memory", peak, "MB").at_most(100.0),
        Figure::new("recall: a step at the end against the start", late / early, "×").at_most(1.5),
        share(
            "recall: request bytes that repeat the last request's prefix",
            tally.repeated as f64,
            tally.bytes,
        ),
    ])
}

/// Writes each result to a file outside the workspace, and returns how many there are.
fn plant(bed: &Bed, tokens: usize, count: usize) -> Result<usize> {
    let (mut corpus, mut facts) = (Corpus::new(), Vec::new());
    let (mut written, mut results) = (0, 0);
    // The last two windows hold no fact, so that each one has been compacted by the end.
    let planted = tokens.saturating_sub(2 * WINDOW).max(1);
    while written < tokens {
        let language = [Language::English, Language::Chinese, Language::Code][results % 3];
        let size = RESULT_TOKENS[results % RESULT_TOKENS.len()];
        written += size;
        let mut text = corpus.text(language, size / 2);
        while facts.len() < count.min(count * written / planted) {
            let fact = corpus.fact(language, facts.len());
            text += &format!("{}\n", fact.text);
            facts.push(fact);
        }
        bed.write(format!("../results/{results}"), text + &corpus.text(language, size / 2));
        results += 1;
    }
    bed.write("../facts.json", serde_json::to_vec(&facts)?);
    Ok(results)
}

/// Prints each result in a cell, then asks for the facts. Also returns the peak memory, in MB.
fn drive(bed: &Bed, results: usize, flags: &[&str]) -> Result<(Tally, f64, Value)> {
    let tally = Arc::new(Mutex::new(Tally::default()));
    let is_over = Arc::new(AtomicBool::new(false));
    let (shared, over) = (tally.clone(), is_over.clone());
    bed.model.play(Arc::new(move |request| {
        let step = shared.lock().take(request);
        match step {
            None => say("Many files were printed. ".repeat(80)),
            Some(step) if step < results => {
                cell(&format!("print(open('../results/{step}').read())"))
            }
            Some(step) if step == results => cell(ASK),
            Some(_) => {
                over.store(true, Ordering::SeqCst);
                assert!(request.last().len() < 100, "the questions failed: {}", request.last());
                say("Done.").hanging()
            }
        }
    }));
    let mut command =
        bed.command(&["run", &format!("--context-window={WINDOW}"), "Print the files."]);
    let mut running = bed.spawn(command.args(&bed.model_flags()[..4]).args(flags));
    while !is_over.load(Ordering::SeqCst) {
        ensure!(!running.has_ended(), "the run ended early: {}", running.stderr());
        bed.model.forget();
        std::thread::sleep(Duration::from_millis(100));
    }
    let peak = memory(running.pid(), "VmHWM");
    running.signal(dashr_testbed::Signal::SIGTERM);
    running.started = Instant::now();
    running.wait();
    let answers = bed.read("answers.json").parse()?;
    std::fs::remove_file(bed.work.join("answers.json"))?;
    let tally = std::mem::take(&mut *tally.lock());
    Ok((tally, peak, answers))
}

fn cell(source: &str) -> Reply {
    call("ipython", json!({"cell": source, "description": "A step", "timeout": 3600}))
}

impl Tally {
    /// Counts a request, and returns its number if it is a step.
    fn take(&mut self, request: &Request) -> Option<usize> {
        // A provider caches from the tools on. The fields before them are not part of the prompt.
        let prompt = &request.raw[request.raw.find("\"tools\":").unwrap_or_default()..];
        let is_step = request.purpose() == "agent";
        self.bytes += prompt.len();
        if let Some((previous, answered)) = self.previous.take() {
            self.repeated +=
                previous.bytes().zip(prompt.bytes()).take_while(|(a, b)| a == b).count();
            self.gaps.extend(is_step.then(|| request.arrived - answered));
        }
        self.previous = Some((prompt.to_owned(), Instant::now()));
        self.steps += usize::from(is_step);
        is_step.then(|| self.steps - 1)
    }
}
