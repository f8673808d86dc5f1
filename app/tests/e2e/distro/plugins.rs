//! These compile Rust, in the target folder that the matrix uses too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use dashr_testbed::{Bed, call};
use serde_json::json;

use super::{checkout, text};
use crate::{bed, has, lacks};

fn target() -> PathBuf {
    bed().binary.ancestors().nth(2).unwrap().join("compat")
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn cargo(folder: &Path, arguments: &[&str]) -> String {
    succeed(
        Command::new("cargo").args(arguments).current_dir(folder).env("CARGO_TARGET_DIR", target()),
    )
}

fn examples() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let workspace = checkout().join("compat-matrix");
        std::fs::copy(checkout().join("Cargo.lock"), workspace.join("Cargo.lock")).unwrap();
        cargo(&workspace, &["build", "--workspace"]);
        workspace
    });
    &BUILT
}

/// A copy of a built library in the workspace.
fn library(bed: &Bed, name: &str) -> PathBuf {
    examples();
    let file = format!("lib{name}.{}", std::env::consts::DLL_EXTENSION);
    bed.write(&file, std::fs::read(target().join("debug").join(&file)).unwrap())
}

fn stored(bed: &Bed) -> Vec<PathBuf> {
    let files = std::fs::read_dir(bed.home.join("plugins")).into_iter().flatten();
    files.map(|file| file.unwrap().path()).collect()
}

#[test]
fn the_examples_pass_their_own_tests() {
    has(
        &cargo(examples(), &["test", "--workspace", "--tests"]),
        &["only_force_pushes_are_refused ... ok"],
    );
}

#[test]
fn a_plugin_goes_from_the_scaffold_to_a_colleagues_machine() {
    let (mut author, mut colleague) = (bed(), bed());
    for bed in [&mut author, &mut colleague] {
        bed.env.insert("CARGO_TARGET_DIR".into(), text(&target()).into());
    }
    author.dashr(&["plugin", "new", "Greeter"]).exits(0);
    has(&author.dashr(&["plugin", "new", "Greeter"]).exits(2).stderr, &["is not empty"]);
    let (folder, stale) = (author.work.join("Greeter"), "Greeter/dashr-sdk/core/sdk/src/stale.rs");
    author.write(stale, "");
    author.dashr(&["plugin", "upgrade", "Greeter"]).exits(0);
    assert!(!author.exists(stale));
    has(&cargo(&folder, &["test"]), &["2 passed"]);
    author.dashr(&["plugin", "check", "Greeter"]).exits(0);
    assert_eq!(stored(&author), [] as [&Path; 0]);

    let git = |arguments: &[&str]| {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
        succeed(author.program("git").current_dir(&folder).args(identity).args(arguments))
    };
    for arguments in [&["init"][..], &["add", "."], &["commit", "--message", "Start"]] {
        git(arguments);
    }
    lacks(&git(&["ls-files"]), &["dashr-sdk"]);
    let (url, revision) = (format!("file://{}", folder.display()), git(&["rev-parse", "HEAD"]));
    has(&author.dashr(&["plugin", "add", "--debug", &url]).exits(0).stderr, &["trusted code"]);
    let preset = "extends: minimal\nplugins: [{id: greeter, config: {greeting: Ahoy}}]";
    author.write("team.yml", preset);
    author.dashr(&["preset", "lock", "team.yml"]).exits(0);
    has(&author.read("team.lock"), &[&url, revision.trim()]);
    author.write("Greeter/src/lib.rs", "this does not compile");
    git(&["commit", "--all", "--message", "Break it"]);

    colleague.write("team.yml", preset);
    colleague.write("team.lock", author.read("team.lock"));
    colleague.dashr(&["preset", "install", "--debug", "team.yml"]).exits(0);
    let run = colleague
        .run([call("greet", json!({ "name": "Ada" }))], &["--preset", "team.yml", "--locked"]);
    has(&run.results()[0], &["Ahoy, Ada!"]);
}

#[test]
fn a_library_is_locked_by_its_checksum_and_a_relative_path() {
    let (author, colleague) = (bed(), bed());
    for bed in [&author, &colleague] {
        bed.write("team/mine.yml", "extends: minimal\nplugins: [{id: echo}]");
    }
    author.dashr(&["plugin", "add", text(&library(&author, "echo"))]).exits(0);
    author.dashr(&["preset", "lock", "team/mine.yml"]).exits(0);
    let locked = author.read("team/mine.lock");
    lacks(&locked, &[text(&author.root)]);

    colleague.write("team/mine.lock", &locked);
    let copy = library(&colleague, "echo");
    colleague.write(&copy, "something else");
    let install = || colleague.dashr(&["preset", "install", "team/mine.yml"]);
    has(&install().exits(2).stderr, &["`echo`", "is not what"]);
    library(&colleague, "echo");
    install().exits(0);
    colleague.dashr(&["preset", "lock", "team/mine.yml"]).exits(0);
    assert_eq!(colleague.read("team/mine.lock"), locked);
}

#[test]
fn a_changed_library_is_refused_until_it_is_added_again() {
    let bed = bed();
    let add = || bed.dashr(&["plugin", "add", text(&library(&bed, "echo"))]).exits(0);
    let check = |preset| bed.dashr(&["preset", "check", preset]);
    bed.write("mine.yml", "extends: minimal\nplugins: [{id: echo}]");
    add();
    let file = stored(&bed).remove(0);
    bed.write(&file, [std::fs::read(&file).unwrap(), vec![0]].concat());
    has(&check("mine.yml").exits(2).stderr, &["`echo`", "has changed since it was added"]);
    check("minimal").exits(0);
    add();
    check("mine.yml").exits(0);

    has(&bed.dashr(&["plugin", "remove", "ecko"]).exits(2).stderr, &["did you mean `echo`?"]);
    has(&bed.dashr(&["plugin", "remove", "bash"]).exits(2).stderr, &["it is bundled"]);
    bed.dashr(&["plugin", "remove", "echo"]).exits(0);
    has(&check("mine.yml").exits(2).stderr, &["there is no plugin `echo`"]);
    assert!(!file.exists());
}

#[test]
fn what_is_no_plugin_gets_a_short_message() {
    let bed = bed();
    let whole = std::fs::read(library(&bed, "echo")).unwrap();
    let cases = [
        (bed.write("junk.so", "not a library"), "not a library that this machine can load"),
        (bed.write("cut.so", &whole[..whole.len() / 8]), "cut.so is refused"),
        (library(&bed, "wrong_abi"), "built for another ABI"),
        (library(&bed, "newer_protocol"), "needs a newer core"),
        (bed.work.clone(), "has no Cargo.toml"),
        (bed.work.join("absent"), "check the path"),
    ];
    for (source, expected) in cases {
        let said = bed.dashr(&["plugin", "add", text(&source)]).exits(2).stderr;
        assert!(said.contains(expected) && said.len() < 600, "{said}");
    }
    assert_eq!(stored(&bed), [] as [&Path; 0]);
}

#[test]
fn a_panic_fails_its_row_or_its_call_and_a_library_can_log() {
    let mut bed = bed();
    bed.env.insert("DASHR_LOG".into(), "plugin=warn".into());
    for name in ["panicky", "showcase"] {
        bed.dashr(&["plugin", "add", text(&library(&bed, name))]).exits(0);
        bed.write(format!("{name}.yml"), format!("extends: minimal\nplugins: [{{id: {name}}}]"));
    }
    let failed = bed.spawn(bed.run_command(&["--preset", "panicky.yml"]).arg("Go.")).wait();
    has(&failed.stderr, &["`panicky` could not start", "the heron is missing"]);
    assert!(matches!(failed.code, Some(1 | 2)) && failed.requests.is_empty());

    let run = bed
        .run([call("explode", json!({})), call("tour", json!({}))], &["--preset", "showcase.yml"]);
    has(&run.results().concat(), &["the fuse was short", "http=pong"]);
    has(&run.stderr, &["the showcase is open"]);
}

#[test]
fn a_check_gives_a_verdict_for_each_core() {
    let bed = bed();
    let (launcher, library) = (text(&bed.binary), library(&bed, "panicky"));
    let arguments =
        ["plugin", "check", text(&library), "--json", "--core", launcher, "--core", "./none"];
    let verdicts = bed.dashr(&arguments).exits(1).json();
    assert_eq!(
        (&verdicts[0]["outcome"], &verdicts[0]["passed"]),
        (&json!("fail"), &json!(["load"]))
    );
    assert_eq!(verdicts[1]["outcome"], "not-run");
    let unknown = bed.dashr(&["plugin", "check", "bsah"]).exits(2);
    has(&unknown.stdout, &["did you mean `bash`?"]);
    has(&unknown.stderr, &["bsah did not pass", "did you mean `bash`?"]);
}
