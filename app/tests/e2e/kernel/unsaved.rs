//! What a model is told that a snapshot lacks.

use dashr_testbed::{Reply, Signal, cell, say, script};

use super::once_saved;
use crate::{bed, has, lacks};

#[test]
fn a_resume_after_a_kill_says_once_what_the_values_predate() {
    let slow = "
        class Slow:
            def __reduce__(self):
                __import__('time').sleep(25)
        slow, task = Slow(), asyncio.create_task(asyncio.sleep(600))
    ";
    let bed = bed();
    let steps = [cell(slow), cell("count = 1"), cell("count += 1"), say("").hanging()];
    let mut running = bed.start(script(steps), &[]);
    running.until("three cells", |it| it.requests().len() == 4);
    running.signal(Signal::SIGKILL);
    running.wait();
    let told = bed.run([], &["--continue"]).steps()[0].conversation();
    has(
        &told,
        &["Restored: nothing", "before the last 3 finished cell", "What tasks", "os.environ"],
    );
    assert_eq!(
        bed.run([], &["--continue"]).steps()[0].conversation().matches("Restored").count(),
        1
    );
}

#[test]
fn a_value_over_the_cap_is_reported_once_and_at_once() {
    let bed = bed();
    let (work, sessions) = (bed.work.clone(), bed.home.join("sessions"));
    let once_recorded = Reply::from_fn(move |request| {
        let unsaved = sessions.join(request.session()).join("kernel-unsaved.json");
        dashr_testbed::eventually("the snapshot's end", || !unsaved.exists());
        cell(&format!("await read('{}/a.txt'); more = 1", work.display()))
    });
    bed.write("a.txt", "");
    let steps = [cell("huge = 'x' * 200_000"), once_recorded, once_saved(&bed, "more", cell("2"))];
    let run = bed.run(steps, &["--set", "ipython.max_variable_bytes=100000"]);
    has(&run.results()[1], &["Too large to save", "huge"]);
    assert_eq!(run.results()[2], "2");
    assert_eq!(run.stderr.matches("Too large to save").count(), 1);
}

#[test]
fn a_value_that_is_mapped_to_a_file_is_reported_as_lost() {
    let bed = bed();
    let python = format!("--set=ipython.environment={}", bed.python_with("numpy").display());
    bed.write("depths.bin", [0; 64]);
    let map = "import numpy; whole = numpy.memmap('depths.bin', 'u1', 'r+')
inner, copied = {'part': numpy.asarray(whole)[8:]}, whole.copy()";
    bed.cells(&[map], &[&python]);
    let told = bed.run([], &["--continue"]).steps()[0].conversation();
    has(&told, &["Restored: numpy, copied.", "whole (could not be saved: it is mapped", "inner ("]);
    lacks(&told, &["copied ("]);
}
