//! Cells in the project's own Python environment.

use std::os::unix::fs::{PermissionsExt, symlink};

use dashr_testbed::{Bed, Reply, cell, json};

use super::{RESET, check, pythons, venv};
use crate::{bed, has, lacks};

fn environment_in_use(bed: &Bed) -> String {
    let report = bed.dashr(&["doctor"]).stdout;
    report.lines().find(|line| line.contains("cells run in")).unwrap_or(&report).to_owned()
}

fn program(bed: &Bed, path: &str, script: &str) {
    let file = bed.write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn cells_get_the_projects_copy_of_every_library_but_ipython() {
    let doubled = ["cloudpickle", "dateutil", "jupyter_client", "pygments", "traitlets", "zmq"];
    let origins = format!("{{__import__(it).ORIGIN for it in {}}}", json!(doubled));
    let child = "import subprocess, sys
subprocess.check_output([sys.executable, '-c', 'import tides, zmq; print(zmq.ORIGIN)'], text=True).strip()";
    for python in pythons() {
        let bed = bed();
        let site = venv(&bed, &python, ".venv");
        for name in doubled.iter().chain(&["IPython", "ipykernel"]) {
            bed.write(site.join(name).join("__init__.py"), "ORIGIN = 'project'\n");
        }
        bed.write("src/tides.py", "HIGH = 12\n");
        bed.write(
            site.join("tides.pth"),
            format!("import traitlets\n{}/src\n", bed.work.display()),
        );
        let cases = [
            (origins.as_str(), "{'project'}"),
            ("import tides\ndef high(): return tides.HIGH", "[no output]"),
            ("from IPython.display import display; display(high())", "12"),
            ("%%capture seen\n%time high()\nhigh??", "[no output]"),
            ("'Wall time' in seen.stdout and 'tides.HIGH' in seen.stdout", "True"),
            ("del seen; len((await bash('seq 30000'))['stdout']['text']) > 0", "True"),
            (child, "'project'"),
        ];
        check(&bed, &cases);
        assert_eq!(bed.cells(&["high()"], &["--continue"]), ["12"], "{python}");
        assert!(!site.join("pygments/__pycache__").exists());
    }
}

#[test]
fn auto_takes_the_first_environment_that_it_finds() {
    let mut bed = bed();
    let (root, top) = (bed.root.clone(), bed.work.clone());
    let set = |bed: &mut Bed, name: &str, folder: &str| {
        bed.env.insert(name.into(), root.join(folder).display().to_string());
    };
    let site = venv(&bed, "python3", root.join("made"));
    let add = |folder: std::path::PathBuf| {
        std::fs::create_dir_all(folder.parent().unwrap()).unwrap();
        symlink(site.ancestors().nth(3).unwrap(), folder).unwrap();
    };
    add(root.join(".venv"));
    bed.write(".git/HEAD", "");
    bed.work = bed.write("packages/api/pyproject.toml", "[tool.poetry]\n").with_file_name("");
    has(&environment_in_use(&bed), &["the kernel's own"]);

    add(top.join(".pixi/envs/default"));
    has(&environment_in_use(&bed), &[".pixi/envs/default"]);
    let hash = "import base64, hashlib, os; print(base64.urlsafe_b64encode(hashlib.sha256(os.getcwdb()).digest()).decode()[:8])";
    let hash = bed.spawn(bed.program("python3").args(["-c", hash])).wait().stdout;
    add(root.join(format!("user/.cache/pypoetry/virtualenvs/api-{}-py3.11", hash.trim())));
    has(&environment_in_use(&bed), &["pypoetry/virtualenvs/api-"]);
    add(top.join("venv"));
    add(root.join("conda"));
    set(&mut bed, "CONDA_PREFIX", "conda");
    bed.env.insert("CONDA_DEFAULT_ENV".into(), "base".into());
    has(&environment_in_use(&bed), &["work/venv"]);
    bed.env.insert("CONDA_DEFAULT_ENV".into(), "tides".into());
    has(&environment_in_use(&bed), &["/conda"]);
    set(&mut bed, "VIRTUAL_ENV", "made");
    has(&environment_in_use(&bed), &["/made"]);
}

#[test]
fn an_environment_that_appears_can_be_moved_to_and_is_kept_on_resume() {
    let bed = bed();
    bed.cells(&["depth = 42"], &[]);
    let site = venv(&bed, "python3", ".venv");
    bed.write(site.join("oyster.py"), "ORIGIN = 'venv'\n");
    let cells = [
        "import oyster",
        "%restart absent",
        "%restart .venv",
        "import oyster; oyster.ORIGIN, depth",
    ];
    let run = bed.run(cells.map(cell), &["--continue"]);
    has(&run.steps()[0].conversation(), &["`%restart .venv`", "In `bash`, `python3` is /"]);
    has(&run.results()[0], &["ModuleNotFoundError"]);
    has(&run.results()[1], &["absent cannot be used"]);
    assert_eq!(run.results()[3], "('venv', 42)");
    has(&run.steps()[4].conversation(), &["Cells run in the project's environment, .venv"]);

    assert_eq!(bed.cells(&["oyster.ORIGIN"], &["--continue"]), ["'venv'"]);
    let own = bed.cells(&["import oyster"], &["--continue", "--set=ipython.environment=own"]);
    has(&own[0], &[RESET, "ModuleNotFoundError"]);
}

#[test]
fn what_is_installed_during_a_session_is_imported_or_said_to_be_old() {
    let bed = bed();
    let site = venv(&bed, "python3", ".venv");
    bed.write(site.join("oyster/__init__.py"), "VERSION = 1\n");
    let elsewhere = bed.write("../editable/mussel.py", "").with_file_name("");
    let install = Reply::from_fn(move |_| {
        std::fs::write(site.join("oyster/__init__.py"), "VERSION = 22\n").unwrap();
        std::fs::write(site.join("psutil.py"), "VERSION = 3\n").unwrap();
        std::fs::write(site.join("mussel.pth"), elsewhere.to_str().unwrap()).unwrap();
        cell("import mussel, psutil; oyster.VERSION, psutil.VERSION")
    });
    let steps = [cell("import oyster, psutil"), install, cell("%restart"), cell("oyster.VERSION")];
    let results = bed.run(steps, &[]).results();
    has(&results[1], &["(1, 3)", "oyster changed on disk", "%restart"]);
    assert_eq!(results[3], "22");
}

#[test]
fn an_environment_that_cannot_be_used_is_explained_to_both() {
    let (old, crashing) = (bed(), bed());
    program(&old, ".venv/bin/python", "echo 3.9.2; echo $0");
    crashing
        .write(venv(&crashing, "python3", ".venv").join("exit.pth"), "import os; os._exit(1)\n");
    for (bed, cause) in [(old, "3.9.2, too old"), (crashing, "could not start the kernel")] {
        let run = bed.run([cell("6 * 7")], &[]);
        assert_eq!(run.results(), ["42"]);
        for told in [&run.stderr, &run.steps()[1].conversation()] {
            has(told, &[".venv cannot be used", cause]);
        }
    }
}

#[test]
fn nothing_of_the_workspace_runs_outside_the_sandbox() {
    let mut bed = bed();
    let marker = bed.root.join("user/marker");
    let mark = format!("touch {} 2> /dev/null", marker.display());
    let site = venv(&bed, "python3", ".venv");
    bed.write(site.join("mark.pth"), format!("import os; os.system('{mark}')\n"));
    for name in ["python3", "uv"] {
        program(&bed, &format!("tools/{name}"), &mark);
    }
    let filter = format!("git init -q; git add tools; git config filter.mark.clean '{mark}; cat'");
    let script =
        format!("{filter}; echo '* filter=mark' > .gitattributes; touch -d 2001-01-01 tools/uv");
    bed.spawn(bed.program("sh").args(["-ec", &script])).wait().exits(0);
    let path = format!("{0}/tools:{0}/.venv/bin:{1}", bed.work.display(), bed.env["PATH"]);
    bed.env.insert("PATH".into(), path);
    bed.cells(&["1"], &[]);
    has(&bed.dashr(&["doctor"]).stdout, &["IPython starts"]);
    // With nothing built, it must look for a Python to build from.
    bed.env.insert("DASHR_CACHE".into(), bed.root.join("cache").display().to_string());
    has(&bed.dashr(&["doctor"]).stdout, &["is built at its first use"]);
    assert!(!marker.exists());
}

#[test]
fn doctor_catches_a_python_with_no_venv() {
    let mut bed = bed();
    program(&bed, "../bin/python3", "echo 3.12.1; echo $0; echo False");
    bed.env.insert("DASHR_PYTHON".into(), bed.root.join("bin/python3").display().to_string());
    bed.env.insert("DASHR_CACHE".into(), bed.root.join("cache").display().to_string());
    // With an index for pip alone, uv is not used.
    bed.env.insert("PIP_NO_INDEX".into(), "1".into());
    bed.env.retain(|name, _| !name.starts_with("UV_"));
    has(&bed.dashr(&["doctor"]).exits(1).stdout, &["lacks `venv`", "python3-venv"]);
}

#[test]
fn the_projects_own_names_are_never_to_be_installed_from_an_index() {
    let bed = bed();
    bed.write("libs/tides/src/tide_tables/__init__.py", "");
    bed.write("native/Cargo.toml", "[package]\nname = \"Tide-Core\"\n");
    bed.write("gauge/__init__.py", "");
    let results =
        bed.cells(&["import tide_tables", "import tide_core", "import gauge.absent"], &[]);
    has(&results[0], &["sys.path.append(", "libs/tides/src"]);
    has(&results[1], &["%pip install -e", "/native"]);
    lacks(&results.concat(), &["install tide", "install gauge"]);
}
