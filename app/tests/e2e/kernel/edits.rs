//! Cells that use a module of the project after it has changed.

use super::check;
use crate::{bed, has, lacks};

const ANEW: &str = "[levels.py changed, so the project's modules are imported anew.]";

fn project() -> dashr_testbed::Bed {
    let bed = bed();
    bed.write("tides/levels.py", "HIGH = 1\n");
    let gauges = "from .levels import HIGH\ndef high(): return HIGH\nclass Gauge:\n    def read(self): return HIGH\n";
    bed.write("tides/gauges.py", gauges);
    bed
}

#[test]
fn every_imported_name_has_the_new_code_at_its_next_use() {
    let import = "
        import tides.gauges
        from tides.gauges import Gauge, high as top
        from tides.levels import HIGH
        def mine(): return top()
        one = 1
    ";
    // The same size within the same second, which Python's own bytecode would miss.
    let quick = "
        await bash('python3 -c \"import tides.levels\"; sed -i s/2/3/ tides/levels.py')
        mine()
    ";
    let all = "tides.gauges.high(), Gauge().read(), mine(), HIGH, one";
    check(
        &project(),
        &[
            (import, "[no output]"),
            ("!sed -i s/1/2/ tides/levels.py", "[no output]"),
            (all, &format!("(2, 2, 2, 2, 1)\n{ANEW}")),
            (quick, &format!("3\n{ANEW}")),
            ("!touch tides/levels.py", "[no output]"),
            (all, "(3, 3, 3, 3, 1)"),
        ],
    );
}

#[test]
fn old_code_that_runs_is_named_each_time() {
    let bed = project();
    let in_a_loop = "
        for level in 3, 4:
            await write('tides/levels.py', f'HIGH = {level}')
            high()
    ";
    let cells = [
        "from tides.gauges import Gauge, high; held = {'north': [Gauge()]}; plain = [1]",
        "await edit('tides/levels.py', '1', '2');",
        "held['north'][0].read()",
        "held['north'][0].read()",
        "plain",
        in_a_loop,
        "await write('tides/levels.py', 'HIGH = ('); high()",
        "await write('tides/levels.py', 'HIGH = 5'); high()",
    ];
    let results = bed.cells(&cells, &[]);
    for result in &results[2..4] {
        has(result, &["1\n", "still run the old: `held`"]);
    }
    assert_eq!(results[4], "[1]");
    has(&results[5], &["the old may have run"]);
    has(&results[6], &["`high` is still the old one", "SyntaxError"]);
    assert!(results[7].starts_with('5'), "{}", results[7]);

    let resumed = bed.cells(&["held['north'][0].read()"], &["--continue"]);
    assert_eq!(resumed, ["5"]);
    lacks(&results.concat(), &["Traceback"]);
}

#[test]
fn a_library_that_loads_the_project_in_its_own_way_gets_the_new_code() {
    let bed = project();
    let python = format!("--set=ipython.environment={}", bed.python_with("pytest").display());
    bed.write("test_high.py", "from tides.gauges import high\ndef test_it(): assert high() == 2\n");
    let test = "int(pytest.main(['-qq', '--tb=no', '-p', 'no:cacheprovider']))";
    let after = |edit: &str| format!("await edit({edit})\nprint('code', {test})");
    let cells = [
        &format!("import pytest; print('code', {test})"),
        &after("'tides/levels.py', '1', '2'"),
        &after("'test_high.py', '2', '3'"),
    ];
    let results = bed.cells(&cells.map(String::as_str), &[&python]);
    for (result, code) in results.iter().zip(["code 1", "code 0", "code 1"]) {
        has(result, &[code]);
    }
}
