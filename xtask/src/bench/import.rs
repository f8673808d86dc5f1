//! Importing a long log of dsh.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use dashr_testbed::{Value, json};

use super::{Benchmark, Figure, Setup, median};

pub const ALL: &[Benchmark] = &[("import", import)];

const TURNS_BETWEEN_SUMMARIES: u64 = 100;

fn import(setup: &Setup) -> Result<Vec<Figure>> {
    let megabytes = setup.size(100).max(4);
    let (whole, quarter) = (timed(setup, megabytes)?, timed(setup, megabytes / 4)?);
    let each = |time: Duration, megabytes| time.as_secs_f64() / megabytes as f64;
    let growth = each(whole, megabytes) / each(quarter, megabytes / 4);
    Ok(vec![
        Figure::new(format!("importing a {megabytes} MB log of dsh"), whole.as_secs_f64(), "s")
            .at_most(5.0 * megabytes as f64 / 100.0),
        Figure::new("its time a megabyte, over that of a quarter of it", growth, "×").at_most(1.25),
    ])
}

/// The size is that of the text. The file is compressed, with a frame for each turn.
fn timed(setup: &Setup, megabytes: usize) -> Result<Duration> {
    let bed = setup.bed();
    let turns = write_log(&bed.work.join("session.jsonl.zstd"), megabytes * 1_000_000)?;
    let import = || bed.dashr(&["session", "import", "session.jsonl.zstd"]).exits(0);
    let runs = [import(), import(), import()];
    let log = bed.read(bed.session_dir(runs[0].stdout.trim()).join("session.jsonl"));
    let results = log.matches(r#""type":"tool/result""#).count();
    ensure!(results as u64 == turns, "{results} of {turns} results were imported");
    Ok(median(runs.map(|run| run.elapsed)))
}

#[derive(Default)]
struct Log {
    text: String,
    seq: u64,
    surface: Vec<u64>,
}

fn write_log(path: &Path, bytes: usize) -> Result<u64> {
    let mut file = BufWriter::new(File::create(path)?);
    let header = json!({ "type": "session", "version": 0, "id": "long", "createdAt": 1 });
    let mut log = Log { text: format!("{header}\n"), ..Log::default() };
    let (mut written, mut turns) = (0, 0);
    while written < bytes {
        turns += 1;
        log.turn(turns);
        written += log.text.len();
        file.write_all(&zstd::bulk::compress(std::mem::take(&mut log.text).as_bytes(), 1)?)?;
    }
    file.flush()?;
    Ok(turns)
}

impl Log {
    /// A request, a streamed call, a result of 4 KB, and now and then a summary.
    fn turn(&mut self, turn: u64) {
        let text = |text: &str| json!([{ "type": "text", "text": text }]);
        let (step, id) = (json!({ "turn": turn, "step": 1 }), format!("call_{turn}"));
        self.event("turn/start", json!({ "turn": turn }));
        self.event("step/start", step.clone());
        let request =
            json!({ "content": text("Read the next file."), "source": { "kind": "user" } });
        self.node("user/message", request, json!("append"));
        for _ in 0..8 {
            self.event(
                "assistant/chunk",
                json!({ "chunk": { "type": "text-delta", "text": "I " } }),
            );
        }
        let data = json!({ "turn": turn, "dt": vec![3; 59], "texts": vec!["word "; 60] });
        self.text +=
            &format!("{}\n", json!({ "type": "text-chunks", "seq0": self.seq, "data": data }));
        self.seq += 60;
        let arguments = json!({ "file_path": format!("src/{turn}.rs") }).to_string();
        let call = json!({ "type": "tool-call", "id": id, "name": "read", "arguments": arguments });
        let reply = json!([text(&"word ".repeat(60))[0], call]);
        self.node("assistant/message", json!({ "message": { "content": reply } }), json!("append"));
        self.event("tool/call", json!({ "callId": id, "name": "read", "arguments": arguments }));
        let lines: String = (0..100)
            .map(|line| format!("{line}: let x = call(\"{:020}\");\n", line * turn))
            .collect();
        let result = json!([{ "type": "tool-result", "toolCallId": id, "content": text(&lines) }]);
        self.node("tool/result", json!({ "message": { "content": result } }), json!("append"));
        self.event("step/end", step);
        self.event("turn/end", json!({ "turn": turn, "reason": { "kind": "completed" } }));
        if turn.is_multiple_of(TURNS_BETWEEN_SUMMARIES) {
            let nodes = std::mem::take(&mut self.surface);
            let span = json!({ "op": "replace", "start": nodes.first(), "end": nodes.last() });
            self.node("user/message", json!({ "content": text("Many files were read.") }), span);
        }
    }

    fn event(&mut self, kind: &str, data: Value) {
        self.row(json!({ "type": kind, "seq": self.seq, "time": self.seq, "data": data }));
    }

    fn node(&mut self, kind: &str, data: Value, operation: Value) {
        self.surface.push(self.seq);
        self.row(json!({ "type": kind, "seq": self.seq, "data": data, "surfaceOp": operation }));
    }

    fn row(&mut self, row: Value) {
        self.text += &format!("{row}\n");
        self.seq += 1;
    }
}
