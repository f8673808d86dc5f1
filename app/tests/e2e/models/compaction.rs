use std::sync::Arc;

use dashr_testbed::{Bed, Reply, Run, Scenario, call, error, json, say, script};

use super::{SMALL, SUMMARY, page, read, summaries, summarising};
use crate::{bed, has, lacks};

const REQUEST: &str = "Survey the coast;\n  keep the \"east\" lamp lit.";

fn pages(bed: &Bed, count: usize) -> Vec<Reply> {
    (0..count).map(|number| page(bed, number)).collect()
}

fn fill(bed: &Bed, count: usize, summary: Reply) -> Run {
    bed.start_with(REQUEST, summarising(pages(bed, count), summary), &SMALL).wait().exits(0)
}

/// The scenario, behind a server that refuses a request of more tokens than this.
fn with_window(tokens: usize, scenario: Scenario) -> Scenario {
    Arc::new(move |request| match request.raw.len() / 4 > tokens {
        true => error(400, "This model's maximum context length is exceeded."),
        false => scenario(request),
    })
}

#[test]
fn a_summary_reuses_the_cached_prefix_and_the_request_outlives_many() {
    let bed = bed();
    bed.write("AGENTS.md", "Sign with a heron.");
    let run = fill(&bed, 24, say(SUMMARY));
    assert!(summaries(&run.requests).len() >= 3);
    for pair in run.requests.windows(2).filter(|pair| pair[1].purpose() == "compaction") {
        let (_instruction, span) = pair[1].messages().split_last().unwrap();
        assert!(span.len() > 3 && pair[0].messages().starts_with(span));
        assert_eq!(pair[0].body()["tools"], pair[1].body()["tools"]);
    }
    for step in run.steps() {
        assert!(step.raw.len() / 4 < 10_500, "a step has {} bytes", step.raw.len());
        assert_eq!(step.conversation().matches(REQUEST).count(), 1);
        has(&step.conversation(), &["Sign with a heron."]);
    }
    let last = run.steps().pop().unwrap().conversation();
    has(&last, &[SUMMARY, "mark-23;"]);
    lacks(&last, &["mark-0;"]);
}

#[test]
fn a_bad_summary_loses_nothing_and_is_not_asked_for_at_every_step() {
    let bad = [
        error(400, "No summaries today."),
        say(" "),
        say("It was cut").cut(),
        say("lorem ".repeat(20_000)),
        call("read", json!({"file_path": "page-0.txt"})),
    ];
    for summary in bad {
        let run = fill(&bed(), 12, summary);
        let last = run.steps().pop().unwrap().conversation();
        assert!((0..12).all(|number| last.contains(&format!("mark-{number};"))));
        let failures = run.stderr.matches("Compaction failed").count();
        assert!((1..=4).contains(&failures), "{}", run.stderr);
    }
}

#[test]
fn a_model_that_calls_a_tool_is_asked_again_without_tools() {
    let run = fill(
        &bed(),
        9,
        Reply::from_fn(|request| match request.tools().is_empty() {
            true => say(SUMMARY),
            false => call("read", json!({"file_path": "page-0.txt"})),
        }),
    );
    has(&summaries(&run.requests)[1].conversation(), &["mark-0;"]);
    has(&run.steps().pop().unwrap().conversation(), &[SUMMARY]);
}

#[test]
fn an_overflow_teaches_the_real_window() {
    let bed = bed();
    let scenario = with_window(9_000, summarising(pages(&bed, 24), say(SUMMARY)));
    let run = bed.start(scenario, &SMALL[..2]).wait().exits(0);
    assert_eq!(run.steps().len(), 25 + 1, "one step should have been refused");
}

#[test]
fn an_overflow_is_survived_even_with_no_usable_summary() {
    let bed = bed();
    let scenario = with_window(9_000, summarising(pages(&bed, 14), say("It was cut").cut()));
    let run = bed.start_with(REQUEST, scenario, &SMALL[..2]).wait().exits(0);
    has(&run.steps().pop().unwrap().conversation(), &["only an excerpt", REQUEST, "ctx-1"]);
}

#[test]
fn a_summary_that_runs_out_of_window_is_asked_for_in_smaller_pieces() {
    let bed = bed();
    let summary = Reply::from_fn(|request| match request.raw.len() / 4 > 7_000 {
        true => say("It was").cut(),
        false => say(SUMMARY),
    });
    let flags = [&SMALL[..2], &["--set=compaction.retain_tokens=0"]].concat();
    let run = bed.start(with_window(9_000, summarising(pages(&bed, 9), summary)), &flags);
    has(&run.wait().exits(0).steps().pop().unwrap().conversation(), &[SUMMARY]);
}

#[test]
fn a_span_too_large_for_the_model_is_summarised_in_pieces() {
    let bed = bed();
    bed.run(pages(&bed, 20), &SMALL[..2]);
    let scenario = with_window(9_000, summarising([], say(SUMMARY)));
    let run = bed.start(scenario, &["--continue"]).wait().exits(0);
    let mut answered = summaries(&run.requests);
    answered.retain(|request| request.raw.len() / 4 <= 9_000);
    assert!(answered.len() > 2 && answered[1..].iter().all(|it| it.raw.contains(SUMMARY)));
    let seen: String = answered.iter().map(|request| request.conversation()).collect();
    has(
        &seen,
        &(0..12)
            .map(|it| format!("mark-{it};"))
            .collect::<Vec<_>>()
            .iter()
            .map(String::as_str)
            .collect::<Vec<_>>(),
    );
}

#[test]
fn a_message_larger_than_the_window_points_to_context_and_wedges_nothing() {
    let bed = bed();
    let huge = "灯塔 ".repeat(17_000);
    let mut stated = bed.command(&["run", "--preset=minimal", "--context-window=20000", &huge]);
    let run = bed.spawn(stated.args(&bed.model_flags()[..4])).wait().exits(1);
    has(&run.stderr, &["--context NAME=PATH", "20000"]);
    assert!(run.requests.is_empty());

    let refused = with_window(9_000, summarising([], say(SUMMARY)));
    let run = bed.start_with(&huge, refused, &["--preset=minimal"]).wait().exits(1);
    has(&run.stderr, &["--context NAME=PATH"]);
    assert!(run.requests.len() <= 3, "{} requests", run.requests.len());
    let scenario = with_window(9_000, summarising([], say(SUMMARY)));
    bed.start_with("Never mind.", scenario, &["--continue"]).wait().exits(0);
}

#[test]
fn a_trigger_below_the_system_prompt_warns_once() {
    let bed = bed();
    let run = bed
        .run(pages(&bed, 4), &["--preset=standard", "--set=compaction.recency_window_tokens=50"]);
    assert_eq!(run.stderr.matches("recency_window_tokens").count(), 1, "{}", run.stderr);
}

#[test]
fn pruning_spares_a_result_that_the_model_has_not_seen() {
    let bed = bed();
    let large = |name: &str| {
        read(&bed, name, &format!("{0}\nmiddle of {name}\n{0}", "lorem ".repeat(1_500)))
    };
    let room_for_one = [&SMALL[..], &["--set=compaction.recency_window_tokens=11500"]].concat();
    let run = bed.run([large("old.txt"), large("new.txt")], &room_for_one);
    let last = run.steps().pop().unwrap().conversation();
    has(&last, &["characters pruned; recall(seq=", "middle of new.txt"]);
    lacks(&last, &["middle of old.txt"]);
}

#[test]
fn the_providers_count_outlasts_a_resume() {
    let bed = bed();
    let choice = json!({"delta": {"content": "Done."}, "finish_reason": "stop"});
    let counted = json!({"choices": [choice], "usage": {"prompt_tokens": 11_000}});
    let mut replies = pages(&bed, 4);
    replies.push(dashr_testbed::raw([format!("data: {counted}\n\n")]));
    bed.start(script(replies), &SMALL).wait().exits(0);
    let run = bed.start(summarising([], say(SUMMARY)), &["--continue"]).wait().exits(0);
    assert_eq!(summaries(&run.requests).len(), 1);
}
