//! `dashr session export`.

use dashr_testbed::{Value, cell, say, team};

use super::{PNG, PYTHON_JUDGES};
use crate::{bed, has, lacks};

const MARKUP: &str = "<script>alert(1)</script>";

#[test]
fn every_format_holds_the_compacted_past_and_the_children_as_text() {
    let bed = bed();
    let picture = format!(
        "import base64\nopen('dot.png', 'wb').write(base64.b64decode('{PNG}'))\nawait read_image('dot.png')"
    );
    let root = vec![
        cell(&format!("print('early ' + 'output', '{MARKUP}', '```', 'pad ' * 1500)")),
        cell(&picture),
        cell("await compact()"),
        cell(
            "await rlm('fork', 'ROLE=scout Look around', label='<b>scout</b>', run_in_background=False)",
        ),
        say(format!("All **done** {MARKUP}")),
    ];
    let scenario = team([
        ("root", root),
        ("scout", vec![cell("print('seen by ' + 'the child')"), say("Nothing there.")]),
        ("compaction", vec![say("A short summary.")]),
    ]);
    let flags = ["--set", "compaction.retain_tokens=10"];
    let run = bed.start_with(&format!("Explain {MARKUP}"), scenario, &flags).wait().exits(0);
    lacks(&run.steps().last().unwrap().conversation(), &["early output"]);
    let export = |format| {
        bed.dashr(&["session", "export", run.session(), "--format", format]).exits(0).stdout
    };
    let [markdown, html, notebook] = ["md", "html", "ipynb"].map(export);
    for text in [&markdown, &html, &notebook] {
        has(
            text,
            &["A short summary.", "seen by the child", "Nothing there.", "read_image dot.png"],
        );
        assert_eq!(text.matches("early output").count(), 1, "a fork does not repeat its parent");
    }

    has(&markdown, &["````text\nearly output", "All **done** &lt;script>"]);
    has(
        &html,
        &[
            "&lt;script&gt;",
            "&lt;b&gt;scout",
            "<strong>done</strong>",
            "src=\"data:image/png;base64,",
        ],
    );
    lacks(&html, &["<script", "<b>", "http://", "https://"]);

    let validate = "import json, nbformat, sys; nbformat.validate(json.load(sys.stdin))";
    let mut python = bed.program(bed.python_with(PYTHON_JUDGES));
    bed.spawn(python.args(["-c", validate]).stdin(bed.input(&notebook))).wait().exits(0);
    let notebook: Value = serde_json::from_str(&notebook).unwrap();
    let code: Vec<_> = notebook["cells"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["cell_type"] == "code")
        .collect();
    assert_eq!(code.len(), 4, "only the root's cells can be run");
    assert!(
        code[1]["outputs"].as_array().unwrap().last().unwrap()["data"]["image/png"].is_string()
    );

    bed.dashr(&["session", "export", &run.session()[..6], "-o", "page.HTML"]).exits(0);
    assert_eq!(bed.read("page.HTML"), html);
}

#[test]
fn an_unknown_session_writes_no_file() {
    let bed = bed();
    bed.write("out.md", "kept");
    has(&bed.dashr(&["session", "export", "abc", "-o", "out.md"]).exits(2).stderr, &["abc"]);
    assert_eq!(bed.read("out.md"), "kept");
}

#[test]
fn a_notebook_has_errors_and_rich_values_and_runs_again_in_jupyter() {
    let bed = bed();
    let cells = [
        "depths = [3, 4]\ndef deepest():\n    return max(depths)",
        "print('before')\ndepths[5]",
        "from IPython.display import HTML\ndisplay(HTML('<b>bold</b>'))\nprint('after')",
        "await asyncio.sleep(0)\nif depths:\n    return deepest() * 101\nprint('unreached')",
    ];
    let id = bed.run(cells.map(cell), &[]).session().to_owned();
    bed.dashr(&["run", "--resume", &id, "/py sum(depths) * 103"]).exits(0);
    bed.dashr(&["session", "export", &id, "-o", "day.ipynb"]).exits(0);
    let outputs = |file: &str| -> Vec<String> {
        let notebook: Value = serde_json::from_str(&bed.read(file)).unwrap();
        let cells = notebook["cells"].as_array().unwrap().iter();
        cells.filter(|it| it["cell_type"] == "code").map(|it| it["outputs"].to_string()).collect()
    };
    let mut jupyter = bed.program(bed.python_with(PYTHON_JUDGES));
    jupyter.args("-m nbconvert --execute --to notebook day.ipynb --output again".split(' '));
    bed.spawn(&mut jupyter).wait().exits(0);
    for outputs in ["day.ipynb", "again.ipynb"].map(outputs) {
        has(&outputs[2], &["before", r#""ename":"IndexError""#]);
        has(&outputs[3], &[r#""text/html":["<b>bold</b>"]"#, "after"]);
        has(&outputs[4], &["404"]);
        lacks(&outputs[4], &["unreached"]);
        has(&outputs[5], &["721"]);
    }
}
