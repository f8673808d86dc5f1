//! Building the Python environment, and adding to it.

use std::os::unix::fs::PermissionsExt;

use dashr_testbed::{Bed, cell, say, script};

use crate::{bed, has, lacks};

/// Writes a wheel of one module, so that `%pip` needs no index.
const WHEEL: &str = r"
    import zipfile
    with zipfile.ZipFile('tides-1.0-py3-none-any.whl', 'w') as wheel:
        wheel.writestr('tide_table.py', 'HIGH = 12')
        wheel.writestr('tides-1.0.dist-info/METADATA', 'Metadata-Version: 2.1\nName: tides\nVersion: 1.0\n')
        wheel.writestr('tides-1.0.dist-info/WHEEL', 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n')
        wheel.writestr('tides-1.0.dist-info/RECORD', '')
";

fn with_empty_cache() -> Bed {
    let mut bed = bed();
    bed.env.insert("DASHR_CACHE".into(), bed.root.join("cache").display().to_string());
    bed
}

#[test]
fn pip_installs_for_this_workspace_alone() {
    let (bed, elsewhere) = (bed(), bed());
    let install = "%pip install --no-index tides-1.0-py3-none-any.whl\nimport tide_table";
    let results = bed.cells(&[WHEEL, install, "tide_table.HIGH"], &[]);
    assert_eq!(results[2], "12", "{}", results[1]);

    let later = bed.run([cell("import tide_table; tide_table.HIGH")], &[]);
    has(&later.steps()[0].conversation(), &["standard library, tides"]);
    assert_eq!(later.results(), ["12"]);
    has(&elsewhere.cells(&["import tide_table"], &[])[0], &["ModuleNotFoundError"]);
}

#[test]
fn a_missing_or_old_python_is_said_before_any_model_call() {
    let mut bed = with_empty_cache();
    let old = bed.write(bed.root.join("old-python"), "#!/bin/sh\necho 3.9.2; echo $0\n");
    std::fs::set_permissions(&old, PermissionsExt::from_mode(0o755)).unwrap();
    for (python, cause) in [(bed.root.join("absent"), "not a program"), (old, "version 3.9.2")] {
        bed.env.insert("DASHR_PYTHON".into(), python.display().to_string());
        let run = bed.start(script([]), &[]).wait();
        has(&run.stderr, &[cause, "install Python 3.11 or later", "--preset standard"]);
        assert!(run.code != Some(0) && run.requests.is_empty());
        has(&bed.dashr(&["setup"]).exits(2).stderr, &[cause]);
    }
}

#[test]
fn a_failed_build_ends_the_run_with_its_cause_and_is_never_used() {
    let mut bed = with_empty_cache();
    // With no index, the first package cannot be found.
    bed.env.insert("PIP_NO_INDEX".into(), "1".into());
    bed.env.retain(|name, _| !name.starts_with("UV_") && name != "PIP_FIND_LINKS");
    let run = bed.start(script([cell("1"), say("Never asked for.")]), &[]).wait().exits(1);
    has(&run.stderr, &["could not be built", "No matching distribution", "dashr setup"]);
    assert_eq!((run.requests.len(), run.stderr.matches("Building the").count()), (1, 1));
    let report = bed.dashr(&["doctor"]).stdout;
    has(&report, &["is built at its first use"]);
    lacks(&report, &["IPython starts"]);
}

#[test]
fn setup_reports_what_is_ready_or_what_is_wrong() {
    let mut bed = bed();
    has(&bed.dashr(&["setup"]).exits(0).stdout, &["Ready: Python 3."]);
    has(&bed.dashr(&["setup", "--preset", "standard"]).exits(0).stdout, &["no kernel"]);
    let option = ["setup", "--set", "ipython.packages=[--pre]"];
    has(&bed.dashr(&option).exits(2).stderr, &["`--pre`", "names no package"]);
    let file = bed.write("a-file", "");
    bed.env.insert("DASHR_CACHE".into(), file.join("cache").display().to_string());
    has(&bed.dashr(&["setup"]).exits(2).stderr, &["is a file", "DASHR_CACHE"]);
}
