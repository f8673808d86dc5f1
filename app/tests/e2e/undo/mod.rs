//! Undo, rewind, and what is stored for them.

mod cells;
mod random;
mod rewinding;
mod searching;
mod space;
mod worktrees;

use dashr_testbed::{Bed, DONE, Reply, Value, call, json, say, script};

use crate::front::editor::Editor;
use crate::sandbox::prepare;

const FLAT: [&str; 2] = ["--preset", "standard"];
const GO: &str = "Take it back";
const KEEP: &str = "Keep their changes";
const OVERWRITE: &str = "Take back their changes too";

fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

/// Somebody at an editor, with one session open.
struct Person<'a> {
    bed: &'a Bed,
    editor: Editor,
    session: Value,
}

impl<'a> Person<'a> {
    fn new(bed: &'a Bed, flags: &[&str]) -> Self {
        let mut editor = Editor::start(bed, flags);
        Self { bed, session: editor.open(bed, json!([])), editor }
    }

    fn resuming(bed: &'a Bed, id: &str) -> Self {
        let mut editor = Editor::start(bed, &[]);
        let resumed = editor.ask("session/resume", json!({ "sessionId": id, "cwd": bed.work }));
        assert!(resumed["error"].is_null(), "{resumed}");
        Self { bed, session: id.into(), editor }
    }

    /// Plays a turn, and returns the conversation at its end.
    #[track_caller]
    fn turn(&mut self, request: &str, replies: impl IntoIterator<Item = Reply>) -> String {
        self.bed.model.play(script(replies.into_iter().chain([say(DONE)])));
        assert_eq!(self.editor.turn(&self.session, request)["result"]["stopReason"], "end_turn");
        let conversation = self.bed.model.requests().last().unwrap().conversation();
        // This waits for the last look, so that what the test changes next is not the session's.
        self.command("/diff", &[]);
        conversation
    }

    #[track_caller]
    fn command(&mut self, text: &str, answers: &[&str]) -> String {
        self.editor.command(&self.session, text, answers)
    }
}

/// The bytes in the home. A file with several names counts once.
fn stored(bed: &Bed) -> u64 {
    let files = prepare(bed, r"find $DASHR_HOME -type f -printf '%i %s\n' | sort -u");
    files.lines().map(|line| line.split_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

fn fork(bed: &Bed, args: &[&str]) -> String {
    bed.dashr(&[&["session", "fork"], args].concat()).exits(0).stdout.trim().to_owned()
}
