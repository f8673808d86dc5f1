//! The terminal itself: the editor, resizing, colours, and giving it back.

use dashr_testbed::{Signal, call, json, say, script};

use super::tmux::{FLAT, Terminal};
use crate::{bed, has, lacks};

#[test]
fn with_no_terminal_it_points_to_run() {
    has(&bed().dashr(&[]).exits(2).stderr, &["dashr run"]);
}

#[test]
fn the_editor_takes_wide_text_lines_pastes_and_file_names() {
    let bed = bed();
    bed.write("src/harbour.rs", "");
    bed.write("build/harbour.o", "");
    bed.write(".gitignore", "build\n");
    bed.model.play(script([say("Read.")]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.write("海港🙂");
    terminal.until("the cursor", |_| terminal.value("#{cursor_x}") == "8");
    terminal.press(&["C-j"]);
    terminal.write("@harb");
    lacks(&terminal.shows("❯ src/harbour.rs"), &["harbour.o"]);
    terminal.press(&["Tab"]);
    let pasted: String = (0..30).map(|n| format!("line {n}\n")).collect();
    terminal.paste(&pasted);
    terminal.shows("┃ 海港🙂\n┃ @src/harbour.rs [paste 1: 30 lines]");
    assert!(bed.model.requests().is_empty(), "a pasted line end sends nothing");
    terminal.press(&["Enter"]);
    terminal.shows("Read.");
    let sent = format!("海港🙂\n@src/harbour.rs {}", pasted.trim_end());
    has(&bed.model.requests()[0].conversation(), &[&sent]);
}

#[test]
fn the_persons_own_editor_gets_the_text_and_the_keys() {
    let mut bed = bed();
    let script =
        bed.write("edit.sh", "echo editing; read more; printf ' and %s\\r\\n' \"$more\" >> \"$1\"");
    bed.env.insert("VISUAL".into(), format!("sh {}", script.display()));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.write("tea");
    terminal.press(&["C-g"]);
    terminal.shows("editing");
    terminal.enter("toast");
    terminal.shows("┃ tea and toast\n");
}

#[test]
fn resizing_leaves_one_editor_and_all_that_was_said() {
    let bed = bed();
    let words = "The tide tables for the northern harbours were corrected this morning.";
    bed.model.play(script([say("Before."), say(words)]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("One");
    terminal.rests_after("Before.");
    terminal.write(words);
    terminal.shows("morning.");
    for (width, rows) in [(40, 2), (120, 1), (23, 5), (40, 2)] {
        terminal.tmux(&["resize-window", "-x", &width.to_string(), "-y", "20"]);
        let text = terminal.until("the editor's rows", |it| {
            it.matches('┃').count() == rows && it.ends_with("workspace-write")
        });
        for once in ["The tide", "Before.", "compat/mock"] {
            assert_eq!(text.matches(once).count(), 1, "{text}");
        }
    }
    terminal.press(&["Enter"]);
    terminal.rests_after(
        "\n  The tide tables for the northern\n  harbours were corrected this morning.\n\n┃",
    );
}

#[test]
fn escape_sequences_are_shown_and_colour_is_optional() {
    for has_colour in [true, false] {
        let mut bed = bed();
        if has_colour {
            bed.env.remove("NO_COLOR");
        }
        bed.write("odd.txt", "file \x1b]2;from a file\x07");
        let read = call("read", json!({ "file_path": "odd.txt" }));
        bed.model.play(script([read, say("`said` \x1b]2;from a model\x07 \x1b[2J \u{9b}2J end")]));
        let terminal = Terminal::open(&bed, &FLAT);
        terminal.enter("Read it");
        has(
            &terminal.rests_after(" end"),
            &["› Read it", "␛]2;from a file␇", "␛]2;from a model␇ ␛[2J"],
        );
        lacks(&terminal.value("#{pane_title}"), &["from a"]);
        let styled = terminal.tmux(&["capture-pane", "-p", "-e"]);
        assert_eq!(
            styled.contains("\x1b[38;") || styled.contains("\x1b[36m"),
            has_colour,
            "{styled:?}"
        );
    }
}

#[test]
fn every_way_out_restores_the_terminal() {
    let bed = bed();
    let is_restored = |terminal: &Terminal, ending: &str| {
        let text = terminal.shows(&format!("{ending}, restored"));
        assert_eq!(terminal.value("#{cursor_flag} #{wrap_flag} #{alternate_on}"), "1 1 0");
        lacks(&text, &["Ask anything"]);
        text
    };
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.press(&["C-o"]);
    terminal.shows("q closes");
    terminal.signal(Signal::SIGTERM);
    is_restored(&terminal, "exit 143");

    let terminal = Terminal::open(&bed, &FLAT);
    terminal.press(&["C-c", "C-c"]);
    is_restored(&terminal, "exit 0");

    has(&is_restored(&Terminal::bare(&bed, &["--preset", "rml"]), "exit 2"), &["error: ", "rml"]);
    assert_eq!(bed.dashr(&["session", "list", "--json"]).json(), json!([]), "no session is left");
}

#[test]
fn a_first_start_stores_a_key_without_showing_it() {
    let bed = bed();
    let terminal = Terminal::bare(&bed, &FLAT);
    terminal.shows("Watch the demo");
    terminal.enter("anthropic");
    terminal.shows("Paste your Anthropic API key");
    terminal.paste("sk-heron-1717");
    terminal.shows("•••••");
    terminal.press(&["Enter"]);
    lacks(&terminal.shows("  anthropic/"), &["heron"]);
    has(&bed.read(bed.home.join("credentials.yml")), &["anthropic", "sk-heron-1717"]);
    assert!(!bed.home.join("history.jsonl").exists());
}

#[test]
fn with_no_sandbox_to_enforce_it_asks_first() {
    let mut bed = bed();
    bed.env.insert("DASHR_LANDLOCK_ABI".into(), "0".into());
    let model = bed.model_flags();
    let terminal =
        Terminal::bare(&bed, &model.iter().map(String::as_str).chain(FLAT).collect::<Vec<_>>());
    terminal.shows("❯ 1. Quit");
    terminal.press(&["2"]);
    terminal.shows("% · danger-full-access");
}
