//! `/undo`, and the variables in a rewind.

use dashr_testbed::{DONE, Reply, call, cell, eventually, json, say, team};

use super::{FLAT, GO, Person, bash};
use crate::sandbox::prepare;
use crate::{bed, has, lacks};

#[test]
fn each_undo_takes_back_one_more_cell_and_the_model_is_told() {
    let bed = bed();
    let mut person = Person::new(&bed, &[]);
    let step = |number| cell(&format!("rows.append({number})\n_ = open('{number}', 'w').close()"));
    person.turn("Work", [cell("rows = []"), step(1), step(2)]);
    person.command("/py rows.append(3); open('3', 'w').close()", &[]);
    has(&person.command("/undo", &[GO]), &["rows.append(3)", "delete 3", "Variables:"]);
    person.command("/undo", &[GO]);
    assert_eq!(prepare(&bed, "ls"), "1\n");
    let told = person.turn("Look", [cell("print('rows are', rows)")]);
    has(&told, &["rows are [1]", "The user took back the cell", "Files taken back: 2"]);

    for _ in 0..2 {
        person.command("/undo", &[GO]);
    }
    has(&person.turn("Look", [cell("print('rows are now', rows)")]), &["rows are now []"]);
    assert_eq!(prepare(&bed, "ls"), "");
}

#[test]
fn a_rewind_shows_the_variables_and_takes_them_back() {
    let bed = bed();
    let mut person = Person::new(&bed, &[]);
    person.turn("Load", [cell("herons = [1, 2]")]);
    person.turn("Spoil", [cell("herons.clear()")]);
    has(&person.command("/rewind 2", &[GO]), &[r"Variables:\n  herons"]);
    let told = person.turn("Look", [cell("print('herons are', herons)")]);
    has(&told, &["herons are [1, 2]"]);
    lacks(&told, &["herons.clear()"]);
}

#[test]
fn without_a_kernel_it_takes_back_the_last_call_that_could_change_a_file() {
    let bed = bed();
    let mut person = Person::new(&bed, &FLAT);
    has(&person.command("/undo", &[]), &["There is no cell to take back."]);
    let (read, refused) = (call("read", json!({ "file_path": "a" })), call("bash", json!({})));
    person.turn(
        "Work",
        [bash("echo 1 > a"), bash("mkdir -p b/c; echo 2 | tee a b/c/d"), read, refused],
    );
    has(&person.command("/undo", &[GO]), &["mkdir -p b/c"]);
    assert_eq!(prepare(&bed, "ls; cat a"), "a\n1\n");
}

#[test]
fn a_run_with_nobody_to_ask_has_no_cell_to_undo() {
    let bed = bed();
    bed.run([bash("echo 1 > a")], &FLAT);
    let refusal = bed.dashr(&["run", "--continue", "/undo"]);
    has(&refusal.stderr, &["saves only each turn", "/rewind"]);
    assert_eq!(bed.read("a"), "1\n");
}

#[test]
fn what_changes_while_only_a_branch_is_at_work_is_someone_elses() {
    let bed = bed();
    let (notes, mut person) = (bed.write("notes", "old"), Person::new(&bed, &[]));
    let log = bed.session_dir(person.session.as_str().unwrap()).join("session.jsonl");
    // The branch's cell waits for this answer, which comes once the root has no call running.
    let meanwhile = Reply::from_fn(move |_| {
        let is_idle = || std::fs::read_to_string(&log).is_ok_and(|it| it.contains("files/changed"));
        eventually("the look after the root's cell", is_idle);
        std::fs::write(&notes, "person").unwrap();
        say(DONE)
    });
    let branch = "_ = await rlm('spawn', 'ROLE=kid', isolate=True, run_in_background=True)";
    bed.model.play(team([
        ("root", vec![cell(&format!("{branch}\nopen('own', 'w').close()")), say(DONE), say(DONE)]),
        ("kid", vec![cell("await llm_query('Wait.')"), say(DONE)]),
        ("query", vec![meanwhile]),
    ]));
    person.editor.turn(&person.session, "Branch");
    has(&person.command("/rewind 1", &[GO]), &[r"left alone:\n  notes"]);
    assert_eq!(bed.read("notes"), "person");
}
