//! Timeouts in every state of a cell, and kernels that must be replaced.

use dashr_testbed::{Reply, cell, eventually, is_alive, say, team};

use super::{RESET, once_saved, timed};
use crate::{bed, has, lacks};

#[test]
fn a_timeout_stops_a_cell_in_any_state_and_keeps_its_variables() {
    let prepare = "
        import os, re, subprocess, time
        async def spin():
            while True:
                pass
        bystander = subprocess.Popen(['sleep', '600'])
        unsaveable = (n for n in [42])
    ";
    let states = [
        "while True: pass",
        "time.sleep(600)",
        "await asyncio.sleep(600)",
        "await asyncio.sleep(0)\nwhile True: pass",
        "await asyncio.sleep(0)\ntime.sleep(600)",
        "await asyncio.gather(spin(), asyncio.sleep(600))",
        "re.match('(a+)+$', 'a' * 60 + 'b')",
        "os.system('sleep 600')",
        "%%bash\nsleep 600",
        "await bash('sleep 600')",
        "while True: await job_list()",
        "class Slow:\n    def __repr__(self):\n        time.sleep(600)\nSlow()",
    ];
    let after = cell("next(unsaveable), bystander.poll()");
    let replies = [cell(prepare)].into_iter().chain(states.map(|it| timed(it, 0.2))).chain([after]);
    let results = bed().run(replies, &[]).results();
    for (state, result) in states.iter().zip(&results[1..]) {
        assert!(result.contains("timed out") && !result.contains(RESET), "{state}\n{result}");
    }
    assert_eq!(results.last().unwrap(), "(42, None)");
}

#[test]
fn an_interrupt_that_races_the_start_or_end_of_a_cell_loses_no_reply() {
    let racing = (0..120).map(|n| {
        let source =
            format!("import time; time.sleep({}e-4); await asyncio.sleep(0); {n}", n % 7 * 5);
        timed(&source, f64::from(n % 11 + 1) * 5e-4)
    });
    let replies = [cell("unsaveable = (n for n in [42])")].into_iter().chain(racing);
    let results = bed().run(replies.chain([cell("next(unsaveable)")]), &[]).results();
    assert_eq!((results.len(), results[121].as_str()), (122, "42"));
}

#[test]
fn a_task_that_hogs_the_loop_is_stopped_by_the_next_timeout() {
    let hog = "async def spin():\n    while True: pass\ntask = asyncio.create_task(spin())";
    let results = bed().run([cell(hog), timed("1", 0.2), cell("task.cancelled()")], &[]).results();
    assert_eq!((results[0].as_str(), results[2].as_str()), ("[no output]", "True"));
}

#[test]
fn a_stuck_kernel_is_replaced_and_the_cell_is_not_run_again() {
    let bed = bed();
    let stuck = timed("print('once', file=open('runs', 'a'), flush=True)\nsum(range(10**13))", 2.0);
    let define = cell("kept = 42; stream = (n for n in [])");
    let results = bed.run([define, once_saved(&bed, "kept", stuck), cell("kept")], &[]).results();
    has(
        &results[1],
        &[RESET, "ignored an interrupt", "Restored: kept.", "Lost: stream", "timed out"],
    );
    assert_eq!((results[2].as_str(), bed.read("runs").as_str()), ("42", "once\n"));
}

#[test]
fn a_crash_is_reported_with_its_line_even_while_workers_live() {
    let bed = bed();
    let define = cell("import ctypes, multiprocessing; kept = 42; pool = multiprocessing.Pool(1)");
    let crash = once_saved(&bed, "kept", cell("print('before')\nctypes.string_at(0)"));
    let results = bed.run([define, crash, cell("kept")], &[]).results();
    has(&results[1], &["before", "Segmentation fault", "line 2", RESET, "Lost: pool"]);
    lacks(&results[1], &["dashr_kernel"]);
    assert_eq!(results[2], "42");
}

#[test]
fn a_kernel_and_a_template_that_die_between_cells_are_replaced() {
    let bed = bed();
    let kill_both = Reply::from_fn(|request| {
        let pids: Vec<u32> = request.last().split(' ').map(|it| it.parse().unwrap()).collect();
        let script = format!("kill -9 {} {}", pids[0], pids[1]);
        assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
        eventually("their death", || !pids.iter().copied().any(is_alive));
        cell("pass")
    });
    let define = cell("import os; kept = 42; print(os.getppid(), os.getpid())");
    let results =
        bed.run([define, once_saved(&bed, "kept", kill_both), cell("kept")], &[]).results();
    has(&results[1], &[RESET, "Restored: os, kept."]);
    assert_eq!(results[2], "42");
}

#[test]
fn the_default_timeout_does_not_count_a_wait_for_a_child() {
    let wait = cell("(await rlm('spawn', 'ROLE=slow', run_in_background=False))['output']");
    // The child outlasts the timeout by running into it.
    let slow = vec![cell("await asyncio.sleep(600)"), say("Late.")];
    let scenario = team([("root", vec![wait, say("Done.")]), ("slow", slow)]);
    let run = bed().start(scenario, &["--set", "rlm-mode.cell_timeout=4"]).wait().exits(0);
    has(&run.results_of(&format!("{}.1", run.session()))[0], &["timed out after 4 s"]);
    assert_eq!(run.results(), ["'Late.'"]);
}
