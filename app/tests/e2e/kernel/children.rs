//! The kernels of child agents: forks, copies, and giving a kernel up.

use dashr_testbed::{Reply, Run, cell, eventually, is_alive, say, team};

use super::RESET;
use crate::{bed, has, lacks};

/// The results of the agent that made the `index`th first request. The root is 0.
fn results(run: &Run, index: usize) -> Vec<String> {
    let mut sessions: Vec<_> = Vec::new();
    for session in run.requests.iter().map(|request| request.session()) {
        if !sessions.contains(&session) {
            sessions.push(session);
        }
    }
    run.results_of(sessions[index])
}

fn play<const N: usize>(roles: [(&str, Vec<Reply>); N], flags: &[&str]) -> Run {
    let bed = bed();
    bed.write("lines.txt", format!("{}\nsecond\n", "x".repeat(100_000)));
    bed.start(team(roles), flags).wait().exits(0)
}

#[test]
fn a_live_fork_has_even_what_cannot_be_saved_and_shares_nothing() {
    let fork = "
        import threading, time
        stream, rows, file = (n for n in range(9)), [1], open('lines.txt')
        def chatter():
            while True:
                print(end='')
        threading.Thread(target=chatter, daemon=True).start()
        await rlm('fork', 'ROLE=twin', run_in_background=False)
        next(stream), rows, len(file.read())
    ";
    let twin = "
        rows.append(2)
        print(next(stream), next(stream), len(file.read()), (await read('lines.txt'))['totalLines'])
        await rlm('fork', 'ROLE=grandchild', run_in_background=False)
        rows
    ";
    let spin = super::timed("while True: pass", 0.2);
    let run = play(
        [
            ("root", vec![cell(fork), say("Done.")]),
            ("twin", vec![cell(twin), spin, cell("next(stream)"), say("Done.")]),
            ("grandchild", vec![cell("rows.append(3); next(stream), rows"), say("Done.")]),
        ],
        &[],
    );
    assert_eq!(results(&run, 0), ["(0, [1], 100008)"]);
    let twin = results(&run, 1);
    assert_eq!((twin[0].as_str(), twin[2].as_str()), ("0 1 100008 2\n[1, 2]", "2"));
    has(&twin[1], &["timed out"]);
    assert_eq!(results(&run, 2), ["(2, [1, 2, 3])"]);
}

#[test]
fn an_unsafe_fork_falls_back_to_a_snapshot_and_says_so() {
    let fork = "
        import sys, types
        sys.modules['grpc'] = types.ModuleType('grpc')
        stream, rows = (n for n in range(9)), [1]
        await rlm('fork', 'ROLE=twin', run_in_background=False)
    ";
    let twin = vec![cell("rows, 'stream' in globals()"), say("Done.")];
    let run = play([("root", vec![cell(fork), say("Done.")]), ("twin", twin)], &[]);
    let said = ["came from a snapshot", "`grpc` is imported", "Lost: stream"];
    has(&results(&run, 0)[0], &said);
    has(&run.requests[1].conversation(), &said);
    assert_eq!(results(&run, 1), ["([1], False)"]);
}

#[test]
fn copies_stand_alone_and_a_bad_name_starts_nothing() {
    let spawn = "
        import math
        factor, big, stream = 2, list(range(50_000)), (n for n in [])
        def scale(n):
            return math.floor(n * factor)
        for names in (['big', 'facter'], ['stream']):
            try:
                await rlm('spawn', 'ROLE=never', variables=names)
            except ToolCallError as error:
                print(error)
        await rlm('spawn', 'ROLE=kid', variables=['scale', 'big'], run_in_background=False);
    ";
    let kid = vec![cell("scale(len(big)), 'factor' in globals()"), say("Done.")];
    let run = play([("root", vec![cell(spawn), say("Done.")]), ("kid", kid)], &[]);
    has(
        &results(&run, 0)[0],
        &["NOT_FOUND", "`facter`", "INVALID_ARGS", "`stream` cannot be copied"],
    );
    has(&run.requests[1].conversation(), &["big (list, 50,000 items)"]);
    assert_eq!(results(&run, 1), ["(100000, False)"]);
}

#[test]
fn an_idle_child_gives_up_its_kernel_and_gets_it_back() {
    let spawn =
        "kid = await rlm('spawn', 'ROLE=kid', run_in_background=False); print(kid['output'])";
    let wake = Reply::from_fn(|request| {
        let pid = request.last().parse().unwrap();
        eventually("the child's kernel to go", || !is_alive(pid));
        cell("await agent_message('child', 'Go on.', kid['subagentId'])")
    });
    let root = vec![cell(spawn), wake, say("Waiting."), say("Done.")];
    let kid = vec![
        cell("import os; kept = 42; os.getpid()"),
        Reply::from_fn(|request| say(request.last())),
        cell("kept"),
        say("Done."),
    ];
    let run = play([("root", root), ("kid", kid)], &["--set", "ipython.idle_seconds=0"]);
    assert_eq!(results(&run, 1)[1], "42");
    lacks(&run.requests.last().unwrap().conversation(), &[RESET]);
}

#[test]
fn many_children_start_at_once() {
    let fan_out = "
        calls = [rlm('spawn', 'ROLE=kid', run_in_background=False) for _ in range(24)]
        len({done['output'] for done in await asyncio.gather(*calls)})
    ";
    let kid = vec![cell("import os; os.getpid()"), Reply::from_fn(|request| say(request.last()))];
    let run = play([("root", vec![cell(fan_out), say("Done.")]), ("kid", kid)], &[]);
    assert_eq!(results(&run, 0), ["24"]);
}

#[test]
fn a_long_batch_of_queries_goes_in_pieces_and_comes_back_in_order() {
    let ask = "
        answers = await llm_query([f'{n} ' + 'x' * 300_000 for n in range(9)])
        answers == [str(n) for n in range(9)]
    ";
    let echo = Reply::from_fn(|request| say(request.last().split(' ').next().unwrap()));
    let run = play([("root", vec![cell(ask), say("Done.")]), ("query", vec![echo])], &["--json"]);
    assert_eq!(results(&run, 0), ["True"]);
    let is_piece = |it: &&dashr_testbed::Value| it["type"] == "tool/nested";
    assert_eq!(run.events().iter().filter(is_piece).count(), 3);
}
