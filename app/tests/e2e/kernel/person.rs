//! What a person does to a kernel, here through an editor: `/py`, `/vars` and `/plan`.

use std::io::{PipeWriter, Write};

use dashr_testbed::{Bed, Running, Value, cell, eventually, is_alive, json, say, script};

use super::RESET;
use crate::{bed, has};

/// Somebody in an editor, who takes the first option of every question.
pub struct Person {
    input: PipeWriter,
    pub process: Running,
    session: Value,
    requests: u64,
    lines_read: usize,
}

impl Person {
    pub fn new(bed: &Bed) -> Self {
        Self::with(bed, &[])
    }

    pub fn with(bed: &Bed, flags: &[&str]) -> Self {
        let (reader, input) = std::io::pipe().unwrap();
        let process =
            bed.spawn(bed.command(&["acp"]).args(bed.model_flags()).args(flags).stdin(reader));
        let mut person = Self { input, process, session: Value::Null, requests: 0, lines_read: 0 };
        person.ask("initialize", json!({ "protocolVersion": 1 }));
        let opened = person.ask("session/new", json!({ "cwd": bed.work, "mcpServers": [] }));
        person.session =
            opened.iter().find_map(|it| it["result"].get("sessionId")).unwrap().clone();
        person
    }

    /// The text that is shown in reply, out of its code fence, or the error.
    pub fn enter(&mut self, text: &str) -> String {
        let prompt =
            json!({ "sessionId": self.session, "prompt": [{ "type": "text", "text": text }] });
        let messages = self.ask("session/prompt", prompt);
        let chunks =
            messages.iter().filter_map(|it| it["params"]["update"]["content"]["text"].as_str());
        let errors = messages.iter().filter_map(|it| it["error"]["message"].as_str());
        chunks.chain(errors).map(|chunk| chunk.trim().trim_matches('`').trim()).collect()
    }

    /// The new messages, once the response is among them.
    fn ask(&mut self, method: &str, params: Value) -> Vec<Value> {
        self.requests += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.requests, "method": method, "params": params });
        writeln!(self.input, "{request}").unwrap();
        let mut new: Vec<Value> = Vec::new();
        let mut answered = 0;
        self.process.until("a response", |process| {
            let output = process.stdout();
            let lines = output.lines().skip(self.lines_read);
            new = lines.map_while(|line| serde_json::from_str(line).ok()).collect();
            let questions = new.iter().filter(|it| it["method"] == "session/request_permission");
            for question in questions.skip(answered) {
                let first = &question["params"]["options"][0]["optionId"];
                let result = json!({ "outcome": { "outcome": "selected", "optionId": first } });
                let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": result });
                writeln!(self.input, "{answer}").unwrap();
                answered += 1;
            }
            new.iter().any(|it| it["id"] == self.requests && it["method"].is_null())
        });
        self.lines_read += new.len();
        new
    }
}

#[test]
fn py_shares_the_kernel_and_the_model_is_told() {
    let bed = bed();
    bed.model.play(script([cell("rows = [mine] * 3"), say("Done.")]));
    let mut person = Person::new(&bed);
    has(&person.enter("/vars"), &["no variables"]);
    has(&person.enter("/py mine = 17; mine * 100"), &["1700"]);
    person.enter("Use it.");
    has(&person.process.requests()[0].conversation(), &["mine = 17", "1700"]);
    has(&person.enter("/vars"), &["mine  int   17\nrows  list  3 items"]);
}

#[test]
fn a_change_of_policy_restarts_the_kernel_from_its_snapshot() {
    let bed = bed();
    let mut person = Person::new(&bed);
    let start = "import subprocess; kept, stream = 42, (n for n in []); \
        subprocess.Popen(['sleep', '600'], start_new_session=True).pid";
    let stray = person.enter(&format!("/py {start}")).trim().parse().unwrap();
    let write = "/py open('a.txt', 'w').write(str(kept))";

    person.enter("/plan on");
    eventually("the end of what had the wider policy", || !is_alive(stray));
    has(&person.enter(write), &[RESET, "policy changed", "Lost: stream", "PermissionError"]);
    person.enter("/plan off");
    assert_eq!(person.enter(write).trim(), "2");
    assert_eq!(bed.read("a.txt"), "42");
}
