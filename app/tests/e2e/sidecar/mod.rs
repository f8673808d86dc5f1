//! dsh's npm plugins, on the real Cordis and dsh packages.

mod bridges;
mod calls;
mod published;
mod store;

use dashr_testbed::{Bed, Run, Value, json};

fn bed() -> Bed {
    crate::bed().with_npm()
}

/// Runs a subcommand that may have to wait for the registry.
fn patiently(bed: &Bed, args: &[&str]) -> Run {
    bed.spawn(&mut bed.command(args)).wait_for_ever()
}

/// Packs the plugin in `harbour.js` as a bundle, with a script that must never run.
fn harbour(bed: &Bed) -> String {
    let manifest = json!({
        "dsh": { "bundle": { "patch": "./cordis.patch.yml" } },
        "scripts": { "postinstall": format!("touch {}/script-ran", bed.work.display()) },
        "peerDependencies": { "@deepseek-ai/dsh-tools": "^0.1.0-rc.6", "react": "^18" },
    });
    let patch = "\u{feff}- {id: persona, disabled: true}\r\n- insert:\r\n    - name: harbour\r\n      \
                 config: {port: !!js \"'Bre' + 'st'\", berths: 2}\r\n";
    let files = [("index.js", include_str!("harbour.js")), ("cordis.patch.yml", patch)];
    bed.pack("harbour", manifest, &files)
}

/// Writes a preset with one more row, and returns the flags that choose it.
fn preset(bed: &Bed, base: &str, id: &str, config: Value) -> [&'static str; 2] {
    let preset = json!({ "extends": base, "plugins": [{ "id": id, "config": config }] });
    bed.write("mine.yml", preset.to_string());
    ["--preset", "./mine.yml"]
}
