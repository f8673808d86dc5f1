//! The services and events that DASHR stands behind, for a plugin that comes from a repository.

use dashr_testbed::{call, json, say, script, team};

use super::{bed, patiently, preset};
use crate::has;

#[test]
fn a_plugin_reaches_the_model_the_web_and_its_agents() {
    let bed = bed();
    let manifest = json!({
        "name": "@port/pilot", "version": "1.0.0", "type": "module", "main": "lib/index.js",
        "files": ["lib"], "peerDependencies": { "@deepseek-ai/cordis": "^4" },
        "scripts": { "prepare": format!("touch {}/script-ran", bed.work.display()) },
    });
    bed.write("pilot/package.json", manifest.to_string());
    bed.write("pilot/lib/index.js", include_str!("pilot.js"));
    let said = patiently(&bed, &["plugin", "add", "pilot"]).exits(0).stdout;
    has(&said, &["`web_search_charts`", "`whoami`", "`hail`", "`mooring`", "are not served"]);
    assert!(!bed.exists("script-ran"));

    let flags = preset(&bed, "standard", "port-pilot", json!({}));
    bed.model.serve("GET /page", json!("Slack water"));
    let input = |tool, input: &str| call(tool, json!({ "input": input }));
    let root = vec![
        call("web_search_charts", json!({ "query": "brest" })),
        input("consult", "Which way?"),
        input("delegate", "ROLE=mate Sound it."),
        input("browse", &format!("{}/page", bed.model.url())),
        input("whoami", ""),
        say("Moored."),
    ];
    let scenario =
        team([("root", root), ("query", vec![say("North.")]), ("mate", vec![say("Six.")])]);
    let private = [flags[0], flags[1], "--set", "web.allow_private=true"];
    let run = bed.start(scenario, &private).wait().exits(0);
    let expected =
        ["charts.invalid/brest", "says: North.", "says: Six.", "Slack water", run.session()];
    for (result, expected) in run.results().iter().zip(expected) {
        has(result, &[expected]);
    }
    has(&run.steps()[0].conversation(), &["mooring", "Explains: \"lines\"."]);

    let id = bed.detach([say("Fair winds.")], &flags);
    bed.dashr(&["wait", &id]).exits(0);
    has(&bed.dashr(&["send", &id, "/hail the tug"]).exits(0).stdout, &["1 aboard"]);
    bed.model.play(script([say("Again.")]));
    bed.dashr(&["send", &id, "And now?"]).exits(0);
    bed.dashr(&["wait", &id]).exits(0);
    let last = bed.model.requests().last().unwrap().conversation();
    assert_eq!(last.matches("Hailed by the tug, blast").count(), 50);
    has(&last, &["You once said: Fair winds."]);
}
