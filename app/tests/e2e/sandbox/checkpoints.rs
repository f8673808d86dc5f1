//! Recording, comparing and restoring the workspace.

use dashr_sdk::checkpoints::{ChangeKind, Checkpoints};
use dashr_sdk::commands::{Commands, Invocation};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;
use dashr_testbed::Bed;

use super::{NEW_REPOSITORY, bash, prepare};
use crate::mounted::Mounted;
use crate::{bed, has, lacks};

/// The type, mode, name, target and checksum of everything below a folder, less the top `.git`.
fn state(bed: &Bed, folder: &str) -> String {
    let find = "find . -path ./.git -prune -o";
    prepare(
        bed,
        &format!(
            r"cd {folder}; ({find} -printf '%y %m %p %l\n'; {find} -type f -exec cksum {{}} +) | sort"
        ),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_takes_back_any_change_and_can_be_undone() {
    let bed = bed();
    let before = r#"mkdir folder nested; printf 'a\r\n' > crlf.txt; echo b > folder/b; echo c > 'odd
        name'; echo d > $'caf\xe9'; echo e > private; chmod 600 private; echo f > script; echo g > file
        ln -s file link; echo '* text=auto eol=lf' > .gitattributes; git -C nested init -q; echo h > nested/h"#;
    let change = r#"echo x >> crlf.txt; rm -r folder odd* caf*; echo now a file > folder; echo x > private
        chmod +x script; rm file; mkdir -p file/deep new; echo x > file/deep/x; echo x > new/x
        ln -sfn script link; echo x > nested/h"#;
    prepare(&bed, before);
    let (mounted, original) = (Mounted::new(&bed).await, state(&bed, "."));
    mounted.turn(&bed, bash(change)).await;
    let changed = state(&bed, ".");
    assert_ne!(changed, original);

    let (checkpoints, session) =
        (mounted.service::<dyn Checkpoints>().await, &mounted.agent.session);
    let first = checkpoints.list(session).await.unwrap().remove(0);
    assert_eq!(first.turn, Some(1));
    let restored = checkpoints.restore(session, first.id).await.unwrap();
    assert_eq!(state(&bed, "."), original);
    assert_eq!(checkpoints.diff(session, first.id).await.unwrap().changes, []);
    checkpoints.restore(session, restored.undo.id).await.unwrap();
    assert_eq!(state(&bed, "."), changed);

    let copy = Utf8PathBuf::try_from(bed.root.join("copy")).unwrap();
    checkpoints.export(session, first.id, copy).await.unwrap();
    assert_eq!([bed.read("../copy/crlf.txt"), bed.read("../copy/nested/h")], ["a\r\n", "h\n"]);
    mounted.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn ignored_files_survive_even_when_the_rules_change() {
    let bed = bed();
    prepare(&bed, "echo .env > .gitignore; echo secret > .env; echo old > notes");
    let mounted = Mounted::new(&bed).await;
    mounted.turn(&bed, bash("echo notes > .gitignore; echo new > notes")).await;
    let (checkpoints, session) =
        (mounted.service::<dyn Checkpoints>().await, &mounted.agent.session);
    let restored = checkpoints.restore(session, 1).await.unwrap();
    assert_eq!([bed.read(".env"), bed.read("notes")], ["secret\n", "old\n"]);
    assert!(restored.changes.iter().all(|change| change.kind == ChangeKind::Modified));
    checkpoints.restore(session, restored.undo.id).await.unwrap();
    assert_eq!([bed.read(".env"), bed.read("notes")], ["secret\n", "new\n"]);
    mounted.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn diff_shows_the_turns_changes_and_the_users_repository_is_untouched() {
    let bed = bed();
    let traps = "git config filter.trap.clean 'touch ../ran; cat'; git config core.fsmonitor 'touch ../ran'";
    prepare(
        &bed,
        &format!(
            "{NEW_REPOSITORY}; echo one > a; git add a; echo '* filter=trap' > .gitattributes; {traps}"
        ),
    );
    let (mounted, repository) = (Mounted::new(&bed).await, state(&bed, ".git"));
    mounted.turn(&bed, bash("echo two > a")).await;
    mounted.turn(&bed, bash("echo three > b")).await;
    let commands =
        mounted.service::<dyn Commands>().await.list(&mounted.agent.scope).await.unwrap();
    let command = commands.into_iter().find(|command| command.name == "diff").unwrap();
    let diff = |turn| command.run.call(Invocation::new(mounted.agent.clone()).with_arguments(turn));
    has(&diff("").await.unwrap(), &["2 files", "-one\n+two", "+three"]);
    lacks(&diff("2").await.unwrap(), &["two"]);
    has(&diff("7").await.unwrap_err().message, &["1 to 2"]);
    assert_eq!((state(&bed, ".git"), bed.exists("../ran")), (repository, false));
    mounted.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fork_has_the_checkpoints_of_its_own_turns() {
    let bed = bed();
    let id = bed.run([bash("echo 1 > n")], &["--preset", "standard"]).session().to_owned();
    for command in ["echo 2 > n", "echo 3 > n"] {
        bed.run([bash(command)], &["--resume", &id]);
    }
    let fork = bed.dashr(&["session", "fork", &id, "--at", "1"]).exits(0).stdout;
    bed.run([bash("true")], &["--resume", fork.trim()]);
    bed.dashr(&["session", "rm", &id]).exits(0);

    let mounted = Mounted::new(&bed).await;
    let session = mounted.service::<dyn Sessions>().await.view(fork.trim()).await.unwrap();
    let checkpoints = mounted.service::<dyn Checkpoints>().await;
    let listed = checkpoints.list(&session).await.unwrap();
    assert_eq!(listed.iter().map(|it| it.turn).collect::<Vec<_>>(), [Some(1), Some(2)]);
    let copy = Utf8PathBuf::try_from(bed.root.join("copy")).unwrap();
    checkpoints.export(&session, listed[1].id, copy).await.unwrap();
    assert_eq!(bed.read("../copy/n"), "3\n");
    mounted.close().await;
}

#[test]
fn past_the_limit_they_are_off_with_one_notice() {
    let bed = bed();
    prepare(&bed, "touch a b c");
    let flags = ["--preset", "standard", "--set", "checkpoints.max_files=2"];
    let run = bed.run([bash("true"), bash("true")], &flags);
    assert_eq!(run.stderr.matches("Checkpoints are off").count(), 1, "{}", run.stderr);
    assert!(!bed.session_dir(run.session()).join("checkpoints").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tracked_file_is_recorded_though_a_rule_matches_it() {
    let bed = bed();
    bed.write("src/lib/tide.py", "old");
    prepare(
        &bed,
        &format!("{NEW_REPOSITORY}; git add -A; echo lib/ > .gitignore; mkfifo src/.gitignore"),
    );
    let mounted = Mounted::new(&bed).await;
    mounted.turn(&bed, bash("echo new > src/lib/tide.py; echo new > src/lib/built.o")).await;
    let checkpoints = mounted.service::<dyn Checkpoints>().await;
    checkpoints.restore(&mounted.agent.session, 1).await.unwrap();
    assert_eq!([bed.read("src/lib/tide.py"), bed.read("src/lib/built.o")], ["old", "new\n"]);
    mounted.close().await;
}
