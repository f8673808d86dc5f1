//! What is declared to `credentials` reaches its server, and nothing else.

use dashr_testbed::{Bed, Reply, Run, call, error, json, say};

use super::{KEY, ask, endpoints, lab, last_logged};
use crate::{bed, has, lacks};

const OTHER: &str = "tok-0a1b2c3d4e5f60718293";

fn bash(command: &str) -> Reply {
    call("bash", json!({"command": command, "description": "Look"}))
}

fn all_that_is_kept(bed: &Bed, run: &Run) -> String {
    let log = bed.read(bed.session_dir(run.session()).join("session.jsonl"));
    let export = bed.dashr(&["session", "export", run.session(), "--format=html"]).exits(0).stdout;
    [log, export, run.stdout.clone(), run.stderr.clone()].concat()
}

#[test]
fn an_endpoints_key_and_headers_reach_no_command_and_no_log() {
    let mut bed = bed();
    let headers = json!({"x-auth": "Bearer ${GATE}"});
    endpoints(&bed, json!({"lab": {"like": "compat", "headers": headers}}));
    let variables =
        [("LAB_API_KEY", KEY), ("GATE", OTHER), ("GROQ_API_KEY", "short"), ("PLAIN", "seen")];
    bed.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    bed.write(".env", format!("A={KEY}\nB={OTHER}\n"));
    let run = ask(&bed, "lab/heron", [bash("env; cat .env"), say("Done.")], &[]).exits(0);
    assert_eq!(run.requests[0].headers["x-auth"], format!("Bearer {OTHER}"));
    has(&run.results()[0], &["PLAIN=seen", "A=[a secret, hidden by DASHR]"]);
    lacks(&run.results()[0], &["LAB_API_KEY", "GATE=", "GROQ_API_KEY"]);
    lacks(&all_that_is_kept(&bed, &run), &[KEY, OTHER]);

    let flags = ["--set=credentials.pass_env=[GROQ_API_KEY]"];
    let run = ask(&bed, "lab/heron", [bash("env"), say("Done.")], &flags).exits(0);
    has(&run.results()[0], &["GROQ_API_KEY=short"]);
}

#[test]
fn a_preset_without_the_row_still_hides_keys() {
    let mut bed = bed();
    bed.env.extend([("DASHR_API_KEY".into(), KEY.into()), ("BRAVE_API_KEY".into(), "b".into())]);
    let rows = [
        "agent-loop",
        "session",
        "prompt",
        "commands",
        "tools",
        "llm",
        "providers",
        "sandbox",
        "shell",
        "bash",
    ];
    bed.write("own.yml", json!({"plugins": rows.map(|id| json!({"id": id}))}).to_string());
    let run = bed.run([bash("env")], &["--preset=./own.yml"]);
    assert_eq!(run.requests[0].headers["authorization"], format!("Bearer {KEY}"));
    lacks(&run.results()[0], &["DASHR_API_KEY", "BRAVE_API_KEY"]);
}

#[test]
fn a_secret_that_is_written_out_is_not_recorded_and_a_resume_reads_it_again() {
    let bed = bed();
    let url = bed.model.url().replace("//", "//ada:p4ss@") + "/v1?key=k3y&api-version=7";
    let write = |url: &str, team: &str| {
        let lab = json!({"like": "compat", "base_url": url, "headers": {"x-team": team}});
        let row = json!({"id": "providers", "config": {"endpoints": {"lab": lab}}});
        bed.write("own.yml", json!({"extends": "minimal", "plugins": [row]}).to_string());
    };
    write(&url, "h3r0ns");
    let first = ask(&bed, "lab/heron", [say("Yes.")], &["--preset=./own.yml", "--json"]).exits(0);
    let again =
        ask(&bed, "lab/heron", [error(400, "Not for key=k3y, p4ss or h3r0ns")], &["--continue"]);
    for request in [&first.requests[0], &again.requests[0]] {
        let sent = [&request.headers["authorization"], &request.headers["x-team"], &request.path];
        assert_eq!(
            sent,
            ["Basic YWRhOnA0c3M=", "h3r0ns", "/v1/chat/completions?key=k3y&api-version=7"]
        );
    }
    let header = bed.read(bed.session_dir(first.session()).join("session.jsonl"));
    let shown = bed.dashr(&["preset", "show", "./own.yml"]).exits(0).stdout;
    lacks(
        &[header.lines().next().unwrap(), &first.stdout, &shown].concat(),
        &["p4ss", "k3y", "h3r0ns"],
    );
    lacks(&again.stderr, &["h3r0ns"]);

    write(&format!("{}/elsewhere", bed.model.url()), "for-another-server");
    let moved = ask(&bed, "lab/heron", [say("Yes.")], &["--continue"]).exits(0);
    assert_eq!(moved.requests[0].headers.get("x-team"), None);
}

#[test]
fn login_and_logout_take_an_endpoints_name() {
    let bed = bed();
    endpoints(&bed, json!({"lab": lab(json!({}))}));
    let sent = || {
        ask(&bed, "lab/heron", [say("Yes.")], &[]).requests[0].headers.get("authorization").cloned()
    };
    bed.spawn(bed.command(&["login", "Lab"]).stdin(bed.input(KEY))).wait().exits(0);
    assert_eq!(sent(), Some(format!("Bearer {KEY}")));
    has(&bed.read(bed.home.join("credentials.yml")), &["version: 1"]);
    has(&bed.dashr(&["logout", "lab"]).exits(0).stderr, &["Removed"]);
    assert_eq!(sent(), None);
    lacks(&bed.read(bed.home.join("credentials.yml")), &[KEY]);
    has(&bed.dashr(&["logout", "lab"]).exits(0).stderr, &["Nothing is stored"]);
    has(&bed.dashr(&["logout", "labb"]).exits(2).stderr, &["did you mean lab?"]);
    has(&bed.dashr(&["login", "lab", "--browser"]).exits(2).stderr, &["no sign-in by browser"]);
}

#[test]
fn a_key_command_runs_once_and_again_after_a_refusal() {
    let bed = bed();
    let with =
        |command: &str| endpoints(&bed, json!({"lab": {"like": "compat", "key_command": command}}));
    with(&format!("printf x >> runs; echo {KEY}-$(cat runs)"));
    let replies =
        [bash("true"), error(401, "Expired"), bash("true"), error(401, "No"), error(401, KEY)];
    let run = ask(&bed, "lab/heron", replies, &[]).exits(1);
    let suffixes: Vec<_> = run
        .requests
        .iter()
        .map(|it| it.headers["authorization"].rsplit('-').next().unwrap())
        .collect();
    assert_eq!(suffixes, ["x", "x", "xx", "xx", "xxx"]);
    let data = &last_logged(&bed, &run, "turn/end")["error"]["data"];
    assert_eq!([&data["problem"], &data["provider"]], ["KEY_REFUSED", "lab"]);
    has(data["remedy"].as_str().unwrap(), &["key_command"]);
    lacks(&all_that_is_kept(&bed, &run), &[&format!("{KEY}-")]);

    for (command, cause) in [
        ("echo locked >&2; exit 3", "locked"),
        ("echo not one key", "more than a key"),
        ("yes", "`key_command` of lab"),
    ] {
        with(command);
        let said = ask(&bed, "lab/heron", [], &[]).exits(2).stderr;
        has(&said, &[cause]);
        lacks(&said, &["not one key"]);
    }
}
