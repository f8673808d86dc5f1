//! The variables' side of `/undo`, `/rewind` and `/vars`.

use dashr_testbed::{cell, say, script};

use super::person::Person;
use crate::{bed, has, lacks};

#[test]
fn vars_says_what_the_last_cell_changed() {
    let bed = bed();
    let mut person = Person::new(&bed);
    person.enter("/py rows, marks, gone, same = list(range(43_217)), [1], 1, [2]");
    has(&person.enter("/vars"), &["rows: new, list (43,217 items)"]);
    person.enter("/py rows = rows[:12_349]; marks[0] = 2; del gone");
    let shown = person.enter("/vars");
    has(&shown, &["gone: deleted\nmarks: changed\nrows: 43,217 to 12,349 items"]);
    lacks(&shown, &["same:"]);
}

#[test]
fn undo_brings_back_even_what_no_snapshot_holds_cell_by_cell() {
    let bed = bed();
    let start = "import random; rows = [[1]]; first, steps = rows[0], (n for n in range(9))";
    let draw = "first.append(next(steps)); drawn = random.random(); drawn";
    bed.model.play(script([cell(start), cell(draw), cell("rows.clear(); late = 1"), say("Done.")]));
    let mut person = Person::new(&bed);
    person.enter("Go.");
    let drawn = person.process.requests()[2].last();
    has(&person.enter("/undo"), &["late: deleted", "rows: 0 to 1 item"]);
    has(&person.enter("/undo"), &["drawn: deleted"]);
    has(&person.enter(&format!("/py {draw}")), &[drawn.trim()]);
    has(&person.enter("/py rows, next(steps)"), &["([[1, 0]], 1)"]);
}

#[test]
fn undo_goes_by_a_snapshot_where_no_fork_can_run_and_names_what_is_lost() {
    let bed = bed();
    bed.write("polars.py", "");
    let mut person = Person::new(&bed);
    person.enter("/py import polars; rows, steps = [1], (n for n in [])");
    person.enter("/py rows.clear()");
    has(&person.enter("/undo"), &["steps (could not be saved"]);
    has(&person.enter("/py rows"), &["[1]"]);
}

#[test]
fn rewind_has_each_turns_values_though_the_turns_follow_at_once() {
    let bed = bed();
    let slow = "
        class Slow:
            def __reduce__(self):
                while not __import__('os').path.exists('../go'):
                    __import__('time').sleep(0.01)
                return int, ()
        slow, rows, stream = Slow(), [1], open('/dev/null')
    ";
    let turns = [slow, "rows.append(2)", "rows.append(3)"].map(|it| [cell(it), say("Done.")]);
    bed.model.play(script(turns.into_iter().flatten()));
    let mut person = Person::new(&bed);
    for request in ["One.", "Two.", "Three."] {
        person.enter(request);
    }
    bed.write("../go", "");
    person.enter("/rewind 3");
    has(&person.enter("/py rows"), &["[1, 2]"]);
    person.enter("/rewind 2");
    has(&person.enter("/py rows"), &["[1]"]);
}

#[test]
fn what_undo_keeps_holds_no_lock_and_a_socket_is_named_as_lost() {
    let bed = bed();
    let mut person = Person::new(&bed);
    let lock = "log = open('log', 'a'); fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)";
    person.enter(&format!("/py import fcntl, socket; peer = socket.socketpair()[0]; {lock}"));
    // The fork that was made ahead of this cell lets go in its own time.
    let relock = lock.replace(" | fcntl.LOCK_NB", "");
    has(&person.enter(&format!("/py log.close(); {relock}; log.close(); 6 * 7")), &["42"]);
    has(&person.enter("/undo"), &["peer (its connection"]);
    person.enter("/py log.write('open again'); log.flush()");
    assert_eq!(bed.read("log"), "open again");
}
