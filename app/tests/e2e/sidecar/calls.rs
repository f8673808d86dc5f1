//! A mounted plugin: its tools and prompt, and a sidecar that fails.

use dashr_testbed::{Bed, DONE, Signal, call, cell, eventually, is_alive, json, say, script};

use super::{bed, harbour, patiently, preset};
use crate::workbench::mcp::when;
use crate::{has, lacks};

fn bed_with_harbour() -> Bed {
    let bed = bed();
    patiently(&bed, &["plugin", "add", &harbour(&bed)]).exits(0);
    bed
}

#[test]
fn tools_and_sections_are_those_of_the_row() {
    let bed = bed_with_harbour();
    bed.write("quay/.keep", "");
    let flags = preset(&bed, "rlm", "harbour", json!({ "berths": 1 }));
    let failing = "
        for ship in ['Belem', 7]:
            try:
                await moor(ship)
            except ToolCallError as error:
                print(error.code, error)";

    let cells = [
        "%cd -q quay\nit = await moor('灯塔')\nprint(it['port'], it['moored'], it['cwd'][-5:])",
        failing,
        "await act('chatter')",
        "await act('nest')",
        "await act('grow')",
    ];
    let cues = cells.map(|it| ("", cell(it))).into_iter().chain([("it is new", say(DONE))]);
    let scenario = when(cues, cell("print('it is', await late_tool())"));
    let run = bed.start(scenario, &[flags, ["--max-steps", "600"]].concat()).wait().exits(0);
    let (results, steps) = (run.results(), run.steps());
    has(&results[0], &["Brest ['灯塔'] /quay"]);
    has(&results[1], &["FAILED", "every berth is taken", "INVALID_ARGS"]);
    has(&results[2], &["cut \u{fffd}"]);
    has(&results[3], &["its result cannot be read"]);
    assert_eq!(results.last().unwrap(), "it is new");

    has(&steps[0].system(), &["This is the port of Brest.", "moor(ship"]);
    lacks(&steps[0].system(), &["DeepSeek"]);
    assert_eq!(steps[0].system(), steps[1].system());
    assert_eq!(steps[4].conversation().matches("灯塔 is in.").count(), 1);
    let log = bed.log(run.session());
    assert!(log.iter().any(|it| it["type"] == "tool/nested" && it.to_string().contains("灯塔")));
    assert_eq!(bed.read("closed"), "灯塔", "its disposer runs at exit");

    let config = json!({ "port": "Cork", "sidecar": { "prefix": "sea_" } });
    let flags = preset(&bed, "minimal", "harbour", config);
    let run = bed.run([call("sea_moor", json!({ "ship": "Belem" }))], &flags);
    has(&run.results()[0], &[r#"moor: {"port":"Cork""#]);

    let flags = preset(&bed, "standard", "harbour", json!({}));
    let planning = [flags, ["--set", "planning.plan_mode=true"]].concat();
    has(&bed.run([call("pid", json!({}))], &planning).results()[0], &["DENIED: plan mode is on"]);

    for (config, mistake) in [
        (json!({ "prot": "Cork" }), "did you mean `port`"),
        (json!({ "berths": "two" }), "must be a number"),
        (json!({ "berths": 0 }), "expected number >= 1"),
    ] {
        let flags = preset(&bed, "minimal", "harbour", config);
        has(&bed.start(script([]), &flags).wait().exits(2).stderr, &[mistake]);
    }
}

#[test]
fn a_crash_or_a_hang_costs_only_its_calls() {
    let bed = bed_with_harbour();
    let flags = preset(&bed, "rlm", "harbour", json!({ "sidecar": { "timeout": 2 } }));
    let define = "
        import os
        async def survives(*hows, patience=60, ends=True):
            before = await pid()
            calls = [asyncio.wait_for(act(how), patience) for how in hows]
            print(await asyncio.gather(*calls, return_exceptions=True))
            while ends and os.path.exists(f'/proc/{before}'):
                await asyncio.sleep(0.01)
            print('same' if before == await pid() else 'restarted')";
    let cells = [
        define,
        "await survives('wait', 'crash')",
        "await survives('wait', ends=False)",
        "await survives('spin')",
        "await survives('spin', patience=0.3)",
    ];
    let results = bed.cells(&cells, &flags);
    assert_eq!(results[1].matches("was lost during the call").count(), 2, "{}", results[1]);
    has(&results[1], &["anchor", "restarted"]);
    has(&results[2], &["timed out after 2 s", "`sidecar.timeout`", "same"]);
    has(&results[3], &["timed out after 2 s", "restarted"]);
    has(&results[4], &["TimeoutError", "restarted"]);

    std::fs::remove_file(bed.work.join("spinning")).unwrap();
    let flags = preset(&bed, "minimal", "harbour", json!({}));
    let mut running = bed.start(script([call("act", json!({ "how": "spin" }))]), &flags);
    running.until("it spins", |_| bed.exists("spinning") && !bed.read("spinning").is_empty());
    let sidecar = bed.read("spinning").parse().unwrap();
    assert!(is_alive(sidecar));
    running.signal(Signal::SIGKILL);
    eventually("the sidecar ends with the launcher", || !is_alive(sidecar));
}
