//! The file, search and image tools.

use std::os::unix::fs::PermissionsExt;

use dashr_sdk::Code;
use dashr_sdk::tools::{Call, Tools};
use dashr_testbed::{call, json};
use futures::future::join_all;

use super::{NEW_REPOSITORY, flat, prepare, read, write};
use crate::mounted::Mounted;
use crate::{bed, has, lacks};

#[test]
fn a_direct_read_is_numbered_and_says_how_to_go_on() {
    let bed = bed();
    bed.write("long.txt", (1..=2_500).map(|n| format!("line {n}\n")).collect::<String>());
    bed.write("wide.txt", "é".repeat(100_000));
    bed.write("empty.txt", "");
    let rest = call("read", json!({ "file_path": "long.txt", "offset": 2_499 }));
    let results = flat(
        &bed,
        [read("long.txt"), rest, read("wide.txt"), read("empty.txt"), read("lnog.txt")],
        &[],
    );
    has(&results[0], &["1\tline 1\n", "2000\tline 2000\n[", "2500 lines", "offset=2001"]);
    assert_eq!(results[1].trim_end(), "2499\tline 2499\n2500\tline 2500");
    has(&results[2], &["190000 more bytes"]);
    has(&results[3], &["is empty"]);
    has(&results[4], &["did you mean", "long.txt?"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn read_gives_the_text_however_it_was_saved_or_says_why_not() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    let huge = "0123456\n".repeat(3 << 20);
    type Case<'a> = (&'a [u8], Option<u64>, Result<(&'a str, u64), Code>);
    let cases: [Case; 10] = [
        (b"", None, Ok(("", 0))),
        (b"a", None, Ok(("a", 1))),
        (b"\xef\xbb\xbfa\r\nb\r\n", None, Ok(("a\r\nb\r\n", 2))),
        (b"\xff\xfea\0\n\0\xe9\0", None, Ok(("a\né", 2))),
        (b"a\nb\nc", Some(2), Ok(("b\nc", 3))),
        (b"a\n", Some(2), Err(Code::InvalidArgs)),
        (b"caf\xe9\n", None, Err(Code::NotText)),
        (b"a\0b", None, Err(Code::NotText)),
        (huge.as_bytes(), None, Err(Code::TooLarge)),
        (huge.as_bytes(), Some(3 << 20), Ok(("0123456\n", 3 << 20))),
    ];
    for (index, (bytes, offset, expected)) in cases.into_iter().enumerate() {
        bed.write("file", bytes);
        let read = mounted.call("read", json!({ "file_path": "file", "offset": offset })).await;
        let read = read.map(|it| json!([it["text"], it["totalLines"]])).map_err(|it| it.code);
        assert_eq!(read, expected.map(|it| json!(it)), "case {index}");
    }
    prepare(&bed, "mkfifo pipe");
    for path in ["pipe", ".", "/dev/zero"] {
        let refused = mounted.call("read", json!({ "file_path": path })).await.unwrap_err();
        assert_eq!(refused.code, Code::InvalidArgs, "{refused}");
    }
    mounted.close().await;
}

#[test]
fn write_keeps_mode_and_symlinks_and_leaves_no_draft() {
    let bed = bed();
    prepare(&bed, "echo old > run.sh; chmod 750 run.sh; ln -s run.sh link; mkdir folder");
    let calls = [
        write("link", "new"),
        write("a/b/c.txt", "deep"),
        write("folder", ""),
        write("run.sh/x", ""),
    ];
    let results = flat(&bed, calls, &[]);
    has(&results.join("\n"), &["Updated", "Created", "is a folder", "is a file, not a folder"]);
    assert_eq!([bed.read("run.sh"), bed.read("a/b/c.txt")], ["new", "deep"]);
    assert_eq!(bed.work.join("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(prepare(&bed, "readlink link; ls -A | xargs"), "run.sh\na folder link run.sh\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn overlapping_edits_of_one_file_all_hold() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    let lines = |word: &str| (0..30).map(|n| format!("<{word} {n}>\r\n")).collect::<String>();
    bed.write("list.txt", lines("old"));
    let edits = (0..30).map(|n| {
        let (old, new) = (format!("<old {n}>\n"), format!("<new {n}>\n"));
        mounted
            .call("edit", json!({ "file_path": "list.txt", "old_string": old, "new_string": new }))
    });
    for (n, edited) in join_all(edits).await.into_iter().enumerate() {
        has(
            edited.unwrap()["diff"].as_str().unwrap(),
            &[&format!("-<old {n}>"), &format!("+<new {n}>")],
        );
    }
    assert_eq!(bed.read("list.txt"), lines("new"));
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
    bed.write("blob.py.bin", "needle = 1\n\0");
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

#[tokio::test(flavor = "multi_thread")]
async fn a_large_picture_is_scaled_and_a_damaged_one_refused() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    // One pixel, on a screen of 4,000 by 100.
    let gif =
        b"GIF89a\xa0\x0f\x64\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    bed.write("wide.png", gif);
    bed.write("cut.gif", &gif[..24]);
    let reading =
        Call::new(mounted.agent.clone(), "read_image", json!({ "file_path": "wide.png" }));
    let output = mounted.service::<dyn Tools>().await.call(reading).await.unwrap();
    assert_eq!([&output.value["width"], &output.value["height"]], [4_000, 100]);
    let image = &output.images[0];
    assert_eq!((image.width, image.height, &*image.media_type), (2_000, 50, "image/png"));
    assert!(image.path.starts_with(&mounted.agent.folder));
    assert!(std::fs::read(&image.path).unwrap().starts_with(b"\x89PNG"));
    let refused = mounted.call("read_image", json!({ "file_path": "cut.gif" })).await.unwrap_err();
    has(&refused.message, &["cut.gif is no whole"]);
    mounted.close().await;
}
