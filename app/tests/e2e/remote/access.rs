//! Tokens, TLS, and mistakes in the config.

use std::path::Path;

use dashr_testbed::{Bed, Jupyter, Value, cell, json, script};

use super::wire::Wire;
use super::{bed, run};
use crate::{has, lacks};

const WRONG: &str = "a-wrong-but-secret-token";

/// What a run says when it ends before any model call.
#[track_caller]
fn refusal(bed: &Bed, config: Value) -> String {
    let run = bed.start(script([]), &["--preset", &Jupyter::preset(bed, config)]).wait();
    assert!(run.code != Some(0) && run.requests.is_empty(), "{}", run.stderr);
    lacks(&run.stderr, &[Jupyter::TOKEN, WRONG]);
    run.stderr
}

fn all_text(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| all_text(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into(),
    }
}

#[test]
fn each_mistake_is_named_with_its_remedy_before_any_model_call() {
    let mut bed = bed();
    let server = Jupyter::server(&bed, "server", &[]);
    let (url, down) = (server.url(), Wire::to(server.port));
    down.cut(true);
    bed.env.insert("MY_TOKEN".into(), "short-token".into());
    let cases = [
        (json!({ "url": url, "token": "short-token" }), "add MY_TOKEN to `sandbox.hide_env`"),
        (json!({ "url": url, "token": format!("{WRONG}!") }), "refused the token (403"),
        (json!({ "url": format!("{url}/?token={WRONG}!") }), "refused the token (403"),
        (json!({ "url": url, "token": "" }), "wants a token"),
        (json!({ "url": url, "token": format!("{WRONG}\n!") }), "control character"),
        (
            json!({ "url": url, "kernel": "cuda" }),
            "`cuda`; set `jupyter.kernel` to one of: python3",
        ),
        (json!({ "url": format!("{url}/elsewhere") }), "check the path"),
        (json!({ "url": down.url }), "cannot be reached"),
        (json!({ "url": format!("127.0.0.1:{}/?token={WRONG}", server.port) }), "no HTTP address"),
        (json!({ "url": url.replace("//", &format!("//ada:{WRONG}@")) }), "name or password"),
        (json!({ "url": [] }), "name a server"),
        (json!({}), "needs the config key"),
    ];
    for (config, said) in cases {
        has(&refusal(&bed, config), &[said]);
    }
    lacks(&all_text(&bed.home), &[WRONG]);
    assert_eq!(server.kernels(), [""; 0]);

    let preset = Jupyter::preset(&bed, json!({ "url": [url, down.url] }));
    let report = bed.dashr(&["doctor", "--preset", &preset]).stdout;
    has(&report, &["has the kernel spec `python3`", "cannot be reached", "that it is running"]);
}

#[test]
fn a_kernel_that_cannot_start_ends_the_run_with_that_cause() {
    let bed = bed();
    let spec = json!({ "argv": ["false"], "display_name": "Broken", "language": "python" });
    let kernels = bed.root.join("user/.local/share/jupyter/kernels");
    bed.write(kernels.join("broken/kernel.json"), spec.to_string());
    let hasty = ["--KernelRestarter.time_to_dead=0.1"];
    let server = Jupyter::server(&bed, "server", &hasty);
    let preset = Jupyter::preset(&bed, json!({ "url": server.url(), "kernel": "broken" }));
    let run = bed.start(script([cell("1")]), &["--preset", &preset]).wait().exits(1);
    has(&run.stderr, &["dies as it starts", "`jupyter.kernel`"]);
}

#[test]
fn the_token_reaches_no_cell_log_or_trace() {
    let mut bed = bed();
    let server = Jupyter::server(&bed, "server", &[]);
    bed.env.insert("DASHR_LOG".into(), "trace".into());
    bed.write(server.folder.join("found.txt"), format!("token={}\n", Jupyter::TOKEN));
    let replies = [
        cell("import os; variables = dict(os.environ), await bash('env')"),
        cell("!cat found.txt"),
        cell("open('found.txt').read()"),
        cell("print(open('found.txt').read() * 5000)"),
    ];
    let run = run(
        &bed,
        json!({ "url": server.url(), "token": "${JUPYTER_TOKEN}" }),
        replies.into_iter().chain([cell("'JUPYTER_TOKEN' in str(variables)")]),
    );
    let results = run.results();
    let masked = format!("token={}", "*".repeat(Jupyter::TOKEN.len()));
    assert_eq!([&results[1], &results[2], &results[4]], [&masked, &masked, "False"]);
    let sent: String = run.requests.iter().map(|request| request.raw.as_str()).collect();
    let is_in = |text: &String| text.contains(Jupyter::TOKEN);
    assert_eq!([sent, all_text(&bed.home), run.stdout, run.stderr].iter().position(is_in), None);
}

#[test]
fn tls_works_with_a_named_authority_and_a_server_may_have_no_token() {
    let mut bed = bed();
    let issue = ["-m", "trustme", "--quiet", "--identities", "127.0.0.1"];
    bed.spawn(bed.program(Jupyter::python(&bed)).args(issue)).wait().exits(0);
    let flags = [
        "--certfile=../work/server.pem",
        "--keyfile=../work/server.key",
        "--IdentityProvider.token=",
    ];
    let server = Jupyter::server(&bed, "server", &flags);
    bed.env.remove("JUPYTER_TOKEN");
    let url = server.url().replace("http", "https");
    has(&refusal(&bed, json!({ "url": url })), &["certificate", "`jupyter.ca_file`"]);
    bed.write("saved.pem", format!("\u{feff}{}", bed.read("client.pem").replace('\n', "\r\n")));
    let run = run(&bed, json!({ "url": url, "ca_file": "saved.pem" }), [cell("6 * 7")]);
    assert_eq!(run.results(), ["42"]);
    lacks(&run.stderr, &["could not be shut down"]);
}
