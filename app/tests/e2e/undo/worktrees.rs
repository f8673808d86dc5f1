//! `--worktree`.

use super::{FLAT, bash};
use crate::sandbox::{NEW_REPOSITORY, prepare};
use crate::{bed, has};

#[test]
fn a_session_works_and_commits_in_a_worktree_and_can_be_found_there_again() {
    let bed = bed();
    let hook =
        "printf '#!/bin/sh\ntouch ../ran' > .git/hooks/post-checkout; chmod +x .git/hooks/post-*";
    prepare(
        &bed,
        &format!("{NEW_REPOSITORY}; echo low > tide; git add .; git commit -qm One; {hook}"),
    );
    let work = bash("echo high > tide; git commit -qam Two");
    let run = bed.run([work], &[&FLAT[..], &["--worktree=flood"]].concat());
    has(&run.stderr, &["work.worktrees/flood", "dashr/flood"]);
    assert_eq!(prepare(&bed, "git status -s; cat tide; git show dashr/flood:tide"), "low\nhigh\n");
    assert!(!bed.exists("../work.worktrees/ran"));

    let shown = |flags: &[&str]| bed.run([bash("cat tide")], flags);
    for flags in [&["--resume", run.session()], &["--worktree=flood", "--continue"]] {
        let again = shown(flags);
        assert_eq!((again.session(), again.results()[0].contains("high")), (run.session(), true));
    }
    prepare(&bed, "rm -r ../work.worktrees/flood");
    has(&shown(&["--preset=standard", "--worktree=flood"]).results()[0], &["high"]);
    has(&shown(&["--preset=standard", "--worktree"]).results()[0], &["low"]);
    assert_eq!(prepare(&bed, "ls ../work.worktrees | wc -l"), "2\n");
}

#[test]
fn what_cannot_be_a_worktree_is_refused_with_the_reason() {
    let bed = bed();
    let refusal = |flags: &[&str]| bed.dashr(&[&["run", "Go."], flags].concat()).exits(2).stderr;
    has(&refusal(&["--worktree"]), &["needs a git repository"]);
    prepare(&bed, NEW_REPOSITORY);
    has(&refusal(&["--worktree"]), &["make a first one"]);
    has(&refusal(&["--worktree", "--continue"]), &["--worktree=NAME"]);
    for name in ["--worktree=../up", "--worktree=-f", "--worktree=a b"] {
        has(&refusal(&[name]), &["letters and digits"]);
    }
    assert!(!bed.exists("../work.worktrees"));
}
