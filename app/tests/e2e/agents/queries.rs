//! `llm_query`: what is tried, what is kept, and what is never paid for twice.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use dashr_testbed::{Bed, DONE, Reply, Request, Run, Running, Signal, cell, error, say, team};

use crate::{bed, has};

/// Answers the prompt `7` with `7/1`, and with `7/2` once it has answered it before.
#[derive(Clone, Default)]
struct Oracle {
    answered: Arc<Mutex<HashMap<usize, usize>>>,
    /// Each is refused once.
    refused: Arc<Mutex<HashSet<usize>>>,
}

impl Oracle {
    fn refusing(prompts: &[usize]) -> Self {
        Self {
            refused: Arc::new(HashSet::from_iter(prompts.iter().copied()).into()),
            ..Self::default()
        }
    }

    fn answer(&self, request: &Request) -> Reply {
        let prompt = request.last().parse().unwrap();
        if self.refused.lock().unwrap().remove(&prompt) {
            return error(400, "This prompt is refused");
        }
        let mut answered = self.answered.lock().unwrap();
        say(format!("{prompt}/{}", answered.entry(prompt).and_modify(|it| *it += 1).or_insert(1)))
    }

    fn run(&self, bed: &Bed, cells: &[&str], flags: &[&str]) -> Run {
        let oracle = self.clone();
        start(bed, cells, Reply::from_fn(move |it| oracle.answer(it)), flags).wait().exits(0)
    }

    /// How many prompts were answered, and how many answers were given.
    fn counts(&self) -> (usize, usize) {
        let answered = self.answered.lock().unwrap();
        (answered.len(), answered.values().sum())
    }
}

fn start(bed: &Bed, cells: &[&str], query: Reply, flags: &[&str]) -> Running {
    let root = cells.iter().map(|source| cell(source)).chain([say(DONE)]).collect();
    bed.start(team([("root", root), ("query", vec![query])]), flags)
}

fn is_first_takes(ask: &str, count: usize) -> String {
    format!("prompts = list(map(str, range({count})))\n{ask} == [f'{{it}}/1' for it in prompts]")
}

#[test]
fn a_retry_pays_only_for_what_failed() {
    let ways = [
        ("await llm_query(prompts)", 520),
        ("[await llm_query(it) for it in prompts]", 20),
        ("await asyncio.gather(*map(llm_query, prompts))", 100),
    ];
    for (ask, count) in ways {
        let (oracle, ask) = (Oracle::refusing(&[7]), is_first_takes(ask, count));
        let results = oracle.run(&bed(), &[&ask, &ask, "await llm_query('0')"], &[]).results();
        has(&results[0], &["This prompt is refused"]);
        assert_eq!(results[1..], ["True", "'0/2'"], "{ask}");
        assert_eq!(oracle.counts(), (count, count + 1), "{ask}");
    }
}

#[test]
fn a_failure_can_be_caught_or_stand_in_its_place() {
    let caught = "
        try:
            await llm_query(['1', '1', '2'])
        except ToolCallError as error:
            print(error.message.split(':')[0])
        sorted(await llm_query(['1', '1', '1']))
    ";
    let in_place = "[getattr(it, 'code', it) for it in await llm_query(['3', '4', ''], return_exceptions=True)]";
    let run = Oracle::refusing(&[2, 4]).run(&bed(), &[caught, in_place], &[]);
    let first = "1 of 3 prompts failed, the first at index 2 (\"2\")\n['1/1', '1/2', '1/3']";
    assert_eq!(run.results(), [first, "['3/1', 'FAILED', 'INVALID_ARGS']"]);
    has(&run.stderr, &["1 of 3 done, 2 failed"]);
}

#[test]
fn a_kept_answer_is_only_for_the_same_question_and_is_used_once() {
    let (bed, oracle) = (bed(), Oracle::default());
    oracle.run(&bed, &["await llm_query('1'); 1 / 0"], &[]);
    let cells = ["await llm_query('1', system='Be brief.')", "await llm_query('1')"];
    assert_eq!(oracle.run(&bed, &cells, &["--continue"]).results(), ["'1/2'", "'1/1'"]);
    assert_eq!(oracle.run(&bed, &cells[1..], &["--continue"]).results(), ["'1/3'"]);
}

#[test]
fn answers_outlast_a_kill() {
    let (bed, oracle) = (bed(), Oracle::default());
    let (ask, stalling) = (is_first_takes("await llm_query(prompts)", 30), oracle.clone());
    let query = Reply::from_fn(move |request| match request.last().as_str() {
        "3" | "20" => say("").hanging(),
        _ => stalling.answer(request),
    });
    let mut running = start(&bed, &[&ask], query, &["--json"]);
    running.until("28 answers", |it| it.stdout().matches("query/reply").count() == 28);
    running.signal(Signal::SIGKILL);
    running.wait();
    assert_eq!(oracle.run(&bed, &[&ask], &["--continue"]).results(), ["True"]);
    assert_eq!(oracle.counts(), (30, 30));
}

#[test]
fn a_bad_key_stops_the_whole_list() {
    let ask = "await llm_query(map(str, range(3000)), return_exceptions=True)";
    let run = start(&bed(), &[ask], error(401, "No such key"), &[]).wait().exits(0);
    has(&run.results()[0], &["ToolCallError", "No such key"]);
    assert!(run.requests.len() < 64, "{}", run.requests.len());
}

#[test]
fn the_cache_answers_each_question_once_for_the_project() {
    let (bed, oracle) = (bed(), Oracle::default());
    let ask = "await llm_query(['1', '2', '1'], cache=True)";
    let expected = "['1/1', '2/1', '1/1']";
    assert_eq!(oracle.run(&bed, &[ask], &[]).results(), [expected]);
    let file = bed.home.join("answers").read_dir().unwrap().next().unwrap().unwrap().path();
    bed.write(&file, bed.read(&file) + "{\"version\":1,\"quest");
    let later = ["await llm_query('3', cache=True)", ask, "await llm_query('1')"];
    assert_eq!(oracle.run(&bed, &later, &[]).results(), ["'3/1'", expected, "'1/2'"]);
    let run = oracle.run(&bed, &later[..1], &[]);
    assert_eq!(run.results(), ["'3/1'"]);
    bed.dashr(&["replay", run.session()]).exits(0);
}

#[test]
fn queries_are_checked_in_order_and_logged_whole() {
    let bed = bed();
    let program = cell("
        pieces = [f'{n} ' + 'x' * 30000 for n in range(100)]
        print(await llm_query(pieces, schema={'type': 'integer'}) == list(range(100)), await llm_query([]))
        try:
            await llm_query('hopeless', schema={'type': 'object'})
        except ToolCallError as error:
            print(error.code)");
    let first_word =
        Reply::from_fn(|request| say(request.conversation().split_whitespace().next().unwrap()));
    let run = bed
        .start(team([("root", vec![program, say(DONE)]), ("query", vec![first_word])]), &[])
        .wait()
        .exits(0);
    assert_eq!(run.results()[0].trim(), "True []\nFAILED");
    assert_eq!(
        super::types(&bed.log(run.session())).iter().filter(|kind| **kind == "query/reply").count(),
        103
    );
}
