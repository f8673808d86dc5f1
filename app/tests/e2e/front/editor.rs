//! An editor that speaks ACP to the binary.

use std::io::Write;

use dashr_testbed::{Bed, Running, Value, json};

pub struct Editor {
    input: std::io::PipeWriter,
    process: Running,
    requests: u64,
}

impl Editor {
    pub fn start(bed: &Bed, flags: &[&str]) -> Self {
        Self::able_to(bed, flags, json!({}))
    }

    pub fn able_to(bed: &Bed, flags: &[&str], capabilities: Value) -> Self {
        let (reader, input) = std::io::pipe().unwrap();
        let process =
            bed.spawn(bed.command(&["acp"]).args(bed.model_flags()).args(flags).stdin(reader));
        let mut editor = Self { input, process, requests: 0 };
        let greeting = editor
            .ask("initialize", json!({ "protocolVersion": 1, "clientCapabilities": capabilities }));
        assert_eq!(greeting["result"]["agentCapabilities"]["loadSession"], true);
        editor
    }

    pub fn open(&mut self, bed: &Bed, servers: Value) -> Value {
        let opened = self.ask("session/new", json!({ "cwd": bed.work, "mcpServers": servers }));
        assert!(opened["error"].is_null(), "{opened}");
        opened["result"]["sessionId"].clone()
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(json!({ "id": self.requests, "method": method, "params": params }));
        self.requests
    }

    pub fn prompt(&mut self, session: &Value, text: &str) -> u64 {
        self.request(
            "session/prompt",
            json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] }),
        )
    }

    /// Waits for the `index`th message that fits.
    pub fn wait(&mut self, index: usize, fits: impl Fn(&Value) -> bool) -> Value {
        let find = |process: &Running| received(process).into_iter().filter(&fits).nth(index);
        self.process.until("a message", |process| find(process).is_some());
        find(&self.process).unwrap()
    }

    pub fn response(&mut self, id: u64) -> Value {
        self.wait(0, |it| it["id"] == id && it["method"].is_null())
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.response(id)
    }

    pub fn turn(&mut self, session: &Value, text: &str) -> Value {
        let id = self.prompt(session, text);
        self.response(id)
    }

    /// Sends a command, gives these answers to its questions, and returns all that it showed.
    #[track_caller]
    pub fn command(&mut self, session: &Value, text: &str, answers: &[&str]) -> String {
        let earlier = received(&self.process).len();
        let (id, mut answers) = (self.prompt(session, text), answers.iter());
        for index in earlier.. {
            let message = self.wait(index, |_| true);
            if message["method"] == "session/request_permission" {
                let answer = answers.next().unwrap_or_else(|| panic!("no answer to {message}"));
                let options = message["params"]["options"].as_array().unwrap();
                let option = options.iter().find(|it| it["name"] == *answer).unwrap();
                let outcome = json!({ "outcome": "selected", "optionId": option["optionId"] });
                self.send(json!({ "id": message["id"], "result": { "outcome": outcome } }));
            } else if message["id"] == id && message["method"].is_null() {
                break;
            }
        }
        let shown = json!(received(&self.process)[earlier..]).to_string();
        assert_eq!(answers.next(), None, "that was not asked:\n{shown}");
        shown
    }

    pub fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = received(&self.process).into_iter().map(|it| it["params"]["update"].clone());
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().map(|it| it["content"]["text"].as_str().unwrap()).collect()
    }

    pub fn close(self) {
        drop(self.input);
        self.process.wait().exits(0);
    }
}

fn received(process: &Running) -> Vec<Value> {
    let output = process.stdout();
    let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}
