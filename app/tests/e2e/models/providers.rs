use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dashr_testbed::{
    Bed, Reply, Run, Value, call, error, eventually, json, raw, say, script, team,
};

use super::{KEY, events};
use crate::{bed, has, lacks};

const QUICK: [&str; 2] = ["--preset=minimal", "--set=retry.first_delay_ms=1"];
/// A red dot.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

fn run_on(bed: &Bed, model: &str, replies: Vec<Reply>, flags: &[&str]) -> Run {
    bed.model.play(script(replies));
    let mut command = bed.command(&["run", "--model", model, "--base-url", &bed.model.url()]);
    bed.spawn(command.args(flags).arg("Go on.")).wait()
}

fn anthropic(block: Value) -> Reply {
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "signed-by-a"});
    let start = |at, it| json!({"type": "content_block_start", "index": at, "content_block": it});
    events(&[start(0, thinking), start(1, block), json!({"type": "message_stop"})])
}

fn openai(item: Value) -> Reply {
    let thinking = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed-by-o"});
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    events(&[done(thinking), done(item), json!({"type": "response.completed"})])
}

#[test]
fn a_wrong_choice_of_model_is_exit_2_with_the_remedy() {
    let url = "--base-url=http://127.0.0.1:9/v1";
    let cases: [(&[&str], &str); 9] = [
        (&[], "dashr demo"),
        (&["--model=deepseek/x"], "DEEPSEEK_API_KEY"),
        (&["--model=depseek/x"], "did you mean `deepseek`"),
        (&["--model=gpt-5"], "PROVIDER/MODEL"),
        (&["--model=compat/x"], "--base-url"),
        (&["--model=compat/x", "--base-url=localhost:8080"], "http://"),
        (&["--model=compat/x", url, "--effort=lots"], "xhigh"),
        (&["--model=script/absent.yml"], "absent.yml"),
        (&["--set=providers.endpoints={lab: {}}"], "`like`"),
    ];
    let bed = bed();
    for (flags, remedy) in cases {
        has(
            &bed.dashr(&[&["run", "--preset=minimal", "Hi"], flags].concat()).exits(2).stderr,
            &[remedy],
        );
    }
}

#[test]
fn the_first_key_chooses_the_model() {
    let mut bed = bed();
    bed.env.insert("DEEPSEEK_API_KEY".into(), " ".into());
    bed.env.insert("GEMINI_API_KEY".into(), format!("{KEY}\r\n"));
    bed.model.play(script([say("Hello.")]));
    let run =
        bed.dashr(&["run", "--preset=minimal", "--base-url", &bed.model.url(), "Hi"]).exits(0);
    let request = &run.requests[0];
    assert!(request.body()["model"].as_str().unwrap().starts_with("gemini-"));
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(request.purpose(), "agent");
    assert!(bed.session_dir(request.session()).is_dir());
}

#[test]
fn a_preset_can_add_a_provider_and_state_its_models() {
    let mut bed = bed();
    bed.env.insert("MY_LAB_API_KEY".into(), KEY.into());
    bed.env.insert("DEEPSEEK_API_KEY".into(), "sk-not-for-the-lab".into());
    let lab = json!({"like": "deepseek", "base_url": format!("{}/api/?version=7", bed.model.url()),
        "headers": {"x-team": "herons"}, "body": {"temperature": 0, "stream_options": null},
        "output_field": "max_completion_tokens", "merge_user_messages": true,
        "models": {"big": {"context_window": 50_000}, "big-2": {"max_output_tokens": 777}}});
    let setting = format!("--set=providers.endpoints={}", json!({"my-lab": lab}));
    bed.model.play(script([say("Hello.")]));
    let flags =
        ["run", "--preset=minimal", &setting, "--model=my-lab/big-2b", "--effort=MAX", "Hi"];
    let run = bed.dashr(&flags).exits(0);
    let (request, body) = (&run.requests[0], run.requests[0].body());
    assert_eq!(request.path, "/api/chat/completions?version=7");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(request.headers["x-team"], "herons");
    assert_eq!(request.messages().len(), 2);
    has(&request.last(), &[bed.work.to_str().unwrap(), "\nHi"]);
    let fields = ["temperature", "stream_options", "max_completion_tokens", "reasoning_effort"];
    assert_eq!(json!(fields.map(|field| &body[field])), json!([0, null, 777, "max"]));
    has(&json!(bed.log(run.session())).to_string(), &["\"contextWindow\":50000"]);
}

#[test]
fn an_error_names_its_remedy_and_never_the_key() {
    let mut bed = bed();
    bed.env.insert("DEEPSEEK_API_KEY".into(), KEY.into());
    let elsewhere = dashr_testbed::Model::start();
    let cases = [
        (error(401, &format!("The key {KEY} is \u{1b}[2Jwrong")), "correct DEEPSEEK_API_KEY"),
        (error(402, "Insufficient balance"), "add credit"),
        (error(404, "No such model"), "the model's name"),
        (error(307, "").with_header("location", &elsewhere.url()), "redirects to"),
        (raw([format!("<html>{KEY} must sign in</html>")]), "no stream of events"),
        (error(429, "Slow down").with_header("retry-after", "3600"), "a wait of 3600 s"),
    ];
    for (reply, remedy) in cases {
        let run = run_on(&bed, "deepseek/x", vec![reply], &QUICK).exits(1);
        has(&run.stderr, &["deepseek/x", remedy]);
        lacks(&format!("{} {:?}", run.stderr, bed.log(run.session())), &[KEY, "\u{1b}"]);
    }
    assert!(elsewhere.requests().is_empty(), "the redirect was followed");
}

#[test]
fn passing_failures_are_tried_again_and_leave_no_trace_in_the_history() {
    let bed = bed();
    let touch = || call("write", json!({"file_path": "ran.txt", "content": ""}));
    let flags = [&QUICK[..], &["--set=providers.idle_timeout=1"]].concat();
    let failures =
        [error(503, "Busy"), touch().hanging(), raw(["data: {\"cho\n\n"]), raw(["dat"]), say("")];
    let run = bed.run(failures, &flags);
    assert!(!bed.exists("ran.txt"));
    assert!(run.requests.iter().all(|request| request.raw == run.requests[0].raw));
    has(&run.stderr, &["Retry 1 of 5", "Busy", "silent for 1 s", "Retry 5 of 5"]);
    let log = bed.log(run.session());
    assert_eq!(log.iter().filter(|event| event["type"] == "llm/retry").count(), 5);

    let run = bed.start(Arc::new(|_| error(500, "Broken")), &QUICK).wait().exits(1);
    assert_eq!(run.requests.len(), 6);
}

#[test]
fn a_rate_limit_on_one_child_holds_back_the_other() {
    let bed = bed();
    let spawn = |role| {
        call("subagent", json!({"prompt": format!("ROLE={role}"), "run_in_background": false}))
    };
    let stage = Arc::new(AtomicUsize::new(0));
    let wait_for = |wanted: usize, reply: Reply| {
        let stage = stage.clone();
        Reply::from_fn(move |_| {
            stage.fetch_add(1, Ordering::SeqCst);
            eventually("the next stage", || stage.load(Ordering::SeqCst) >= wanted);
            reply.clone()
        })
    };
    let limit = error(429, "Rate limit reached").with_header("retry-after", "2");
    let scenario = team([
        ("root", vec![spawn("limited").and(spawn("other")), say("Done.")]),
        ("limited", vec![wait_for(2, limit), say("One.")]),
        ("other", vec![wait_for(3, call("glob", json!({"pattern": "*"}))), say("Two.")]),
    ]);
    let mut running = bed.start(scenario, &["--preset=standard"]);
    running.until("the notice", |it| it.stderr().contains("Rate limit reached"));
    stage.fetch_add(1, Ordering::SeqCst);
    let run = running.wait().exits(0);
    let of = |role| {
        run.requests.iter().filter(move |it| it.session().contains('.') && it.raw.contains(role))
    };
    let refused = *of("ROLE=limited").next().unwrap().answered.get().unwrap();
    assert!(of("ROLE=other").nth(1).unwrap().arrived >= refused + Duration::from_secs(2));
}

#[test]
fn a_session_changes_provider_midway_and_keeps_its_images() {
    use base64::Engine;
    let mut bed = bed();
    for provider in ["ANTHROPIC", "OPENAI", "DEEPSEEK", "GEMINI"] {
        bed.env.insert(format!("{provider}_API_KEY"), KEY.into());
    }
    bed.write("dot.png", base64::engine::general_purpose::STANDARD.decode(PNG).unwrap());
    let (arguments, again) = (json!({"file_path": "dot.png"}), ["--preset=standard", "--continue"]);
    let replies = vec![
        anthropic(
            json!({"type": "tool_use", "id": "toolu_1", "name": "read_image", "input": arguments}),
        ),
        anthropic(json!({"type": "text", "text": "It is red."})),
    ];
    let run = run_on(&bed, "anthropic/claude-x", replies, &again[..1]).exits(0);
    assert_eq!(run.requests[0].path, "/v1/messages");
    has(&run.requests[1].raw, &["signed-by-a", "\"media_type\":\"image/png\"", PNG]);

    let replies = vec![
        openai(
            json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "read_image",
            "arguments": arguments.to_string()}),
        ),
        openai(json!({"type": "message", "id": "msg_1", "content": [{"text": "Still red."}]})),
    ];
    let run = run_on(&bed, "openai/gpt-x", replies, &again).exits(0);
    assert_eq!(run.requests[0].path, "/responses");
    has(&run.requests[1].raw, &["sealed-by-o", "It is red.", "input_image", PNG]);
    lacks(&run.requests[1].raw, &["signed-by-a"]);

    let run = run_on(&bed, "gemini/gemini-x", vec![say("Red.")], &again).exits(0);
    has(&run.requests[0].raw, &["Still red.", "image_url", PNG]);
    let run = run_on(&bed, "deepseek/deepseek-v4-pro", vec![say("Dark.")], &again).exits(0);
    has(&run.requests[0].results()[0], &["1x1", "cannot see images"]);
    lacks(&run.requests[0].raw, &[PNG, "signed-by-a", "sealed-by-o"]);
}

#[test]
fn a_claude_that_binds_its_thinking_is_told_to_drop_what_no_longer_fits() {
    let mut bed = bed();
    bed.env.insert("ANTHROPIC_API_KEY".into(), KEY.into());
    let ask = |model: &str, flags: &[&str]| {
        let replies = vec![anthropic(json!({"type": "text", "text": "Done."}))];
        let request = run_on(&bed, model, replies, flags).exits(0).requests[0].clone();
        let (body, beta) = (request.body(), request.headers.get("anthropic-beta"));
        let (thinking, effort) = (&body["thinking"], &body["output_config"]["effort"]);
        let on_mismatch = &thinking["block_binding"]["prefix_mismatch_behavior"];
        json!([thinking["type"], effort, on_mismatch, beta.is_some()])
    };
    let (plain, none) = (&QUICK[..1], &[QUICK[0], "--effort=none"]);
    let (bound, older) = ("anthropic/claude-sonnet-5-5", "anthropic/claude-opus-5");
    assert_eq!(ask(bound, plain), json!(["adaptive", null, "drop_block", true]));
    assert_eq!(ask(bound, none), json!(["adaptive", "low", "drop_block", true]));
    assert_eq!(ask(older, plain), json!([null, null, null, false]));
    assert_eq!(ask("anthropic/claude-3-7-sonnet", plain), json!([null, null, null, false]));
    assert_eq!(ask(older, none), json!(["disabled", null, null, false]));
}

#[test]
fn keep_alives_hold_a_request_longer_than_silence_but_not_for_ever() {
    let (bed, pause) = (bed(), Duration::from_millis(250));
    let beats = [": keep-alive\n\n", "data: {\"choices\": [{\"delta\": {}}]}\n\n"];
    let stalled = raw(beats.into_iter().cycle().take(400)).paced(pause);
    let run = bed.run([stalled], &[QUICK[0], QUICK[1], "--set=providers.idle_timeout=1"]);
    has(&run.stderr, &["nothing but keep-alives for 10 s"]);
}

#[test]
fn a_proxy_is_not_used_for_loopback() {
    let (mut bed, proxy) = (bed(), dashr_testbed::Model::start());
    bed.env.retain(|name, _| !name.to_lowercase().ends_with("_proxy"));
    bed.env.insert("http_proxy".into(), proxy.url());
    bed.run([], &QUICK);
    assert!(proxy.requests().is_empty());
}
