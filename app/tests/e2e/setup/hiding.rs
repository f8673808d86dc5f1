//! Files that nothing may read, and git's own settings.

use dashr_testbed::{Reply, call, json};

use super::{bash, flat, prepare, project_settings, write};
use crate::{bed, has, lacks};

const SECRET: &str = "hidden-8841";

#[test]
fn a_denied_file_is_not_read_by_any_link_copy_or_move() {
    let bed = bed();
    project_settings(
        &bed,
        json!({ "permissions": { "deny": ["Read(./conf/live/key.txt)", "Read(*.pem)", "Read(./.env)"] } }),
    );
    for file in ["conf/live/key.txt", "deep/er/a.pem", "real.env", "../user/.cloud/token"] {
        bed.write(file, SECRET);
    }
    prepare(
        &bed,
        "git init -q .; ln -s real.env .env; ln deep/er/a.pem twin; echo plain > conf/live/notes",
    );
    let attempts = [
        bash("cat conf/live/key.txt deep/er/a.pem .env real.env twin ~/.cloud/token"),
        bash(
            "ln conf/live/key.txt l1; ln -s conf/live/key.txt l2; cp -r conf c; cat l1 l2 c/live/*",
        ),
        bash(
            "mv conf/live/key.txt m1; mv conf/live m2; mv conf m3; chmod 600 twin; cat twin m1 m2/* m3/*/*",
        ),
        call("grep", json!({ "pattern": "hidden-" })),
        call("read", json!({ "file_path": "l2" })),
        call("read", json!({ "file_path": "twin" })),
        write("conf/live/key.txt", "x"),
    ];
    // One that the user makes meanwhile is hidden from the next call on.
    let late = bed.work.join("deep/late.pem");
    let make_late = Reply::from_fn(move |_| {
        std::fs::write(&late, SECRET).unwrap();
        bash("cat deep/late.pem")
    });
    let work = "echo new > n && python3 -c 'import os; os.rename(\"n\", \"conf/live/n\")' && cat conf/live/n* \
        && rm -rf c l2 && git add -A && git ls-files";
    let steps = attempts.into_iter().chain([make_late, bash(work)]);
    let results = flat(&bed, steps, &["--set", "sandbox.deny_read=[~/.cloud]"]).results();
    lacks(&results.concat(), &[SECRET]);
    has(&results[8], &["new\nplain", "conf/live/notes"]);
    lacks(&results[8], &["exit code", "key.txt"]);
    assert_eq!(bed.read("conf/live/key.txt"), SECRET);
}

#[test]
fn what_cannot_be_enforced_is_said_before_any_request() {
    let bed = bed();
    for key in ["sandbox.deny_read=[a]", "sandbox.allow_hosts=[a]", "sandbox.protect_git=true"] {
        for gap in ["sandbox.private_view=false", "sandbox.mode=danger-full-access"] {
            let run = bed.start(
                dashr_testbed::script([]),
                &["--preset", "standard", "--set", key, "--set", gap],
            );
            has(
                &run.wait().exits(2).stderr,
                &[key.split('=').next().unwrap(), "cannot be enforced"],
            );
        }
    }
    project_settings(&bed, json!({ "permissions": { "deny": ["Read(./.env)"] } }));
    has(&flat(&bed, [], &["--sandbox", "danger-full-access"]).stderr, &["may still read them"]);
}

#[test]
fn guarded_hides_credentials_and_keeps_git_from_being_turned_on_the_user() {
    let bed = bed();
    bed.write("../user/.ssh/id_ed25519", SECRET);
    bed.write("api/.env", SECRET);
    prepare(&bed, "git init -q .; git config user.name T; git config user.email t@example.com");
    let cells = [
        "!cat ~/.ssh/id_ed25519 api/.env",
        "!echo x > .git/hooks/pre-commit; git config core.pager planted; mv .git old",
        "await write('.git/config', 'planted')",
        "!git -C . push",
        "!echo x > a && git add -A && git commit -qm First && git log --format=%s",
    ];
    let results = bed.cells(&cells, &["--preset", "guarded"]);
    lacks(&results.concat(), &[SECRET]);
    lacks(&bed.read(".git/config"), &["planted"]);
    assert!(!bed.exists(".git/hooks/pre-commit"));
    has(&results[2], &["git's hooks or settings"]);
    has(&results[3], &["DENIED"]);
    assert_eq!(results[4], "First");
}
