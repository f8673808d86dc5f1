//! `glob` and `grep` see what git sees, and say what they left out.

use dashr_testbed::{Bed, Value, call, json};

use super::{NEW_REPOSITORY, flat, prepare};
use crate::mounted::Mounted;
use crate::{bed, has, lacks};

/// The paths of what each call finds, on one line.
fn found(bed: &Bed, calls: &[(&str, Value)]) -> Vec<String> {
    let results = flat(bed, calls.iter().map(|(tool, it)| call(tool, it.clone())), &[]);
    let paths = |result: &String| {
        let lines = result.lines().filter(|it| !it.is_empty() && !it.starts_with("In /"));
        lines.map(|line| line.split(':').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    results.iter().map(paths).collect()
}

fn glob(pattern: &str) -> (&'static str, Value) {
    ("glob", json!({ "pattern": pattern }))
}

fn grep(path: &str) -> (&'static str, Value) {
    ("grep", json!({ "pattern": "heron", "path": path }))
}

#[test]
fn a_glob_lists_what_git_does() {
    let mut random = fastrand::Rng::with_seed(14);
    let rules =
        ["a/", "b", "/c", "*.x", "!f.x", "!a/", "a/*", "!a/b", "**/c/g", "*", "!*/", "/a/**"];
    for round in 0..8 {
        let bed = bed();
        let mut pick = |from: &[&'static str]| from[random.usize(..from.len())];
        let folder = ["", "a/", "b/", "a/b/", "c/", "a/c/"];
        for _ in 0..14 {
            bed.write(format!("{}{}", pick(&folder), pick(&["f.x", "g", "h.x"])), "");
        }
        prepare(
            &bed,
            &format!("{NEW_REPOSITORY}; git add -A; git rm -q --cached --ignore-unmatch '*h.x'"),
        );
        for _ in 0..6 {
            bed.write(format!("{}new.{}", pick(&folder), pick(&["x", "y"])), "");
        }
        for place in [".gitignore", "a/.gitignore", ".git/info/exclude"] {
            bed.write(place, [pick(&rules), pick(&rules), pick(&rules)].join("\n"));
        }
        let mut expected: Vec<_> = prepare(&bed, "git ls-files -co --exclude-standard")
            .lines()
            .map(String::from)
            .collect();
        let mut listed: Vec<_> =
            found(&bed, &[glob("**")])[0].split(' ').map(String::from).collect();
        expected.sort();
        listed.sort();
        assert_eq!(listed, expected, "round {round}");
    }
}

#[test]
fn what_is_named_outright_is_searched() {
    let bed = bed();
    for path in
        ["build/x/a.js", "env/lib.py", "app/[id]/page.tsx", "app/[...all]/r.ts", "../shared/g.md"]
    {
        bed.write(path, "heron");
    }
    bed.write(".gitignore", "build/**\n.env\nnode_modules\n");
    bed.write(".env", "");
    bed.write("app/node_modules/left/index.js", "");
    bed.write("env/.gitignore", "*\n");
    prepare(&bed, &format!("{NEW_REPOSITORY}; ln -s ../shared docs"));
    let cases = [
        (grep("build"), "build/x/a.js"),
        (grep("env"), "env/lib.py"),
        (grep("docs"), "docs/g.md"),
        (glob("build/**/*.js"), "build/x/a.js"),
        (glob("docs/**/*.md"), "docs/g.md"),
        (glob(".env"), ".env"),
        (glob("**/node_modules/left/*.js"), "app/node_modules/left/index.js [Skipped docs"),
        (
            ("grep", json!({ "pattern": "heron", "path": "app", "include": "app/*.ts" })),
            "No line matches. [Skipped **",
        ),
        (glob("*/g.md"), "docs/g.md"),
        (glob("app/[id]/*"), "app/[id]/page.tsx"),
        (glob("app/**/[...all]/*.ts"), "app/[...all]/r.ts"),
        (glob("app/*/[pq]age.tsx"), "app/[id]/page.tsx"),
        (grep("."), "app/[...all]/r.ts app/[id]/page.tsx [Skipped docs"),
    ];
    let (calls, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(found(&bed, &calls), expected);
}

#[test]
fn a_repository_of_dotfiles_hides_nothing_and_a_rule_file_cannot_stall_a_search() {
    let mut bed = bed();
    bed.work = bed.root.join("user/project");
    for path in ["a.log", "zero/b", "pipe/c"] {
        bed.write(path, "heron");
    }
    let setup = "ln -s /dev/zero zero/.gitignore; mkfifo pipe/.gitignore pipe/.ignore
        cd ..; git init -q; printf '*\\n!*/\\n*.log\\n' > .gitignore";
    prepare(&bed, setup);
    assert_eq!(found(&bed, &[grep(".")]), ["a.log pipe/c zero/b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_left_out_is_named_and_a_log_with_a_nul_gives_its_true_lines() {
    let bed = bed();
    bed.write("crashed.log", b"heron 1\n\0\0\0\nheron caf\xe9\n");
    bed.write("picture.png", b"\x89PNG\0");
    prepare(&bed, r"echo heron > $'caf\xe9'; head -c 70M /dev/zero | tr '\0' x > wide.json");
    let mounted = Mounted::new(&bed).await;
    let (tool, arguments) = grep(".");
    let skipped = mounted.call(tool, arguments).await.unwrap()["skipped"].to_string();
    has(&skipped, &["crashed.log", "has a NUL", r"caf\\xe9", "not UTF-8", "wide.json", "64 MiB"]);
    lacks(&skipped, &["picture.png"]);
    let (tool, arguments) = grep("crashed.log");
    let hit = |number: u32, line: &str| json!({ "path": "crashed.log", "lineNumber": number, "line": line });
    let expected = json!([hit(1, "heron 1"), hit(3, r"heron caf\xe9")]);
    assert_eq!(mounted.call(tool, arguments).await.unwrap()["matches"], expected);
    mounted.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn searches_honour_ignore_rules_with_or_without_a_repository() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    for path in ["a.py", "src/b.py", "src/c.rs", ".github/d.py", "build/e.py"] {
        bed.write(path, "first\r\nneedle = 1\r\n");
    }
    bed.write(".gitignore", "\u{feff}build/\r\n");
    for setup in ["true", NEW_REPOSITORY] {
        prepare(&bed, setup);
        for (arguments, paths) in [
            (json!({ "pattern": "**/*.py" }), json!([".github/d.py", "a.py", "src/b.py"])),
            (json!({ "pattern": "*.py" }), json!(["a.py"])),
            (json!({ "pattern": "./src/*.{py,rs}" }), json!(["src/b.py", "src/c.rs"])),
            (json!({ "pattern": "*", "path": "build" }), json!(["e.py"])),
            (json!({ "pattern": "**/HEAD" }), json!([])),
        ] {
            assert_eq!(
                mounted.call("glob", arguments.clone()).await.unwrap()["paths"],
                paths,
                "{arguments}"
            );
        }
        for (mut arguments, paths) in [
            (json!({}), &[".github/d.py", "a.py", "src/b.py", "src/c.rs"][..]),
            (json!({ "include": "*.rs" }), &["src/c.rs"]),
            (json!({ "path": "src", "include": "*.py" }), &["src/b.py"]),
            (json!({ "path": "build/e.py" }), &["build/e.py"]),
        ] {
            arguments["pattern"] = json!(r"^ne+dle = \d$");
            let hits = paths
                .iter()
                .map(|path| json!({ "path": path, "lineNumber": 2, "line": "needle = 1" }));
            let expected = json!({ "matches": hits.collect::<Vec<_>>(), "truncated": false });
            assert_eq!(mounted.call("grep", arguments).await.unwrap(), expected);
        }
    }
    mounted.close().await;
}

#[test]
fn grep_is_bounded_and_explains_a_bad_pattern() {
    let bed = bed();
    bed.write("many.txt", "hit\n".repeat(1_000));
    bed.write("minified.js", format!("{0}needle{0}", "x".repeat(500_000)));
    let greps = ["hit", "needle", "call(", "a\nb"]
        .map(|pattern| call("grep", json!({ "pattern": pattern })));
    let results = flat(&bed, greps, &[]);
    has(&results[0], &["many.txt:250:hit", "There are more"]);
    lacks(&results[0], &["many.txt:251"]);
    assert!(results[1].contains("xneedlex") && results[1].len() < 2_100, "{}", results[1].len());
    has(&results[2], &["backslash"]);
    has(&results[3], &["within a line"]);
}
