//! Every format that the second release added or changed opens whole.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use dashr_testbed::{Bed, DONE, call, cell, json, say, script};

use crate::front::editor::Editor;
use crate::has;

const ROOT: &str = "935114acdd21";
const FORK: &str = "958b636ce2bf";
const KILLED: &str = "48a72f842522";
const EDITORS: &str = "0925bc0202fc";
const WORK: &str = "/srv/tides/work";

/// A machine with that release's home, where it was: trust and kept answers go by their path.
fn upgraded() -> Bed {
    let mut bed = crate::bed();
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/release/samples/0.2.0/.");
    bed.spawn(bed.program("cp").args(["-r", samples]).arg(&bed.home)).wait().exits(0);
    bed.write("chart.txt", "Smudged.\n");
    let moved = format!(
        "mount -t tmpfs none /srv; mkdir /srv/tides; mount --bind \"$BED\" /srv/tides; cd {WORK}; \
         exec \"$BINARY\" \"$@\""
    );
    let launcher = format!("#!/bin/sh\nexec unshare -rm sh -ec '{moved}' sh \"$@\"\n");
    let launcher = bed.write("../launcher", launcher);
    fs::set_permissions(&launcher, Permissions::from_mode(0o755)).unwrap();
    let binary = std::mem::replace(&mut bed.binary, launcher);
    let paths =
        [("BED", &bed.root), ("BINARY", &binary), ("DASHR_HOME", &"/srv/tides/home".into())];
    bed.env.extend(paths.map(|(name, path)| (name.to_owned(), path.display().to_string())));
    bed
}

#[test]
fn a_fork_has_its_shared_past_its_variables_and_its_branch() {
    let bed = upgraded();
    let look = "
        print(depths, same_depths is depths, sum(soundings))
        print((await recall('ctx-1', pattern='486'))['entries'][0]['text'])
        await agent_merge((await agent_list())[0]['id'])";
    let run = bed.run([cell(look)], &["--resume", FORK]);
    has(&run.steps()[0].conversation(), &["It has seven fathoms.", "The south channel dries."]);
    let values = "{'north': 7, 'south': [1.5, None]} True 12497500";
    has(&run.results()[0], &[values, "The walrus's number is 48611."]);
    assert_eq!(bed.read("herons.txt"), "Seven.");
}

#[test]
fn a_kept_answer_is_not_asked_for_again() {
    let bed = upgraded();
    let ask = json!({ "cell": "await llm_query('Name a harbour.', cache=True)" });
    let replies = json!({ "replies": [ask, { "expect": "Sker", "say": DONE }] });
    bed.write("../one.yml", replies.to_string());
    has(&bed.dashr(&["run", "--model=script//srv/tides/one.yml", "Go."]).exits(0).stdout, &[DONE]);
}

#[test]
fn a_checkpoint_can_be_gone_back_to() {
    let bed = upgraded();
    bed.spawn(bed.run_command(&["--resume", ROOT]).arg("/rewind 1 files")).wait().exits(0);
    assert_eq!(bed.read("chart.txt"), "The walrus's number is 48611.\n");
}

#[test]
fn a_killed_session_says_what_its_snapshot_lacks() {
    let run = upgraded().run([cell("1")], &["--resume", KILLED]);
    has(&run.steps()[1].conversation(), &["finished cell(s)"]);
}

#[test]
fn an_editors_id_leads_to_the_session_that_followed() {
    let bed = upgraded();
    let mut editor = Editor::start(&bed, &[]);
    editor.ask("session/resume", json!({ "sessionId": EDITORS, "cwd": WORK }));
    bed.model.play(script([say("At springs.")]));
    editor.turn(&json!(EDITORS), "When?");
    editor.close();
    has(&bed.read(bed.session_dir("639a55147bb7").join("session.jsonl")), &["At springs."]);
}

#[test]
fn trust_a_pack_and_a_python_plugin_work() {
    let bed = upgraded();
    let hook = json!({ "hooks": [{ "type": "command", "command": "touch moored" }] });
    bed.write(".claude/settings.json", json!({ "hooks": { "Stop": [hook] } }).to_string());
    bed.model.play(script([call("lamp", json!({})), say(DONE)]));
    let run = bed.spawn(bed.run_command(&["--preset=coastal"]).arg("/buoys:all")).wait().exits(0);
    has(&run.steps()[1].conversation(), &["Name every buoy.", "Sker light"]);
    assert!(bed.exists("moored"));
}

#[test]
fn the_lists_and_the_sign_in_are_read() {
    let mut bed = upgraded();
    bed.env.insert("XAI_API_KEY".into(), "made-up".into());
    has(&bed.dashr(&["mcp", "list"]).exits(0).stdout, &["almanac-server --port north"]);
    bed.write("../market/marketplace.json", r#"{"name": "harbour", "plugins": []}"#);
    has(&bed.dashr(&["plugin", "market", "list"]).exits(0).stdout, &["/srv/tides/market"]);
    has(&bed.dashr(&["models", "xai"]).exits(0).stdout, &["grok-tide"]);
    bed.dashr(&["logout", "deepseek"]).exits(0);
    let kept = ["sample-token", "4102444800", "sample-refresh"];
    has(&bed.read(bed.home.join("credentials.yml")), &kept);
}
