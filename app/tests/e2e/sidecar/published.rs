//! The curated plugins, from the registry.

use dashr_testbed::{json, script};

use super::{bed, patiently, preset};
use crate::has;

#[test]
fn the_community_preset_installs_on_an_empty_home_and_stays_in_the_sandbox() {
    let bed = bed();
    let flags = ["--preset", "community", "--locked"];
    has(&bed.start(script([]), &flags).wait().exits(2).stderr, &["dashr preset install community"]);
    patiently(&bed, &["preset", "install", "community"]).exits(0);
    let added = bed.dashr(&["plugin", "list", "--json"]).exits(0).json();
    let available = bed.dashr(&["plugin", "list", "--available", "--json"]).exits(0).json();
    let sources = |list: &serde_json::Value| -> Vec<_> {
        let sources = list.as_array().unwrap().iter().map(|it| it["source"].clone());
        sources.filter(|source| source != "bundled").collect()
    };
    assert_eq!(sources(&added), sources(&available));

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

    let planning = [&flags[..2], &["--set", "planning.plan_mode=true"]].concat();
    let results = bed.cells(&[search, &create(&bed.work.join("planned.txt"))], &planning);
    has(&results[0], &["high at noon"]);
    has(&results[1], &["ToolCallError"]);

    let clash =
        preset(&bed, "standard", "dsh-tool-fs-search", json!({ "sampleOverCapGlobResults": true }));
    has(&bed.start(script([]), &clash).wait().exits(2).stderr, &["named `glob`", "prefix: dsh_"]);
}
