//! A session's socket, from a client that speaks the protocol itself.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use dashr_testbed::{Bed, Gate, Value, cell, eventually, json, say};

use super::bash;
use super::tmux::FLAT;
use crate::{bed, has, lacks};

struct Client(BufReader<UnixStream>);

impl Client {
    fn greet(bed: &Bed, id: &str, version: u32, token: &str) -> (Self, Value) {
        let stream = UnixStream::connect(bed.home.join(format!("live/{id}.sock"))).unwrap();
        let mut client = Self(BufReader::new(stream));
        client.send(json!({ "version": version, "token": token }));
        let verdict = client.next();
        (client, verdict)
    }

    fn subscribe(bed: &Bed, id: &str, seq: usize) -> Self {
        let (mut client, _) = Self::greet(bed, id, 1, &token(bed, id));
        let since = json!({ "seqs": { id: seq } });
        let subscription = json!({ "since": since, "is_live": true, "answers": false });
        client.send(json!({ "id": 1, "request": { "subscribe": subscription } }));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.0.get_mut(), "{message}").unwrap();
    }

    fn next(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// The events up to the end of a turn.
    fn turn(&mut self) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while events.last().is_none_or(|event| event["type"] != "turn/end") {
            events.extend(self.next().pointer("/update/logged/event").cloned());
        }
        events
    }
}

fn token(bed: &Bed, id: &str) -> String {
    bed.read(bed.home.join(format!("live/{id}.token")))
}

#[test]
fn every_client_gets_the_log_from_its_seq_whenever_it_joins_and_reads() {
    let (bed, gate, mut random) = (bed(), Gate::default(), fastrand::Rng::with_seed(16));
    let steps = (0..60).map(|step| bash(&format!("seq {step} 3000")));
    let id = bed.detach(steps.chain([gate.before(say("Done."))]), &FLAT);
    let mut clients = Vec::new();
    let logged = || bed.read(bed.session_dir(&id).join("session.jsonl")).matches('\n').count() - 1;
    for joined in 0..12 {
        // Each step logs at least five events.
        eventually("more of the log", || logged() >= 25 * joined);
        let seq = random.usize(..=logged());
        clients.push((seq, Client::subscribe(&bed, &id, seq)));
    }
    // None of them has read anything yet.
    gate.open();
    bed.dashr(&["wait", &id]).exits(0);
    let log = bed.log(&id);
    let end = log.iter().position(|event| event["type"] == "turn/end").unwrap();
    for (seq, mut client) in clients {
        assert!(client.turn() == log[seq..=end], "from {seq}");
    }
}

#[test]
fn a_client_needs_the_token_and_the_version_and_survives_a_bad_request() {
    let bed = bed();
    let id = bed.detach([say("One.")], &FLAT);
    assert_eq!(bed.home.join("live").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    has(&Client::greet(&bed, &id, 1, "guess").1.to_string(), &["not its token"]);
    has(&Client::greet(&bed, &id, 99, &token(&bed, &id)).1.to_string(), &["another version"]);
    let (mut client, _) = Client::greet(&bed, &id, 1, &token(&bed, &id));
    client.send(json!({ "id": 1, "request": "sail" }));
    has(&client.next().to_string(), &["no such request"]);
    client.send(json!({ "id": 2, "request": "status" }));
    assert_eq!(client.next()["reply"]["result"]["Ok"]["id"], id.as_str());
}

#[test]
fn a_cell_can_neither_read_a_token_nor_send() {
    let (bed, gate) = (bed(), Gate::default());
    let other = bed.detach([say("One.")], &FLAT);
    bed.dashr(&["wait", &other]).exits(0);
    let (home, binary) = (bed.home.display(), bed.binary.display());
    let probe = format!(
        "!cat {home}/live/{other}.token; DASHR_HOME={home} {binary} send {other} smuggled; echo code $?"
    );
    let id = bed.detach([gate.before(cell(&probe)), say("Two.")], &[]);
    gate.open();
    bed.dashr(&["wait", &id]).exits(0);
    let result = bed.model.requests()[2].last();
    has(&result, &["code "]);
    lacks(&result, &[&token(&bed, &other), "code 0"]);
    lacks(&json!(bed.log(&other)).to_string(), &["smuggled"]);
}
