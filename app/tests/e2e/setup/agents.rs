//! Agent files.

use dashr_testbed::{DONE, cell, say, team};

use crate::{bed, has, lacks};

#[test]
fn a_child_has_its_files_instructions_model_and_tools_and_keeps_them_after_a_resume() {
    let bed = bed();
    let reviewer = "\u{feff}---\r\nName: reviewer\r\ndescription: Reviews: code\r\ntools:\r\n  - Read\r\n  - Grep\r\nmodel: compat/small\r\n---\r\nLook for leaks.";
    bed.write(".claude/agents/team/any-name.md", reviewer);
    bed.write(
        "../user/.claude/agents/scout.md",
        "---\ndescription: Scouts\nmodel: haiku\n---\nScout.",
    );
    bed.write(".claude/agents/README.md", "# Our agents");
    bed.write("a.txt", "Under review.");
    let spawn = |role, spec| {
        cell(&format!(
            "it = await rlm('spawn', 'ROLE={role}', spec='{spec}', run_in_background=False)"
        ))
    };
    let tries = ["await write('b', 'x')", "open('b', 'w')", "!touch b"].map(cell);
    let kid = [vec![cell("await read('a.txt')")], tries.to_vec(), vec![say("Read.")]].concat();
    let root = vec![spawn("scout", "Scout"), spawn("kid", "reviewer"), say(DONE)];
    let first =
        bed.start(team([("root", root), ("kid", kid.clone()), ("scout", vec![say("Seen.")])]), &[]);
    let first = first.wait().exits(0);
    has(&first.requests[0].conversation(), &["- reviewer: Reviews: code", "- scout: Scouts"]);
    lacks(&first.stderr, &["README"]);
    assert_eq!(first.requests[1].body()["model"], first.requests[0].body()["model"]);

    let wake = cell("await agent_message('child', 'Again.', it['subagentId'])");
    let again = team([("root", vec![wake, say("Asked."), say(DONE)]), ("kid", kid)]);
    let again = bed.start(again, &["--continue"]).wait().exits(0);
    for run in [first, again] {
        let last = run.requests.iter().rfind(|it| it.body()["model"] == "small").unwrap();
        has(&last.conversation(), &["Look for leaks."]);
        let results = last.results();
        let expected = ["Under review.", "NameError", "change files", "run commands"];
        results[results.len() - 4..]
            .iter()
            .zip(expected)
            .for_each(|(result, part)| has(result, &[part]));
    }
    assert!(!bed.exists("b"));
}
