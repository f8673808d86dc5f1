//! Temporary folders and caches, in the private view and without it.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use dashr_testbed::{Bed, DONE, Reply, call, cell, json, say, script};
use tempfile::TempDir;

use super::{NO_VIEW, bash, flat, prepare, read, sandboxed, write};
use crate::{bed, has, lacks};

/// A folder that the user has made in a temporary folder. The bed is in `/tmp`, which without a
/// view is therefore not opened.
fn users_folder() -> (TempDir, String) {
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    std::fs::write(folder.path().join("notes"), "mine\n").unwrap();
    let path = folder.path().display().to_string();
    (folder, path)
}

/// Does something as the user just before the model gives a reply.
fn after(action: impl Fn() + Send + Sync + 'static, reply: Reply) -> Reply {
    Reply::from_fn(move |_| {
        action();
        reply.clone()
    })
}

fn with_usual_home(mut bed: Bed) -> (Bed, PathBuf) {
    let user = bed.root.join("user");
    bed.home = user.join(".dashr");
    bed.env.remove("DASHR_HOME");
    (bed, user)
}

#[test]
fn commands_and_tools_share_temporary_files_that_only_a_view_keeps_from_the_user() {
    for (flags, is_private) in [(&[][..], true), (&NO_VIEW, false)] {
        let (bed, (folder, path)) = (bed(), users_folder());
        let calls = [
            bash(&format!("cat {path}/notes; echo theirs >> {path}/notes")),
            read(format!("{path}/notes")),
            write(format!("{path}/new/script.sh"), "echo ran in $PWD"),
            call("bash", json!({ "command": "sh script.sh", "workdir": format!("{path}/new") })),
            call("grep", json!({ "pattern": "ran", "path": path })),
        ];
        let results = flat(&bed, calls, flags);
        assert_eq!([&results[0], &results[1]], ["mine", "1\tmine\n2\ttheirs\n"]);
        assert_eq!(results[3], format!("ran in {path}/new"));
        has(&results[4], &["new/script.sh:1:"]);
        assert_eq!(bed.read(folder.path().join("notes")) == "mine\n", is_private);
        assert_eq!(folder.path().join("new").exists(), !is_private);
    }
}

#[test]
fn a_tool_that_no_list_names_keeps_its_cache_and_state_from_one_session_to_the_next() {
    let count = r#"for d in "${XDG_CACHE_HOME:-$HOME/.cache}" "${XDG_STATE_HOME:-$HOME/.local/state}"
        do mkdir -p "$d/lintish"; echo x >> "$d/lintish/runs"; wc -l < "$d/lintish/runs"; done | xargs"#;
    for flags in [&[][..], &NO_VIEW] {
        for (is_used, counts) in [(false, ["1 1", "2 2"]), (true, ["2 2", "3 3"])] {
            let bed = bed();
            if is_used {
                prepare(&bed, count);
            }
            assert_eq!(counts.map(|_| sandboxed(&bed, count, flags)), counts, "{flags:?}");
        }
    }
}

#[test]
fn the_real_home_never_changes_and_the_model_is_not_left_to_think_so() {
    let (bed, user) = with_usual_home(bed());
    for path in [".bashrc", ".ssh/config", "other/main.c", ".old/db", ".dashr/presets/mine.yml"] {
        bed.write(user.join(path), "old\n");
    }
    let state = "cd ~; find . -type f -exec cksum {} + | grep -vE '.dashr/(sessions/|checkpoints/|live/.lock)' | sort";
    let before = prepare(&bed, state);
    let calls = [
        bash(
            "cd ~; mkdir .fresh && echo a > .fresh/db && echo b >> .old/db && cat .fresh/db .old/db",
        ),
        bash(
            "cd ~; for f in .bashrc .ssh/config other/main.c .dashr/presets/mine.yml .dashr/new; do
            (echo x >> $f) 2>/dev/null && echo $f; done; mv .dashr .moved 2>/dev/null || echo none",
        ),
        bash("echo 1 > ~/report.csv"),
        write("~/.old/db", ""),
    ];
    let results = flat(&bed, calls, &[]);
    assert_eq!([&results[0], &results[1]], ["a\nold\nb", "none"]);
    has(&results[2], &["user will not find it", "report.csv"]);
    has(&results[3], &["cannot be written"]);
    assert_eq!(prepare(&bed, state), before);
}

#[test]
fn a_kernel_sees_what_the_user_saves_meanwhile_but_no_key() {
    let ((bed, user), (_folder, path)) = (with_usual_home(bed()), users_folder());
    for name in [".gitconfig", ".dashr/credentials.yml"] {
        bed.write(user.join(name), "keys: {}");
    }
    let names = ["new.csv", ".gitconfig", ".dashr/credentials.yml", ".dashr/live/token"];
    let files: Vec<_> =
        names.iter().map(|it| user.join(it)).chain([format!("{path}/new").into()]).collect();
    let look = format!(
        "import os\n' '.join(open(it).read() if os.path.exists(it) else '-' for it in {files:?})"
    );
    let save = move || {
        for file in &files {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file.with_extension("draft"), "#new").unwrap();
            std::fs::rename(file.with_extension("draft"), file).unwrap();
        }
    };
    let results =
        bed.start(script([cell(&look), after(save, cell(&look)), say(DONE)]), &[]).wait().results();
    has(&results[0], &["- keys: {} - - -"]);
    has(&results[1], &["#new #new - - #new"]);
}

#[test]
fn hidden_folders_and_linked_keys_cannot_be_read() {
    for flags in [&[][..], &NO_VIEW] {
        let bed = bed();
        bed.write("../home/live/token", "hush-1");
        bed.write("dotfiles/keys.yml", "keys: {other: hush-2}");
        bed.write("dotfiles/beside", "plain");
        prepare(&bed, "ln -s ../work/dotfiles/keys.yml ../home/credentials.yml");
        let calls = [
            bash("cat ../home/live/token dotfiles/*"),
            read("../home/live/token"),
            call("grep", json!({ "pattern": "hush|plain" })),
        ];
        let results = flat(&bed, calls, flags);
        lacks(&results.concat(), &["hush-"]);
        [&results[0], &results[2]].iter().for_each(|result| has(result, &["plain"]));
    }
}

#[test]
fn a_socket_of_the_user_in_a_temporary_folder_stays_out_of_reach() {
    for flags in [&[][..], &NO_VIEW] {
        let (bed, (_folder, path)) = (bed(), users_folder());
        let _listener = UnixListener::bind(format!("{path}/socket")).unwrap();
        let connect =
            format!("python3 -c 'import socket; socket.socket(1).connect(\"{path}/socket\")'");
        if super::landlock_abi(&bed) >= 9 || flags.is_empty() {
            has(&sandboxed(&bed, &connect, flags), &["Error", "exit code 1"]);
        }
    }
}

/// Root makes the view by its own right. Without that it takes the way that other users do.
#[test]
fn the_view_needs_no_privilege() {
    let bed = bed();
    bed.write("../user/.cache/old", "old\n");
    bed.model.play(script([
        bash("echo new >> ~/.cache/old; cat ~/.cache/old /proc/self/uid_map"),
        say(DONE),
    ]));
    let drop_right =
        r#"[ $(id -u) != 0 ] || set -- setpriv --bounding-set -sys_admin "$@"; exec "$@""#;
    let mut command = bed.program("sh");
    command.args(["-c", drop_right, "sh"]).arg(&bed.binary).arg("run").args(bed.model_flags());
    let result =
        bed.spawn(command.args(["--preset", "minimal", "Go."])).wait().exits(0).results().remove(0);
    assert!(result.starts_with("old\nnew\n") && result.ends_with(" 1"), "{result}");
    assert_eq!(bed.read("../user/.cache/old"), "old\n");
}

#[test]
fn doctor_says_whether_there_is_a_view() {
    let bed = bed();
    has(&bed.dashr(&["doctor", "--preset", "standard"]).stdout, &["a private view is in force"]);
    bed.write(
        "open.yml",
        "extends: standard\nplugins:\n- {id: sandbox, config: {private_view: false}}",
    );
    let report = bed.dashr(&["doctor", "--preset", "./open.yml"]).stdout;
    has(&report, &["there is no private view", "write outside was stopped"]);
}
