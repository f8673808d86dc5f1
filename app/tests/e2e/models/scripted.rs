use dashr_testbed::Run;

use crate::{bed, has};

fn play(script: impl AsRef<[u8]>) -> Run {
    let bed = bed();
    bed.write("tide.txt", "high at 12\n");
    bed.write("play.yml", script);
    bed.dashr(&["run", "--preset=standard", "--model=script/play.yml", "Go."])
}

#[test]
fn a_script_plays_children_and_checks_results_however_it_was_saved() {
    let script = "
replies:
  - calls:
      - {name: subagent, arguments: {prompt: Read the tide., run_in_background: false}}
      - {name: subagent, arguments: {prompt: Count herons., run_in_background: false}}
  - {expect: [At noon., Seven.], say: Both are back.}
agents:
  - {when: herons, replies: [{say: Seven.}]}
  - when: the tide
    replies:
      - calls: [{name: read, arguments: {file_path: tide.txt}}]
      - {expect: 12, say: At noon.}
";
    let on_windows = format!("\u{feff}{}", script.replace('\n', "\r\n"));
    let in_utf16: Vec<u8> = on_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [script.into(), on_windows.into_bytes(), in_utf16] {
        assert_eq!(play(saved).exits(0).stdout.trim(), "Both are back.");
    }
}

#[test]
fn a_script_that_does_not_fit_the_run_fails_it() {
    let read = "{calls: [{name: read, arguments: {file_path: tide.txt}}]}";
    let cases = [
        (format!("replies: [{read}, {{expect: low, say: No.}}]"), 1, "high at 12"),
        (format!("replies: [{read}]"), 1, "no reply 2"),
        ("replies: [{expect_in_request: walrus, say: No.}]".into(), 1, "walrus"),
        ("replies: [{sya: Hello.}]".into(), 2, "sya"),
        ("version: 2".into(), 2, "version"),
    ];
    for (script, code, cause) in cases {
        has(&play(&script).exits(code).stderr, &[cause]);
    }
}
