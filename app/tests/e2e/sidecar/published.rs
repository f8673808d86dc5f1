//! dsh's own tools, from the registry. `community` had them in 0.1.0.

use dashr_testbed::{json, script};

use super::{bed, patiently, preset};
use crate::has;

#[test]
fn a_preset_that_names_the_former_community_works_and_stays_in_the_sandbox() {
    let bed = bed();
    let absent = bed.dashr(&["preset", "check", "community"]).exits(2).stderr;
    has(&absent, &["dashr preset install community"]);
    let flags = ["--preset", "./old.yml"];
    let write = |former: &str| {
        let rows = ["a9i5k4-dsh-auto-memory", "dsh-free-search"];
        let rows = rows.map(|id| format!("{{id: {id}, disabled: true}}")).join(",");
        bed.write("old.yml", format!("{{extends: community, plugins: [{rows}, {former}]}}"));
    };
    write("{id: dsh-tool-fs-search, disabled: true}");
    bed.dashr(&["preset", "check", flags[1]]).exits(0);
    write(
        "{id: dsh-tool-fs-search, config: {sidecar: {timeout: 60}}}, {id: dsh-tool-str-replace-editor}",
    );
    for name in ["dsh-tool-fs-search", "dsh-tool-str-replace-editor"] {
        let source = format!("npm:@deepseek-ai/{name}@0.1.0-rc.8");
        has(&bed.dashr(&["preset", "check", flags[1]]).exits(2).stderr, &[&source]);
        patiently(&bed, &["plugin", "add", &source]).exits(0);
    }

    let outside = bed.root.join("escaped.txt");
    let create = |path: &std::path::Path| {
        format!(
            "await str_replace_editor(command='create', path={path:?}, file_text='high at noon')"
        )
    };
    let search = "print(await dsh_grep('noon'), await dsh_glob('*.txt'))";
    let inside = create(&bed.work.join("tides.txt"));
    let results = bed.cells(&[&inside, search, &create(&outside)], &flags);
    assert_eq!(bed.read("tides.txt"), "high at noon");
    has(&results[1], &["high at noon", "tides.txt"]);
    has(&results[2], &["ToolCallError", "The sandbox may be the cause"]);
    assert!(!outside.exists());

    let planning = [&flags[..], &["--set", "planning.plan_mode=true"]].concat();
    let results = bed.cells(&[search, &create(&bed.work.join("planned.txt"))], &planning);
    has(&results[0], &["high at noon"]);
    has(&results[1], &["ToolCallError"]);

    let clash =
        preset(&bed, "standard", "dsh-tool-fs-search", json!({ "sampleOverCapGlobResults": true }));
    has(&bed.start(script([]), &clash).wait().exits(2).stderr, &["named `glob`", "prefix: dsh_"]);
}
