//! The MCP client, against `mcp_server.py`.

use std::time::Duration;

use dashr_testbed::{
    Bed, DONE, Reply, Request, Run, Running, Scenario, Signal, Value, call, cell, eventually,
    is_alive, json, say, script,
};

use crate::{bed, has, lacks};

/// Writes a preset with the row `odd`, and returns the flags that select it.
pub fn preset(bed: &Bed, base: &str, config: Value) -> [&'static str; 2] {
    bed.write("server.py", include_str!("mcp_server.py"));
    let row = json!({ "id": "odd", "plugin": "mcp", "config": config });
    bed.write("with-mcp.yml", json!({ "extends": base, "plugins": [row] }).to_string());
    ["--preset", "./with-mcp.yml"]
}

fn stdio(env: Value) -> Value {
    json!({ "command": "python3", "args": ["server.py"], "env": env })
}

fn tool(name: &str) -> Reply {
    call(&format!("mcp__odd__{name}"), json!({}))
}

/// Plays each reply once its text is in the conversation, and idles until then. So a test holds
/// on a machine where the server is slow to start.
pub fn when(cues: impl IntoIterator<Item = (&'static str, Reply)>, idle: Reply) -> Scenario {
    let cues = parking_lot::Mutex::new(std::collections::VecDeque::from_iter(cues));
    std::sync::Arc::new(move |request: &Request| {
        let mut cues = cues.lock();
        let due = cues.pop_front_if(|(cue, _)| request.conversation().contains(*cue));
        if due.is_none() && !cues.is_empty() {
            std::thread::sleep(Duration::from_millis(100));
            return idle.clone();
        }
        due.map_or(say(DONE), |(_, reply)| reply)
    })
}

fn idle() -> Reply {
    call("get_goal", json!({}))
}

fn start(bed: &Bed, flags: &[&str], replies: impl IntoIterator<Item = Reply>) -> Running {
    let cues = replies.into_iter().map(|reply| ("`odd` is ready", reply));
    bed.start(when(cues, idle()), &[flags, &["--max-steps", "600"]].concat())
}

/// The results of all calls but the idle ones.
fn results(run: &Run) -> Vec<String> {
    run.results().into_iter().filter(|it| !it.is_empty() && it != r#"{"goal":null}"#).collect()
}

fn assert_servers_are_gone(bed: &Bed) {
    for pid in bed.read("pids").lines() {
        eventually("the server to end", || !is_alive(pid.parse().unwrap()));
    }
}

#[test]
fn every_page_of_tools_is_offered_under_a_legal_name() {
    let mut bed = bed();
    bed.env.insert("OPENAI_API_KEY".into(), "sk-made-up".into());
    let flags = preset(&bed, "standard", stdio(json!({ "FILLERS": 20, "PORT": 8080 })));
    let bad = call("mcp__odd__echo", json!({ "max-count": "many" }));
    let replies = [tool("filler_19"), tool("files_read_all"), tool("env"), tool("fail"), bad];
    let run = start(&bed, &flags, replies).wait().exits(0);
    let last = *run.steps().last().unwrap();
    assert_eq!(last.tools().iter().filter(|name| name.starts_with("mcp__odd__")).count(), 29);
    has(&last.conversation(), &["Peek before you poke."]);
    let results = results(&run);
    assert_eq!(results[..2], ["filler_19 got {}", "files.read-all got {}"]);
    has(&results[2], &[r#""PORT": "8080", "OPENAI_API_KEY": null"#]);
    assert_eq!(results[3], "FAILED: fail got {}");
    has(&results[4], &["INVALID_ARGS", "max-count"]);
    assert_servers_are_gone(&bed);
}

#[test]
fn a_hundred_tools_cost_a_kernel_only_their_names() {
    let bed = bed();
    let flags = preset(&bed, "rlm", stdio(json!({ "FILLERS": 91 })));
    let source = "
        help(mcp__odd__filler_90)
        print((await mcp__odd__echo(from_='here', max_count=2))['structuredContent'])
        try:
            await asyncio.wait_for(mcp__odd__hang(), 0.5)
        except TimeoutError:
            while 'notifications/cancelled' not in open('received.jsonl').read():
                await asyncio.sleep(0.02)";
    let run = bed.start(when([("`odd` is ready", cell(source))], cell("pass")), &flags);
    let run = run.wait().exits(0);
    let before_help = run.steps()[run.steps().len() - 2];
    has(&before_help.raw, &["mcp__odd__filler_90"]);
    lacks(&before_help.raw, &["long manual", "max-count"]);
    let expected = ["The long manual of filler_90.", "{'from': 'here', 'max-count': 2}"];
    has(run.results().last().unwrap(), &expected);
}

#[test]
fn an_image_reaches_a_model_that_can_see() {
    let bed = bed();
    let flags = [preset(&bed, "standard", stdio(json!({}))), ["--set", "llm.vision=true"]].concat();
    let run = start(&bed, &flags, [call("mcp__odd__peek", json!({ "from": "above" }))]);
    has(&run.wait().exits(0).steps().last().unwrap().raw, &["[image image/gif]", "data:image/"]);
}

#[test]
fn a_changed_list_is_told_as_a_message() {
    let bed = bed();
    let flags = preset(&bed, "standard", stdio(json!({})));
    let told = "New: mcp__odd__fresh. Gone: mcp__odd__fail.";
    let cues = [("is ready", tool("swap")), (told, tool("fresh")), (told, tool("fail"))];
    let run = bed.start(when(cues, idle()), &flags).wait().exits(0);
    assert_eq!(results(&run)[1], "fresh got {}");
    has(&results(&run)[2], &["NOT_FOUND"]);
}

#[test]
fn a_server_that_dies_is_explained_and_started_again_by_the_next_call() {
    let bed = bed();
    let flags = preset(&bed, "standard", stdio(json!({})));
    let results = results(&start(&bed, &flags, [tool("crash"), tool("echo")]).wait().exits(0));
    has(&results[0], &["UNAVAILABLE", "may have taken effect", "the disk is on fire"]);
    assert_eq!(results[1], "echo got {}");
    assert_eq!(bed.read("received.jsonl").matches(r#""name": "crash""#).count(), 1);
    assert_servers_are_gone(&bed);
}

#[test]
fn a_call_that_is_never_answered_times_out_and_is_cancelled() {
    let bed = bed();
    let flags = [preset(&bed, "standard", stdio(json!({}))), ["--set", "odd.timeout=1"]].concat();
    let wait = "until grep -q notifications/cancelled received.jsonl; do sleep 0.05; done";
    let run = start(&bed, &flags, [tool("hang"), call("bash", json!({ "command": wait }))]);
    has(&results(&run.wait().exits(0))[0], &["cancelled", "timed out after 1 s"]);
    has(&bed.read("received.jsonl"), &["notifications/cancelled"]);
}

#[test]
fn a_slow_server_holds_up_no_request_and_its_tools_come_later() {
    let bed = bed();
    let flags = preset(&bed, "standard", stdio(json!({ "GATE": "open" })));
    let open = call("write", json!({ "file_path": "open", "content": "" }));
    let cues = [("is still starting", open), ("is ready", tool("echo"))];
    let run = bed.start(when(cues, idle()), &flags).wait().exits(0);
    lacks(&run.steps()[0].raw, &["mcp__odd__"]);
    assert_eq!(results(&run)[1], "echo got {}");
}

#[test]
fn a_server_that_cannot_start_is_named_and_the_session_goes_on() {
    let silent = json!({ "command": "sleep", "args": [600], "start_timeout": 1 });
    let failing = json!({ "command": "sh", "args": ["-c", "echo no token >&2; exit 1"] });
    let missing = json!({ "command": "no-such-server" });
    for (config, reason) in
        [(silent, "timed out"), (failing, "no token"), (missing, "no-such-server")]
    {
        let bed = bed();
        let scenario = when([("`odd` is unavailable", say(DONE))], idle());
        let run = bed.start(scenario, &preset(&bed, "standard", config)).wait().exits(0);
        has(&run.stderr, &["the MCP server `odd` did not start", reason]);
    }
}

#[test]
fn a_wrong_row_is_refused_before_any_request() {
    let cases = [
        (json!({}), "either `command`"),
        (json!({ "command": "true", "headers": { "a": "b" } }), "either `command`"),
        (json!({ "url": "nowhere" }), "http:// or https://"),
    ];
    for (config, expected) in cases {
        let bed = bed();
        let run = bed.start(script([]), &preset(&bed, "standard", config)).wait().exits(2);
        has(&run.stderr, &["odd", expected]);
    }
}

#[test]
fn a_server_does_not_outlive_a_launcher_that_is_killed() {
    let bed = bed();
    let mut running = start(&bed, &preset(&bed, "standard", stdio(json!({}))), [tool("hang")]);
    let is_hanging = || bed.exists("received.jsonl") && bed.read("received.jsonl").contains("hang");
    running.until("the call", |_| is_hanging());
    running.signal(Signal::SIGKILL);
    assert_servers_are_gone(&bed);
}

#[test]
fn in_plan_mode_only_tools_that_just_read_run_unasked() {
    let bed = bed();
    let flags = preset(&bed, "standard", stdio(json!({})));
    let flags = [flags, ["--set", "planning.plan_mode=true"]].concat();
    let results = results(&start(&bed, &flags, [tool("peek"), tool("echo")]).wait().exits(0));
    assert_eq!(results[0], "peek got {}");
    has(&results[1], &["DENIED: plan mode is on"]);
}

#[test]
fn streamable_http_carries_the_headers() {
    let bed = bed();
    bed.write("server.py", include_str!("mcp_server.py"));
    let mut server = bed.spawn(bed.program("python3").args(["server.py", "http"]));
    server.until("its port", |server| server.stdout().ends_with('\n'));
    let url = format!("http://127.0.0.1:{}/mcp?key=hush", server.stdout().trim());

    let config = json!({ "url": url, "headers": { "Authorization": "Bearer sesame" } });
    let cues = [("is ready", tool("swap")), ("New: mcp__odd__fresh", tool("fresh"))];
    let run = bed.start(when(cues, idle()), &preset(&bed, "standard", config)).wait().exits(0);
    assert_eq!(results(&run), ["swap got {}", "fresh got {}"]);

    let flags = preset(&bed, "standard", json!({ "url": url }));
    let run = bed.start(when([("is unavailable", say(DONE))], idle()), &flags).wait().exits(0);
    has(&run.stderr, &["did not start", "401"]);
    lacks(&run.stderr, &["hush"]);
}

#[test]
fn a_server_on_http_that_fails_is_explained_in_plain_words() {
    let bed = bed();
    bed.write("server.py", include_str!("mcp_server.py"));
    let mut server = bed.spawn(bed.program("python3").args(["server.py", "http"]));
    server.until("its port", |server| server.stdout().ends_with('\n'));
    let port = server.stdout().trim().to_owned();
    let explains = |path: &str, cause: &str| {
        let config = json!({ "url": format!("http://127.0.0.1:{port}/{path}") });
        let scenario = when([("is unavailable", say(DONE))], idle());
        let run = bed.start(scenario, &preset(&bed, "standard", config)).wait().exits(0);
        has(&run.stderr, &[&format!("`odd` did not start: {cause}")]);
        lacks(&run.stderr, &["rmcp", "Some("]);
    };
    explains("200", "it answered with text/html, which is not MCP");
    explains("404", "it answered HTTP 404");
    explains("503", "HTTP");
    drop(server);
    explains("mcp", "Connection refused");
}
