//! What comes back after a resume, and what a failure may cost.

use dashr_testbed::cell;

use super::{RESET, manifest, manifest_path, once_saved};
use crate::{bed, has, lacks};

#[test]
fn definitions_and_values_come_back_as_they_were() {
    let bed = bed();
    bed.write("deep/helper.py", "NAME = 'helper'\n");
    let define = "
        import collections, dataclasses, enum, functools, os, xml.etree.ElementTree
        os.chdir('deep')
        import helper
        class Colour(enum.Enum):
            RED = 1
        @dataclasses.dataclass
        class Point:
            x: int
            colour: Colour = Colour.RED
            def scaled(self):
                return self.x * factor
        class Shifted(Point):
            def scaled(self):
                return super().scaled() + 1
        @functools.cache
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        def fail():
            return 1 / 0
        factor, points, one, reader = 2, [Point(n) for n in range(2000)], Shifted(3), read
        same, counts = points, collections.defaultdict(lambda: factor)
        unclosed = open('unclosed.txt', 'w')
        unclosed.write('precious')
    ";
    bed.cells(&[define], &[]);
    let checks = [
        ("factor = 10; one.scaled(), points[3].scaled(), counts[0]", "(31, 30, 10)"),
        (
            "isinstance(one, Point), points[0].colour is Colour.RED, same is points",
            "(True, True, True)",
        ),
        (
            "fib(80), helper.NAME, xml.etree.ElementTree.XML('<a/>').tag",
            "(23416728348467685, 'helper', 'a')",
        ),
        ("(await reader('unclosed.txt'))['text']", "'precious'"),
    ];
    let cells = checks.map(|(source, _)| cell(source)).into_iter().chain([cell("fail()")]);
    let run = bed.run(cells, &["--continue"]);
    has(
        &run.steps()[0].conversation(),
        &["Restored: collections", "Lost: unclosed", "holds a file"],
    );
    assert_eq!(run.results()[..4], checks.map(|(_, expected)| expected));
    has(&run.results()[4], &["<cell ", "in fail\n    return 1 / 0"]);
}

#[test]
fn a_variable_that_cannot_be_saved_costs_only_itself() {
    let bed = bed();
    let define = "
        import os
        class Fatal:
            def __reduce__(self):
                os._exit(1)
        before, fatal, huge, nested, after = 1, Fatal(), 'x' * 200_000, {'in': [open(os.devnull)]}, 2
    ";
    bed.cells(&[define], &["--set", "ipython.max_variable_bytes=100000"]);
    let run = bed.run([cell("before + after")], &["--continue"]);
    let lost = ["fatal (could not be saved", "huge (could not be saved: it is over", "nested ("];
    has(&run.steps()[0].conversation(), &lost);
    assert_eq!(run.results(), ["3"]);
}

#[test]
fn a_variable_that_fails_to_load_stays_in_the_snapshot() {
    let bed = bed();
    let module = "class Thing:\n    size = 7\n";
    bed.write("things.py", module);
    bed.cells(&["from things import Thing; thing, plain = Thing(), 1"], &[]);
    for broken in ["raise ImportError('broken')", "import os; os._exit(1)"] {
        bed.write("things.py", broken);
        let results = bed.cells(&["plain += 1; plain"], &["--continue"]);
        has(&results[0], &[RESET, "Restored: plain.", "thing (could not be loaded"]);
    }
    bed.write("things.py", module);
    assert_eq!(bed.cells(&["thing.size, plain"], &["--continue"]), ["(7, 3)"]);
}

#[test]
fn a_kernel_with_no_variables_still_has_its_place_saved() {
    let bed = bed();
    bed.write("below/file", "");
    let os = "__import__('os')";
    let look =
        format!("{os}.getcwd().endswith('below'), '/added' in {os}.sys.path, 'gone' in globals()");
    let cases = [
        ("gone = 1".to_owned(), "(False, False, True)"),
        ("del gone".to_owned(), "(False, False, False)"),
        (format!("{os}.chdir('below')"), "(True, False, False)"),
        (format!("{os}.chdir('..'); {os}.sys.path.append('/added')"), "(False, True, False)"),
        (format!("{os}.sys.path.remove('/added')"), "(False, False, False)"),
    ];
    bed.cells(&["1"], &[]);
    for (change, expected) in cases {
        bed.cells(&[&change], &["--continue"]);
        assert_eq!(bed.cells(&[&look], &["--continue"]), [expected], "after {change}");
    }
}

#[test]
fn a_snapshot_is_taken_while_the_next_cell_blocks() {
    let bed = bed();
    let block = format!(
        "import glob, os, time
while not any('\"late\"' in open(it).read() for it in glob.glob('{}/sessions/*/kernel/manifest.json')):
    time.sleep(0.01)
os._exit(1)",
        bed.home.display()
    );
    let quick = cell("early = 1").and(cell("late = 2")).and(super::timed(&block, 100.0));
    assert_eq!(bed.run([quick, cell("early + late")], &[]).results()[3], "3");
}

#[test]
fn what_a_task_changes_after_the_last_cell_is_saved_at_exit() {
    let bed = bed();
    let spawn = "
        import os
        found = []
        async def later():
            while not os.path.exists('go'):
                await asyncio.sleep(0.01)
            found.append(42)
            await write('done', '')
        task = asyncio.create_task(later())
    ";
    let work = bed.work.clone();
    let finish = dashr_testbed::Reply::from_fn(move |_| {
        std::fs::write(work.join("go"), "").unwrap();
        dashr_testbed::eventually("the task", || work.join("done").exists());
        dashr_testbed::say("Done.")
    });
    let scenario = dashr_testbed::script([cell(spawn), once_saved(&bed, "found", finish)]);
    bed.start(scenario, &[]).wait().exits(0);
    assert_eq!(bed.cells(&["found"], &["--continue"]), ["[42]"]);
}

#[test]
fn a_snapshot_that_cannot_be_read_is_reported_and_kept() {
    for (content, cause) in
        [("{\"version\": 1, \"vari", "damaged"), ("{\"version\": 99}", "format 99")]
    {
        let bed = bed();
        let session = bed.run([cell("old = 1")], &[]).session().to_owned();
        bed.write(manifest_path(&bed, &session), content);
        let run = bed.run([cell("new = 2")], &["--continue"]);
        let told = run.steps()[0].conversation();
        has(&told, &[cause]);
        let kept = told.split("it is kept in ").nth(1).unwrap().lines().next().unwrap();
        assert_eq!(bed.read(format!("{}/manifest.json", kept.trim_end_matches('.'))), content);
        assert_eq!(manifest(&bed, &session)["variables"][0]["name"], "new");
    }
}

#[test]
fn a_forked_session_has_variables_of_its_own() {
    let bed = bed();
    let original = bed.run([cell("rows = list(range(10_000))")], &[]).session().to_owned();
    let fork = bed.dashr(&["session", "fork", &original]).exits(0).stdout;
    assert_eq!(bed.cells(&["rows.pop()"], &["--resume", fork.trim()]), ["9999"]);
    assert_eq!(bed.cells(&["len(rows)"], &["--resume", &original]), ["10000"]);
}

#[test]
fn a_context_file_is_what_read_gives_and_outlasts_its_file() {
    let bed = bed();
    let text = "é one\r\ntwo\r";
    bed.write("marked.txt", format!("\u{feff}{text}"));
    let wide = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    let saved = bed.write("wide.txt", wide.collect::<Vec<_>>());
    let first = bed.run([], &["--context", "marked=marked.txt", "--context", "wide=wide.txt"]);
    lacks(&first.steps()[0].raw, &["é one"]);
    std::fs::remove_file(saved).unwrap();
    let compare = "marked == wide == (await read('marked.txt'))['text'], len(marked)";
    assert_eq!(bed.cells(&[compare, "wide += '!'"], &["--continue"])[0], "(True, 11)");
    assert_eq!(bed.cells(&[compare], &["--continue"]), ["(False, 11)"]);

    bed.write("old.txt", b"one\ncaf\xe9\n");
    let refused = bed.start(dashr_testbed::script([]), &["--context", "old=old.txt"]).wait();
    has(&refused.stderr, &["old.txt", "line 2", "UTF-8"]);
    assert!(refused.code != Some(0) && refused.requests.is_empty());
}
