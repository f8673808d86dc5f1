//! What the terminal UI shows of work, while it runs and afterwards.

use dashr_testbed::{call, cell, eventually, json, say, script, team};

use super::tmux::{FLAT, Terminal};
use super::{PNG, WAIT_FOR_GO, ask_port, bash};
use crate::{bed, has, lacks};

#[test]
fn output_shows_as_it_comes_and_an_interrupt_keeps_it() {
    let command = "printf 'so far %s' $((40 + 2)); sleep 600";
    let in_cell = cell(&format!("print(7 * 11, flush=True)\nawait bash(\"{command}\")"));
    for (reply, flags) in [(bash(command), &FLAT[..]), (in_cell, &[])] {
        let bed = bed();
        bed.model.play(script([reply, say("One.")]));
        let terminal = Terminal::open(&bed, flags);
        terminal.enter("Work");
        let running = terminal.shows("┊ so far 42");
        assert_eq!(running.contains("┊ 77"), flags.is_empty(), "{running}");
        terminal.press(&["Escape"]);
        let stopped = terminal.rests_after("Interrupted.");
        has(&stopped, &["so far 42"]);
        lacks(&stopped, &["┊"]);
        terminal.enter("Go on");
        terminal.rests_after("One.");
        has(&bed.model.requests()[1].results()[0], &["so far 42"]);
    }
}

#[test]
fn every_change_is_shown_once_and_the_turn_ends_with_its_files() {
    let bed = bed();
    bed.write("rates.py", "RATE = 'old'\n");
    bed.write("tide.txt", "low\n");
    bed.write("stale.txt", "x\n");
    let replies = [
        cell("open('rates.py', 'w').write(f'RATE = {7 * 859}\\n')\n1 / 0"),
        cell(
            "await edit('tide.txt', 'low', 'HIGH'.lower())\nawait bash('rm stale.txt; seq 3 > made')",
        ),
        say("One."),
    ];
    bed.model.play(script(replies));
    let terminal = Terminal::open(&bed, &[]);
    terminal.enter("Change them");
    let screen = terminal.rests_after("4 files changed");
    has(&screen, &["± rates.py (+1 -1)", "-RATE = 'old'", "+RATE = 6013", "± made (new, +3)"]);
    has(&screen, &["± stale.txt (deleted, -1)"]);
    assert_eq!(screen.matches("+high").count(), 1, "{screen}");
    terminal.enter("!echo more >> made");
    terminal.rests_after("± made (+1 -0)");
    terminal.enter("/diff");
    has(&terminal.rests_after("4 files have changed"), &["  made (new, +4)\n"]);
}

#[test]
fn reads_are_folded_first_and_a_failure_never() {
    let bed = bed();
    bed.write("a.txt", "a");
    let source = "for _ in range(9): await read('a.txt')\nfor n in range(15): await bash(f'exit {n // 14 * 7}')";
    bed.model.play(script([cell(source), say("One.")]));
    let terminal = Terminal::open(&bed, &[]);
    terminal.enter("Look");
    has(&terminal.rests_after("One."), &["├ bash exit 7  exit 7", "… and 2 bash, 5 read"]);
    terminal.press(&["C-o"]);
    terminal.write("/EXIT 7");
    terminal.shows("/EXIT 7");
    terminal.write("x");
    terminal.shows("no match");
}

#[test]
fn jobs_are_counted_shown_stopped_and_heard_of_when_they_end() {
    let bed = bed();
    let job =
        |command: &str| call("bash", json!({ "command": command, "run_in_background": true }));
    let failing = job(&format!("echo quay $((4 + 5)); {WAIT_FOR_GO}; exit 3"));
    let reading = call("job_output", json!({ "job_id": "job-1" }));
    bed.model.play(script([failing.and(job("sleep 600")), say("One."), reading, say("Two.")]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Serve");
    terminal.rests_after("2 jobs");
    terminal.enter("/jobs stop 2");
    terminal.rests_after("· 1 job");
    bed.write("go", "");
    terminal.until("its end", |it| it.contains("exit code 3") && !it.contains("· 1 job"));
    terminal.enter("/jobs job-1");
    terminal.rests_after("quay 9");
    terminal.enter("And now?");
    assert_eq!(terminal.rests_after("Two.").matches("↳ jobs: job-1").count(), 1);
    let requests = bed.model.requests();
    has(
        &requests[2].conversation(),
        &["The user stopped job-2", "job-1 has completed with exit code 3"],
    );
    has(&requests[3].last(), &["quay 9"]);
}

#[test]
fn a_child_is_opened_sent_a_message_and_stopped_alone() {
    let bed = bed();
    let spawn = |role: &str| call("subagent", json!({ "prompt": format!("ROLE={role}") }));
    bed.model.play(team([
        ("root", vec![spawn("kid"), say("Sent."), say("Heard."), say("Heard again.")]),
        (
            "kid",
            vec![bash(&format!("echo $((7 * 2)) herons; {WAIT_FOR_GO}")), say("Half").hanging()],
        ),
    ]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Send one out");
    lacks(&terminal.rests_after("Sent."), &["14 herons"]);
    terminal.enter("/agents 1");
    terminal.shows("┊ 14 herons");
    terminal.enter("Egrets too");
    terminal.shows("queued: Egrets too");
    bed.write("go", "");
    terminal.shows("Half");
    let requests = bed.model.requests();
    assert!(
        requests.last().is_some_and(|it| it.session().ends_with(".1") && it.last() == "Egrets too")
    );
    terminal.press(&["C-c"]);
    terminal.shows("Interrupted.");
    terminal.press(&["Escape"]);
    assert_eq!(terminal.rests_after("Heard.").matches("Sent.").count(), 1);
}

#[test]
fn a_picture_is_a_link_that_a_key_opens_and_is_drawn_where_it_can_be() {
    let mut bed = bed();
    let opener = bed.write("../open", "#!/bin/sh\ncp \"$1\" opened\n");
    bed.spawn(bed.program("chmod").arg("+x").arg(&opener)).wait().exits(0);
    bed.env.insert("BROWSER".into(), opener.display().to_string());
    let show = format!(
        "from IPython.display import Image\nimport base64\nImage(base64.b64decode('{PNG}'))"
    );
    for (variable, is_drawn) in [("LC_TERMINAL=", false), ("LC_TERMINAL=iTerm2", true)] {
        bed.model.play(script([cell(&show), say("One.")]));
        let terminal = Terminal::through(&bed, &["env", "TMUX=", variable], &[]);
        let recording = terminal.record();
        terminal.enter("Chart it");
        lacks(&terminal.rests_after("One."), &["[image"]);
        eventually("the link", || recording().contains("One."));
        has(&recording(), &["\x1b]8;;file:///", "picture 1×1"]);
        assert_eq!(recording().contains("\x1b]1337;File="), is_drawn);
        terminal.press(&["C-x"]);
        eventually("the opener", || bed.exists("opened"));
    }
}

#[test]
fn a_question_rings_unless_the_terminal_has_the_focus() {
    let bed = bed();
    bed.model.play(script([ask_port(&["Oban"]), say("One."), ask_port(&["Oban"]), say("Two.")]));
    let terminal = Terminal::open(&bed, &FLAT);
    let recording = terminal.record();
    for (report, answer, bells) in [("\x1b[I", "One.", 0), ("\x1b[O", "Two.", 1)] {
        terminal.write(report);
        terminal.enter("Sail");
        terminal.shows("❯ 1. Oban");
        terminal.press(&["Enter"]);
        terminal.rests_after(answer);
        eventually("the recording", || recording().contains(answer));
        assert_eq!(recording().matches('\x07').count(), bells);
    }
}
