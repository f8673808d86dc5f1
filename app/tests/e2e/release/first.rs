//! Every format that the first release stored opens whole.

use std::os::unix::fs::MetadataExt;

use dashr_sdk::checkpoints::Checkpoints;
use dashr_sdk::prelude::Utf8PathBuf;
use dashr_sdk::sessions::Sessions;
use dashr_testbed::{DONE, json, say, script};

use super::{SESSION, upgraded};
use crate::front::editor::Editor;
use crate::has;
use crate::mounted::Mounted;

#[test]
fn a_session_goes_on_with_its_conversation_and_its_child() {
    let bed = upgraded();
    let log = bed.session_dir(SESSION).join("session.jsonl");
    let before = bed.read(&log);
    let shown = bed.dashr(&["session", "show", SESSION]).exits(0).stdout;
    has(&shown, &["How deep is the north channel?", "The chart should say.", "Seven herons."]);

    let child = "print(*[it['id'] for it in await agent_list()])";
    let run = bed.run([dashr_testbed::cell(child)], &["--resume", SESSION]);
    let remembered = ["The chart was read.", "Sound the channel", "has seven fathoms."];
    has(&run.steps()[0].conversation(), &remembered);
    has(&run.results()[0], &[&format!("{SESSION}.1")]);
    assert!(bed.read(&log).starts_with(&before));
}

#[test]
fn a_snapshot_gives_its_variables_back() {
    let bed = upgraded();
    bed.write("a", "Ebb");
    let data = "print(almanac, depths, same_depths is depths, sum(soundings), math.floor(2.5), \
        (await reader('a'))['text'])";
    // Bytecode loads only in the version of Python that made it.
    let code =
        "import sys; sys.version_info[:2] != (3, 11) or (double(21), buoy.name) == (42, 'Sker')";
    let results = bed.cells(&[data, code], &["--resume", SESSION]);
    let expected = "High water at noon.\n {'north': 7, 'south': [1.5, None]} True 12497500 2 Ebb";
    has(&results[0], &[expected]);
    assert_eq!(results[1], "True");
}

#[test]
fn a_trunk_is_read_and_not_built_again() {
    let bed = upgraded();
    let inode = || bed.session_dir(SESSION).join("trunks/ctx-1.json").metadata().unwrap().ino();
    let (before, recall) =
        (inode(), "(await recall('ctx-1', pattern='486'))['entries'][0]['text']");
    has(&bed.cells(&[recall], &["--resume", SESSION])[0], &["The walrus's number is 48611."]);
    assert_eq!(inode(), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_gives_its_files_back() {
    let bed = upgraded();
    let mounted = Mounted::new(&bed).await;
    let session = mounted.service::<dyn Sessions>().await.view(SESSION).await.unwrap();
    let checkpoints = mounted.service::<dyn Checkpoints>().await;
    let first = checkpoints.list(&session).await.unwrap().remove(0);
    let copy = Utf8PathBuf::try_from(bed.work.join("copy")).unwrap();
    checkpoints.export(&session, first.id, copy).await.unwrap();
    assert_eq!(bed.read("copy/chart.txt"), "The walrus's number is 48611.\n");
    mounted.close().await;
}

/// It does not say whose the changes since were, so each is asked about.
#[test]
fn a_checkpoint_can_be_gone_back_to() {
    let bed = upgraded();
    let list = bed.session_dir(SESSION).join("checkpoints/list.json");
    bed.write(&list, bed.read(&list).replace("/srv/tides/work", bed.work.to_str().unwrap()));
    bed.write("chart.txt", "Smudged.\n");
    let mut editor = Editor::start(&bed, &[]);
    editor.ask("session/resume", json!({ "sessionId": SESSION, "cwd": bed.work }));
    let answers = ["Take it back", "Take back their changes too"];
    editor.command(&json!(SESSION), "/rewind 1 files", &answers);
    assert_eq!(bed.read("chart.txt"), "The walrus's number is 48611.\n");
    editor.close();
}

#[test]
fn the_harness_stores_keep_their_entries() {
    let list = "sorted(it['content'] for it in (await harness('list'))['entries'])";
    let results = upgraded().cells(&[list], &["--resume", SESSION]);
    has(&results[0], &["Give depths in fathoms.", "The harbour dries at low water."]);
}

#[test]
fn a_stored_key_is_sent() {
    let bed = upgraded();
    bed.model.play(script([say(DONE)]));
    let url = format!("--set=providers.endpoints.deepseek.base_url={}/v1", bed.model.url());
    let run = bed.dashr(&["run", "--preset=minimal", "--model=deepseek/mock", &url, "Go."]);
    assert_eq!(run.exits(0).requests[0].headers["authorization"], "Bearer sample-key");
}

#[test]
fn the_preset_and_both_lockfiles_are_read() {
    let bed = upgraded();
    has(&bed.dashr(&["preset", "show", "coastal"]).exits(0).stdout, &["retain_tokens: 100"]);
    has(&bed.dashr(&["plugin", "list"]).exits(0).stdout, &["probe", "/srv/tides/probe.so"]);
    let refusal = bed.dashr(&["preset", "check", "coastal", "--locked"]).exits(2).stderr;
    has(&refusal, &["is locked at 0.1.0"]);
}

#[test]
fn a_lockfile_still_installs_and_then_asks_to_be_written_again() {
    let bed = upgraded();
    has(&bed.dashr(&["preset", "install", "coastal"]).exits(0).stdout, &["locks dashr 0.1.0"]);
    let check = || bed.dashr(&["preset", "check", "coastal", "--locked"]);
    has(&check().exits(2).stderr, &["Use dashr 0.1.0, or run `dashr preset lock "]);
    bed.dashr(&["preset", "lock", "coastal"]).exits(0);
    check().exits(0);
}
