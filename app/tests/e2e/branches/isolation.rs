//! What a child sees of its copy, and that nothing leads from there to the parent's files.

use dashr_testbed::{Bed, DONE, cell, say, team};

use super::{BRANCH, COMMIT, MERGE, kids_results, make_repository, play, sh};
use crate::{bed, has, lacks};

const STATE: &str =
    "git log --oneline; git status --porcelain; grep -r '' . --exclude-dir=.git | sort";

fn project(bed: &Bed) -> String {
    bed.write("tide.txt", "low\n");
    bed.write("mapped.txt", "low\n");
    bed.write(".gitignore", "deps/\n.env\n");
    bed.write("deps/lib.txt", "old\n");
    bed.write(".env", "key\n");
    make_repository(bed);
    sh(bed, STATE)
}

#[test]
fn no_commit_path_open_file_or_child_reaches_the_parent() {
    let open = "
        import mmap, os, subprocess
        top, log = os.getcwd(), open('tide.txt', 'a')
        mapped = mmap.mmap(os.open('mapped.txt', os.O_RDWR), 0)
        folder, steps = os.open('.', os.O_RDONLY), (n for n in range(9))
    ";
    let work = format!(
        "
        print('high', file=log, flush=True)
        mapped[:3] = b'ebb'
        os.close(os.open('by_folder', os.O_CREAT, dir_fd=folder))
        await write(f'{{top}}/by_path', await bash('cat .env') and 'x')
        assert 'note' not in await rlm('fork', 'ROLE=grandchild', run_in_background=False)
        await bash(f'echo new >> {{top}}/deps/lib.txt; git add -A; {COMMIT} Mine')
        print(next(steps), await bash('cat tide.txt mapped.txt .env deps/*; git log --format=%s'))
        print([it['path'] for it in (await grep('ebb'))['matches']])
        "
    );
    // Root keeps no right to make namespaces, so it does as any user.
    let unprivileged =
        "[ $(id -u) != 0 ] || set -- setpriv --bounding-set -sys_admin \"$@\"; exec \"$@\"";
    for (start, mode) in [(unprivileged, "workspace-write"), ("exec \"$@\"", "danger-full-access")]
    {
        let bed = bed();
        let before = project(&bed);
        bed.model.play(team([
            ("root", vec![cell(open), cell(&format!("{BRANCH}; kid['changes']")), say(DONE)]),
            ("kid", vec![cell(&work), say(DONE)]),
            ("grandchild", vec![cell("open('by_child', 'w').close()"), say(DONE)]),
        ]));
        let mut command = bed.program("sh");
        command.args(["-c", start, "sh"]).arg(&bed.binary).arg("run").args(bed.model_flags());
        let run = bed.spawn(command.args(["--sandbox", mode, "Go."])).wait().exits(0);
        let seen = "0 low\nhigh\nebb\nkey\nold\nnew\nMine\nStart";
        has(&kids_results(&run)[0], &[seen, "['mapped.txt']"]);
        assert_eq!(
            run.results()[1],
            "['by_child', 'by_folder', 'by_path', 'mapped.txt', 'tide.txt']"
        );
        assert_eq!(sh(&bed, STATE), before, "{mode}");
    }
}

#[test]
fn a_branch_of_a_branch_merges_into_that_alone() {
    let bed = bed();
    let before = project(&bed);
    let nested = BRANCH.replace("ROLE=kid", "ROLE=grandchild");
    let work = format!("await bash('echo kid | tee -a tide.txt deps/lib.txt')\n{nested}\n{MERGE}");
    let inner =
        "open('deep.txt', 'w').write(open('tide.txt').read() + open('deps/lib.txt').read())";
    let scenario = team([
        ("root", vec![cell(&format!("{BRANCH}; kid['changes']")), say(DONE)]),
        ("kid", vec![cell(&work), cell("open('deep.txt').read().split()"), say(DONE)]),
        ("grandchild", vec![cell(inner), say(DONE)]),
    ]);
    let run = bed.start(scenario, &[]).wait().exits(0);
    assert_eq!(kids_results(&run)[1], "['low', 'kid', 'old', 'kid']");
    assert_eq!(run.results(), ["['deep.txt', 'tide.txt']"]);
    assert_eq!(sh(&bed, STATE), before);
}

#[test]
fn a_commit_in_a_worktree_or_a_subfolder_stays_in_the_branch() {
    for folder in ["../tree", "deep"] {
        let mut bed = bed();
        bed.write("deep/tide.txt", "low\n");
        make_repository(&bed);
        sh(&bed, "git worktree add -q ../tree");
        bed.work = bed.work.join(folder).canonicalize().unwrap();
        let work =
            format!("await bash('echo 1 > new; git add new; {COMMIT} Mine; git log --format=%s')");
        let run = play(&bed, &[BRANCH], &[&work], &[]);
        assert_eq!(kids_results(&run), ["Mine\nStart"]);
        assert_eq!(sh(&bed, "git log --all --format=%s; git status --porcelain"), "Start\n");
    }
}

#[test]
fn with_no_namespaces_the_copy_is_at_another_path() {
    let bed = bed();
    let before = project(&bed);
    let work = format!(
        "
        await write(f'{{top}}/by_path', os.getcwd())
        print(os.getcwd() != top, await bash('git add -A; {COMMIT} Mine; git log --format=%s; cat deps/*'))
        print((await bash(f'touch {{top}}/escaped'))['exitCode'])
        open(f'{{top}}/escaped', 'w')
        "
    );
    let root = ["import os; top = os.getcwd()", &format!("{BRANCH}; kid['changes'], kid['note']")];
    let run = play(&bed, &root, &[&work], &["--set", "sandbox.private_view=false"]);
    has(&kids_results(&run)[0], &["True Mine\nStart\nold", "\n1\n", "PermissionError"]);
    has(&run.results()[1], &["['by_path']", "from a snapshot"]);
    assert_eq!(sh(&bed, STATE), before);
}

#[test]
fn a_large_file_is_borrowed_and_a_large_workspace_is_refused() {
    let bed = bed();
    bed.write("survey.bin", [7; 2000]);
    bed.write("tide.txt", "low");
    let work = "print(len(open('survey.bin').read())); open('survey.bin', 'w')";
    let run = play(&bed, &[BRANCH], &[work], &["--set", "branches.max_file_bytes=1000"]);
    has(&kids_results(&run)[0], &["2000", "Read-only file system"]);
    let told = run.steps_of(&format!("{}.1", run.session()))[0].conversation();
    has(&told, &["private copy", "read-only: survey.bin"]);
    let run = play(&bed, &[BRANCH], &[], &["--set", "branches.max_bytes=1000"]);
    has(&run.results()[0], &["branches.max_bytes"]);
}

#[test]
fn idle_branches_make_room_and_come_back_with_their_changes() {
    let bed = bed();
    let start = "
        start = lambda: rlm('spawn', 'ROLE=kid', isolate=True, run_in_background=False)
        kids = [await start() for _ in range(34)]
        await agent_message('child', 'Read it.', kids[0]['subagentId']);
    ";
    let write =
        dashr_testbed::call("write", dashr_testbed::json!({ "file_path": "a", "content": "mine" }));
    let read = dashr_testbed::call("bash", dashr_testbed::json!({ "command": "cat a" }));
    let scenario = team([
        ("root", vec![cell(start), say(DONE), say(DONE)]),
        ("kid", vec![write, say(DONE), read, say(DONE)]),
    ]);
    let run =
        bed.start(scenario, &["--set", "rlm-mode.also_on_wire=[write, bash]"]).wait().exits(0);
    lacks(&run.results()[0], &["Error"]);
    assert_eq!(kids_results(&run)[1], "mine");
    has(&run.steps_of(&format!("{}.1", run.session()))[2].conversation(), &["made anew"]);
    assert!(!bed.exists("a"));
}

#[test]
fn what_is_denied_is_neither_copied_nor_shown_even_if_it_comes_later() {
    let bed = bed();
    project(&bed);
    for path in ["tracked.pem", "deps/early.pem", "other/kept.txt", "../user/replaced.pem"] {
        bed.write(path, if path.ends_with("pem") { "walrus" } else { "" });
    }
    bed.write("other/.gitignore", "*\n");
    let (work, user) = (bed.work.clone(), bed.root.join("user"));
    let look = cell("await bash('cat *.pem deps/*.pem other/*.pem ~/*.pem deps/lib.txt; ls')");
    let later = dashr_testbed::Reply::from_fn(move |_| {
        std::fs::write(work.join("other/late.pem"), "walrus").unwrap();
        std::fs::write(user.join("new"), "walrus").unwrap();
        std::fs::rename(user.join("new"), user.join("replaced.pem")).unwrap();
        look.clone()
    });
    let root = vec![cell(&format!("{BRANCH}; kid['changes']")), say(DONE)];
    let scenario = team([("root", root), ("kid", vec![later, say(DONE)])]);
    let denied = "sandbox.deny_read=[tracked.pem, deps/early.pem, other/late.pem, ~/replaced.pem]";
    let run = bed.start(scenario, &["--set", denied]).wait().exits(0);
    has(&kids_results(&run)[0], &["old\n", "tide.txt"]);
    lacks(&kids_results(&run)[0], &["walrus", "tracked.pem"]);
    assert_eq!(run.results(), ["[]"]);
    lacks(
        &bed.read(bed.session_dir(&format!("{}.1", run.session())).join("branch/base")),
        &["walrus"],
    );
}
