//! Plugins in Python. Their packages come from wheels that are made here.

use dashr_testbed::{Bed, call, json, say, script};

use super::{colleague, commit, lay, plugin, text, with_row};
use crate::{bed, has, lacks};

fn lighthouse() -> Bed {
    let bed = bed();
    let source = format!("\u{feff}{}", include_str!("lighthouse.py").replace('\n', "\r\n"));
    let added = plugin(&bed, &["add", &lay(&bed, "Lighthouse", json!({ "plugin.py": source }))]);
    has(&added.exits(0).stdout, &["`lighthouse` 2.0.0", "`shout`", "`log-book`", "`bash`, `read`"]);
    bed
}

fn greeting(bed: &Bed, flags: &[&str]) -> String {
    bed.run([call("greet", json!({ "name": "Ada" }))], flags).results().remove(0)
}

/// Puts a release of the package `buoy` where pip alone looks.
fn publish(bed: &mut Bed, version: &str) {
    let script = "
import sys, zipfile
folder, version = sys.argv[1:]
with zipfile.ZipFile(f'{folder}/buoy-{version}-py3-none-any.whl', 'w') as wheel:
    wheel.writestr('buoy.py', f'VERSION = {version!r}')
    info = f'buoy-{version}.dist-info'
    wheel.writestr(f'{info}/METADATA', f'Metadata-Version: 2.1\\nName: Buoy\\nVersion: {version}\\n')
    wheel.writestr(f'{info}/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n')
    wheel.writestr(f'{info}/RECORD', '')";
    let index = lay(bed, "index", json!({ "README": "" }));
    bed.spawn(bed.program("python3").args(["-c", script, &index, version])).wait().exits(0);
    bed.env.extend([("PIP_NO_INDEX".into(), "1".into()), ("PIP_FIND_LINKS".into(), index)]);
}

#[test]
fn the_scaffold_works_and_an_edit_is_picked_up_unless_it_is_locked() {
    let bed = bed();
    plugin(&bed, &["new", "--python", "greeter"]).exits(0);
    let mut tests = bed.program("python3");
    tests.args(["-m", "unittest"]).current_dir(bed.work.join("greeter"));
    has(&bed.spawn(&mut tests).wait().exits(0).stderr, &["Ran 2 tests"]);
    plugin(&bed, &["add", "greeter"]).exits(0);
    let flags = with_row(&bed, "minimal", "greeter", json!({}));
    bed.dashr(&["preset", "lock", flags[1]]).exits(0);
    let edit = |old: &str, new: &str| {
        bed.write("greeter/plugin.py", bed.read("greeter/plugin.py").replace(old, new));
    };

    let idle = |flags: &[&str]| {
        let id = bed.detach([say("Yes.")], flags);
        bed.dashr(&["wait", &id]).exits(0);
        id
    };
    let (free, locked) = (idle(&flags), idle(&[flags[0], flags[1], "--locked"]));
    edit("When asked", "Whenever asked");
    has(&bed.dashr(&["send", &locked, "/reload"]).stderr, &["`greeter` is locked at"]);
    bed.dashr(&["send", &free, "/reload"]).exits(0);
    bed.model.play(script([say("Yes.")]));
    bed.dashr(&["send", &free, "Ready?"]).exits(0);
    bed.dashr(&["wait", &free]).exits(0);
    has(&bed.model.requests().last().unwrap().raw, &["Whenever asked"]);

    edit("Whenever asked", "When asked");
    edit("{name}!", "{name}?");
    has(&plugin(&bed, &["update"]).exits(1).stderr, &["`greeter` stays at 0.1.0", "Ahoy, Ada!"]);
    has(&greeting(&bed, &flags), &["Hello, Ada!"]);
    edit("dependencies = []", "dependencies = ['buoy']");
    has(&bed.start(script([]), &flags).wait().exits(2).stderr, &["dependencies have changed"]);
}

#[test]
fn a_plugin_has_tools_text_wrappers_and_commands() {
    let bed = lighthouse();
    let flags = with_row(&bed, "minimal", "lighthouse", json!({ "keper": "Ida" }));
    has(&bed.dashr(&["preset", "check", flags[1]]).exits(2).stderr, &["did you mean `keeper`?"]);
    let config = json!({ "keeper": "Ida", "sidecar": { "timeout": 1 } });
    let flags = with_row(&bed, "minimal", "lighthouse", config);
    bed.write("map.txt", "the treasure is here");
    let cases = [
        ("pattern", json!({ "flashes": [{ "colour": "red" }] }), r#""colour":"red","seconds":2"#),
        ("pattern", json!({ "flashes": [{ "colour": "blue" }] }), "colour"),
        // The time that another tool takes is not the plugin's.
        ("shout", json!({ "command": "sleep 1.5; echo ahoy" }), "AHOY"),
        ("shout", json!({ "command": "touch wreck" }), "not on my watch"),
        ("bash", json!({ "command": "echo plain" }), "plain"),
        ("read", json!({ "file_path": "map.txt" }), "the ballast is here"),
        ("read", json!({ "file_path": "loop" }), "a tool that it wraps"),
        ("act", json!({ "how": "raise" }), "KeyError: 'lamp' (plugin.py, line"),
    ];
    let run = bed.run(cases.iter().map(|(tool, input, _)| call(tool, input.clone())), &flags);
    for ((.., expected), result) in cases.iter().zip(run.results()) {
        has(&result, &[expected]);
    }
    has(&run.steps()[0].system(), &["The keeper is Ida."]);
    assert!(!bed.exists("wreck"));
    let id = bed.detach([say("Lit.")], &flags);
    has(&bed.dashr(&["send", &id, "/log-book fog"]).exits(0).stdout, &["Ida noted: fog"]);
}

#[test]
fn a_crash_or_a_hang_costs_one_call_and_the_sandbox_holds_unless_the_row_says() {
    let bed = lighthouse();
    let outside = bed.root.join("user/lamp");
    let act = |how: &str| call("act", json!({ "how": how, "path": text(&outside) }));
    let config = json!({ "keeper": "Ida", "sidecar": { "timeout": 1 } });
    let flags = with_row(&bed, "minimal", "lighthouse", config);
    let results = bed.run(["crash", "pid", "hang", "pid", "write"].map(act), &flags).results();
    has(&results[0], &["the Python plugin `lighthouse` was lost"]);
    has(&results[2], &["timed out after 1 s"]);
    assert_ne!(results[1].parse::<u32>().unwrap(), results[3].parse::<u32>().unwrap());
    assert!(!outside.exists());
    let config = json!({ "keeper": "Ida", "sidecar": { "sandbox": false } });
    bed.run([act("write")], &with_row(&bed, "minimal", "lighthouse", config));
    assert!(outside.exists());
}

#[test]
fn packages_are_locked_and_a_colleague_gets_those_versions() {
    let mut bed = bed();
    publish(&mut bed, "1.0");
    let source = "import buoy\nfrom dashr_plugin import Plugin\nplugin = Plugin()\n@plugin.tool\n\
                  def greet(name: str) -> str:\n    'Greets.'\n    return f'buoy {buoy.VERSION}'\n";
    let files =
        json!({ "plugin.py": source, "pyproject.toml": "[project]\ndependencies = ['Buoy>=1']" });
    let (url, _) = commit(&bed, &lay(&bed, "marker.git", files));
    plugin(&bed, &["add", &url]).exits(0);
    let flags = with_row(&bed, "minimal", "marker", json!({}));
    bed.dashr(&["preset", "lock", flags[1]]).exits(0);

    publish(&mut bed, "2.0");
    has(&plugin(&bed, &["update", "marker"]).exits(0).stderr, &["buoy==2.0"]);
    let drift = bed.dashr(&["preset", "check", "--locked", flags[1]]).exits(2).stderr;
    has(&drift, &["`buoy` of `marker` is locked at 1.0, and is 2.0 here"]);
    let other = colleague(&bed);
    assert_eq!(greeting(&other, &[flags[0], flags[1], "--locked"]), "buoy 1.0");
    let undeclared = json!({ "plugin.py": source, "pyproject.toml": "" });
    commit(&bed, &lay(&bed, "marker.git", undeclared));
    has(&plugin(&other, &["update"]).exits(1).stderr, &["No module named 'buoy'"]);
}

#[test]
fn a_mistake_is_named_and_nothing_is_stored() {
    let bed = bed();
    let start = "from dashr_plugin import Plugin\nplugin = Plugin()\n";
    let escape = format!("open({:?}, 'w'); 1 / 0", bed.root.join("user/escaped"));
    let cases = [
        ("a", "@plugin.tool\ndef f(x: int): pass", "needs a docstring"),
        ("a", "@plugin.tool\ndef f(x):\n 'F.'", "needs a type annotation"),
        ("a", "@plugin.tool\ndef f(x: bytes):\n 'F.'", "has no JSON form"),
        ("a", "def f(:", "SyntaxError"),
        ("a", "del plugin", "makes no `Plugin`"),
        ("a", &escape, "plugin.py, line 3"),
        ("a", "# /// script\n# dependencies = ['--pre']\n# ///", "cannot be locked"),
        ("a", "# /// script\n# dependencies = [\n# ///", "not valid TOML"),
        ("a", "# /// script\n\n# dependencies = []\n#x = 1\n# ///", "start each line with"),
        ("a", "# /// script\n#\u{a0}dependencies = ['--pre']\n# ///", "cannot be locked"),
        ("bash", "", "name of a bundled plugin"),
    ];
    for (folder, source, expected) in cases {
        let folder = lay(&bed, folder, json!({ "plugin.py": format!("{start}{source}\n") }));
        let said = plugin(&bed, &["add", &folder]).exits(2).stderr;
        has(&said, &[expected]);
        lacks(&said, &["Traceback"]);
    }
    assert!(!bed.home.join("dashr.lock").exists() && !bed.root.join("user/escaped").exists());
}
