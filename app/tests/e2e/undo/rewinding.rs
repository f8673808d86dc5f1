//! `/rewind`: its preview, the changes of others, and what it cannot do.

use dashr_testbed::{call, json, script};

use super::{FLAT, GO, KEEP, OVERWRITE, Person, bash};
use crate::sandbox::{NEW_REPOSITORY, prepare};
use crate::{bed, has, lacks};

#[test]
fn it_shows_what_it_will_do_and_a_no_changes_nothing() {
    let bed = bed();
    prepare(&bed, "echo low > tide; echo old > gone");
    let mut person = Person::new(&bed, &FLAT);
    person.turn("Raise it", [bash("echo high > tide; rm gone; echo > new")]);
    let shown = person.command("/rewind 1", &["Cancel"]);
    let actions = ["restore tide (+1 -1)", "bring back gone", "delete new", "without turn 1"];
    has(&shown, &actions);
    has(&shown, &["Nothing was taken back."]);
    assert_eq!(prepare(&bed, "ls; cat tide"), "new\ntide\nhigh\n");
    has(&person.turn("Go on", []), &["Raise it"]);
}

#[test]
fn the_changes_of_others_stay_unless_the_person_says_otherwise() {
    let bed = bed();
    prepare(&bed, "for name in a b c before reverted theirs; do echo old > $name; done");
    let mut person = Person::new(&bed, &FLAT);
    person.turn("One", [bash("echo agent | tee a b c")]);
    prepare(&bed, "echo person | tee b c before reverted theirs made");
    person.turn("Two", [bash("echo agent > before; echo old > reverted")]);

    let answers = [GO, "Ask about each file", KEEP, KEEP, OVERWRITE];
    let shown = person.command("/rewind 1", &answers);
    has(&shown, &[r"left alone:\n  made\n  theirs", "changes are kept in: b; before"]);
    let expected =
        "a:old\nb:person\nbefore:person\nc:old\nmade:person\nreverted:person\ntheirs:person\n";
    assert_eq!(prepare(&bed, "grep . *"), expected);
    has(&person.turn("Go on", []), &["Files taken back: a; before; c; reverted", "kept in: b"]);
}

#[test]
fn it_names_what_it_cannot_take_back() {
    let bed = bed();
    let outside = bed.write("../outside/notes", "old");
    let rules = r"printf '*.log\nbuilt/\n' > .gitignore; mkdir built; echo old | tee out.log tide";
    prepare(&bed, &format!("{NEW_REPOSITORY}; {rules}; head -c 9000 /dev/zero > big.bin"));
    let folder = outside.parent().unwrap().to_str().unwrap();
    let flags = ["--set=checkpoints.max_file_bytes=8000", "--add-dir", folder];
    let mut person = Person::new(&bed, &[&FLAT[..], &flags].concat());
    let write = |path| call("write", json!({ "file_path": path, "content": "new" }));
    let change =
        "echo new | tee -a out.log big.bin tide; git add tide; git commit -qm 'Add the tide'";
    person.turn("Work", [bash(change), write("built/app"), write("../outside/more")]);
    let lasting = [
        "out.log (ignored)",
        "big.bin (too large)",
        "Add the tide (git, ",
        "built/app (ignored)",
        "outside/more (outside the workspace)",
    ];
    has(&person.command("/rewind 1", &["Cancel"]), &lasting);
    person.command("/rewind 1", &[GO]);
    assert_eq!([bed.read("tide"), bed.read("out.log")], ["old\n", "old\nnew\n"]);
    has(&person.turn("Go on", []), &lasting);
}

#[test]
fn nothing_is_written_through_a_link_or_over_what_is_not_recorded() {
    let bed = bed();
    prepare(
        &bed,
        "mkdir folder ../elsewhere; echo old | tee folder/a file; echo '*.o' > .gitignore",
    );
    let mut person = Person::new(&bed, &FLAT);
    person.turn("Work", [bash("rm -r folder file; mkdir file; echo built > file/x.o")]);
    prepare(&bed, "ln -s ../elsewhere folder");
    let shown = person.command("/rewind 1 files", &[GO]);
    has(&shown, &["file (something is in the way)", "folder/a (something is in the way)"]);
    assert_eq!(
        prepare(&bed, "ls -A ../elsewhere; cat file/x.o; ls -A"),
        "built\n.gitignore\nfile\nfolder\n"
    );
}

#[test]
fn between_runs_a_change_is_someone_elses_and_after_a_crash_it_may_be() {
    let bed = bed();
    prepare(&bed, "echo old | tee agents persons doubtful");
    let id = bed.run([bash("echo agent > agents")], &FLAT).session().to_owned();
    bed.write("persons", "person\n");
    let endless = bash("echo agent > doubtful; sleep 600");
    let mut running = bed.start(script([endless]), &["--resume", &id]);
    running.until("the write", |_| bed.read("doubtful") == "agent\n");
    running.signal(dashr_testbed::Signal::SIGKILL);
    running.wait();

    let run = bed.dashr(&["run", "--resume", &id, "/rewind 1 files"]).exits(0);
    has(&(run.stdout + &run.stderr), &["kept in: doubtful"]);
    assert_eq!(prepare(&bed, "grep . *"), "agents:old\ndoubtful:agent\npersons:person\n");
    Person::resuming(&bed, &id).command("/rewind 1 files", &[GO, OVERWRITE]);
    assert_eq!(prepare(&bed, "grep . *"), "agents:old\ndoubtful:old\npersons:person\n");
}

#[test]
fn an_editor_that_loads_its_session_again_gets_the_rewound_one() {
    let bed = bed();
    let mut person = Person::new(&bed, &FLAT);
    person.turn("Make it low", []);
    person.turn("Make it high", []);
    person.command("/rewind 2", &[GO]);
    person.turn("Leave it", []);
    let Person { mut editor, session, .. } = person;
    let earlier = editor.text("user_message_chunk").len();
    editor.ask("session/load", json!({ "sessionId": session, "cwd": bed.work, "mcpServers": [] }));
    assert_eq!(&editor.text("user_message_chunk")[earlier..], "Make it lowLeave it");
    lacks(&Person { bed: &bed, editor, session }.turn("Go on", []), &["Make it high"]);
}

#[test]
fn past_the_limit_of_bytes_only_the_largest_files_are_left_out() {
    let bed = bed();
    prepare(
        &bed,
        "echo old > small; head -c 6000 /dev/zero > middle; head -c 7000 /dev/zero > large",
    );
    let flags = [&FLAT[..], &["--set=checkpoints.max_bytes=10000"]].concat();
    let run = bed.run([bash("rm small middle large")], &flags);
    has(&run.stderr, &["Too large for checkpoints", ": large."]);
    bed.dashr(&["run", "--continue", "/rewind 1 files"]).exits(0);
    assert_eq!(prepare(&bed, "ls"), "middle\nsmall\n");
}

#[test]
fn a_file_that_is_denied_for_reading_is_never_stored_shown_or_restored() {
    let bed = bed();
    prepare(&bed, "mkdir keys; echo plain-5521 > notes; echo hidden-8841 | tee .env keys/a");
    let denied = json!([bed.work.join(".env"), bed.work.join("keys")]);
    let run = bed
        .run([bash("rm notes")], &[FLAT[0], FLAT[1], &format!("--set=sandbox.deny_read={denied}")]);
    // Pieces this short are stored as they are.
    let holders = |text| prepare(&bed, &format!("grep -rl {text} $DASHR_HOME || true"));
    has(&holders("plain-5521"), &["objects.db"]);
    prepare(&bed, "echo hidden-8842 > .env; rm keys/a");
    let mut person = Person::resuming(&bed, run.session());
    let shown = person.command("/diff", &[]) + &person.command("/rewind 1 files", &[GO]);
    lacks(&shown, &["hidden-", ".env", "keys/"]);
    assert_eq!(prepare(&bed, "cat notes .env; ls keys"), "plain-5521\nhidden-8842\n");
    assert_eq!(holders("hidden-"), "");
}
