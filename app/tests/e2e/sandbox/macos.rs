//! The way of macOS: Seatbelt, and keepers that neither adopt orphans nor read `/proc`.
//!
//! On Linux a stand-in takes the place of `sandbox-exec`, so there the profile is only read.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use dashr_testbed::{Bed, DONE, Reply, Signal, call, cell, eventually, json, say, script};

use super::{bash, flat, prepare, sandboxed};
use crate::has;

/// One orphan has left the session, and the other has dropped its environment. Both ignore SIGTERM.
const ORPHANS: &str = r#"trap "" TERM
(perl -MPOSIX -e 'setsid; exec "sleep", 600' & echo $! >> pids)
(env -i /bin/sleep 600 & echo $! >> pids)
trap - TERM"#;

fn bed() -> Bed {
    bed_with(concat!("#!/usr/bin/env python3\n", include_str!("macos/sandbox_exec.py")))
}

fn bed_with(stand_in: &str) -> Bed {
    let mut bed = crate::bed();
    let path = bed.root.join("stand-in/sandbox-exec");
    bed.write(&path, stand_in);
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    bed.env.insert("DASHR_SANDBOX_EXEC".into(), path.display().to_string());
    bed
}

fn living_orphans(bed: &Bed) -> usize {
    prepare(bed, "for pid in $(cat pids); do ps -o stat= -p $pid || true; done")
        .lines()
        .filter(|state| !state.trim().starts_with('Z'))
        .count()
}

#[test]
fn cells_and_commands_write_only_the_workspace() {
    let bed = bed();
    let attempts =
        "open('cell', 'w')\nawait bash('touch command ../beyond')\nopen('../beyond', 'w')";
    has(&bed.run([cell(attempts)], &[]).results()[0], &["../beyond", "sandbox may be the cause"]);
    assert_eq!(["cell", "command", "../beyond"].map(|it| bed.exists(it)), [true, true, false]);
    sandboxed(&bed, "touch more", &["--sandbox", "read-only"]);
    assert!(!bed.exists("more"));
    has(&bed.dashr(&["doctor", "--preset", "minimal"]).stdout, &["Seatbelt", "was stopped"]);
}

#[test]
fn orphans_end_however_the_launcher_does() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let bed = bed();
        let last = bash(&format!("{ORPHANS}; echo $TMPDIR > scratch; touch started; sleep 600"));
        let mut running = bed.start(script([bash(ORPHANS), last]), &["--preset", "standard"]);
        running.until("the command", |_| bed.exists("started"));
        assert_eq!(living_orphans(&bed), 4);
        running.signal(signal);
        running.wait();
        eventually("the orphans to end", || living_orphans(&bed) == 0);
        eventually("the scratch folder to go", || !bed.exists(bed.read("scratch").trim()));
    }
}

#[test]
fn a_timeout_or_the_keepers_death_ends_a_commands_orphans() {
    let gone = "for pid in $(cat pids); do \
        while ps -o stat= -p $pid | grep -qv Z; do sleep 0.01; done; done; echo gone";
    let slow = json!({ "command": format!("{ORPHANS}; sleep 600"), "timeout": 2 });
    for ending in [call("bash", slow), bash(&format!("{ORPHANS}; kill -9 $PPID; sleep 600"))] {
        let results = flat(&bed(), [ending, bash(gone)], &["--sandbox", "danger-full-access"]);
        assert_eq!(results[1], "gone");
    }
}

#[test]
fn job_kill_takes_an_orphans_id_and_no_other() {
    let bed = bed();
    let mut bystander = bed.spawn(bed.program("sleep").arg("600"));
    let kill = |pid: &str| call("job_kill", json!({ "job_id": pid }));
    let pids = bed.work.join("pids");
    let own =
        Reply::from_fn(move |_| kill(fs::read_to_string(&pids).unwrap().lines().next().unwrap()));
    let replies = [
        bash(ORPHANS),
        kill(&bystander.pid().to_string()),
        own,
        bash("touch asked; sleep 600"),
        say(DONE),
    ];
    let mut running = bed.start(script(replies), &["--preset", "standard"]);
    running.until("the last command", |_| bed.exists("asked"));
    eventually("one orphan to end", || living_orphans(&bed) == 1);
    running.signal(Signal::SIGTERM);
    has(&running.wait().results()[1], &["no cell or command of this session"]);
    assert!(!bystander.has_ended());
}

#[cfg(target_os = "linux")]
#[test]
fn a_seatbelt_that_fails_its_probe_is_refused() {
    for (stand_in, cause) in [
        ("while [ $1 != -- ]; do shift; done; shift; exec \"$@\"", "a forbidden write got through"),
        ("echo sandbox_apply: not permitted >&2; exit 71", "another sandbox: sandbox_apply"),
    ] {
        let bed = bed_with(&format!("#!/bin/sh\n{}\n", stand_in.replace("$1", "\"$1\"")));
        let refusal = bed.start(script([]), &[]).wait().exits(2).stderr;
        has(&refusal, &[cause, "--sandbox danger-full-access"]);
        assert_eq!(sandboxed(&bed, "echo ran", &["--sandbox", "danger-full-access"]), "ran");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_profile_has_paths_only_as_parameters_and_the_nearest_rule_last() {
    let bed = bed();
    let odd = bed.root.join("odd\")) (allow default) @");
    fs::create_dir(&odd).unwrap();
    let profile = |flags: &[&str]| {
        sandboxed(&bed, "true", flags);
        bed.read("../stand-in/profile")
    };
    let root = bed.root.to_str().unwrap();
    let all = profile(&["--add-dir", root, "--add-dir", odd.to_str().unwrap()]);
    let text = all.split_once("\n-D").unwrap().0;
    assert_eq!(text.matches('(').count(), text.matches(')').count());
    crate::lacks(text, &[root, "allow default"]);
    let rule = |start: &str, kind: &str, path: &std::path::Path| {
        let ending = format!("={}", path.display());
        let names = all.lines().filter_map(|it| it.strip_prefix("-D")?.strip_suffix(&ending));
        let name = names.into_iter().find(|name| name.starts_with(kind)).unwrap();
        text.find(&format!("{start} (param \"{name}\"))")).unwrap()
    };
    rule("(allow file-write* (subpath", "WRITABLE", &odd);
    let order = [
        text.find("(deny default)").unwrap(),
        text.find("(allow network-outbound (remote ip").unwrap(),
        rule("(allow file-write* (subpath", "WRITABLE", &bed.root),
        rule("(deny file-write* (literal", "PROTECTED", &bed.home),
        rule("(deny file-read* file-write* (prefix", "HIDDEN", &bed.home.join("credentials.yml")),
        rule("(deny file-write-unlink (literal", "PINNED", &bed.root),
    ];
    assert!(order.is_sorted(), "{all}");

    crate::lacks(&profile(&["--no-network"]), &["remote ip", "mDNSResponder"]);
    let open = profile(&["--no-network", "--sandbox", "danger-full-access"]);
    has(&open, &["(allow default)", "(deny network-outbound (remote ip"]);
}
