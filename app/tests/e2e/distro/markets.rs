//! Markets, search and update.

use dashr_testbed::{Bed, Value, json};

use super::packs::skill;
use super::{colleague, commit, lay, plugin, with_row};
use crate::front::tmux::Terminal;
use crate::{bed, has, lacks};

const INDEX: &str = ".claude-plugin/marketplace.json";

fn found(bed: &Bed, words: &str) -> Vec<String> {
    let hits = plugin(bed, &["search", words, "--json"]).exits(0).json();
    let label = |it: &Value| format!("{}@{}", it["name"], it["market"]).replace('"', "");
    hits.as_array().unwrap().iter().map(label).collect()
}

/// What the model is told of skills.
fn menu(bed: &Bed, flags: &[&str]) -> String {
    bed.run([], flags).steps()[0].conversation()
}

#[test]
fn each_kind_of_entry_is_found_and_added_or_explained() {
    let bed = bed();
    let elsewhere = lay(&bed, "elsewhere", json!({ "deep/SKILL.md": skill("old", "") }));
    let (url, sha) = commit(&bed, &elsewhere);
    commit(
        &bed,
        &lay(&bed, "elsewhere", json!({ "deep/skills/a/SKILL.md": "", "deep/agents/a.md": "" })),
    );
    let plugins = json!([
        { "name": "knots", "source": "knots", "description": "Ties ropes \u{1b}[2J" },
        { "name": "rope", "source": "./", "strict": false, "skills": ["./skills/rope"] },
        { "name": "far", "source": { "source": "git-subdir", "url": url, "path": "deep", "ref": "main", "sha": sha } },
        { "name": "up", "source": "./../elsewhere" },
        { "name": "flag", "source": { "source": "url", "url": "--upload-pack=x://y" } },
        { "name": "run", "source": { "source": "command", "command": "touch ran" } },
        { "description": "It has no name." },
    ]);
    let files = json!({
        INDEX: { "name": "quay", "metadata": { "pluginRoot": "./packs" }, "plugins": plugins },
        "packs/knots/commands/tie.md": "Tie.",
        "skills/rope/SKILL.md": skill("rope", ""), "skills/other/SKILL.md": skill("other", ""),
    });
    let folder = lay(&bed, "quay", files);
    std::os::unix::fs::symlink("../../skills", format!("{folder}/packs/knots/skills")).unwrap();
    plugin(&bed, &["market", "add", &folder]).exits(0);
    assert_eq!(found(&bed, "Rope")[..2], ["rope@quay", "knots@quay"]);
    assert_eq!(found(&bed, "kno").last().unwrap(), "knots@quay");
    lacks(&plugin(&bed, &["search", "ties"]).exits(0).stdout, &["\u{1b}"]);

    let cases = [
        ("knots@quay", 0, "It has 2 skills, 1 command."),
        ("rope@quay", 0, "It has 1 skill."),
        ("far@quay", 0, "It has 1 skill."),
        ("up@quay", 2, "leads out of its folder"),
        ("flag@quay", 2, "no git URL"),
        ("run@quay", 2, "of the kind `command`"),
        ("knits@quay", 2, "did you mean `knots`?"),
        ("knots@key", 2, "there is no market `key`"),
    ];
    for (source, code, expected) in cases {
        let run = plugin(&bed, &["add", source]).exits(code);
        has(&(run.stdout + &run.stderr), &[expected]);
    }
    let rival =
        lay(&bed, "rival", json!({ "marketplace.json": { "name": "quay", "plugins": [] } }));
    has(&plugin(&bed, &["market", "add", &rival]).exits(2).stderr, &["another market is named"]);
    lay(&bed, "quay", json!({ INDEX: "{" }));
    has(&plugin(&bed, &["search", "rope"]).exits(0).stderr, &["warning: the market `quay`"]);
    plugin(&bed, &["market", "remove", "quay"]).exits(0);
    has(&plugin(&bed, &["list"]).exits(0).stdout, &["(knots@quay)"]);
}

#[test]
fn an_entry_is_updated_past_its_lock_and_installed_without_its_market() {
    let bed = bed();
    let release = |skill_name: &str, hooks: Value| {
        let entry =
            json!({ "name": "tides", "source": "./tides", "skills": "./more", "hooks": hooks });
        let files = json!({
            INDEX: { "name": "quay", "plugins": [entry] },
            "tides/more/a/SKILL.md": skill(skill_name, ""),
        });
        commit(&bed, &lay(&bed, "quay", files)).0
    };
    plugin(&bed, &["market", "add", &release("ebb", json!({}))]).exits(0);
    plugin(&bed, &["add", "tides@quay"]).exits(0);
    let flags = with_row(&bed, "standard", "tides", json!({}));
    bed.dashr(&["preset", "lock", flags[1]]).exits(0);
    has(&plugin(&bed, &["update"]).exits(0).stdout, &["is up to date"]);

    let hooks = |command| json!({ "UserPromptSubmit": [{ "hooks": [{ "type": "command", "command": command }] }] });
    release("flood", hooks("true"));
    has(
        &plugin(&bed, &["update", "--yes"]).exits(0).stderr,
        &["On UserPromptSubmit it runs: true"],
    );
    release("storm", hooks("echo Closed >&2; exit 2"));
    has(
        &plugin(&bed, &["update", "tides", "--yes"]).exits(1).stderr,
        &["`tides` stays at", "smoke:"],
    );
    has(&menu(&bed, &flags), &["Explains flood."]);
    let drift = bed.dashr(&["preset", "check", "--locked", flags[1]]).exits(2).stderr;
    has(&drift, &["the market's `hooks` of `tides`", "the plugin `tides` is locked"]);
    has(&menu(&colleague(&bed), &[flags[0], flags[1], "--locked"]), &["Explains ebb."]);
}

#[test]
fn an_update_runs_no_new_hook_unless_the_person_agrees() {
    let bed = bed();
    let hook = json!({ "command": format!("touch '{}/ran'", bed.work.display()) });
    let hooks = json!({ "hooks/hooks.json": { "UserPromptSubmit": [{ "hooks": [hook] }] } });
    let release = |name| lay(&bed, "tides", json!({ "skills/a/SKILL.md": skill(name, "") }));
    plugin(&bed, &["add", &release("ebb")]).exits(0);
    lay(&bed, "tides", hooks);
    let refused = plugin(&bed, &["update"]).exits(1).stderr;
    has(&refused, &["(new) On UserPromptSubmit it runs: touch", "stays at", "--yes"]);
    for (answer, outcome, has_run) in [("", "stays at", false), ("y", "Updated", true)] {
        let terminal = Terminal::bare(&bed, &["plugin", "update"]);
        terminal.shows("[y/N]");
        terminal.write(answer);
        terminal.press(&["Enter"]);
        terminal.shows(outcome);
        assert_eq!(bed.exists("ran"), has_run);
    }
    release("flood");
    lacks(&plugin(&bed, &["update"]).exits(0).stderr, &["(new)"]);
}

#[test]
fn each_curated_plugin_is_found_pinned_and_says_what_was_checked() {
    let bed = bed();
    let available = plugin(&bed, &["list", "--available", "--json"]).exits(0).json();
    assert_ne!(available, json!([]));
    for entry in available.as_array().unwrap() {
        let [name, source, checked] =
            ["name", "source", "checked"].map(|it| entry[it].as_str().unwrap());
        let hit = &plugin(&bed, &["search", name, "--json"]).exits(0).json()[0];
        assert_eq!((&hit["name"], &hit["market"]), (&entry["name"], &json!("dashr")));
        has(hit["checked"].as_str().unwrap(), &[checked, "(dashr "]);
        assert_eq!(source.split(['#', ':']).nth(2).map(str::len), Some(40), "{source}");
    }
    has(&plugin(&bed, &["market", "remove", "dashr"]).exits(2).stderr, &["built in"]);
}
