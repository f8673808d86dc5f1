//! What a person sees of an approval, and what each answer does.

use dashr_testbed::{call, cell, json, say, script};

use super::{FLAT, bash, flat, project_settings, write};
use crate::front::tmux::Terminal;
use crate::{bed, has};

#[test]
fn an_approval_shows_the_command_or_the_diff_and_always_lasts() {
    let bed = bed();
    bed.write("tide.txt", "low\n");
    let edit =
        call("edit", json!({ "file_path": "tide.txt", "old_string": "low", "new_string": "high" }));
    let touch = |name| bash(&format!("touch {name}"));
    bed.model.play(script([
        touch("a"),
        touch("b"),
        touch("c"),
        touch("c"),
        edit,
        write("d", ""),
        say("One."),
    ]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("/ask");
    terminal.rests_after("ask mode");
    terminal.enter("Make them");
    for (shown, answer) in [
        ("│ touch a", "1"),
        ("│ touch b", "Not that one"),
        ("Always allow Bash(touch c)", "2"),
        ("│ +high", "2"),
    ] {
        terminal.shows(shown);
        terminal.enter(answer);
    }
    terminal.rests_after("One.");
    has(&bed.model.requests()[2].last(), &["DENIED", "Not that one"]);
    terminal.quit();
    assert_eq!(["a", "b", "c", "d"].map(|it| bed.exists(it)), [true, false, true, true]);

    let later = || flat(&bed, [touch("c"), write("e", "")], &["--continue"]).results();
    let is_denied = |results: Vec<String>| {
        Vec::from_iter(results.iter().rev().take(2).map(|it| it.contains("DENIED")))
    };
    assert_eq!(is_denied(later()), [true, false]);
    bed.dashr(&["trust", "--revoke"]).exits(0);
    assert_eq!(is_denied(later()), [true, true]);
}

#[test]
fn a_cell_waits_for_its_approval_and_goes_on() {
    let bed = bed();
    project_settings(&bed, json!({ "permissions": { "ask": ["Bash(touch:*)", "Edit(*.txt)"] } }));
    let source =
        "import os\nos.system('touch made')\nfor n in 'ab': open('tide.txt', 'a').write(n)";
    bed.model.play(script([cell(source), say("One.")]));
    let terminal = Terminal::open(&bed, &[]);
    terminal.enter("Make them");
    for question in ["Let the cell run this command?", "Let the cell change this file?"] {
        terminal.shows(question);
        terminal.enter("1");
    }
    terminal.rests_after("One.");
    assert_eq!((bed.exists("made"), bed.read("tide.txt").as_str()), (true, "ab"));
}

#[test]
fn nobody_is_asked_about_a_write_that_plan_mode_refuses() {
    let bed = bed();
    bed.model.play(script([cell("open('made.txt', 'w').close()"), say("One.")]));
    let terminal = Terminal::open(&bed, &["--ask"]);
    terminal.enter("/plan Make it");
    terminal.rests_after("One.");
    assert!(!bed.exists("made.txt"));
}

#[test]
fn only_a_write_that_the_sandbox_is_sure_to_refuse_needs_no_approval() {
    let bed = bed();
    bed.write("sub/keep", "");
    let writes = [write("../home/made", ""), bash("cd sub && echo > ../made"), write("made", "")];
    let results = flat(&bed, writes, &["--ask"]).results();
    let needs_approval = results.iter().map(|it| it.contains("needs a person's approval"));
    assert_eq!(Vec::from_iter(needs_approval), [false, true, true], "{results:?}");
    assert!(!bed.exists("made") && !bed.exists("../home/made"));
}
