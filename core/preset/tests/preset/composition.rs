use dashr_preset::{Finder, Preset, Row, Setting};
use dashr_sdk::prelude::*;

use crate::World;

fn configs(rows: &[Row]) -> Value {
    rows.iter().map(|row| (row.id.clone(), row.config.clone())).collect()
}

#[test]
fn a_chain_merges_key_by_key() {
    let world = World::new();
    world.write(
        "team/first.yml",
        "extends: base\nplugins:\n- {id: extra, plugin: plain, config: {size: 1, label: a, limits: {lower: 1, upper: 2}}}",
    );
    world.write("team/second.yml", "extends: first.yml\nplugins: [{id: watcher, disabled: true}]");
    let rows = world.rows("extends: team/second.yml\nplugins: [{id: extra, config: {label: null, limits: {upper: 3}}}]");
    let extra = json!({ "size": 1, "limits": { "lower": 1, "upper": 3 } });
    assert_eq!(configs(&rows.unwrap()), json!({ "clock": {}, "extra": extra }));
}

#[test]
fn an_inherited_row_keeps_its_group_and_loses_its_config_with_its_plugin() {
    let world = World::new();
    world.write(
        "lab.yml",
        "plugins: [{id: lab, isolate: [clock], plugins: [{id: plain, config: {size: 1}}]}]",
    );
    let rows = world.rows("extends: lab.yml\nplugins: [{id: plain, plugin: clock}]").unwrap();
    assert_eq!((&rows[0].config, &*rows[0].realms["clock"]), (&json!({}), "lab"));
}

#[test]
fn a_preset_of_ones_own_can_extend_the_shipped_one_of_its_name() {
    let world = World::new();
    world.write("own/base.yml", "extends: base\nplugins: [{id: bell}]");
    assert_eq!(
        configs(&world.rows("extends: base").unwrap()),
        json!({ "clock": {}, "watcher": {}, "bell": {} })
    );
    assert_eq!(Finder::new(world.folder.join("own"), vec![("base", "")]).names(), ["base"]);
}

#[test]
fn a_variable_is_read_as_the_type_of_its_key() {
    let cases = [
        ("size", "${SIZE}", json!(7)),
        ("label", "${SIZE}", json!("7")),
        ("label", "a ${SIZE} b ${UNSET:-c}", json!("a 7 b c")),
        ("label", "${EMPTY:-fallback}", json!("fallback")),
        ("label", "$${SIZE} costs $5", json!("${SIZE} costs $5")),
        ("label", "no", json!("no")),
        ("label", "0755", json!("0755")),
        ("broken", "${UNSET:-true}", json!(true)),
        ("broken", "True", json!(true)),
    ];
    for (key, text, expected) in cases {
        let rows =
            World::new().rows(format!("plugins:\n- id: plain\n  config:\n    {key}: {text}\n"));
        assert_eq!(rows.unwrap()[0].config[key], expected, "{text}");
    }
}

#[test]
fn a_disabled_row_needs_neither_its_plugin_nor_its_variables() {
    let row = "{id: mine, plugin: absent, disabled: '${OFF:-true}', config: {key: '${UNSET}'}}";
    assert!(World::new().rows(format!("plugins: [{row}]")).unwrap().is_empty());
}

#[test]
fn files_as_people_save_them_mean_the_same() {
    let text = "plugins:\n  - id: plain\n    config: {label: Café}\n";
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    let variants = [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\n\n---\n{}", text.replace('\n', "  \n\n")).into(),
        utf16.collect(),
    ];
    for bytes in variants {
        assert_eq!(
            configs(&World::new().rows(bytes).unwrap()),
            json!({ "plain": { "label": "Café" } })
        );
    }
}

#[test]
fn secrets_stay_out_of_the_record_and_off_the_screen() {
    let world = World::new();
    let config = "{size: '${SIZE}', label: '${TOKEN}', env: {A: literal}}";
    let preset = world.load(format!("plugins:\n- id: plain\n  config: {config}")).unwrap();
    let shown = preset.show(&world.catalog, &world.variables).unwrap();
    assert!(shown.contains("size: 7") && shown.contains("mine.yml:3"), "{shown}");
    assert!(!shown.contains("hunter2") && !shown.contains("literal"), "{shown}");
    assert!(!preset.record().to_string().contains("hunter2"));
}

#[test]
fn a_record_gives_the_same_rows_back_whatever_a_flag_holds() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(37));
    let group = "{id: lab, isolate: [clock], plugins: [{id: own, plugin: clock}, {id: watcher}]}";
    let preset = world
        .load(format!("extends: base\nplugins: [{group}, {{id: bell, disabled: true}}]"))
        .unwrap();
    for _ in 0..300 {
        let text: String =
            (0..8).map(|_| ["$", "{", "}", "SIZE", ":-", "é"][random.usize(..6)]).collect();
        let mut preset = preset.clone();
        preset
            .set(&Setting::literal("--flag", "own", "label", json!(text)), &world.variables)
            .unwrap();
        let rows = Preset::from_record(&preset.record())
            .unwrap()
            .resolve(&world.catalog, &world.variables)
            .unwrap();
        assert_eq!(configs(&rows), json!({ "clock": {}, "own": { "label": text }, "watcher": {} }));
        assert!(rows.iter().all(|row| row.realms.is_empty() == (row.id == "clock")));
    }
}

#[test]
fn the_schema_for_editors_agrees_on_a_config() {
    let validator = jsonschema::validator_for(&World::new().catalog.schema()).unwrap();
    let cases = [
        (json!({ "id": "plain", "config": { "size": 3, "broken": "${BROKEN}" } }), true),
        (json!({ "id": "plain", "config": { "size": "many" } }), false),
        (json!({ "id": "mine", "plugin": "plain", "config": { "sise": 3 } }), false),
        (json!({ "id": "lab", "plugins": [{ "id": "plain", "disabeld": true }] }), false),
    ];
    for (row, is_valid) in cases {
        assert_eq!(validator.is_valid(&json!({ "plugins": [row] })), is_valid, "{row}");
    }
}

#[test]
fn a_row_that_takes_a_plugins_own_id_gets_a_warning() {
    let warnings = |rows: &str| {
        World::new()
            .load(format!("extends: base\nplugins: [{rows}]"))
            .unwrap()
            .warnings()
            .join("\n")
    };
    assert!(warnings("{id: clock, plugin: bell}").contains("`bell` replaces the plugin `clock`"));
    assert_eq!(warnings("{id: clock, plugin: clock}, {id: mine, plugin: bell}"), "");
}
