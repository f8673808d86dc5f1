//! Turns, steering, interrupts and questions in the terminal UI.

use std::time::Duration;

use dashr_testbed::{Gate, call, cell, error, eventually, json, say, script, team};

use super::tmux::{FLAT, Terminal};
use crate::{bed, has, lacks};

#[test]
fn a_turn_shows_its_cell_calls_diff_and_answer_and_can_be_resumed() {
    let bed = bed();
    bed.write("tide.txt", "low\n");
    let source = "depth = 6 * 7\nawait edit('tide.txt', 'low', 'high')\nfor n in range(40): print(f'row {n}')";
    let answer = "## Result\n\nThe depth is **42**:\n\n- first\n- second";
    bed.model.play(script([
        cell(source).thinking("Let me see."),
        say(answer),
        say("Welcome back."),
    ]));
    let terminal = Terminal::open(&bed, &[]);
    terminal.enter("Measure it");
    terminal.shows("depth int");
    terminal.shows("1 file changed");
    let text = terminal.rests_after("• second");
    has(
        &text,
        &["› Measure it", "∴ Let me see.", "● A step\n  │ depth = 6 * 7", "├ edit tide.txt"],
    );
    has(
        &text,
        &["│ -low\n  │ +high", "└ row 0", "… 32 more lines", "row 39", "  The depth is 42:"],
    );
    has(&text, &["context ", " tokens · cache 0% · workspace-write"]);
    lacks(&text, &["row 20", "**", "##"]);

    terminal.press(&["C-o"]);
    terminal.shows("row 20");
    terminal.press(&["q"]);
    assert_eq!(terminal.rests_after("• second"), text, "the pager leaves no trace");
    let session = bed.model.requests()[0].session().to_owned();
    has(&terminal.quit(), &[&format!("dashr --resume {session}")]);

    let terminal = Terminal::bare(&bed, &["--continue"]);
    has(&terminal.rests_after("• second"), &["› Measure it", "depth = 6 * 7"]);
    terminal.press(&["Up"]);
    terminal.enter(" again");
    terminal.shows("Welcome back.");
    has(&bed.model.requests()[2].conversation(), &["row 39", "Measure it again"]);
}

#[test]
fn typing_steers_a_turn_and_tab_queues_another() {
    let (bed, gate) = (bed(), Gate::default());
    let look = gate.before(call("glob", json!({ "pattern": "*" })));
    bed.model.play(script([look, say("Turned north."), say("Moored.")]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Sail");
    eventually("the first request", || bed.model.requests().len() == 1);
    terminal.shows("Type to steer");
    terminal.write("Then moor");
    terminal.press(&["Tab"]);
    terminal.enter("Go north");
    has(&terminal.shows("queued: Go north"), &["queued: Then moor"]);
    gate.open();
    lacks(&terminal.rests_after("Moored."), &["queued"]);
    let requests = bed.model.requests();
    has(&requests[1].last(), &["Go north"]);
    lacks(&requests[1].conversation(), &["Then moor"]);
    has(&requests[2].last(), &["Then moor"]);
}

#[test]
fn escape_stops_a_cell_and_the_person_shares_its_variables() {
    let bed = bed();
    let slow = cell("kept = 1700\nopen('started', 'w').close()\nawait asyncio.sleep(1000)");
    bed.model.play(script([slow, cell("print(f'sum={kept + mine}')"), say("Added.")]));
    let terminal = Terminal::open(&bed, &[]);
    terminal.enter("Wait");
    terminal.until("the cell to start", |_| bed.exists("started"));
    terminal.press(&["Escape"]);
    terminal.rests_after("■ Interrupted.");
    terminal.enter("/py mine = 17; print(kept + 1)");
    terminal.rests_after("1701");
    terminal.enter("Add them");
    has(&terminal.rests_after("Added."), &["sum=1717"]);
    has(&bed.model.requests()[1].conversation(), &["mine = 17"]);
}

#[test]
fn escape_keeps_half_a_reply_once() {
    let bed = bed();
    bed.model.play(script([say("First part.\n\nSecond part.\nThird").hanging()]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Speak");
    terminal.shows("Third");
    terminal.press(&["Escape"]);
    let text = terminal.rests_after("Interrupted.");
    has(&text, &["› Speak\n\n  First part.\n\n  Second part.\n  Third\n\n■ Interrupted."]);
}

#[test]
fn an_approval_shows_the_whole_command_and_is_obeyed() {
    let bed = bed();
    let outside = |name: &str| bed.root.join(name);
    let padding: String = (0..50).map(|n| format!("# line {n}\n")).collect();
    let escalate = |name: &str| {
        let command = format!("{padding}touch ../{name} # \x1b[2K");
        call("bash", json!({ "command": command, "escalate": "It is outside." }))
    };
    bed.model.play(script([escalate("allowed"), escalate("denied"), escalate("dismissed")]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Touch them");
    let text = terminal.until("the question", |it| it.contains("1. Allow"));
    has(&text, &["It is outside.", "│ # line 0\n", "│ # line 49\n", "│ touch ../allowed # ␛[2K"]);
    assert!(!outside("allowed").exists());
    terminal.press(&["Enter"]);
    terminal.until("the next", |it| it.contains("│ touch ../denied") && it.contains("2. Deny"));
    terminal.press(&["2"]);
    terminal.until("the last", |it| it.contains("│ touch ../dismissed") && it.contains("2. Deny"));
    terminal.press(&["Escape"]);
    has(&terminal.rests_after("Interrupted."), &["→ Allow", "→ Deny", "→ dismissed"]);
    assert_eq!(
        ["allowed", "denied", "dismissed"].map(|it| outside(it).exists()),
        [true, false, false]
    );
}

#[test]
fn a_question_takes_an_answer_of_the_persons_own() {
    let bed = bed();
    let question = json!({ "id": "a", "question": "Which harbour?", "options": ["Oban", "Wick"] });
    let todos = json!([{ "content": "Pick a harbour", "status": "in_progress" }]);
    bed.model.play(script([
        call("todo_write", json!({ "todos": todos })),
        call("ask_user_question", json!({ "questions": [question] })),
        say("Noted."),
    ]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Ask me");
    has(&terminal.shows("2. Wick"), &["? Which harbour?"]);
    terminal.enter("Pier 2");
    has(&terminal.rests_after("Noted."), &["Todos  0 of 1 done\n    ▸ Pick a harbour"]);
    has(&bed.model.requests()[2].last(), &["Pier 2"]);
}

#[test]
fn a_background_child_is_in_the_tree_and_outlives_escape() {
    let (bed, gate) = (bed(), Gate::default());
    let spawn = cell("await rlm('spawn', 'ROLE=scout Count herons', label='scout')");
    bed.model.play(team([
        ("root", vec![spawn, say("Waiting").hanging(), say("It saw seven.")]),
        ("scout", vec![gate.before(say("Seven herons."))]),
    ]));
    let terminal = Terminal::open(&bed, &[]);
    terminal.enter("Send a scout");
    terminal.shows("  Waiting\n");
    terminal.press(&["Escape"]);
    terminal.rests_after("Interrupted.");
    has(&terminal.shows("Agents  1 of 1 running"), &["● 1 scout"]);
    gate.open();
    lacks(&terminal.rests_after("It saw seven."), &["of 1 running"]);
}

#[test]
fn a_long_reply_reaches_the_scrollback_once_and_a_failure_is_explained() {
    let bed = bed();
    let reply: String = (0..120).map(|n| format!("- item {n} end\n")).collect();
    bed.model
        .play(script([say(reply).paced(Duration::from_millis(2)), error(400, "no such model")]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("List");
    let expected: String = (0..120).map(|n| format!("  • item {n} end\n")).collect();
    has(&terminal.rests_after("item 119 end"), &[&format!("› List\n\n{expected}\n┃")]);
    terminal.enter("More");
    terminal.rests_after("no such model");
}

#[test]
fn a_plan_is_reviewed_and_a_slow_cell_can_be_stopped() {
    let bed = bed();
    bed.model.play(script([
        cell("await exit_plan_mode('# Plan\\n1. Dredge the channel')"),
        cell("await asyncio.sleep(1000)"),
        say("It was slow."),
    ]));
    let terminal = Terminal::open(&bed, &["--set", "rlm-mode.cell_timeout=5"]);
    terminal.enter("/plan");
    terminal.rests_after("read-only · plan mode");
    terminal.enter("Deepen it");
    has(&terminal.shows("❯ 1."), &["│ # Plan\n  │ 1. Dredge the channel"]);
    terminal.press(&["1", "Enter"]);
    terminal.shows("2. Stop");
    terminal.press(&["2"]);
    terminal.rests_after("It was slow.");
    terminal.shows("workspace-write");
    has(&bed.model.requests()[2].last(), &["timed out"]);
}
