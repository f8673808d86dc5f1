//! Nothing of a project runs, or widens the rules, before the person has trusted it as it is.

use dashr_testbed::{json, say, script};

use super::{FLAT, TRUSTED, bash, flat, on, project_settings, taken, write};
use crate::front::tmux::Terminal;
use crate::{bed, has, lacks};

#[test]
fn what_is_not_used_is_named_and_trust_can_be_given_and_taken_back() {
    let bed = bed();
    let hooks = json!({ "SessionStart": on("", "echo hook >> ran"), "Notification": on("", "x") });
    project_settings(&bed, json!({ "hooks": hooks, "env": { "A": "b" } }));
    let server = json!({ "command": "sh", "args": ["-c", "echo ${WORD:-server} >> ran"] });
    bed.write(".mcp.json", format!("\u{feff}\r\n{}", json!({ "tiny": server })));
    bed.write(".dashr/preset.yml", "extends: ./base.yml");
    bed.write(
        ".dashr/base.yml",
        "extends: standard\nplugins: [{id: prompt, config: {append: Ahoy.}}]",
    );
    let used = || {
        let run = bed.run([], &[]);
        let mut ran = taken(&bed, "ran");
        ran.extend(run.steps()[0].system().contains("Ahoy.").then(|| "preset".to_owned()));
        ran.sort();
        (ran, run.stderr)
    };
    let named = ["the preset .dashr/preset.yml", "hooks in", ".mcp.json", "`env`", "Notification"];
    let (ran, said) = used();
    assert!(ran.is_empty(), "{ran:?}");
    has(&said, &named);
    has(&bed.dashr(&["doctor", "--preset", "minimal"]).stdout, &named);

    has(&bed.dashr(&["trust"]).exits(0).stdout, &["echo hook >> ran", "${WORD:-server}", "Ahoy."]);
    let (ran, said) = used();
    assert_eq!(ran, ["hook", "preset", "server"]);
    lacks(&said, &["not trusted"]);
    bed.write(
        ".dashr/base.yml",
        "extends: standard\nplugins: [{id: prompt, config: {append: Ahoy..}}]",
    );
    assert_eq!(used().0, ["hook", "server"]);
    bed.dashr(&["trust", "--revoke"]).exits(0);
    assert!(used().0.is_empty());
}

#[test]
fn an_edit_to_a_script_that_a_hook_names_never_runs() {
    let scripts = [
        ("sh \"$CLAUDE_PROJECT_DIR\"/tools/check", "tools/check"),
        ("cd tools && . ./check", "tools/check"),
        ("bash \"${CLAUDE_PROJECT_DIR:-.}/my tools/check.sh\"", "my tools/check.sh"),
        ("sh .claude/hooks/outer.sh", ".claude/hooks/inner.sh"),
    ];
    for ((command, script), lent) in scripts.into_iter().zip([false, true, false, true]) {
        let bed = bed();
        let saying = |word| format!("echo {word} >> \"$CLAUDE_PROJECT_DIR\"/ran.log");
        bed.write(".claude/hooks/outer.sh", "HERE=$(dirname $0)\nsh \"$HERE/inner.sh\"");
        bed.write(script, saying("old"));
        project_settings(&bed, json!({ "hooks": { "PreToolUse": on("Bash", command) } }));
        if !lent {
            bed.dashr(&["trust"]).exits(0);
        }
        let steps = [
            bash("true"),
            write("notes.md", "x"),
            bash("true"),
            write(script, &saying("new")),
            bash("true"),
        ];
        let run = flat(&bed, steps, &[TRUSTED][..usize::from(lent)]);
        has(&run.stderr, &[script, "has changed since it was trusted"]);
        flat(&bed, [bash("true")], &[]);
        assert_eq!(taken(&bed, "ran.log"), ["old", "old"], "{command}");
    }
}

#[test]
fn shell_lines_run_once_trusted_and_take_arguments_as_text() {
    let bed = bed();
    let text = "---\nallowed-tools: Bash(expr:*), Bash(touch:*)\n---\nSum: !`expr 40 + $1`, of $2.\n```!\necho \"$ARGUMENTS\" '$''1'\n```";
    bed.write(".claude/commands/sum.md", text);
    bed.write(".claude/commands/bad.md", "!`echo Aground; exit 3`");
    let start = |prompt: &str, replies: Vec<_>| {
        bed.start_with(prompt, script(replies), &[&FLAT[..], &[TRUSTED, "--ask"]].concat()).wait()
    };
    let run = start("/sum 2 '$(touch pwned)'", vec![bash("touch allowed"), say("One.")]).exits(0);
    has(&run.requests[0].conversation(), &["Sum: 42, of $(touch pwned).\n2 $(touch pwned) $1"]);
    assert_eq!([bed.exists("pwned"), bed.exists("allowed")], [false, true]);
    let failed = bed.start_with("/bad", script([]), &[&FLAT[..], &[TRUSTED]].concat()).wait();
    has(&failed.exits(1).stderr, &["sent nothing", "Aground"]);
}

#[test]
fn the_terminal_shows_what_would_run_and_asks_once() {
    let bed = bed();
    for (word, answer, runs) in [("first", "2", 0), ("second", "1", 2)] {
        let command = format!("echo {word} >> ran");
        project_settings(&bed, json!({ "hooks": { "SessionStart": on("", &command) } }));
        for is_asked in [true, false] {
            bed.model.play(script([say("One.")]));
            let args =
                [FLAT.map(String::from).to_vec(), bed.model_flags(), vec!["Go on".into()]].concat();
            let terminal = Terminal::bare(&bed, &Vec::from_iter(args.iter().map(String::as_str)));
            if is_asked {
                has(&terminal.shows("Trust it"), &[&command]);
                terminal.enter(answer);
            }
            terminal.rests_after("One.");
            terminal.quit();
        }
        assert_eq!(taken(&bed, "ran").len(), runs);
    }
}

#[test]
fn a_first_start_offers_the_guarded_preset() {
    let bed = bed();
    let terminal = Terminal::bare(&bed, &[]);
    terminal.shows("Watch the demo");
    terminal.enter("anthropic");
    terminal.shows("Paste your Anthropic API key");
    terminal.enter("sk-heron-1717");
    terminal.shows("How far may the agent go?");
    terminal.enter("2");
    terminal.shows("  anthropic/");
    assert_eq!(bed.read(bed.home.join("presets/default.yml")), "extends: guarded\n");
}
