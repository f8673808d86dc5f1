//! The flags of `run` that programs use, and readers that do not keep up.

use std::io::Read;
use std::process::Stdio;

use dashr_testbed::{Signal, error, eventually, is_alive, json, say, script};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::tmux::FLAT;
use super::{bash, pid_in};
use crate::{bed, has};

const SCHEMA: &str =
    r#"{"type": "object", "properties": {"herons": {"type": "integer"}}, "required": ["herons"]}"#;

fn flat<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&FLAT, more].concat()
}

#[test]
fn an_answer_is_asked_for_again_until_it_fits_the_schema() {
    let bed = bed();
    bed.write("shape.json", format!("\u{feff}{SCHEMA}\r\n"));
    let run = |replies: &[&str], more: &[&str]| {
        let flags = flat(&[&["--output-schema", "shape.json"], more].concat());
        bed.start(script(replies.iter().copied().map(say).collect::<Vec<_>>()), &flags).wait()
    };
    let fitted = run(&[r#"{"herons": "many"}"#, "```json\n{\"herons\": 7}\n```"], &[]).exits(0);
    assert_eq!(fitted.json(), json!({ "herons": 7 }));
    has(&fitted.requests[1].last(), &["herons"]);
    let events = run(&[r#"{"herons": 8}"#], &["--json"]).exits(0).events();
    assert_eq!(events.last().unwrap()["value"], json!({ "herons": 8 }));
    assert_eq!(run(&["No."; 5], &[]).exits(1).stdout, "");

    for broken in ["{", r#"{"type": "heron"}"#] {
        bed.write("shape.json", broken);
        assert!(run(&[], &[]).exits(2).requests.is_empty());
    }
}

#[test]
fn quiet_keeps_the_answer_and_errors() {
    let bed = bed();
    let run = bed.run([bash("echo low")], &flat(&["--quiet"]));
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("Done.\n", ""));
    let failed = bed.start(script([error(400, "no such model")]), &flat(&["--quiet"]));
    has(&failed.wait().exits(1).stderr, &["no such model"]);
}

#[test]
fn slash_commands_rewind_and_fork_a_run() {
    let bed = bed();
    let id = bed.run([bash("echo low > tide")], &FLAT).session().to_owned();
    bed.run([bash("echo high > tide")], &["--resume", &id]);
    bed.dashr(&["run", "--resume", &id, "/rewind 2 files"]).exits(0);
    assert_eq!(bed.read("tide"), "low\n");
    let forked = bed.dashr(&["run", "--resume", &id, "/fork"]).exits(0);
    let listed = bed.dashr(&["session", "list", "--json"]).json();
    let fork = listed.as_array().unwrap().iter().find(|it| it["id"] != id.as_str()).unwrap();
    has(&(forked.stdout + &forked.stderr), &[fork["id"].as_str().unwrap()]);
}

#[test]
fn kept_processes_outlive_only_a_run_that_completed_and_can_still_write() {
    let bed = bed();
    let server = "(while echo tick; do echo >> ticks; sleep 0.05; done) & echo $! > pid";
    let mut command = bed.run_command(&flat(&["--keep-processes", "Serve"]));
    bed.model.play(script([bash(server), say("Served.")]));
    // This returns only once nothing holds the pipes.
    assert!(command.output().unwrap().status.success());
    let (pid, ticks) = (pid_in(&bed, "pid"), bed.read("ticks").len());
    eventually("more output", || bed.read("ticks").len() > ticks + 5);
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();

    let replies = [bash("sleep 600 & echo $! > lost"), error(400, "no")];
    bed.start(script(replies), &flat(&["--keep-processes"])).wait().exits(1);
    eventually("the end of a failed run's process", || !is_alive(pid_in(&bed, "lost")));
}

#[test]
fn a_reader_that_stalls_delays_no_step_and_loses_no_event() {
    let bed = bed();
    let steps = (0..20).map(|step| bash(&format!("seq {step} 3000")));
    bed.model.play(script(steps.chain([say("Done.")])));
    let mut command = bed.run_command(&flat(&["--json", "Count"]));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the last step", || bed.model.requests().len() == 21);
    let mut output = String::new();
    child.stdout.take().unwrap().read_to_string(&mut output).unwrap();
    assert!(child.wait().unwrap().success());
    let logged = bed.log(bed.model.requests()[0].session()).len();
    assert!(output.len() > 1 << 17, "too little to fill a pipe");
    assert_eq!(output.lines().filter(|line| line.contains(r#""seq":"#)).count(), logged);
}

#[test]
fn a_signal_ends_a_run_whose_reader_has_stalled() {
    let bed = bed();
    let steps = (0..20).map(|step| bash(&format!("seq {step} 3000")));
    bed.model.play(script(steps.chain([say("Half").hanging()])));
    let mut command = bed.run_command(&flat(&["--json", "Count"]));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the last step", || bed.model.requests().len() == 21);
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    eventually("its end", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(130));
}
