//! No process outlives the launcher, or the command that it was stopped with.

use dashr_sdk::sandbox::Sandbox;
use dashr_testbed::{
    Bed, DONE, Reply, Signal, call, descendants, eventually, is_alive, json, say, script,
};

use super::{NO_VIEW, bash, flat};
use crate::mounted::Mounted;
use crate::{bed, has};

/// Leaves a process that has its own session, has lost its parent and ignores SIGTERM.
const DAEMON: &str = r#"(setsid bash -c 'trap "" TERM HUP INT; echo $$ > pid; exec sleep 600' &)
until [ -s pid ]; do sleep 0.01; done"#;

fn daemon(bed: &Bed) -> u32 {
    bed.read("pid").trim().parse().unwrap()
}

fn has_no_scratch(bed: &Bed) -> bool {
    bed.root.join("tmp").read_dir().unwrap().count() == 0
}

#[test]
fn nothing_is_left_however_the_launcher_ends() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        let bed = bed();
        let job = call("bash", json!({ "command": "sleep 600", "run_in_background": true }));
        let replies = [bash(DAEMON), job, bash("touch started; sleep 600")];
        let mut running = bed.start(script(replies), &["--preset", "standard"]);
        running.until("the command", |_| bed.exists("started"));
        let pids = [descendants(running.pid()), vec![daemon(&bed)]].concat();
        assert!(pids.len() >= 4 && is_alive(daemon(&bed)), "{pids:?}");
        running.signal(signal);
        running.wait();
        eventually(&format!("{pids:?} to end on {signal}"), || !pids.iter().copied().any(is_alive));
        eventually(&format!("the scratch folder to go on {signal}"), || has_no_scratch(&bed));
    }
}

/// Which of the supervisors runs first is up to the scheduler, hence the rounds.
#[test]
fn one_keeper_is_enough_to_clear_up_after_a_killed_launcher() {
    for command in [DAEMON, "echo $$ > pid; sleep 600"].repeat(5) {
        let bed = bed();
        // The reply is held back until the round is over.
        let (_round, over) = std::sync::mpsc::channel::<()>();
        let over = parking_lot::Mutex::new(over);
        let never = Reply::from_fn(move |_| {
            let _ = over.lock().recv();
            say(DONE)
        });
        let mut running = bed.start(script([bash(command), never]), &["--preset", "minimal"]);
        let requests = if command == DAEMON { 2 } else { 1 };
        running.until("the command", |it| bed.exists("pid") && it.requests().len() == requests);
        running.signal(Signal::SIGKILL);
        eventually(&format!("the scratch folder to go after `{command}`"), || has_no_scratch(&bed));
    }
}

#[test]
fn a_leftover_lives_on_until_the_launcher_exits() {
    let bed = bed();
    let chatty = "(until [ -e go ]; do sleep 0.01; done; echo late; touch survived) &";
    let wait =
        "touch go; until [ -e survived ]; do sleep 0.02; done; kill -0 $(cat pid) && echo alive";
    assert_eq!(flat(&bed, [bash(DAEMON), bash(chatty), bash(wait)], &[])[2], "alive");
    assert!(!is_alive(daemon(&bed)));
}

#[test]
fn a_timeout_lets_a_command_tidy_up_and_then_ends_all_of_it() {
    let bed = bed();
    let command = format!("trap 'echo tidied; exit' TERM; {DAEMON}; sleep 600 & wait");
    let slow = call("bash", json!({ "command": command, "timeout": 3 }));
    let results = flat(&bed, [slow, bash("test -d /proc/$(cat pid) || echo gone")], &[]);
    has(&results[0], &["tidied", "timed out after 3 s"]);
    assert_eq!(results[1], "gone");
}

#[test]
fn job_kill_takes_a_leftovers_pid_and_no_other() {
    let bed = bed();
    let mut bystander = bed.spawn(bed.program("sleep").arg("600"));
    let kill = |pid: u32| call("job_kill", json!({ "job_id": pid.to_string() }));
    let file = bed.work.join("pid");
    let own = Reply::from_fn(move |_| {
        kill(std::fs::read_to_string(&file).unwrap().trim().parse().unwrap())
    });
    let gone = bash("while test -d /proc/$(cat pid); do sleep 0.01; done; echo gone");
    let replies = [bash(DAEMON), kill(bystander.pid()), own, gone, say(DONE)];
    let results = bed.start(script(replies), &["--preset", "standard"]).wait().exits(0).results();
    has(&results[1], &["no cell or command of this session"]);
    assert_eq!((&*results[3], bystander.has_ended()), ("gone", false));
}

#[test]
fn a_later_command_stops_what_an_earlier_one_started() {
    for flags in [&[][..], &NO_VIEW] {
        let stop = "kill -9 $(cat pid) && while test -d /proc/$(cat pid); do sleep 0.01; done";
        assert_eq!(flat(&bed(), [bash(DAEMON), bash(stop)], flags)[1], "[no output]");
    }
}

#[test]
fn a_command_that_kills_its_keeper_leaves_nothing_unsupervised() {
    let bed = bed();
    let gone = "while test -d /proc/$(cat pid); do sleep 0.01; done; echo gone";
    let killing = bash(&format!("{DAEMON}; kill -9 $PPID; sleep 600"));
    assert_eq!(flat(&bed, [killing, bash(gone)], &[]), ["[exit code 137]", "gone"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_processes_go_on_printing_and_have_their_scratch_folder() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    let work = |name: &str| {
        format!(
            "touch {name}.up; until [ -e go ]; do sleep 0.01; done; seq 100000 && mktemp > {name}"
        )
    };
    let calls = [
        json!({ "command": work("job"), "run_in_background": true }),
        json!({ "command": format!("({}) &", work("leftover")) }),
    ];
    for arguments in calls {
        mounted.call("bash", arguments).await.unwrap();
    }
    eventually("both to start", || bed.exists("job.up") && bed.exists("leftover.up"));
    let sandbox = mounted.service::<dyn Sandbox>().await;
    let scratch = sandbox.scratch().await.unwrap();
    sandbox.keep_processes().await.unwrap();
    mounted.close().await;
    assert!(scratch.exists());
    bed.write("go", "");
    eventually("the scratch folder to go after them", || !scratch.exists());
    ["job", "leftover"].iter().for_each(|name| has(&bed.read(name), &[scratch.as_str()]));
}
