//! The file and image tools.

use std::os::unix::fs::PermissionsExt;

use dashr_sdk::Code;
use dashr_sdk::tools::{Call, Tools};
use dashr_testbed::{DONE, call, json, say, script};
use futures::future::join_all;

use super::{flat, prepare, read, write};
use crate::mounted::Mounted;
use crate::{bed, has};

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

    bed.write("Shot at 9\u{202f}PM.txt", "seen");
    assert_eq!(flat(&bed, [read("Shot at 9 PM.txt")], &[]), ["1\tseen\n"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn read_gives_the_text_however_it_was_saved_or_says_why_not() {
    let bed = bed();
    let mounted = Mounted::new(&bed).await;
    let huge = "0123456\n".repeat(3 << 20);
    type Case<'a> = (&'a [u8], Option<u64>, Result<(&'a str, u64), Code>);
    let cases: [Case; 13] = [
        (b"", None, Ok(("", 0))),
        (b"a", None, Ok(("a", 1))),
        (b"\xef\xbb\xbfa\r\nb\r\n", None, Ok(("a\r\nb\r\n", 2))),
        (b"\xff\xfea\0\n\0\xe9\0", None, Ok(("a\né", 2))),
        (b"a\nb\nc", Some(2), Ok(("b\nc", 3))),
        (b"a\n", Some(2), Err(Code::InvalidArgs)),
        (b"caf\xe9\n", None, Err(Code::NotText)),
        (b"\xff\xfe\0\xd8a\0", None, Err(Code::NotText)),
        (b"\0\xe9\n\xef\xbb\xbfb", Some(2), Ok(("\u{feff}b", 2))),
        (b"a\n\xff\xfeb", Some(2), Err(Code::NotText)),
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

#[test]
fn only_a_model_that_can_see_is_offered_pictures() {
    for can_see in [true, false] {
        let run =
            bed().run([], &["--preset", "standard", "--set", &format!("llm.vision={can_see}")]);
        assert_eq!(run.steps()[0].tools().contains(&"read_image".into()), can_see);
    }
}

#[test]
fn text_by_any_road_is_decoded_or_the_cause_is_named() {
    let wide: Vec<_> = "\u{feff}Le café".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, is_text) in [(&wide[..], true), (b"Le caf\xe9", false)] {
        let bed = bed();
        bed.write("AGENTS.md", bytes);
        let run = bed.run([], &["--preset", "minimal"]);
        assert_eq!(run.steps()[0].conversation().contains("Le caf"), is_text);
        assert_eq!(run.stderr.contains("AGENTS.md is skipped: line 1 is not UTF-8"), !is_text);

        bed.write("AGENTS.md", "");
        bed.model.play(script([say(DONE)]));
        let run =
            bed.spawn(bed.run_command(&["--preset", "minimal"]).stdin(bed.input(bytes))).wait();
        match is_text {
            true => has(&run.exits(0).steps()[0].conversation(), &["Le café"]),
            false => has(&run.exits(2).stderr, &["stdin: line 1 is not UTF-8"]),
        }
    }
    let bed = bed();
    bed.write("AGENTS.md", "Le café");
    let run = bed.run([], &["--preset", "minimal", "--set", "instructions.max_bytes=7"]);
    has(&run.steps()[0].conversation(), &["Le caf\n\n[The file goes on"]);
}
