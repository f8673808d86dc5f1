//! Ordinary work succeeds in the default mode.

use dashr_testbed::cell;

use super::{NEW_REPOSITORY, bash, flat, prepare, sandboxed, write};
use crate::{bed, has, lacks};

const COMMIT: &str =
    "echo text > a.txt && git add a.txt && git commit -qm work && git log --format=%s -1";

#[test]
fn git_commits_in_a_repository_and_in_a_linked_worktree() {
    let mut bed = bed();
    prepare(&bed, NEW_REPOSITORY);
    assert_eq!(sandboxed(&bed, COMMIT, &[]), "work");
    prepare(
        &bed,
        "git worktree add -q ../linked; git -C ../linked rm -q a.txt; git -C ../linked commit -qm gone",
    );
    bed.work = bed.root.join("linked");
    assert_eq!(sandboxed(&bed, COMMIT, &[]), "work");
    has(&sandboxed(&bed, "touch ../work/new", &[]), &["Permission denied"]);
}

#[test]
fn a_workspace_cannot_claim_another_repository() {
    let bed = bed();
    let script = format!(
        "mkdir ../other; cd ../other; {NEW_REPOSITORY}; {COMMIT}; git worktree add -q ../linked"
    );
    prepare(&bed, &script);
    bed.write(".git", "gitdir: ../other/.git/worktrees/linked\n");
    has(&sandboxed(&bed, "touch ../other/.git/refs/new", &[]), &["Permission denied"]);
}

#[test]
fn cargo_tests_a_crate() {
    let bed = bed();
    bed.write("Cargo.toml", "[package]\nname = \"tiny\"\nedition = \"2021\"\n[workspace]\n");
    bed.write("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n");
    let result = sandboxed(&bed, "unset CARGO_TARGET_DIR; cargo test --offline --lib", &[]);
    has(&result, &["1 passed"]);
    lacks(&result, &["warning", "sandbox"]);
}

#[test]
fn multiprocessing_terminals_and_temporary_files_work_in_a_cell() {
    let source = "
        import multiprocessing, os, tempfile
        with multiprocessing.Pool(2) as pool, tempfile.TemporaryDirectory() as folder:
            os.close(os.openpty()[1])
            print(sum(pool.map(abs, [-40, -2])), os.path.isdir(folder))";
    for mode in ["workspace-write", "read-only"] {
        assert_eq!(bed().run([cell(source)], &["--sandbox", mode]).results()[0].trim(), "42 True");
    }
}

#[test]
fn a_home_folder_as_workspace_keeps_dashrs_state_protected() {
    let mut bed = bed();
    bed.work = bed.root.join("user");
    bed.env.remove("DASHR_HOME");
    bed.env.remove("DASHR_CACHE");
    for path in ["project/a.txt", "notes.txt", ".dashr/presets/kept.txt", ".cache/dashr/kept.txt"] {
        bed.write(path, "old\n");
    }
    let calls = [
        bash(
            "echo new > project/b.txt && echo new >> notes.txt && mkdir -p $PIP_CACHE_DIR/x && echo fine",
        ),
        write("fresh/c.txt", "new"),
        bash("touch fresh/d.txt && echo fine"),
        bash("touch beside"),
        write(".dashr/presets/default.yml", ""),
        bash(
            "rm .dashr/presets/kept.txt .cache/dashr/kept.txt; mv .dashr moved; mv .cache project",
        ),
    ];
    let results = flat(&bed, calls, &[]);
    assert_eq!([&results[0], &results[2]], ["fine", "fine"]);
    has(&results[3], &["To protect", ".dashr", "Work in a subfolder"]);
    has(&results[4], &["DASHR's own state"]);
    assert!(bed.exists(".dashr/presets/kept.txt") && bed.exists(".cache/dashr/kept.txt"));
}
