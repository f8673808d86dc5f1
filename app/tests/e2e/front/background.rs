//! Sessions that outlive their terminal: `run --detach`, `ps`, `attach`, `send`, `wait` and `stop`.

use dashr_testbed::{
    Bed, Gate, Signal, call, cell, descendants, error, eventually, is_alive, json, say, script,
};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::tmux::{FLAT, Terminal};
use super::{WAIT_FOR_GO, ask_port, bash, pid_in};
use crate::{bed, has, lacks};

fn becomes(bed: &Bed, status: &str) {
    eventually(status, || bed.live().first().is_some_and(|it| it["status"] == status));
}

fn processes(bed: &Bed) -> Vec<u32> {
    let pid = bed.live()[0]["pid"].as_u64().unwrap() as u32;
    [vec![pid], descendants(pid)].concat()
}

fn attach<'a>(bed: &'a Bed, id: &str) -> Terminal<'a> {
    let terminal = Terminal::bare(bed, &["attach", id]);
    terminal.shows("» Session");
    terminal
}

#[test]
fn a_detached_session_is_steered_waited_for_stopped_and_started_again() {
    let (bed, gate) = (bed(), Gate::default());
    let replies = [gate.before(cell("herons = 7")), say("One."), cell("herons + 1"), say("Two.")];
    let id = bed.detach(replies, &[]);
    let listed = &bed.live()[0];
    assert_eq!([&listed["id"], &listed["cwd"]], [&json!(id), &json!(bed.work)]);
    eventually("the first request", || !bed.model.requests().is_empty());
    assert_eq!(bed.live()[0]["status"], "running");
    bed.dashr(&["send", &id[..id.len() - 2], "Mind the tide"]).exits(0);
    has(&json!(bed.log(&id)).to_string(), &["Mind the tide"]);
    has(&bed.dashr(&["session", "rm", &id]).exits(1).stderr, &["dashr stop"]);
    gate.open();
    assert_eq!(bed.dashr(&["wait", &id]).exits(0).stdout, "One.\n");
    has(&bed.model.requests()[1].last(), &["Mind the tide"]);
    becomes(&bed, "idle");

    let processes = processes(&bed);
    bed.dashr(&["stop", &id]).exits(0);
    eventually("its processes to end", || !processes.iter().copied().any(is_alive));
    assert_eq!(bed.dashr(&["wait", &id]).exits(0).stdout, "One.\n");
    assert!(bed.live().is_empty(), "`wait` started it");
    bed.dashr(&["send", &id, "And one more"]).exits(0);
    assert_eq!(bed.dashr(&["wait", &id]).exits(0).stdout, "Two.\n");
    has(&bed.model.requests()[3].last(), &["8"]);
}

#[test]
fn a_restart_keeps_the_folder_and_the_settings_and_takes_the_senders_environment() {
    let bed = bed();
    let probe = || bash("pwd; echo $TIDE; touch written");
    let replies = [say("One."), probe(), probe(), probe()];
    let limits = ["--sandbox", "read-only", "--max-steps", "2"];
    let id = bed.detach(replies, &[&FLAT[..], &limits].concat());
    bed.dashr(&["wait", &id]).exits(0);
    bed.dashr(&["send", &id, "/model compat/other"]).exits(0);
    bed.dashr(&["stop", &id]).exits(0);
    let mut send = bed.command(&["send", &id, "Look around"]);
    bed.spawn(send.current_dir(&bed.root).env("TIDE", "neap")).wait().exits(0);
    bed.dashr(&["wait", &id]).exits(3);
    let request = &bed.model.requests()[2];
    has(&request.results()[0], &[&format!("{}\nneap", bed.work.display())]);
    assert_eq!(request.body()["model"], "other");
    assert!(!bed.exists("written"));
}

#[test]
fn wait_tells_a_failure_from_a_stop_and_a_kill() {
    let bed = bed();
    let failed = bed.detach([error(400, "no such model")], &FLAT);
    has(&bed.dashr(&["wait", &failed]).exits(1).stderr, &["no such model"]);
    bed.dashr(&["stop", &failed]).exits(0);
    has(&bed.dashr(&["wait", &failed]).exits(1).stderr, &["no such model"]);

    let stopped = bed.detach([say("Half").hanging()], &FLAT);
    let waiting = bed.spawn(&mut bed.command(&["wait", &stopped]));
    bed.dashr(&["stop", &stopped]).exits(0);
    waiting.wait().exits(130);
    bed.dashr(&["wait", &stopped]).exits(130);

    let killed = bed.detach([bash("echo $$ > pid; sleep 600")], &FLAT);
    pid_in(&bed, "pid");
    let processes = processes(&bed);
    kill(Pid::from_raw(processes[0] as i32), Signal::SIGKILL).unwrap();
    eventually("its processes to end", || !processes.iter().copied().any(is_alive));
    bed.dashr(&["wait", &killed]).exits(1);
    assert!(bed.live().is_empty());
}

#[test]
fn a_new_session_clears_away_the_socket_of_a_killed_one_and_no_other() {
    let bed = bed();
    let has_files =
        |id: &str| ["sock", "token"].map(|it| bed.exists(format!("../home/live/{id}.{it}")));
    let killed = bed.detach([say("One.")], &FLAT);
    bed.dashr(&["wait", &killed]).exits(0);
    let doomed = processes(&bed)[0];
    let live = bed.detach([say("Two.")], &FLAT);
    bed.dashr(&["wait", &live]).exits(0);
    kill(Pid::from_raw(doomed as i32), Signal::SIGKILL).unwrap();
    eventually("its end", || !is_alive(doomed));
    assert_eq!(has_files(&killed), [true; 2]);
    bed.run([], &FLAT);
    assert_eq!([has_files(&killed), has_files(&live)], [[false; 2], [true; 2]]);
    assert_eq!(bed.live()[0]["id"], live);
}

#[test]
fn wrong_usage_starts_nothing() {
    let bed = bed();
    for flags in [["--preset", "no-such"], ["--context", "a=missing.csv"]] {
        bed.start(script([]), &[&["--detach"], &flags[..]].concat()).wait().exits(2);
    }
    for command in ["wait", "stop"] {
        has(&bed.dashr(&[command, "nobody"]).exits(2).stderr, &["nobody"]);
    }
    assert!(bed.live().is_empty());
}

#[test]
fn two_terminals_share_a_session_and_either_answers() {
    let bed = bed();
    let ask = ask_port(&["Bergen", "Oban"]);
    let id = bed.detach([ask, say("One."), say("Two.")], &FLAT);
    becomes(&bed, "waiting");
    let mut waiting = bed.spawn(&mut bed.command(&["wait", &id]));
    waiting.until("word of the question", |it| it.stderr().contains("Which port?"));
    let (first, second) = (attach(&bed, &id), attach(&bed, &id));
    first.shows("2. Oban");
    second.shows("2. Oban");
    second.enter("2");
    assert_eq!(waiting.wait().exits(0).stdout, "One.\n");
    has(&bed.model.requests()[1].last(), &["Oban"]);
    lacks(&first.rests_after("One."), &["❯ 1. Bergen"]);
    first.enter("From the first");
    has(&second.rests_after("Two."), &["From the first"]);
    first.enter("/quit");
    second.shows("exit 0, restored");
    eventually("its end", || bed.live().is_empty());
}

#[test]
fn unattended_nothing_waits_for_an_answer() {
    let bed = bed();
    let replies = [ask_port(&[]), say("One.")];
    let id = bed.detach(replies, &[&FLAT[..], &["--unattended"]].concat());
    assert_eq!(bed.dashr(&["wait", &id]).exits(0).stdout, "One.\n");
}

#[test]
fn a_cells_time_limit_does_not_wait_for_an_answer() {
    let bed = bed();
    let code = "await ask_user_question([{'id': 'port', 'question': 'Which port?'}])";
    let ask = call("ipython", json!({ "description": "Ask", "cell": code, "timeout": 1 }));
    let id = bed.detach([ask, say("One.")], &[]);
    assert_eq!(bed.dashr(&["wait", &id]).exits(0).stdout, "One.\n");
    becomes(&bed, "idle");
}

#[test]
fn a_turn_goes_on_without_its_terminal_and_the_next_one_sees_it_so_far() {
    let bed = bed();
    let command = &format!("echo so-$((40 + 2)); {WAIT_FOR_GO}");
    bed.model.play(script([bash(command), say("Half of it").hanging()]));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Work");
    terminal.shows("so-42");
    terminal.enter("/detach");
    has(&terminal.shows("exit 0, restored"), &["dashr attach"]);

    let id = bed.live()[0]["id"].as_str().unwrap().to_owned();
    let terminal = attach(&bed, &id);
    has(&terminal.shows("so-42"), &["Work"]);
    drop(terminal);
    bed.write("go", "");
    eventually("the second request", || bed.model.requests().len() == 2);
    attach(&bed, &id).shows("Half of it");
    assert_eq!(bed.live()[0]["status"], "running");
}

#[test]
fn an_idle_session_ends_by_itself_once_its_job_has() {
    let mut bed = bed();
    bed.env.insert("DASHR_IDLE_SECONDS".into(), "0".into());
    let job = call("bash", json!({ "command": WAIT_FOR_GO, "run_in_background": true }));
    let id = bed.detach([job, say("One.")], &FLAT);
    eventually("the answer", || json!(bed.log(&id)).to_string().contains("turn/end"));
    // One that fell idle later, with no job, shows that the first has had time to end.
    let later = bed.detach([say("Nothing to do.")], &FLAT);
    eventually("the later one's end", || bed.live().iter().all(|it| it["id"] != later));
    assert_eq!(bed.live()[0]["id"], id);
    bed.model.play(script([say("Two.")]));
    bed.write("go", "");
    eventually("its end", || bed.live().is_empty());
    bed.dashr(&["wait", &id]).exits(0);
}
