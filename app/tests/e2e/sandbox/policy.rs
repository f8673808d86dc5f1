//! What each mode allows, by every road and at every Landlock level.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use dashr_sdk::Code;
use dashr_sdk::sandbox::{Mode, Sandbox};
use dashr_sdk::user::{ALLOW, DENY};
use dashr_testbed::{call, cell, eventually, is_alive, json, say, script};

use super::{NEW_REPOSITORY, NO_VIEW, bash, flat, landlock_abi, prepare, read, sandboxed, write};
use crate::front::editor::Editor;
use crate::mounted::Mounted;
use crate::{bed, has, lacks};

#[test]
fn each_mode_opens_its_folders_to_commands_and_tools_alike() {
    let cases: [(&[&str], &[&str]); 5] = [
        (&[], &["work"]),
        (&["--sandbox", "read-only", "--add-dir", "../extra"], &[]),
        (&["--add-dir", "../extra"], &["work", "extra"]),
        (&["--add-dir", "../home"], &["work"]),
        (&["--sandbox", "danger-full-access"], &["work", "extra", "outside", "home"]),
    ];
    let both_ways =
        |(flags, open): (&[_], _)| [(flags.to_vec(), open), ([flags, &NO_VIEW].concat(), open)];
    for (flags, open) in cases.into_iter().flat_map(both_ways) {
        let (bed, folders) = (bed(), ["work", "extra", "outside", "home"]);
        let calls = folders.map(|folder| {
            bed.write(format!("../{folder}/present"), "");
            bash(&format!("touch ../{folder}/by-command"))
                .and(write(format!("../{folder}/by-tool"), ""))
        });
        flat(&bed, calls, &flags);
        for name in ["by-command", "by-tool"] {
            let written = folders.into_iter().filter(|it| bed.exists(format!("../{it}/{name}")));
            assert_eq!(written.collect::<Vec<_>>(), open, "{name} with {flags:?}");
        }
    }
}

#[test]
fn a_symlink_is_judged_by_where_it_leads() {
    let bed = bed();
    let kept = bed.write("../outside/kept.txt", "kept");
    for (link, target) in [
        ("file", "../outside/kept.txt"),
        ("folder", "../outside"),
        ("dangling", "../outside/new"),
        ("loop", "loop"),
    ] {
        symlink(target, bed.work.join(link)).unwrap();
    }
    let paths = ["file", "folder/new", "dangling", "folder/../outside/new", "absent/../folder/new"];
    for result in flat(&bed, paths.map(|path| write(path, "changed")), &[]) {
        has(&result, &["outside the sandbox", "escalate", "--add-dir"]);
    }
    let results = flat(&bed, [write("loop", ""), bash("echo changed > file; : > dangling")], &[]);
    has(&results[0], &["symbolic links"]);
    has(&results[1], &["The sandbox may be the cause", "escalate"]);
    assert_eq!((bed.read(kept), bed.exists("../outside/new")), ("kept".into(), false));
}

#[test]
fn a_cell_is_told_the_mode_and_the_cause_of_a_denial() {
    let run = bed().run([dashr_testbed::cell("open('../x', 'w')")], &["--sandbox", "read-only"]);
    has(&run.steps()[0].conversation(), &["Sandbox: read-only"]);
    lacks(&run.steps()[0].system(), &["Sandbox:"]);
    has(&run.results()[0], &["PermissionError", "The sandbox may be the cause: read-only"]);
}

/// Each attempt is on a file, a socket or a process of the test's own.
const ATTEMPTS: &str = r#"
import os, socket, sys
tcp, udp, pid = map(int, sys.argv[1:])
attempts = {
    "write": lambda: open("../outside/new", "w"),
    "rename": lambda: os.rename("a/file", "file"),
    "truncate": lambda: os.truncate("../outside/kept", 0),
    "tcp": lambda: socket.socket().connect(("127.0.0.1", tcp)),
    "signal": lambda: os.kill(pid, 0),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect("../outside/socket"),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", udp)),
}
for name, attempt in attempts.items():
    try:
        attempt()
        print(name, end=" ")
    except OSError:
        pass
"#;

#[test]
fn each_landlock_level_enforces_what_it_can_and_warns_once_of_the_rest() {
    let levels = [
        (1, "truncate signal unix", "cannot be renamed"),
        (2, "rename truncate signal unix", "truncated"),
        (3, "rename signal unix", "ioctl"),
        (4, "rename signal unix", "ioctl"),
        (5, "rename signal unix", "signalled"),
        (6, "rename unix", "Docker"),
        (7, "rename unix", "Docker"),
        (8, "rename unix", "Docker"),
        (9, "rename", ""),
        (10, "rename", ""),
    ];
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let attempt = format!("python3 attempts.py {tcp_port} {udp_port} {}", std::process::id());
    let newest = landlock_abi(&bed());
    for (abi, possible, gap) in levels.into_iter().filter(|level| level.0 <= newest) {
        let mut bed = bed();
        bed.env.insert("DASHR_LANDLOCK_ABI".into(), abi.to_string());
        for (path, text) in [("attempts.py", ATTEMPTS), ("a/file", ""), ("../outside/kept", "x")] {
            bed.write(path, text);
        }
        let _socket = UnixListener::bind(bed.root.join("outside/socket")).unwrap();
        let flags = [&["--preset", "minimal", "--no-network"], &NO_VIEW[..]].concat();
        let run = bed.run([bash(&attempt)], &flags);
        assert_eq!(run.results(), [possible], "ABI {abi}");
        assert_eq!(run.stderr.contains("older Landlock"), abi < 9, "ABI {abi}: {}", run.stderr);
        has(&run.stderr, &[gap]);
        lacks(&bed.run([], &flags).stderr, &["Landlock"]);
    }
}

#[test]
fn what_cannot_be_enforced_is_refused() {
    let mut bed = bed();
    bed.env.insert("DASHR_LANDLOCK_ABI".into(), "0".into());
    has(&bed.start(script([]), &[]).wait().exits(2).stderr, &["--sandbox danger-full-access"]);
    let socket = "echo ran; python3 -c 'import socket; socket.socket()'";
    let result = sandboxed(&bed, socket, &["--sandbox", "danger-full-access", "--no-network"]);
    has(&result, &["ran", "PermissionError"]);
}

#[test]
fn a_command_that_succeeded_gets_no_hint() {
    lacks(&sandboxed(&bed(), "touch ../outside || echo coped", &[]), &["sandbox"]);
}

#[test]
fn a_confined_command_has_no_capabilities() {
    let status = sandboxed(&bed(), "grep -E 'CapEff|CapPrm|NoNewPrivs' /proc/self/status", &[]);
    has(&status, &["CapEff:\t0000000000000000", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1"]);
}

#[test]
fn with_nobody_to_ask_an_escalation_is_denied() {
    let bed = bed();
    let asked = call("bash", json!({ "command": "touch ../escaped", "escalate": "I must" }));
    has(&flat(&bed, [asked], &[])[0], &["did not run", "nobody is here"]);
    assert!(!bed.exists("../escaped"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_person_sees_the_command_and_decides() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    mounted.person.answers.lock().extend([DENY, ALLOW]);
    let asking = json!({ "command": "touch ../escaped", "escalate": "it must be there" });
    assert_eq!(mounted.call("bash", asking.clone()).await.unwrap_err().code, Code::Denied);
    assert!(!bed.exists("../escaped"));
    mounted.call("bash", asking).await.unwrap();
    assert!(bed.exists("../escaped"));
    let question = mounted.person.asked.lock().remove(0);
    has(&question.text, &["it must be there"]);
    assert_eq!(question.detail, "touch ../escaped");
    mounted.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn narrowing_stops_what_could_still_write_until_it_is_undone() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    mounted
        .call("bash", json!({ "command": "sleep 600", "run_in_background": true }))
        .await
        .unwrap();
    mounted.call("bash", json!({ "command": "sleep 600 & echo $! > pid" })).await.unwrap();
    let leftover = bed.read("pid").trim().parse().unwrap();
    assert!(is_alive(leftover));

    let sandbox = mounted.service::<dyn Sandbox>().await;
    let narrowed = sandbox.narrow(&mounted.ctx, Mode::ReadOnly).await.unwrap();
    assert_eq!(mounted.call("job_list", json!({})).await.unwrap()[0]["status"], "killed");
    eventually("the leftover's end", || !is_alive(leftover));
    let (touch, writing) =
        (json!({ "command": "touch a" }), json!({ "file_path": "b", "content": "" }));
    assert_eq!(mounted.call("bash", touch.clone()).await.unwrap()["exitCode"], 1);
    assert_eq!(mounted.call("write", writing.clone()).await.unwrap_err().code, Code::Denied);

    narrowed.dispose().await;
    mounted.call("bash", touch).await.unwrap();
    mounted.call("write", writing).await.unwrap();
    assert!(bed.exists("a") && bed.exists("b"));
    mounted.close().await;
}

#[test]
fn with_no_sandbox_plan_mode_reads_and_runs_nothing() {
    let mut bed = bed();
    bed.env.insert("DASHR_LANDLOCK_ABI".into(), "0".into());
    bed.write("notes", "tide at six");
    prepare(&bed, NEW_REPOSITORY);
    let calls = [cell("open('made', 'w')"), bash("touch made"), write("made", ""), read("notes")];
    let run = bed.run(calls, &["--sandbox", "danger-full-access", "--set=planning.plan_mode=true"]);
    let results = run.results();
    results[..3].iter().for_each(|result| has(result, &["cannot confine a cell or a command"]));
    has(&results[3], &["tide at six"]);
    assert!(!bed.exists("made"));

    prepare(&bed, "python3 -m venv --without-pip .venv");
    let flags = ["--sandbox", "danger-full-access", "--set=planning.plan_mode=true"];
    let mut editor = Editor::start(&bed, &flags);
    let session = editor.open(&bed, json!([]));
    let work = cell("import sys; open('made', 'w').write(sys.prefix)");
    bed.model.play(script([read("notes"), say("A plan."), work, say("Done.")]));
    editor.turn(&session, "Plan it.");
    editor.command(&session, "/plan off", &[]);
    editor.turn(&session, "Do it.");
    editor.close();
    has(&bed.read("made"), &[".venv"]);
}

#[test]
fn a_repositorys_filter_can_do_nothing_while_its_state_is_read() {
    let bed = bed();
    bed.write(bed.home.join("credentials.yml"), "keys: {deepseek: made-up}");
    // The file is unchanged only if the filter ran, and could neither write nor read the keys.
    let filter = "touch made || cat $DASHR_HOME/credentials.yml || echo one";
    let change = format!("echo two > a; git config filter.f.clean '{filter}'");
    let commit = "echo one > a; echo 'a filter=f' > .gitattributes; git add .; git commit -qm one";
    prepare(&bed, &[NEW_REPOSITORY, commit, &change].join("; "));
    has(&bed.run([], &["--preset", "standard"]).steps()[0].conversation(), &[", clean"]);
    assert!(!bed.exists("made"));
}
