//! Ordinary work succeeds in the default mode.

use dashr_testbed::cell;

use super::{NEW_REPOSITORY, NO_VIEW, bash, flat, prepare, sandboxed, write};
use crate::{bed, has, lacks};

const REFUSED: &str = "The sandbox may be the cause";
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
    has(&sandboxed(&bed, "touch ../work/new", &[]), &[REFUSED]);

    let inner = "git -C ../work worktree add -q inner; cd ../work/inner; git rm -q a.txt
        git commit -qm gone; git sparse-checkout set docs";
    prepare(&bed, inner);
    bed.work = bed.root.join("work/inner");
    assert_eq!(sandboxed(&bed, COMMIT, &[]), "work");
}

#[test]
fn a_workspace_cannot_claim_another_repository() {
    let bed = bed();
    let script = format!(
        "mkdir ../other; cd ../other; {NEW_REPOSITORY}; {COMMIT}; git worktree add -q ../linked"
    );
    prepare(&bed, &script);
    bed.write(".git", "gitdir: ../other/.git/worktrees/linked\n");
    has(&sandboxed(&bed, "touch ../other/.git/refs/new", &[]), &[REFUSED]);
}

#[test]
fn a_package_commits_and_builds_in_shared_folders_and_changes_no_other_source() {
    for flags in [&[][..], &NO_VIEW] {
        let mut bed = bed();
        for path in
            ["Cargo.toml", "package.json", "build/release.sh", "web/dist/old", "api/x", "web/x"]
        {
            bed.write(path, "");
        }
        bed.write(".gitignore", "dist\nout\n");
        prepare(&bed, &format!("{NEW_REPOSITORY}; mkdir ../elsewhere; ln -s ../elsewhere out"));
        bed.work.push("api");
        let folders = "for d in target web/dist . build web out; do touch ../$d/new 2>/dev/null && echo $d; done | xargs";
        assert_eq!(flat(&bed, [bash(COMMIT), bash(folders)], flags), ["work", "target web/dist"]);
        assert!(!bed.exists("../node_modules"), "a folder that was not used is not left");
    }
}

#[test]
fn git_commits_in_a_submodule() {
    let mut bed = bed();
    let script = format!(
        "mkdir ../lib; (cd ../lib; {NEW_REPOSITORY}; git commit -q --allow-empty -m start)
        {NEW_REPOSITORY}; git -c protocol.file.allow=always submodule -q add ../lib; cd lib; {NEW_REPOSITORY}"
    );
    prepare(&bed, &script);
    bed.work.push("lib");
    assert_eq!(sandboxed(&bed, COMMIT, &[]), "work");
    has(&sandboxed(&bed, "touch ../.git/new", &[]), &[REFUSED]);
}

#[test]
fn commits_are_signed_with_or_without_an_agent_and_the_keys_stay() {
    let bed = bed();
    let key = "gpg -q --batch --passphrase '' --quick-gen-key 'T <t@example.com>' ed25519 sign";
    prepare(&bed, &format!("{NEW_REPOSITORY}; git config commit.gpgsign true; {key}"));
    let sign = "git commit -q --allow-empty -m signed && git log -1 --format=%G?
        rm -f ~/.gnupg/private-keys-v1.d/* $GNUPGHOME/private-keys-v1.d/* 2>/dev/null; true";
    for (flags, then) in [(&[][..], "true"), (&NO_VIEW, "gpgconf --kill all"), (&[], "true")] {
        let result = sandboxed(&bed, sign, flags);
        prepare(&bed, then);
        assert!(result.starts_with('G'), "{flags:?}: {result}");
    }
}

#[test]
fn nothing_waits_on_an_editor_a_pager_or_a_password() {
    let mut bed = bed();
    let person = bed.write("../person", "#!/bin/sh\ntouch asked; exit 1\n").display().to_string();
    for name in ["EDITOR", "VISUAL", "PAGER", "GIT_ASKPASS", "SSH_ASKPASS"] {
        bed.env.insert(name.into(), person.clone());
    }
    let settings = ["core.editor", "sequence.editor", "core.askPass"]
        .map(|it| format!("git config {it} {person}"));
    prepare(
        &bed,
        &format!("chmod +x {person}; {NEW_REPOSITORY}; {COMMIT}; {}", settings.join(";")),
    );
    let all = "git commit -q --amend; git rebase -qi --root; $EDITOR a.txt; $PAGER a.txt; \
        echo url=https://example.invalid | git credential fill";
    let sources = [
        format!("!{all}"),
        format!("import os; os.system({all:?})"),
        format!("await bash({all:?})"),
    ];
    for result in bed
        .run(
            sources.map(|it| cell(&it.replace('$', if it.starts_with('!') { "$$" } else { "$" }))),
            &[],
        )
        .results()
    {
        has(&result, &["text", "could not read Username"]);
    }
    assert!(!bed.exists("asked"));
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
    for (flags, beside) in [(&[][..], "[no output]"), (&NO_VIEW, "Work in a subfolder")] {
        let mut bed = bed();
        bed.work = bed.root.join("user");
        bed.env.remove("DASHR_HOME");
        bed.env.remove("DASHR_CACHE");
        let kept = ["dotfiles/dashr/presets/kept.txt", ".cache/dashr/kept.txt"];
        for path in kept.into_iter().chain(["project/a.txt", "notes.txt"]) {
            bed.write(path, "old\n");
        }
        prepare(&bed, "ln -s dotfiles/dashr .dashr");
        let calls = [
            bash("echo new > project/b.txt && echo new >> notes.txt && echo fine"),
            write("fresh/c.txt", "new"),
            bash("touch fresh/d.txt && echo fine"),
            bash("touch beside"),
            write(".dashr/presets/default.yml", ""),
            bash("rm .dashr/presets/kept.txt .cache/dashr/kept.txt .dashr; mv .dashr moved"),
            bash("mv .cache .old; mv dotfiles project; mv .cache/dashr .cache/old"),
        ];
        let results = flat(&bed, calls, flags);
        assert_eq!([&results[0], &results[2]], ["fine", "fine"]);
        has(&results[3], &[beside]);
        has(&results[4], &["DASHR's own state"]);
        assert!(kept.iter().chain(&[".dashr/presets/kept.txt"]).all(|path| bed.exists(path)));
    }
}
