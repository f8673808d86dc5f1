//! The launcher, the loop, resuming, and trees of agents.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use dashr_testbed::{
    Bed, DONE, Reply, Request, Run, Scenario, call, cell, descendants, json, say, script, team,
};
use parking_lot::Mutex;

use super::{Benchmark, Figure, Setup, configure, gaps, median, memory};

pub const ALL: &[Benchmark] = &[
    ("start", start),
    ("steps", steps),
    ("resume", resume),
    ("children", children),
    ("fork", fork),
    ("queries", queries),
];

pub const NO_COMPACTION: &[&str] =
    &["--context-window=100000000", "--set=compaction.recency_window_tokens=100000000"];
const RUNS: usize = 21;

/// Runs a scenario. Each reply that `probe` makes measures the launcher, given its pid, first.
fn observed(
    bed: &Bed,
    scenario: impl FnOnce(&dyn Fn(fn(u32) -> f64, Reply) -> Reply) -> Scenario,
) -> (Run, Vec<f64>) {
    let (pid, samples) =
        (Arc::new(std::sync::OnceLock::<u32>::new()), Arc::new(Mutex::new(Vec::new())));
    let probe = |measure: fn(u32) -> f64, reply: Reply| {
        let (pid, samples) = (pid.clone(), samples.clone());
        Reply::from_fn(move |_| {
            samples.lock().push(measure(*pid.wait()));
            reply.clone()
        })
    };
    let running = bed.start(scenario(&probe), &[]);
    pid.get_or_init(|| running.pid());
    let run = running.wait().exits(0);
    (run, samples.lock().clone())
}

fn peak_memory(pid: u32) -> f64 {
    memory(pid, "VmHWM")
}

fn tree_pss(pid: u32) -> f64 {
    descendants(pid).into_iter().chain([pid]).map(|pid| memory(pid, "Pss")).sum()
}

fn to_first_request(run: &Run) -> Duration {
    run.requests[0].arrived - run.started
}

fn start(setup: &Setup) -> Result<Vec<Figure>> {
    let bed = setup.bed();
    let runs: Vec<_> = (0..RUNS)
        .map(|_| observed(&bed, |probe| script([probe(peak_memory, say(DONE))])))
        .collect();
    Ok(vec![
        Figure::time(
            "start to first request",
            median(runs.iter().map(|(run, _)| to_first_request(run))),
        )
        .at_most(25.0),
        Figure::time("one reply, wall time", median(runs.iter().map(|(run, _)| run.elapsed))),
        Figure::new(
            "launcher memory, one reply",
            median(runs.iter().map(|(_, peak)| peak[0])),
            "MB",
        )
        .at_most(20.0),
        Figure::new("first request", runs[0].0.requests[0].raw.len() as f64 / 1024.0, "KB")
            .at_most(12.0),
    ])
}

fn steps(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, count) = (setup.bed(), setup.size(200).max(22));
    bed.write("a.txt", "a small file\n");
    let cells = bed.run((0..count).map(|number| cell(&format!("{number} + 1"))), &[]);
    ensure!(cells.steps()[count].last().trim() == count.to_string(), "the last cell did not run");
    let reads = bed
        .run(vec![call("read", json!({ "file_path": "a.txt" })); count], &["--preset", "standard"]);
    ensure!(reads.steps()[count].last().contains("a small file"), "the last read did not run");
    let (cells, reads) = (gaps(&cells.steps()), gaps(&reads.steps()));
    Ok(vec![
        Figure::time("a step with a trivial cell, steps 2 to 21", median(cells[1..21].to_vec()))
            .at_most(5.0),
        Figure::time(
            format!("the same, the last 20 of {count}"),
            median(cells[count - 20..].to_vec()),
        )
        .at_most(5.0),
        Figure::time("a step with a direct `read` in `standard`", median(reads)),
    ])
}

/// A session of real turns, repeated until it has this many events. All stay on its surface.
pub fn long_session(bed: &Bed, events: usize) -> Result<String> {
    bed.write("a.txt", "a small file\n".repeat(20));
    let run = bed.run(vec![cell("(await read('a.txt'))['text']"); 8], &[]);
    let (session, turn) = (run.session().to_owned(), bed.log(run.session()));
    let path = bed.session_dir(&session).join("session.jsonl");
    let mut text = bed.read(&path);
    let is_repeated = |event: &&dashr_testbed::Value| {
        event["type"] != "request/header"
            && !event["message"]["source"].as_str().is_some_and(|it| it.starts_with("fact:"))
    };
    let repeated: Vec<_> = turn.iter().filter(is_repeated).collect();
    let mut seq = turn.len();
    while seq < events {
        let queued = seq;
        for event in &repeated {
            let mut event = (*event).clone();
            event["seq"] = json!(seq);
            if event["sources"].is_array() {
                event["sources"] = json!([queued]);
            }
            text.push_str(&format!(
                "{}\n",
                event.to_string().replace("call_", &format!("call_{queued}_"))
            ));
            seq += 1;
        }
    }
    std::fs::write(path, text)?;
    Ok(session)
}

fn resume(setup: &Setup) -> Result<Vec<Figure>> {
    let time = |events: usize| -> Result<Duration> {
        let bed = setup.bed();
        let session = long_session(&bed, events)?;
        let mut times = Vec::new();
        for _ in 0..5 {
            bed.model.play(script([say(DONE)]));
            let run = bed
                .spawn(bed.command(&["run", "--resume", &session, "Go on."]).args(NO_COMPACTION))
                .wait()
                .exits(0);
            ensure!(
                run.requests[0].raw.matches("\"tool\"").count() > events / 10,
                "the history was not sent"
            );
            times.push(to_first_request(&run));
        }
        Ok(median(times))
    };
    let events = setup.size(10_000);
    let (normal, tenfold) = (time(events)?, time(10 * events)?);
    Ok(vec![
        Figure::time(format!("resuming {events} events, to the first request"), normal)
            .at_most(100.0),
        Figure::new("the same at ten times the size", tenfold.div_duration_f64(normal), "×")
            .at_most(10.0),
    ])
}

/// The time of a cell that gathers children, each of which runs a cell; and the tree's memory
/// while all of their kernels are alive.
fn fan_out(setup: &Setup, count: usize, hold: bool) -> Result<(Duration, f64)> {
    let gather = format!(
        "done = await asyncio.gather(*(rlm('spawn', 'ROLE=kid', run_in_background=False) for _ in range({count})))
sum(int(child['output']) for child in done)"
    );
    let (bed, all_alive) =
        (setup.bed(), Arc::new(std::sync::Barrier::new(if hold { count } else { 1 })));
    // The model holds every child's second request at once, so they must not queue.
    let mut limits = json!({ "max_agents": count });
    if hold {
        limits["max_concurrent_requests"] = count.into();
    }
    configure(&bed, "rlm", "subagent", limits);
    let (run, samples) = observed(&bed, |probe| {
        let measured = probe(tree_pss, say("42"));
        let answer =
            Reply::from_fn(move |request: &Request| match hold && all_alive.wait().is_leader() {
                true => measured.clone(),
                false => say(request.last().trim()),
            });
        team([
            ("root", vec![cell("1"), cell(&gather), say(DONE)]),
            ("kid", vec![cell("6 * 7"), answer]),
        ])
    });
    ensure!(
        run.results()[1].trim() == (42 * count).to_string(),
        "the children gave {}",
        run.results()[1]
    );
    Ok((gaps(&run.steps())[1], samples.first().copied().unwrap_or_default()))
}

fn children(setup: &Setup) -> Result<Vec<Figure>> {
    let time = |count| -> Result<Duration> {
        Ok(median((0..3).map(|_| Ok(fan_out(setup, count, false)?.0)).collect::<Result<Vec<_>>>()?))
    };
    let (few, many) = (setup.size(10), setup.size(100));
    Ok(vec![
        Figure::time("8 children, one cell each", time(8)?).at_most(700.0),
        Figure::new(
            format!("{many} children with live kernels, PSS of the tree"),
            fan_out(setup, many, true)?.1,
            "MB",
        )
        .at_most(2000.0),
        Figure::new(
            format!("time for each of {many} children, against each of {few}"),
            time(many)?.div_duration_f64(time(few)?) / 10.0,
            "×",
        ),
    ])
}

fn fork(setup: &Setup) -> Result<Vec<Figure>> {
    let megabytes = setup.size(500);
    let measure = "
        lines = [line.split() for line in open('/proc/self/smaps_rollup')]
        print(data[-1], sum(int(line[1]) for line in lines if line[0].startswith('Private_')))";
    let root = vec![
        cell(&format!("import array; data = array.array('d', [1.5]) * {}", megabytes * 125_000)),
        // The array's snapshot is written meanwhile.
        cell("await asyncio.sleep(4)"),
        cell("await rlm('fork', 'ROLE=twin', run_in_background=False)"),
        say(DONE),
    ];
    let run = setup
        .bed()
        .start(team([("root", root), ("twin", vec![cell(measure), say("Seen.")])]), &[])
        .wait()
        .exits(0);
    let result = run.steps_of(&format!("{}.1", run.session()))[1];
    let kilobytes: f64 =
        result.last().trim().strip_prefix("1.5 ").unwrap_or("the array is missing").parse()?;
    Ok(vec![
        Figure::time(
            format!("fork of a {megabytes} MB array, to the child's first result"),
            gaps(&[run.steps()[2], result])[0],
        )
        .at_most(300.0),
        Figure::new("the child's private memory", kilobytes * 1024.0 / 1e6, "MB").at_most(30.0),
    ])
}

fn queries(setup: &Setup) -> Result<Vec<Figure>> {
    let count = setup.size(10_000);
    let ways = [
        ("as a list", "llm_query(pieces)"),
        ("gathered", "asyncio.gather(*map(llm_query, pieces))"),
    ];
    let mut figures = Vec::new();
    for (way, source) in ways {
        let bed = setup.bed();
        bed.write("long.txt", "hay straw\n".repeat(count * 1000));
        let cut = cell(
            "text = open('long.txt').read(); pieces = [text[i:i + 10000] for i in range(0, len(text), 10000)]",
        );
        let (run, peak) = observed(&bed, |probe| {
            let root = vec![
                cut,
                cell("await asyncio.sleep(2)"),
                cell(&format!("(await {source}).count('Hay.')")),
                probe(peak_memory, say(DONE)),
            ];
            team([("root", root), ("query", vec![say("Hay.")])])
        });
        ensure!(
            run.results()[2].trim() == count.to_string(),
            "the queries gave {}",
            run.results()[2]
        );
        let each = gaps(&run.steps())[2] / count as u32;
        figures.push(
            Figure::time(format!("each of {count} `llm_query` prompts of 10 KB, {way}"), each)
                .at_most(1.0),
        );
        figures.push(Figure::new("launcher memory meanwhile", peak[0], "MB"));
    }
    Ok(figures)
}
