//! What the person can do in the terminal UI, beside sending a message.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use dashr_testbed::{Gate, Value, cell, eventually, say, script, team};

use super::tmux::{FLAT, Terminal};
use super::{PNG, WAIT_FOR_GO, bash};
use crate::{bed, has, lacks};

#[test]
fn the_persons_cells_and_commands_are_shown_once_and_reach_the_model() {
    let bed = bed();
    bed.model.play(script([cell("high_water"), say("One.")]));
    let terminal = Terminal::open(&bed, &[]);
    terminal.enter("!echo quay $((4 + 5)); exit 3");
    terminal.rests_after("✗ quay 9");
    terminal.enter("/py");
    terminal.shows("esc leaves");
    terminal.write("for n in (7, 11):");
    terminal.press(&["C-j", "Tab"]);
    terminal.enter("high_water = n * 389");
    terminal.rests_after("(no output)");
    terminal.write("1 + high_w");
    terminal.press(&["Tab"]);
    terminal.shows("1 + high_water");
    terminal.press(&["Enter"]);
    terminal.rests_after("4280");
    terminal.enter("import no_such_heron");
    lacks(&terminal.rests_after("✗ Traceback"), &["ipython"]);
    terminal.press(&["Escape"]);
    terminal.shows("Ask anything");
    terminal.enter("Go on");
    assert_eq!(terminal.rests_after("One.").matches("4280").count(), 1);
    let requests = bed.model.requests();
    has(&requests[0].conversation(), &["exit 3", "quay 9", "1 + high_water", "4280"]);
    assert_eq!(requests[1].last(), "4279");
    terminal.quit();
    has(&Terminal::open(&bed, &["--continue"]).shows("One."), &["│ 1 + high_water\n  └ 4280"]);
}

#[test]
fn a_steer_ends_a_wait_for_children_who_go_on_and_still_answer() {
    let (bed, gate) = (bed(), Gate::default());
    let wait =
        "await asyncio.gather(*[rlm('spawn', 'ROLE=kid', run_in_background=False) for _ in 'ab'])";
    let root = [vec![cell(wait), say("Noted.")], vec![say("Summed."); 2]].concat();
    bed.model.play(team([("root", root), ("kid", vec![gate.before(say("Counted."))])]));
    let terminal = Terminal::open(&bed, &[]);
    terminal.enter("Count");
    terminal.shows("2 of 2 running");
    terminal.enter("Skip the marsh");
    has(&terminal.rests_after("Noted."), &["2 of 2 running"]);
    gate.open();
    let answers =
        || bed.model.requests().last().unwrap().conversation().matches("Counted.").count();
    eventually("both answers", || answers() == 2);
}

#[test]
fn a_queued_message_is_taken_back_or_sent_after_a_stop() {
    let bed = bed();
    bed.model.play(script([bash(WAIT_FOR_GO), say("One.")]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Work");
    terminal.shows("Running");
    terminal.enter("Go east");
    terminal.shows("queued: Go east");
    terminal.press(&["Up"]);
    terminal.until("it to come back", |it| it.contains("┃ Go east") && !it.contains("queued"));
    terminal.press(&["C-w"]);
    terminal.enter("west");
    terminal.shows("queued: Go west");
    terminal.press(&["Escape"]);
    terminal.shows("Enter sends the queued message");
    terminal.press(&["Enter"]);
    terminal.rests_after("One.");
    let conversation = bed.model.requests()[1].conversation();
    assert_eq!(
        (conversation.matches("Go west").count(), conversation.contains("east")),
        (1, false)
    );
}

#[test]
fn shift_tab_changes_the_mode_and_leaves_the_text() {
    let bed = bed();
    bed.model.play(script([bash("touch made"), say("One.")]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.write("Make it");
    terminal.press(&["BTab"]);
    terminal.shows("ask mode");
    terminal.press(&["BTab"]);
    has(&terminal.shows("plan mode"), &["┃ Make it\n"]);
    terminal.press(&["Enter"]);
    terminal.rests_after("One.");
    assert!(!bed.exists("made"));
    terminal.press(&["BTab"]);
    terminal.until("the first mode", |it| !it.contains(" mode"));
}

#[test]
fn pictures_go_in_by_flag_by_mention_and_by_a_drop() {
    let bed = bed();
    let shot = bed.write("a shot.png", STANDARD.decode(PNG).unwrap());
    bed.model.play(script(["One.", "Two.", "Three."].map(say)));
    let flags = [&FLAT[..], &["--set", "llm.vision=true", "--image", "a shot.png", "What is it?"]];
    let terminal = Terminal::open(&bed, &flags.concat());
    terminal.rests_after("One.");
    terminal.enter("And @\"a shot.png\", not @missing.png ?");
    terminal.rests_after("Two.");
    terminal.paste(&format!("'{}'", shot.display()));
    terminal.enter("too");
    terminal.rests_after("Three.");
    let requests = bed.model.requests();
    let counts: Vec<_> = requests.iter().map(|it| it.raw.matches("data:image/").count()).collect();
    assert_eq!(counts, [1, 2, 3]);
    bed.write("fake.png", "text");
    has(&bed.dashr(&["run", "--image", "fake.png", "Look"]).exits(2).stderr, &["not a PNG"]);
}

#[test]
fn a_word_like_a_command_is_no_prompt() {
    let bed = bed();
    has(&bed.dashr(&["doctr"]).exits(2).stderr, &["`dashr doctor`"]);
    has(&bed.dashr(&["--model", "compat/mock", "doctor"]).exits(2).stderr, &["command first"]);
}

#[test]
fn the_history_is_searched_and_the_answer_copied_and_the_window_shown() {
    let bed = bed();
    let long = "x".repeat(100);
    bed.model.play(script([say("One."), say(format!("```\n{long}\n```"))]));
    let terminal = Terminal::open(&bed, &FLAT);
    let recording = terminal.record();
    for (typed, shown) in [("Chart the Estuary", "One."), ("Sail", "xxx")] {
        terminal.enter(typed);
        terminal.rests_after(shown);
    }
    has(&terminal.tmux(&["capture-pane", "-pJ"]), &[&long]);
    terminal.enter("/copy");
    let copied = STANDARD.encode(format!("```\n{long}\n```"));
    eventually("the copy", || recording().contains(&format!("\x1b]52;c;{copied}")));
    terminal.enter("/context");
    has(&terminal.rests_after("of 200.0k tokens"), &["system prompt", "your messages"]);
    terminal.enter("/cost");
    terminal.rests_after("this agent");
    terminal.press(&["C-r"]);
    terminal.write("estu");
    terminal.shows("❯ Chart the Estuary");
    terminal.press(&["Enter"]);
    terminal.shows("┃ Chart the Estuary");
}

#[test]
fn sessions_are_told_apart_by_name_branch_turns_and_origin() {
    let bed = bed();
    bed.write(".git/HEAD", "ref: refs/heads/neap\n");
    let named = |name| bed.run([], &[&FLAT[..], &["--name", name]].concat()).session().to_owned();
    let (anchor, bilge) = (named("anchor"), named("bilge"));
    let listed = || bed.dashr(&["session", "list", "--json"]).json();
    assert_eq!(listed()[0]["turns"], 1);
    bed.run([], &["--resume", &bilge]);
    bed.dashr(&["run", "--resume", &bilge, "/name bilge pump"]).exits(0);
    assert_eq!(
        [&listed()[0]["name"], &listed()[0]["turns"]],
        [&Value::from("bilge pump"), &2.into()]
    );
    bed.dashr(&["session", "fork", &bilge, "--at", "1"]).exits(0);
    bed.detach([say("One.")], &["--resume", &anchor]);
    bed.dashr(&["wait", &anchor]).exits(0);

    let terminal = Terminal::bare(&bed, &["--resume"]);
    let fork = format!("bilge · fork of {bilge} · neap · 1 turn");
    has(&terminal.shows("anchor · live · neap · 2 turns"), &[&fork, "bilge pump · neap · 2 turns"]);
    terminal.write("PUMP");
    terminal.until("a shorter list", |it| !it.contains("anchor"));
    terminal.press(&["Enter"]);
    terminal.shows(&format!("Session {bilge}"));
}
