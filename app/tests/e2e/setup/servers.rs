//! `dashr mcp add` and its kin, against a server on the official Python SDK.

use std::path::PathBuf;

use dashr_testbed::{Bed, Reply, call, eventually, json, say};

use super::{FLAT, bash, flat};
use crate::front::editor::Editor;
use crate::front::tmux::Terminal;
use crate::workbench::mcp::when;
use crate::{bed, has, lacks};

fn python(bed: &Bed) -> PathBuf {
    bed.write("server.py", include_str!("sdk_server.py"));
    bed.python_with("mcp==2.4.1")
}

fn tool(name: &str) -> Reply {
    call(&format!("mcp__harbour__{name}"), json!({}))
}

fn idle() -> Reply {
    call("get_goal", json!({}))
}

#[test]
fn a_stored_server_has_resources_prompts_roots_and_questions() {
    let bed = bed();
    let python = python(&bed);
    let command = [python.to_str().unwrap(), "server.py", "stdio"];
    bed.dashr(
        &[&["mcp", "add", "harbour", "--env", "API_KEY=kept-1717", "--"][..], &command].concat(),
    )
    .exits(0);
    let listed = bed.dashr(&["mcp", "list"]).exits(0).stdout;
    has(&listed, &["harbour", "server.py stdio"]);
    lacks(&listed, &["kept-1717"]);

    let read = call("mcp__harbour__read_resource", json!({ "uri": "tides://Brest" }));
    let calls = [
        tool("root"),
        tool("list_resources"),
        read,
        bash("cat $DASHR_HOME/mcp.json"),
        tool("moor"),
        say("Moored."),
    ];
    let cues = calls.map(|it| ("`harbour` is ready", it)).into_iter();
    bed.model
        .play(when(cues.chain([("Forecast Port Ellen for next week.", say("Fair."))]), idle()));
    let terminal = Terminal::open(&bed, &FLAT);
    terminal.enter("Go");
    has(&terminal.shows("(a number)"), &["Where to?"]);
    terminal.enter("7");
    terminal.shows("At Night");
    terminal.enter("1");
    terminal.rests_after("Moored.");
    terminal.enter("/mcp__harbour__forecast 'Port Ellen' next week");
    terminal.rests_after("Fair.");
    let results = bed.model.requests().last().unwrap().results().concat();
    let root = format!("file://{}", bed.work.display());
    has(
        &results,
        &[&root, "tides://{port}", "High water in Brest.", "accept number=7 at_night=True"],
    );
    lacks(&results, &["kept-1717"]);
    terminal.quit();

    has(&bed.dashr(&["mcp", "remove", "harbor"]).exits(2).stderr, &["did you mean harbour?"]);
    bed.dashr(&["mcp", "remove", "harbour"]).exits(0);
    lacks(&flat(&bed, [], &[]).steps()[0].conversation(), &["harbour"]);
}

#[test]
fn a_sign_in_is_asked_for_stored_and_refreshed_on_both_transports() {
    for transport in ["mcp", "sse"] {
        let mut bed = bed();
        bed.env.retain(|name, _| !name.to_lowercase().ends_with("_proxy"));
        let browser = bed.write("browser", "#!/usr/bin/env python3\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])");
        super::prepare(&bed, "chmod +x browser");
        bed.env.insert("BROWSER".into(), browser.display().to_string());
        let mut server = bed.program(python(&bed)).args(["server.py", transport]).spawn().unwrap();
        eventually("the server", || bed.exists("address"));
        bed.dashr(&["mcp", "add", "harbour", &bed.read("address")]).exits(0);
        let run = |cue, reply| bed.start(when([(cue, reply)], idle()), &FLAT).wait().exits(0);
        let refused = run("`harbour` is unavailable", say("No."));
        let login = bed.dashr(&["mcp", "login", "harbour"]);
        let signed_in = (login.code == Some(0)).then(|| run("`harbour` is ready", tool("moor")));
        let listed = json!({ "type": transport.replace("mcp", "http"), "name": "quay", "url": bed.read("address"), "headers": [] });
        bed.model.play(when([("`quay` is", say("So it is."))], idle()));
        let mut editor = Editor::start(&bed, &FLAT);
        let session = editor.open(&bed, json!([listed]));
        editor.turn(&session, "Go");
        editor.close();
        server.kill().and_then(|()| server.wait()).unwrap();
        has(&refused.stderr, &["dashr mcp login"]);
        login.exits(0);
        has(&signed_in.unwrap().results().concat(), &["decline"]);
        // A server that an editor names is reached on either transport too.
        has(&bed.model.requests().last().unwrap().conversation(), &["`quay` is ready"]);
        has(&bed.read(bed.home.join("credentials.yml")), &["refreshed-"]);
        bed.dashr(&["mcp", "remove", "harbour"]).exits(0);
        lacks(&bed.read(bed.home.join("credentials.yml")), &["refreshed-"]);
    }
}
