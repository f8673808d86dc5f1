//! The slash commands that the terminal UI has of its own.

use dashr_testbed::{Reply, call, json, say, script};

use super::tmux::{FLAT, Terminal};
use crate::{bed, has, lacks};

fn write(content: &str) -> Reply {
    call("write", json!({ "file_path": "tide.txt", "content": content }))
}

#[test]
fn commands_are_completed_listed_and_corrected() {
    let bed = bed();
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.write("/he");
    terminal.shows("❯ /help");
    terminal.press(&["Enter"]);
    has(&terminal.rests_after("ctrl+o"), &["/rewind", "/diff", "/model [PROVIDER/MODEL]"]);
    terminal.enter("/plugins");
    has(&terminal.rests_after("The preset is standard."), &["agent-loop       active"]);
    terminal.enter("/modle");
    has(&terminal.shows("Did you mean /model?"), &["┃ /modle\n"]);
    terminal.press(&["C-c"]);
    terminal.enter("/quit");
    terminal.shows("exit 0, restored");
}

#[test]
fn sessions_are_forked_started_resumed_and_exported() {
    let bed = bed();
    bed.model.play(script(["One.", "Two.", "Three.", "Four."].map(say)));
    let terminal = Terminal::open(&bed, &FLAT);
    let steps = [
        ("/fork", "There is nothing to copy yet."),
        ("First", "One."),
        ("/fork", "This is a copy."),
        ("/model compat/other", "the model is compat/other"),
        ("In the fork", "Two."),
        ("/new", "This is a new session"),
        ("Afresh", "Three."),
    ];
    for (typed, shown) in steps {
        terminal.enter(typed);
        terminal.rests_after(shown);
    }
    terminal.enter("/resume");
    terminal.shows("Resume which session?");
    terminal.press(&["2"]);
    let original = bed.model.requests()[0].session().to_owned();
    terminal.rests_after(&format!("Session {original}"));
    terminal.enter("Back again");
    terminal.rests_after("Four.");
    terminal.enter("/export out.md");
    terminal.rests_after("Wrote");

    let requests = bed.model.requests();
    let models: Vec<_> = requests.iter().map(|it| it.body()["model"].as_str().unwrap()).collect();
    assert_eq!(models, ["mock", "other", "other", "mock"]);
    has(&requests[1].conversation(), &["First", "In the fork"]);
    lacks(&requests[2].conversation(), &["First"]);
    assert_eq!(requests[3].session(), original);
    has(&bed.read("out.md"), &["First", "Back again"]);
    lacks(&bed.read("out.md"), &["In the fork"]);
}

#[test]
fn rewind_takes_back_files_and_conversation_and_can_be_undone() {
    let bed = bed();
    bed.model.play(script([write("low"), say("One."), write("high"), say("Two."), say("Three.")]));
    let terminal = Terminal::open(&bed, &FLAT);
    for (typed, shown) in [("Make it low", "One."), ("Make it high", "Two.")] {
        terminal.enter(typed);
        terminal.rests_after(shown);
    }
    let rewind = |first: &str, second: &str| {
        terminal.enter("/rewind");
        for option in [first, second, "Take it back"] {
            terminal.shows(&format!("❯ 1. {option}"));
            terminal.press(&["Enter"]);
        }
    };
    rewind("Turn 2: Make it high", "Files, variables and conversation");
    has(
        &terminal.rests_after("Restored 1 file."),
        &["restore tide.txt (+1 -1)", "┃ Make it high\n"],
    );
    assert_eq!(bed.read("tide.txt"), "low");

    terminal.press(&["C-c"]);
    rewind("Rewind 1", "Files only");
    terminal.until("the undo", |it| it.matches("Restored 1 file.").count() == 2);
    assert_eq!(bed.read("tide.txt"), "high");
    terminal.enter("Go on");
    terminal.shows("Three.");
    let conversation = bed.model.requests()[4].conversation();
    has(&conversation, &["Make it low", "back to an earlier state", "Files taken back: tide.txt"]);
    lacks(&conversation, &["Make it high"]);
}

#[test]
fn reload_applies_an_edited_preset_or_keeps_the_old_one() {
    let bed = bed();
    bed.model.play(script(["One.", "Two.", "Three."].map(say)));
    let preset =
        |rows: &str| bed.write("mine.yml", format!("extends: standard\nplugins: [{rows}]\n"));
    preset("");
    let terminal = Terminal::open(&bed, &["--preset", "mine.yml"]);
    let steps = [
        ("", "First", "One."),
        ("{id: search, disabeld: true}", "/reload", "The old preset stays"),
        ("", "Second", "Two."),
        ("{id: search, disabled: true}", "/reload", "is applied"),
        ("", "Third", "Three."),
    ];
    for (rows, typed, shown) in steps {
        preset(rows);
        terminal.enter(typed);
        terminal.rests_after(shown);
    }
    has(&terminal.text(), &["disabeld"]);
    let requests = bed.model.requests();
    let has_grep: Vec<_> = requests.iter().map(|it| it.tools().contains(&"grep".into())).collect();
    assert_eq!(has_grep, [true, true, false]);
    assert_eq!(requests[2].session(), requests[0].session());
}
