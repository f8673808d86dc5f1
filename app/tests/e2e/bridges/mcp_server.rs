//! `dashr mcp`, from the client's side.

use std::io::Write;

use dashr_testbed::{
    Bed, Run, Running, Signal, Value, cell, descendants, eventually, is_alive, json, say, team,
};

use super::folders;
use crate::{bed, has, lacks};

const NO_FLAGS: &[&str] = &[];
const PYTHON_CLIENT: &str = "mcp==2.4.1";

struct Client {
    input: std::io::PipeWriter,
    process: Running,
    requests: u64,
    instructions: String,
}

impl Client {
    fn start(bed: &Bed, flags: &[impl AsRef<std::ffi::OsStr>]) -> Self {
        let (reader, input) = std::io::pipe().unwrap();
        let process = bed.spawn(bed.command(&["mcp"]).args(flags).stdin(reader));
        let mut client = Self { input, process, requests: 0, instructions: String::new() };
        let us = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": us });
        let id = client.request("initialize", hello);
        client.instructions = client.result(id)["instructions"].as_str().unwrap().into();
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(json!({ "id": self.requests, "method": method, "params": params }));
        self.requests
    }

    fn result(&mut self, id: u64) -> Value {
        let find = |process: &Running| {
            let lines = process.stdout();
            lines.lines().flat_map(str::parse::<Value>).find(|message| message["id"] == id)
        };
        self.process.until("a response", |process| find(process).is_some());
        find(&self.process).unwrap()["result"].take()
    }

    fn begin(&mut self, source: &str) -> u64 {
        self.request("tools/call", json!({ "name": "ipython", "arguments": { "cell": source } }))
    }

    /// The texts that a cell gives: its own result, and then any notes.
    fn cell(&mut self, source: &str) -> Vec<String> {
        let id = self.begin(source);
        texts(&self.result(id))
    }

    fn close(self) -> Run {
        drop(self.input);
        self.process.wait()
    }
}

fn texts(result: &Value) -> Vec<String> {
    let blocks = result["content"].as_array().unwrap().iter();
    blocks.filter_map(|block| Some(block["text"].as_str()?.to_owned())).collect()
}

#[test]
fn the_official_python_client_runs_cells_with_no_key() {
    let bed = bed();
    let python = bed.python_with(PYTHON_CLIENT);
    bed.write("tide.txt", "noon");
    let cells = [
        "tide = (await read('tide.txt'))['text']",
        "tide.upper()",
        "1 / 0",
        "[it for it in ['bash', 'rlm', 'llm_query', 'compact'] if hasattr(__builtin__, it)]",
    ];
    // `auto` takes the newest protocol, which has no handshake.
    for mode in ["auto", "legacy"] {
        let mut python = bed.program(&python);
        python.args(["-c", include_str!("mcp_client.py")]).arg(&bed.binary).arg(mode).args(cells);
        let seen = bed.spawn(&mut python).wait().exits(0).json();
        assert_eq!(seen["tools"], json!(["ipython"]));
        let instructions = seen["instructions"].as_str().unwrap();
        has(instructions, &["# How you act", "# Tool Catalog", "grep(pattern"]);
        lacks(instructions, &["You are DASHR", "rlm", "llm_query", "agent_", "goal"]);
        let results = seen["results"].as_array().unwrap();
        let errors: Vec<_> = results.iter().map(|result| result["isError"] == true).collect();
        assert_eq!(errors, [false, false, true, false], "{mode}");
        assert_eq!(texts(&results[1]), ["'NOON'"]);
        has(&texts(&results[2])[0], &["ZeroDivisionError"]);
        assert_eq!(texts(&results[3]), ["['bash']"]);
    }
}

#[test]
fn cells_are_sandboxed_logged_and_kept_for_the_next_launch() {
    let bed = bed();
    bed.write("AGENTS.md", "Mind the tide.");
    bed.write("big.log", "ebb and flow");
    let mut client = Client::start(&bed, &["--context", "log=big.log"]);
    let listing = client.request("tools/list", json!({}));
    let description = client.result(listing)["tools"][0]["description"].to_string();
    has(&description, &["help(f)", "file_glob", "`log` holds"]);
    let first = client.cell("words = log.split(); len(words)");
    assert_eq!(first[0], "3");
    has(&first.concat(), &["Notes from the server", "Sandbox: "]);
    lacks(&first.concat(), &["Mind the tide"]);
    let outside = bed.root.join("outside.txt");
    has(&client.cell(&format!("open({outside:?}, 'w')"))[0], &["The sandbox may be the cause"]);
    assert!(!outside.exists());
    let picture = client.begin(
        "import base64; from IPython.display import Image\n\
         display(Image(base64.b64decode('iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==')))",
    );
    assert_eq!(client.result(picture)["content"][1]["mimeType"], "image/png");
    let tree = descendants(client.process.pid());
    client.close().exits(0);
    eventually("its kernel to end", || !tree.iter().any(|pid| is_alive(*pid)));

    let mut client = Client::start(&bed, &["--continue"]);
    let back = client.cell("last = words[-1]; last");
    assert_eq!(back[0], "'flow'");
    has(&back[1..].concat(), &["words"]);
    client.process.signal(Signal::SIGTERM);
    client.process.wait().exits(143);
    // It is a session like any other, so DASHR's own loop can take it over.
    let run = bed.run([cell("last")], &["--continue"]);
    has(&run.steps()[0].conversation(), &["outside.txt"]);
    assert_eq!(run.results(), ["'flow'"]);
}

#[test]
fn calls_take_turns_and_can_be_cancelled() {
    let bed = bed();
    let mut client = Client::start(&bed, NO_FLAGS);
    let slow = client.begin("n = 0; open('began', 'w'); import time; time.sleep(600)");
    client.process.until("the cell to begin", |_| bed.exists("began"));
    let waiting = client.begin("n = 100");
    for id in [waiting, slow] {
        client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    }
    let together = [(); 8].map(|()| client.begin("n += 1; n"));
    let mut counts = together.map(|id| texts(&client.result(id)).remove(0));
    counts.sort();
    assert_eq!(counts, ["1", "2", "3", "4", "5", "6", "7", "8"]);
    client.close().exits(0);
}

#[test]
fn with_a_model_cells_can_query_it_and_start_children() {
    let bed = bed();
    let child = vec![cell("answer * 2"), say("It is 84.")];
    let roles = [("query", vec![say("Blue")]), ("fork", child), ("late", vec![say("I am late.")])];
    bed.model.play(team(roles));
    let mut client = Client::start(&bed, &bed.model_flags());
    has(&client.instructions, &["llm_query(", "rlm("]);
    assert_eq!(client.cell("answer = 42; await llm_query('A colour?')")[0], "'Blue'");
    let forked = client.cell("(await rlm('fork', 'ROLE=fork', run_in_background=False))['output']");
    assert_eq!(forked[0], "'It is 84.'");
    let mut heard = client.cell("await rlm('spawn', 'ROLE=late')").concat();
    eventually("the child's answer", || {
        heard += &client.cell("pass").concat();
        heard.contains("I am late.")
    });
    assert_eq!(client.cell("answer"), ["42"]);
    let run = client.close().exits(0);
    assert!(run.steps().is_empty(), "the root called the model");
    assert_eq!(run.results_of(&format!("{}.1", run.session())), ["84"]);
}

#[test]
fn mistakes_are_reported_and_cost_nothing() {
    let bed = bed();
    has(&bed.dashr(&["mcp", "--preset", "standard"]).exits(2).stderr, &["has no kernel"]);
    has(&bed.dashr(&["mcp", "--model", "deepseek/x"]).exits(2).stderr, &["DEEPSEEK_API_KEY"]);
    bed.dashr(&["mcp"]).exits(0);
    Client::start(&bed, NO_FLAGS).close().exits(0);
    assert_eq!(folders(&bed), 0, "a launch with no call left a session");

    let mut client = Client::start(&bed, NO_FLAGS);
    client.input.write_all(b"this is no JSON\n").unwrap();
    for (name, arguments, cause) in [
        ("ipython", json!({ "cell": 7 }), "INVALID_ARGS"),
        ("ipython", json!({}), "cell"),
        ("bash", json!({ "command": "touch ran" }), "only `ipython`"),
    ] {
        let id = client.request("tools/call", json!({ "name": name, "arguments": arguments }));
        let result = client.result(id);
        assert_eq!(result["isError"], true);
        has(&texts(&result)[0], &[cause]);
    }
    assert!(!bed.exists("ran"));
    assert_eq!(client.cell("6 * 7"), ["42"]);
}
