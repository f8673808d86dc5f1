//! `bash` and its jobs.

use dashr_sdk::Code;
use dashr_testbed::{call, json};

use super::{bash, flat};
use crate::mounted::Mounted;
use crate::{bed, has, lacks};

#[test]
fn a_direct_call_reads_as_a_terminal_would() {
    let bed = bed();
    bed.write("sub/marker", "");
    let long = format!("wc -c <<'END'\n{}\nEND", "x".repeat(300_000));
    let cases = [
        (bash("true"), "[no output]"),
        (bash("echo out; echo err >&2; exit 3"), "out\n[stderr]\nerr\n[exit code 3]"),
        (bash(r"printf '\e[31mred\e[0m a\0b'"), "red a␀b"),
        (bash(r"for n in $(seq 9000); do printf '\rfetching %d' $n; done"), "fetching 9000"),
        (bash("cat; echo end of input"), "end of input"),
        (bash("kill -SEGV $$"), "[exit code 139]"),
        (bash("read 2>/dev/null < /dev/tty || echo no terminal"), "no terminal"),
        (bash("yes | head -1"), "y"),
        (bash("ls /proc/self/fd | xargs"), "0 1 2 3"),
        (bash("echo through > /dev/stdout"), "through"),
        (bash(&long), "300001"),
        (call("bash", json!({ "command": "ls", "workdir": "sub" })), "marker"),
    ];
    let (calls, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(flat(&bed, calls, &[]), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_program_gets_output_as_it_was_and_other_encodings_are_remarked_on() {
    let bed = bed();
    has(&flat(&bed, [bash(r"printf 'caf\xe9'")], &[])[0], &["Not all of this is UTF-8"]);
    let mounted = Mounted::new(&bed).await;
    let command = r"printf 'a\0\e[1mb\r1\r\n'; printf 'caf\xe9' >&2";
    let finished = mounted.call("bash", json!({ "command": command })).await.unwrap();
    assert_eq!(finished["stdout"]["text"], "a\0\x1b[1mb\r1\r\n");
    let saved = finished["stderr"]["spillPath"].as_str().unwrap();
    assert_eq!(std::fs::read(saved).unwrap(), b"caf\xe9");
    mounted.close().await;
}

#[test]
fn without_jobs_bash_offers_none() {
    let first = bed().run([], &["--preset", "minimal"]).requests.remove(0);
    lacks(&first.raw, &["run_in_background", "job_output"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn long_output_keeps_head_and_tail_and_spills_the_rest() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    let stdout = &mounted.call("bash", json!({ "command": "seq 200000" })).await.unwrap()["stdout"];
    let text = stdout["text"].as_str().unwrap();
    assert!(text.starts_with("1\n2\n") && text.ends_with("\n200000\n") && text.len() < 51_000);
    assert_eq!(stdout["truncated"], true);
    assert_eq!(bed.read(stdout["spillPath"].as_str().unwrap()).lines().count(), 200_000);
    mounted.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_hands_over_each_character_once_and_whole() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    let command =
        r"printf 'one\xc3'; until [ -e go ]; do sleep 0.01; done; printf '\xa9two' >&2; exit 3";
    let started =
        mounted.call("bash", json!({ "command": command, "run_in_background": true })).await;
    let id = &started.unwrap()["jobId"];
    let early = loop {
        let output =
            mounted.call("job_output", json!({ "job_id": id, "wait": true, "timeout": 0.02 }));
        match output.await.unwrap() {
            output if output["text"] == "" => {}
            output => break output,
        }
    };
    assert_eq!(json!([early["text"], early["job"]["status"]]), json!(["one", "running"]));
    bed.write("go", "");
    let late = mounted.call("job_output", json!({ "job_id": id, "wait": true })).await.unwrap();
    assert_eq!(json!([late["text"], late["job"]["exitCode"]]), json!(["étwo", 3]));
    let killed = mounted.call("job_kill", json!({ "job_id": id })).await.unwrap();
    assert_eq!(killed["job"]["status"], "completed");
    mounted.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_arguments_name_their_fault() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    for (tool, arguments, code, words) in [
        (
            "bash",
            json!({ "command": "ls", "workdir": "absent" }),
            Code::NotFound,
            "absent is no folder",
        ),
        ("bash", json!({ "command": "ls", "timeout": -1 }), Code::InvalidArgs, "positive"),
        ("bash", json!({ "command": "echo \0" }), Code::InvalidArgs, "NUL"),
        ("job_output", json!({ "job_id": "job-9" }), Code::NotFound, "job_list"),
    ] {
        let error = mounted.call(tool, arguments).await.unwrap_err();
        has(&error.message, &[words]);
        assert_eq!(error.code, code, "{error}");
    }
    let patient = mounted.call("bash", json!({ "command": "true", "timeout": 1e300 })).await;
    assert_eq!(patient.unwrap()["exitCode"], 0);
    mounted.close().await;
}
