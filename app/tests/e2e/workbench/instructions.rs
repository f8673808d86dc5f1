//! AGENTS.md, and the facts of the session.

use dashr_testbed::{DONE, Reply, call, json, say, team};

use super::{STANDARD, first_conversation, flat};
use crate::{bed, has, lacks};

fn read(path: &str) -> Reply {
    call("read", json!({ "file_path": path }))
}

#[test]
fn files_arrive_as_messages_from_the_user_down_to_the_workspace() {
    let mut bed = bed();
    bed.write(bed.home.join("AGENTS.md"), "Rule of the user.");
    bed.write(bed.root.join("AGENTS.md"), "Rule above the repository.");
    bed.write(".git", "gitdir: elsewhere");
    bed.write("AGENTS.md", "Rule of the root.");
    bed.write("app/AGENTS.md", "Rule of the app.");
    bed.write("app/deep/AGENTS.md", "Rule of a deeper folder.");
    bed.work.push("app");
    let run = flat(&bed, [], &[]);
    let (first, workspace) = (run.steps()[0], bed.work.to_str().unwrap());
    let text = first.conversation();
    let places = ["of the user", "of the root", "of the app", "Please do"].map(|it| text.find(it));
    assert!(places[0].is_some() && places.is_sorted(), "{text}");
    lacks(&text, &["above the repository", "deeper folder"]);
    has(&text, &[&format!("Workspace: {workspace} (in the git repository"), "Date: 20"]);
    lacks(&first.system(), &["Rule of", workspace]);
}

#[test]
fn a_deeper_file_comes_once_and_is_followed_after_a_resume() {
    let bed = bed();
    bed.write("a/AGENTS.md", "Rule of a.");
    bed.write("a/b/AGENTS.md", "Rule of b.");
    bed.write("a/b/x.txt", "x");
    bed.write("c/AGENTS.md", "Rule of c.");
    let run = flat(&bed, [read("a/b/x.txt"), read("a/b/x.txt")], &[]);
    lacks(&run.steps()[0].raw, &["Rule of"]);
    has(&run.steps()[1].conversation(), &["Rule of a.", "Rule of b."]);
    assert_eq!(run.steps()[2].raw.matches("Rule of").count(), 2);

    bed.write("a/b/AGENTS.md", "A newer rule of b.");
    let resumed = flat(&bed, [read("a/b/x.txt")], &["--continue"]);
    has(&resumed.steps()[0].conversation(), &["A newer rule of b."]);
    assert_eq!(resumed.steps()[1].raw.matches("Rule of a.").count(), 1);
}

#[test]
fn an_edit_or_a_removal_is_told_at_the_next_step() {
    let bed = bed();
    bed.write("AGENTS.md", "Use tabs.");
    let rewrite = call("bash", json!({ "command": "echo Use four spaces. > AGENTS.md" }));
    let run = flat(&bed, [rewrite, call("bash", json!({ "command": "rm AGENTS.md" }))], &[]);
    has(&run.steps()[1].last(), &["Use four spaces."]);
    has(&run.steps()[2].last(), &["no longer holds"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "# Règles\n\nUse 空格.\n";
    let utf16 = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    let cases: [(&str, Vec<u8>); 4] = [
        ("AGENTS.md", format!("\u{feff}{}", text.replace('\n', "\r\n")).into()),
        ("AGENTS.md", format!("\n\n{text}\n\n").into()),
        ("AGENTS.md", utf16.collect()),
        ("agents.md", text.into()),
    ];
    for (name, bytes) in cases {
        let bed = bed();
        bed.write(name, bytes);
        has(&first_conversation(&bed), &["wins.\n\n# Règles\n\nUse 空格.\n"]);
    }
}

#[test]
fn a_huge_or_binary_file_is_named_once() {
    let bed = bed();
    bed.write("AGENTS.md", format!("{}The end.", "A rule. ".repeat(20_000)));
    bed.write(bed.home.join("AGENTS.md"), b"\x00\x01\x02");
    let run = flat(&bed, [call("get_goal", json!({}))], &[]);
    has(&run.steps()[0].conversation(), &["The file goes on after 65536 bytes"]);
    lacks(&run.steps()[0].raw, &["The end."]);
    assert_eq!(run.stderr.matches("instructions.max_bytes").count(), 1, "{}", run.stderr);
    assert_eq!(run.stderr.matches("it is binary").count(), 1, "{}", run.stderr);
}

#[test]
fn a_link_to_the_stored_keys_is_not_followed() {
    let bed = bed();
    let keys = bed.write(bed.home.join("credentials.yml"), "# sk-made-up-7\nversion: 1\n");
    std::os::unix::fs::symlink(keys, bed.work.join("AGENTS.md")).unwrap();
    bed.model.play(dashr_testbed::script([say(DONE)]));
    let mut command = bed.run_command(&STANDARD);
    let run = bed.spawn(command.env("DASHR_API_KEY", "unused").arg("Go.")).wait().exits(0);
    lacks(&run.steps()[0].raw, &["sk-made-up-7"]);
    has(&run.stderr, &["AGENTS.md is skipped"]);
}

#[test]
fn siblings_are_told_the_same_until_their_prompts() {
    let bed = bed();
    bed.write("AGENTS.md", "Use tabs.");
    let child = |task: &str| {
        call(
            "subagent",
            json!({ "prompt": format!("ROLE=child {task}"), "run_in_background": false }),
        )
    };
    let roles =
        [("root", vec![child("one"), child("two"), say(DONE)]), ("child", vec![say("Yes.")])];
    let run = bed.start(team(roles), &STANDARD).wait().exits(0);
    let children: Vec<_> = run.requests.iter().filter(|it| it.session() != run.session()).collect();
    let before_prompt = |index: usize| children[index].raw.split_once("ROLE=").unwrap().0;
    assert_eq!(before_prompt(0), before_prompt(1));
    has(before_prompt(0), &["Use tabs.", "at depth 1"]);
    lacks(&run.steps()[0].conversation(), &["at depth"]);
}
