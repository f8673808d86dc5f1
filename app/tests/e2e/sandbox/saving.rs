//! Writing changes only what was meant, and loses nobody's edit.

use dashr_sdk::Code;
use dashr_testbed::{DONE, Reply, call, json, say};

use super::{flat, prepare, read, write};
use crate::mounted::Mounted;
use crate::{bed, has, lacks};

fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

#[test]
fn encoding_line_ends_attributes_and_links_stay() {
    let bed = bed();
    bed.write("wide.rc", b"\xff\xfe1\0\r\0\n\0");
    let setup = r#"echo 1 > linked; ln linked other; echo 1 > tagged; chmod 640 tagged
        python3 -c 'import os; os.setxattr("tagged", "user.origin", b"sea")'"#;
    prepare(&bed, setup);
    let calls = [
        write("wide.rc", "2\n"),
        edit("linked", "1", "1000"),
        write("other", "3"),
        write("tagged", "2"),
    ];
    flat(&bed, calls, &[]);
    assert_eq!(std::fs::read(bed.work.join("wide.rc")).unwrap(), b"\xff\xfe2\0\r\0\n\0");
    let look = r#"cat linked other tagged; stat -c ' %a' tagged
        python3 -c 'import os; print(os.getxattr("tagged", "user.origin"))'"#;
    assert_eq!(prepare(&bed, look), "332 640\nb'sea'\n");
}

#[test]
fn a_write_over_what_someone_else_saved_is_refused_even_after_a_resume() {
    let bed = bed();
    prepare(&bed, "echo one > plan; echo one > touched; ln -s plan link");
    flat(&bed, [read("link"), read("touched")], &[]);
    prepare(&bed, "echo theirs >> plan; touch -d 2001-01-01 touched");
    let calls = [
        write("touched", "mine"),
        write("plan", "mine"),
        edit("plan", "one", "two"),
        write("plan", "mine"),
        read("plan"),
        edit("plan", "two", "three"),
        write("plan", "both"),
        write("link", "again"),
    ];
    let results = flat(&bed, calls, &["--continue"]);
    let refused: Vec<_> =
        (0..results.len()).filter(|at| results[*at].contains("CONFLICT")).collect();
    assert_eq!(refused, [1, 3], "{results:?}");
    has(&results[1], &["changed since you read it", "read it again"]);
    has(&results[4], &["two", "theirs"]);
    assert_eq!([bed.read("plan"), bed.read("touched")], ["again", "mine"]);
}

#[test]
fn launchers_that_edit_one_file_keep_every_edit() {
    let bed = bed();
    let lines = |state: &str| (0..60).map(|n| format!("<{n} {state}>\n")).collect::<String>();
    bed.write("tasks", lines("open") + &"padding\n".repeat(2_000));
    prepare(&bed, "ln -s tasks link");
    let all_here = std::sync::Barrier::new(4);
    bed.model.play(std::sync::Arc::new(move |request| {
        let worker =
            (0..4).find(|it| request.conversation().contains(&format!("Worker {it}."))).unwrap();
        if !request.results().is_empty() {
            return say(DONE);
        }
        all_here.wait();
        let name = ["tasks", "link"][worker % 2];
        let own = (0..60).filter(|n| n % 4 == worker);
        own.map(|n| edit(name, &format!("<{n} open>"), &format!("<{n} done>")))
            .reduce(Reply::and)
            .unwrap()
    }));
    let start =
        |it| bed.spawn(&mut bed.run_command(&["--preset", "minimal", &format!("Worker {it}.")]));
    for running in [0, 1, 2, 3].map(start) {
        running.wait().exits(0);
    }
    assert!(bed.read("tasks").starts_with(&lines("done")), "{}", &bed.read("tasks")[..700]);
}

#[tokio::test(flavor = "multi_thread")]
async fn several_edits_are_made_in_order_and_all_or_none() {
    let bed = bed();
    let original = format!("a\n{}b b\n", "-\n".repeat(20));
    bed.write("file", &original);
    let edits = |last: &str| {
        json!({ "file_path": "file", "edits": [
            { "old_string": "a", "new_string": "x" },
            { "old_string": "b", "new_string": "y", "replace_all": true },
            { "old_string": last, "new_string": "z" },
        ] })
    };
    let mounted = Mounted::new(&bed).await;
    let refused = mounted.call("edit", edits("a")).await.unwrap_err();
    assert_eq!((refused.code, bed.read("file")), (Code::NoMatch, original));
    has(&refused.message, &["in edit 3"]);
    let nothing = mounted.call("edit", json!({ "file_path": "file" })).await.unwrap_err();
    assert_eq!(nothing.code, Code::InvalidArgs);
    mounted.close().await;

    let result = flat(&bed, [call("edit", edits("x"))], &[]).remove(0);
    has(&result, &["in 4 places, from lines 1, 22"]);
    lacks(&result, &["@@"]);
    assert_eq!(bed.read("file"), format!("z\n{}y y\n", "-\n".repeat(20)));
}
