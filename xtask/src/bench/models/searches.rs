//! Searches of much stored text. The logs are written directly, as playing them would take long.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Bed, Value, call, json, say, script};

use super::corpus::{Corpus, Language};
use crate::bench::{Figure, Setup, median, memory};

const LANGUAGES: [Language; 3] = [Language::English, Language::Chinese, Language::Code];
const MESSAGE_TOKENS: usize = 1_700;
const MESSAGES_IN_ARCHIVE: usize = 30;
const FACTS: usize = 200;

const ASK: &str = r#"
import json, statistics, time
times, found = [], 0
for fact in json.load(open('../facts.json')):
    start = time.perf_counter()
    page = await recall(query=fact['query'], limit=5)
    times.append((time.perf_counter() - start) * 1e3)
    found += any(fact['text'] in entry['text'] for entry in page['entries'])
json.dump([times[0], statistics.median(times), 100 * found / len(times)], open('answers.json', 'w'))
"#;

struct Log {
    file: BufWriter<File>,
    next_seq: usize,
}

impl Log {
    fn new(bed: &Bed, id: &str) -> Result<Self> {
        fs::create_dir_all(bed.session_dir(id))?;
        let mut file = BufWriter::new(File::create(bed.session_dir(id).join("session.jsonl"))?);
        writeln!(file, "{}", json!({ "version": 1, "id": id, "cwd": bed.work, "created": 1 }))?;
        Ok(Self { file, next_seq: 0 })
    }

    fn add(&mut self, mut event: Value, source: &str, text: &str) -> Result<usize> {
        let content = json!([{ "type": "text", "text": text }]);
        event["message"] = json!({ "role": "user", "source": source, "content": content });
        (event["seq"], event["time"]) = (self.next_seq.into(), 1.into());
        writeln!(self.file, "{event}")?;
        self.next_seq += 1;
        Ok(self.next_seq - 1)
    }

    fn say(&mut self, text: &str) -> Result<usize> {
        self.add(json!({ "type": "tool/result", "data": { "name": "read" } }), "tool", text)
    }
}

pub fn words(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, tokens, mut corpus) = (setup.bed(), setup.size(100_000_000), Corpus::new());
    let messages = (tokens / MESSAGE_TOKENS).next_multiple_of(MESSAGES_IN_ARCHIVE);
    let (mut log, mut surface, mut facts) = (Log::new(&bed, "long")?, Vec::new(), Vec::new());
    for number in 1..=messages {
        let language = LANGUAGES[number % 3];
        let mut text = corpus.text(language, MESSAGE_TOKENS / 2);
        if facts.len() < FACTS * number / messages {
            facts.push(corpus.fact(language, facts.len()));
            text += &format!("{}\n", facts[facts.len() - 1].text);
        }
        surface.push(log.say(&(text + &corpus.text(language, MESSAGE_TOKENS / 2)))?);
        if number % MESSAGES_IN_ARCHIVE == 0 {
            let summary = json!({
                "type": "compaction/summary",
                "data": { "reason": "demand", "tokens": 0 },
                "replaces": { "start": surface.first(), "end": surface.last() },
                "sources": surface,
            });
            surface = vec![log.add(summary, "compaction", "Much was said.")?];
        }
    }
    log.file.flush()?;
    bed.write("../facts.json", serde_json::to_vec(&facts)?);
    let ask = call("ipython", json!({ "cell": ASK, "description": "Ask", "timeout": 3600 }));
    let mut running = bed.start(script([ask, say("Done.").hanging()]), &["--resume", "long"]);
    while running.requests().len() < 2 {
        ensure!(!running.has_ended(), "the run ended early: {}", running.stderr());
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    let (peak, said) = (memory(running.pid(), "VmHWM"), running.requests()[1].last());
    let answers: [f64; 3] =
        serde_json::from_slice(&fs::read(bed.work.join("answers.json")).context(said)?)?;
    let index = bed.session_dir("long").join("cache/recall-1.db").metadata()?.len();
    let millions = tokens / 1_000_000;
    Ok(vec![
        Figure::new(format!("a word search in {millions} million tokens"), answers[1], "ms")
            .at_most(50.0),
        Figure::new("the fact is among its first 5", answers[2], "%").at_least(95.0),
        Figure::new("the first, which builds the whole index", answers[0], "ms"),
        Figure::new("the launcher's peak memory", peak, "MB").at_most(100.0),
        Figure::new("the index", index as f64 / 1e6, "MB"),
    ])
}

pub fn sessions(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, count, mut corpus) = (setup.bed(), setup.size(2_000), Corpus::new());
    for number in 0..count {
        let mut log = Log::new(&bed, &format!("{number:012x}"))?;
        for _ in 0..12 {
            log.say(&corpus.text(LANGUAGES[number % 3], 720))?;
        }
        log.say(&format!("The password is walrus{number}tusk."))?;
        log.file.flush()?;
    }
    let search = |number: usize| {
        let text = format!("RUS{number}TU");
        let run =
            bed.spawn(&mut bed.command(&["session", "search", &text])).wait_for_ever().exits(0);
        ensure!(run.stdout.lines().count() == 1, "{text} gave: {}", run.stdout);
        Ok(run.elapsed)
    };
    let first = search(0)?;
    let later = (0..9).map(|round| search(round * count / 9)).collect::<Result<Vec<_>>>()?;
    let index = bed.home.join("index/sessions-1.db").metadata()?.len();
    Ok(vec![
        Figure::time(format!("`session search` in {count} sessions of 36 KB"), median(later))
            .at_most(100.0),
        Figure::time("the first, which builds the index", first),
        Figure::new("the index", index as f64 / 1e6, "MB"),
    ])
}
