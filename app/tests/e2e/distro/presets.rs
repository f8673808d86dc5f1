use serde_json::{Value, json};

use super::checkout;
use crate::{bed, has, lacks};

/// The config of a row in the preset that a session recorded.
fn recorded(log: &str, id: &str) -> Value {
    let header: Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
    let rows = header["preset"]["preset"]["plugins"].as_array().unwrap();
    rows.iter().find(|row| row["id"] == id).unwrap()["config"].clone()
}

#[test]
fn a_persons_default_preset_holds_their_settings() {
    let bed = bed();
    bed.dashr(&["preset", "new", "default", "--extends", "minimal"]).exits(0);
    has(&bed.dashr(&["preset", "check"]).exits(0).stdout, &["`default` is valid"]);
    has(&bed.dashr(&["preset", "new", "default"]).exits(2).stderr, &["exists already"]);

    let path = bed.home.join("presets/default.yml");
    bed.write(&path, bed.read(&path) + "  - id: prompt\n    config: {append: Mind the tide.}\n");
    has(&bed.run([], &[]).requests[0].raw, &["Mind the tide."]);
    lacks(&bed.run([], &["--preset", "minimal"]).requests[0].raw, &["Mind the tide."]);

    bed.write(bed.home.join("presets/torn.yml"), "extends: [");
    has(&bed.dashr(&["preset", "list"]).exits(0).stdout, &["default", "yours", "rlm", "broken"]);
}

#[test]
fn a_mistake_stops_a_run_before_anything_starts() {
    let bed = bed();
    bed.write(
        "mine.yml",
        "extends: minimal\nplugins:\n  - id: budget\n    config: {max_stpes: 3}\n",
    );
    let run = bed.spawn(bed.run_command(&["--preset", "mine.yml"]).arg("Go.")).wait().exits(2);
    has(&run.stderr, &["mine.yml:4:14", "did you mean `max_steps`?", "config: {max_stpes: 3}"]);
    assert!(run.requests.is_empty() && !bed.home.join("sessions").exists());
}

#[test]
fn a_session_records_what_narrows_it_and_no_secret() {
    let mut bed = bed();
    bed.env.insert("NOTE".into(), "hunter2".into());
    bed.write(
        "wide.yml",
        "extends: minimal\nplugins: [{id: sandbox, config: {mode: danger-full-access}}]",
    );
    let cases = [
        ("minimal", "sandbox.mode=danger-full-access", "sandbox", Value::Null),
        ("minimal", "sandbox.mode=read-only", "sandbox", json!({ "mode": "read-only" })),
        (
            "./wide.yml",
            "sandbox.mode=workspace-write",
            "sandbox",
            json!({ "mode": "workspace-write" }),
        ),
        ("minimal", "budget.max_steps=9", "budget", Value::Null),
        ("minimal", "prompt.append=${NOTE}", "prompt", json!({ "append": "${NOTE}" })),
    ];
    for (preset, setting, row, expected) in cases {
        let run = bed.run([], &["--preset", preset, "--set", setting]);
        let log = bed.read(bed.session_dir(run.session()).join("session.jsonl"));
        assert_eq!(recorded(&log, row), expected, "{setting}");
    }
}

#[test]
fn a_lockfile_names_each_difference() {
    let bed = bed();
    bed.write("team.yml", "extends: minimal\n");
    let check = || bed.dashr(&["preset", "check", "team.yml", "--locked"]);
    has(&check().exits(2).stderr, &["dashr preset lock ./team.yml"]);
    bed.dashr(&["preset", "lock", "team.yml"]).exits(0);
    let locked = bed.read("team.lock");
    bed.write("team.lock", format!("\u{feff}{}", locked.replace('\n', "\r\n")));
    bed.dashr(&["preset", "install", "team.yml"]).exits(0);

    bed.write("team.yml", "extends: minimal\nplugins: [{id: search}, {id: retry, disabled: true}]");
    has(
        &check().exits(2).stderr,
        &["`search` is used, and is not locked", "`retry` is locked, and is no"],
    );
    bed.write("team.lock", locked.replace("core: \"", "core: \"9"));
    has(&bed.dashr(&["preset", "install", "team.yml"]).exits(2).stderr, &["locks dashr 9"]);
    bed.write("team.lock", locked.replacen("version: 1", "version: 2", 1));
    has(&check().exits(2).stderr, &["has format 2", "upgrade dashr"]);
}

#[test]
fn the_distributions_lockfile_is_fresh_and_has_every_plugin() {
    let bed = bed();
    bed.write("dashr.yml", bed.read(checkout().join("distro/dashr.yml")));
    bed.dashr(&["preset", "lock", "dashr.yml"]).exits(0);
    let locked = bed.read(checkout().join("distro/dashr.lock"));
    assert_eq!(bed.read("dashr.lock"), locked, "run `dashr preset lock distro/dashr.yml`");
    for plugin in bed.dashr(&["plugin", "list", "--json"]).json().as_array().unwrap() {
        has(&locked, &[&format!("\n  {}:\n", plugin["name"].as_str().unwrap()), "ipykernel=="]);
    }
}

/// The one plugin that no shipped preset has is mounted by its row of the matrix.
#[test]
fn every_shipped_preset_mounts_and_runs_with_no_key() {
    let bed = bed();
    for preset in ["minimal", "standard", "rlm", "hybrid"] {
        let said = bed.dashr(&["plugin", "check", preset]).exits(0).stdout;
        has(&said, &["ok: load, mount, smoke, unmount, mount again"]);
    }
}
