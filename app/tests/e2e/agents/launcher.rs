//! What a person or a program sees of `dashr run`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use dashr_testbed::{DONE, Run, Signal, cell, json, say, script};

use super::{FLAT, bash, flat};
use crate::{bed, has, lacks};

#[test]
fn stdout_has_the_answer_and_stderr_shows_escapes_as_text() {
    let remark = say("Looking \x1b[2J now").and(bash("echo noise"));
    let run = bed().run([remark], FLAT);
    assert_eq!(run.stdout, format!("{DONE}\n"));
    has(&run.stderr, &["Looking ␛[2J now", "echo noise", &format!("--resume {}", run.session())]);
}

#[test]
fn json_is_the_log_and_then_a_result() {
    let bed = bed();
    let run = bed.run([bash("true")], &flat(&["--json"]));
    let mut events = run.events();
    let result = events.pop().unwrap();
    for event in &mut events {
        assert_eq!(event.as_object_mut().unwrap().shift_remove("session").unwrap(), run.session());
    }
    assert_eq!(events, bed.log(run.session()));
    let input: usize = run.requests.iter().map(|request| request.raw.len() / 4).sum();
    let seen = ["type", "status", "text"].map(|key| result[key].as_str().unwrap());
    assert_eq!((seen, &result["usage"]["input"]), (["result", "completed", DONE], &json!(input)));
    assert_eq!(result["agents"][run.session()], result["usage"]);
}

fn piped(input: impl AsRef<[u8]>, args: &[&str]) -> Run {
    let bed = bed();
    bed.model.play(script([say(DONE)]));
    bed.spawn(bed.run_command(&flat(args)).stdin(bed.input(input))).wait()
}

#[test]
fn piped_input_is_the_task_or_joins_it() {
    let cases: [(&[u8], &[&str], &str); 5] = [
        (b"Count.\n", &[], "Count."),
        (b"\xef\xbb\xbfCount\r\nthem.\r\n", &["-"], "Count\nthem."),
        (b"\xff\xfeh\0i\0", &[], "hi"),
        (b"a diff\n", &["Review."], "Review.\n\na diff"),
        (b"", &["Review."], "Review."),
    ];
    for (input, args, expected) in cases {
        assert_eq!(piped(input, args).exits(0).steps()[0].last(), expected);
    }
    has(&piped(" \n", &[]).exits(2).stderr, &["the task is empty"]);
}

#[test]
fn long_piped_input_is_a_variable_or_a_file() {
    let (bed, long) = (bed(), "albatross\n".repeat(20_000));
    bed.model.play(script([cell("len(stdin)"), say(DONE)]));
    let run = bed.spawn(bed.run_command(&["Count."]).stdin(bed.input(&long))).wait().exits(0);
    assert_eq!(run.results()[0].trim(), "200000");
    lacks(&run.steps()[1].raw, &["albatross"]);
    has(&piped(&long, &["Count."]).steps()[0].conversation(), &["is in the file", "200000 bytes"]);
}

#[test]
fn a_silent_pipe_is_explained() {
    let (bed, (reader, mut writer)) = (bed(), std::io::pipe().unwrap());
    bed.model.play(script([say(DONE)]));
    let mut running = bed.spawn(bed.run_command(&flat(&["Review."])).stdin(reader));
    running.until("the notice", |it| it.stderr().contains("waiting for piped input"));
    writer.write_all(b"late").unwrap();
    drop(writer);
    assert_eq!(running.wait().exits(0).steps()[0].last(), "Review.\n\nlate");
}

#[test]
fn wrong_usage_is_exit_2_and_leaves_no_session() {
    let bed = bed();
    bed.write("a.txt", "a");
    let cases: [(&[&str], &str); 8] = [
        (&["--context", "log=absent.txt"], "absent.txt"),
        (&["--context", "my-log=a.txt"], "my_log"),
        (&["--context", "a.txt"], "NAME=PATH"),
        (&["--timeout", "0"], "above 0"),
        (&["--add-dir", "absent"], "create the folder"),
        (&["--resume", "beef"], "session list"),
        (&["--resume", "../work"], "session list"),
        (&["--continue"], "no session has run"),
    ];
    for (flags, remedy) in cases {
        has(&bed.start(script([]), flags).wait().exits(2).stderr, &[remedy]);
    }
    has(&bed.dashr(&["run", "Hello"]).exits(2).stderr, &["dashr demo"]);
    assert_eq!(bed.dashr(&["session", "list", "--json"]).json(), json!([]));
}

#[test]
fn a_home_that_cannot_be_written_is_one_message_with_the_fix() {
    let mut bed = bed();
    let blocked = bed.write(bed.root.join("a-file"), "").join("home");
    bed.env.insert("DASHR_HOME".into(), blocked.display().to_string());
    let run = bed.start(script([]), FLAT).wait();
    assert!(matches!(run.code, Some(1 | 2)));
    has(&run.stderr, &["DASHR_HOME"]);
}

#[test]
fn signals_and_the_time_limit_have_their_own_codes() {
    let bed = bed();
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let mut running = bed.start(script([bash("touch started; sleep 600")]), &flat(&["--json"]));
        running.until("the command", |_| bed.exists("started"));
        running.signal(signal);
        assert_eq!(running.wait().exits(code).events().pop().unwrap()["status"], "interrupted");
        std::fs::remove_file(bed.work.join("started")).unwrap();
    }
    let run =
        bed.start(script([say("Half a").hanging()]), &flat(&["--timeout", "1.5"])).wait().exits(3);
    assert_eq!(run.stdout, "");
    has(&run.stderr, &["time limit of 1.5s"]);
}

#[test]
fn a_closed_stdout_ends_the_run_quietly() {
    let bed = bed();
    bed.model.play(std::sync::Arc::new(|_| bash("true")));
    let mut command = bed.run_command(&flat(&["--json", "Go."]));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(141));
    lacks(&String::from_utf8_lossy(&ended.stderr), &["error", "pipe"]);
}

#[test]
fn another_provider_does_not_inherit_the_presets_url() {
    let bed = bed();
    let own = format!(
        "extends: minimal\nplugins:\n  - id: llm\n    config: {{model: ollama/a, base_url: '{}/v1'}}\n",
        bed.model.url()
    );
    bed.write(bed.home.join("presets/default.yml"), own);
    bed.model.play(script([say(DONE)]));
    bed.dashr(&["run", "--model", "ollama/b", "Hello"]).exits(0);
    has(&bed.dashr(&["run", "--model", "compat/c", "Hello"]).exits(2).stderr, &["--base-url"]);
}

#[test]
fn the_demo_fixes_recurses_and_recalls() {
    let bed = bed();
    let run = bed.dashr(&["demo"]).exits(0);
    has(&run.stderr, &["scripted", "exit code 0", "faults: 3", "gate code changed to 4417"]);
    has(&run.stdout, &["both tests pass"]);
    for untouched in [&bed.work, &bed.home] {
        assert_eq!(untouched.read_dir().unwrap().count(), 0);
    }
}
