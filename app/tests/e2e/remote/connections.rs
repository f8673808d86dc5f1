//! Connections that drop, kernels that a server ends, and a launcher that dies.

use std::sync::Arc;

use dashr_testbed::{Jupyter, Reply, Signal, cell, eventually, is_alive, json, say, script};

use super::wire::Wire;
use super::{RESET, bed, once_saved, run};
use crate::has;

#[test]
fn nothing_is_lost_or_run_twice_however_often_the_connection_drops() {
    let bed = bed();
    let server = Jupyter::server(&bed, "server", &[]);
    let wire = Wire::to(server.port);
    let busy = "
        runs += 1
        for n in range(150):
            print(n)
            await bash(f'echo {n} >> calls # ' + 'x' * 4000)
    ";
    let (flaky, idle) = (wire.clone(), wire.clone());
    let replies = [
        cell("runs = 0; unsaveable = (n for n in [42])"),
        Reply::from_fn(move |_| {
            flaky.cut_after(150_000);
            cell(busy)
        }),
        Reply::from_fn(move |_| {
            idle.cut(false);
            cell("runs, next(unsaveable)")
        }),
    ];
    let run = run(&bed, json!({ "url": wire.url }), replies);
    let numbers: String = (0..150).map(|n| format!("{n}\n")).collect();
    assert_eq!(run.results()[1..], [numbers.trim_end(), "(1, 42)"]);
    assert_eq!(bed.read("calls"), numbers);
    assert!(wire.cuts() >= 5, "only {} cuts", wire.cuts());
    has(&run.stderr, &["dropped. Reconnecting."]);
}

#[test]
fn a_connection_that_goes_silent_is_noticed_and_replaced() {
    let bed = bed();
    let server = Jupyter::server(&bed, "server", &[]);
    let wire = Wire::to(server.port);
    let config = json!({ "url": wire.url, "reconnect_seconds": 8 });
    let silence = Reply::from_fn(move |_| {
        wire.go_silent();
        cell("next(unsaveable)")
    });
    let results = run(&bed, config, [cell("unsaveable = (n for n in [42])"), silence]).results();
    assert_eq!(results[1], "42");
}

#[test]
fn an_interrupt_waits_out_a_short_outage() {
    let bed = bed();
    let server = Jupyter::server(&bed, "server", &[]);
    let wire = Wire::to(server.port);
    let config = json!({ "url": wire.url });
    let outage = Reply::from_fn(move |_| {
        let wire = wire.clone();
        wire.cut(true);
        // Longer than a cell is given to obey an interrupt.
        std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_secs(4));
            wire.cut(false);
        });
        super::timed("while True: pass", 0.1)
    });
    let replies = [cell("unsaveable = (n for n in [42])"), outage, cell("next(unsaveable)")];
    assert_eq!(run(&bed, config, replies).results()[2], "42");
}

#[test]
fn messages_that_the_server_drops_for_their_rate_are_sent_again() {
    let bed = bed();
    let limit = "--ZMQChannelsWebsocketConnection.iopub_msg_rate_limit=5";
    let server = Jupyter::server(&bed, "server", &[limit]);
    let source = "import time\nfor n in range(60):\n    print(n); time.sleep(0.005)";
    let results = run(&bed, json!({ "url": server.url() }), [cell(source)]).results();
    assert!(results[0].lines().map(|line| line.parse::<u32>().unwrap()).eq(0..60), "{results:?}");
    has(&server.process.stderr(), &["IOPub message rate exceeded"]);
}

#[test]
fn a_kernel_that_the_server_restarts_or_deletes_is_replaced() {
    let bed = bed();
    let server = Arc::new(Jupyter::server(&bed, "server", &[]));
    let after = |method: &'static str, action: &'static str| {
        let server = server.clone();
        once_saved(&bed, "kept", move || {
            server.request(
                method,
                &format!("/api/kernels/{}{action}", server.kernels().pop().unwrap()),
            );
            cell("pass")
        })
    };
    let replies = [cell("kept = 42"), after("DELETE", ""), after("POST", "/restart"), cell("kept")];
    let results = run(&bed, json!({ "url": server.url() }), replies).results();
    has(&results[1], &[RESET, "Restored: kept."]);
    has(&results[2], &[RESET, "Restored: kept."]);
    assert_eq!((results[3].as_str(), server.kernels().len()), ("42", 0));
}

#[test]
fn an_agent_moves_on_from_a_server_that_stays_out_of_reach() {
    let bed = bed();
    let servers = ["first", "second"].map(|name| Jupyter::server(&bed, name, &[]));
    let wire = Wire::to(servers[0].port);
    let config = json!({ "url": [wire.url, servers[1].url()], "reconnect_seconds": 3 });
    let outage = once_saved(&bed, "kept", move || {
        wire.cut(true);
        cell("await write('never', '')")
    });
    let place = cell("kept, os.path.basename(os.getcwd())");
    let run = run(&bed, config, [cell("import os; kept = 42; os.getpid()"), outage, place]);
    let results = run.results();
    has(
        &run.steps()[2].conversation(),
        &["out of reach", "Restored: os, kept.", &servers[1].url()],
    );
    assert_eq!((results[2].as_str(), bed.exists("never")), ("(42, 'second')", false));
    has(&run.stderr, &["could not be shut down"]);
    eventually("the abandoned worker to end", || !is_alive(results[0].parse().unwrap()));
}

#[test]
fn what_cells_started_ends_with_the_launcher_even_if_that_is_killed() {
    let bed = bed();
    let server = Jupyter::server(&bed, "server", &[]);
    let preset = Jupyter::preset(&bed, json!({ "url": server.url(), "reconnect_seconds": 3 }));
    let start = "import os\nprint(os.getpid())\n!sleep 600 & echo $!";
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let scenario = script([cell(start), say("Thinking").hanging()]);
        let mut running = bed.start(scenario, &["--preset", &preset]);
        running.until("the cell's result", |it| it.requests().len() == 2);
        let printed = running.requests()[1].last();
        let pids: Vec<u32> = printed.lines().map(|line| line.parse().unwrap()).collect();
        assert!(pids.len() == 2 && pids.iter().copied().all(is_alive), "{printed}");
        running.signal(signal);
        running.wait();
        eventually("their end", || !pids.iter().copied().any(is_alive));
        assert!(signal == Signal::SIGKILL || server.kernels().is_empty());
    }
}
