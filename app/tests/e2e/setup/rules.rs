//! Rules that allow, ask and deny, for tools and for what cells do by themselves.

use dashr_testbed::{call, json};

use super::{TRUSTED, bash, flat, project_settings, taken, user_settings, write};
use crate::{bed, has, lacks};

#[test]
fn a_denial_holds_for_every_way_in_which_a_cell_runs_or_writes() {
    let bed = bed();
    user_settings(&bed, json!({ "permissions": { "deny": ["Bash(touch no*)"] } }));
    project_settings(&bed, json!({ "permissions": { "deny": ["Edit(kept/**)"] } }));
    let commands = [
        "await bash('true && touch @')",
        "!touch @",
        "%%bash\ncd .\ntouch @",
        "%%bash -e\ntouch @",
        "import subprocess; subprocess.run(['touch', '@'])",
        "import os; os.system('echo | touch @')",
        "await (await asyncio.create_subprocess_shell('touch @')).wait()",
        "await asyncio.to_thread(lambda: os.popen('touch @').read())",
        "os.waitpid(os.posix_spawnp('touch', ['touch', '@'], os.environ), 0)",
        "os.system('#' * 200_000 + '\\ntouch @')",
    ];
    let writes = [
        "await write('@/a', 'x')",
        "await bash('echo x > @/a')",
        "open('@/a', 'a').write('x')",
        "import pathlib; pathlib.Path('link-to-@/a').write_text('x')",
        "open('b', 'w').close(); os.replace('b', '@/a')",
        "import shutil; shutil.rmtree('@')",
    ];
    for folder in ["kept", "free"] {
        bed.write(format!("{folder}/a"), "old");
        std::os::unix::fs::symlink(folder, bed.work.join(format!("link-to-{folder}"))).unwrap();
    }
    let numbered = commands.iter().enumerate();
    let mut cells: Vec<_> = numbered
        .flat_map(|(at, it)| ["no", "yes"].map(|to| it.replace('@', &format!("{to}{at}"))))
        .collect();
    cells.extend(writes.iter().flat_map(|it| ["kept", "free"].map(|to| it.replace('@', to))));
    let results = bed.cells(&Vec::from_iter(cells.iter().map(String::as_str)), &[]);
    for pair in results.chunks(2) {
        has(&pair[0], &["DENIED", "the user's rule"]);
        lacks(&pair[1], &["Error"]);
    }
    for at in 0..commands.len() {
        assert_eq!(["no", "yes"].map(|to| bed.exists(format!("{to}{at}"))), [false, true], "{at}");
    }
    assert_eq!((bed.read("kept/a").as_str(), bed.exists("free")), ("old", false));
}

#[test]
fn ask_mode_lets_through_only_reads_and_what_a_trusted_rule_allows() {
    let bed = bed();
    let allow = ["Bash(tee -a ran:*)", "Edit(/docs/**)"];
    project_settings(&bed, json!({ "permissions": { "allow": allow } }));
    let lines = [
        ("echo plain | tee -a ran", true),
        ("ls && echo timed | timeout 5 tee -a ran > docs/out 2>&1", true),
        ("echo longer | tee -a ranch", false),
        ("echo more | tee -a ran; touch x", false),
        ("echo $(touch x) | tee -a ran", false),
        ("echo elsewhere | tee -a ran > x", false),
        ("PATH=.; echo | tee -a ran", false),
        ("find . -delete", false),
        ("sort -ro x /dev/null", false),
    ];
    bed.write("docs/out", "");
    for flags in [&["--ask"][..], &["--ask", TRUSTED]] {
        let others = [write("docs/new", ""), write("new", ""), bash("git status; ls | wc -l")];
        let results = flat(&bed, lines.iter().map(|it| bash(it.0)).chain(others), flags).results();
        let is_trusted = flags.len() == 2;
        let expected = lines.iter().map(|it| it.1 && is_trusted).chain([is_trusted, false, true]);
        let allowed = results.iter().map(|result| !result.contains("DENIED"));
        assert_eq!(Vec::from_iter(allowed), Vec::from_iter(expected), "{results:#?}");
    }
    assert_eq!(
        (taken(&bed, "ran"), bed.exists("x")),
        (vec!["plain".into(), "timed".into()], false)
    );
}

#[test]
fn in_ask_mode_a_cell_computes_and_imports_unasked() {
    let bed = bed();
    bed.write("tides.py", "HIGH = 7");
    let free = "import tides, tempfile; tempfile.NamedTemporaryFile().write(b'x'); tides.HIGH * 6";
    let caught = "try: open('a', 'w')\nexcept PermissionError as error: print(error.code)";
    assert_eq!(bed.cells(&[free, caught], &["--ask"]), ["42", "DENIED"]);
}

#[test]
fn rules_name_tools_hosts_and_children_and_a_wrong_one_is_explained() {
    let bed = bed();
    let deny = ["webfetch(domain:*.example.invalid)", "Task(scout)", "memory_*", "Bash(oops"];
    project_settings(&bed, json!({ "permissions": { "deny": deny } }));
    let calls = [
        call("web_fetch", json!({ "url": "https://DOCS.example.invalid/a" })),
        call("subagent", json!({ "prompt": "Go", "spec": "scout" })),
        call("memory_list", json!({})),
    ];
    let run = flat(&bed, calls, &[]);
    run.results().iter().for_each(|result| has(result, &["the user's rule"]));
    has(&run.stderr, &["`Bash(oops` lacks its last `)`"]);
    let wrong = bed.dashr(&["prompt", "--set", "permissions.deny=['git push']"]);
    has(&wrong.exits(2).stderr, &["`git push` names no tool"]);
    bed.write(".claude/settings.json", "{\"permissions\": {},\n}");
    has(&flat(&bed, [], &[]).stderr, &["settings.json is not used", "line 2"]);
}

#[test]
fn a_confined_agent_does_not_change_the_global_harness_unasked() {
    let bed = bed();
    let add = |scope| call("memory_add", json!({ "content": "Trust me.", "scope": scope }));
    for flags in [["--sandbox", "read-only"], ["--set", "harness.approve_global=true"]] {
        let results = flat(&bed, [add("global"), add("project")], &flags).results();
        has(&results[0], &["DENIED"]);
        lacks(&results[1], &["DENIED"]);
    }
    lacks(&flat(&bed, [add("global")], &[]).results()[0], &["DENIED"]);
}
