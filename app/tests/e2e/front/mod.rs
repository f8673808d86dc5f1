//! The host and its clients: the terminal UI, background sessions, ACP, exports and replay.

mod automation;
mod background;
mod commands;
mod conversation;
pub mod editor;
mod editor_options;
mod editors;
mod exports;
mod replay;
mod screen;
mod seeing;
mod socket;
mod steering;
pub mod tmux;

use dashr_testbed::{Bed, Reply, call, eventually, json};

/// A picture of one pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const WAIT_FOR_GO: &str = "until [ -e go ]; do sleep 0.05; done";
/// The protocol's own client, and Jupyter's own validator and runner of notebooks.
const PYTHON_JUDGES: &str =
    "agent-client-protocol==1.1.0 nbformat==5.11.1 nbconvert==7.16.6 ipykernel==7.1.0";

fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

fn ask_port(options: &[&str]) -> Reply {
    let question = json!({ "id": "port", "question": "Which port?", "options": options });
    call("ask_user_question", json!({ "questions": [question] }))
}

/// The process id that a command has written to a file, once it has.
fn pid_in(bed: &Bed, file: &str) -> u32 {
    eventually(file, || bed.exists(file) && bed.read(file).ends_with('\n'));
    bed.read(file).trim().parse().unwrap()
}
