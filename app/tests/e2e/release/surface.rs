//! The surface that programs, presets and cells rely on, against its record in `surface/`.
//!
//! `UPDATE_EXPECT=1` rewrites the records. A line may be added or reworded, but a flag, field, key,
//! function or argument that goes, or changes its type or place, breaks a promise.

use std::collections::BTreeSet;

use dashr_testbed::{Bed, Value};
use expect_test::expect_file;

use crate::bed;

/// Fields whose content is a tool's or a provider's to define.
const OPAQUE: [&str; 4] = ["arguments", "opaque", "parameters", "value"];

#[test]
fn the_command_line() {
    expect_file!["surface/help.txt"].assert_eq(&help(&bed(), &[]));
}

#[test]
fn the_preset_schema() {
    let mut keys = BTreeSet::new();
    let mut schema = bed().dashr(&["preset", "schema"]).exits(0).json();
    let mut row = schema["definitions"]["row"].take();
    for rule in row["allOf"].take().as_array().unwrap() {
        let plugin = rule["if"]["anyOf"][0]["properties"]["plugin"]["const"].as_str().unwrap();
        rules(&rule["then"], plugin.into(), &mut keys);
    }
    rules(&row, "(row)".into(), &mut keys);
    rules(&schema, "(preset)".into(), &mut keys);
    expect_file!["surface/preset-schema.txt"].assert_eq(&String::from_iter(keys));
}

#[test]
fn the_kernel_functions() {
    let list = "
        import builtins, inspect
        tools = sorted(name for name, it in vars(builtins).items() if hasattr(it, '__dashr_function__'))
        with open('functions.txt', 'w') as file:
            for name in tools:
                print(name, inspect.signature(getattr(builtins, name)), sep='', file=file)";
    let bed = bed();
    bed.cells(&[list], &[]);
    expect_file!["surface/kernel-functions.txt"].assert_eq(&bed.read("functions.txt"));
}

#[test]
fn the_json_events() {
    let bed = bed();
    bed.write("replies.yml", include_str!("replies.yml"));
    let small = ["--set=compaction.retain_tokens=100", "--set=retry.first_delay_ms=1"];
    let mut command = bed.command(&["run", "--json", "--model=script/replies.yml", "Go."]);
    let mut fields = BTreeSet::new();
    for mut event in bed.spawn(command.args(small)).wait().exits(0).events() {
        if let Some(agents) = event.get_mut("agents") {
            *agents = agents.as_object().unwrap().values().cloned().collect();
        }
        shape(&event, format!("{} ", event["type"].as_str().unwrap()), &mut fields);
    }
    expect_file!["surface/events.txt"].assert_eq(&String::from_iter(fields));
}

/// The help of a command, and then of each below it.
fn help(bed: &Bed, command: &[&str]) -> String {
    let own = bed.dashr(&[command, &["-h"]].concat()).exits(0).stdout;
    let listed = own.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help");
    let below: String = names.map(|name| help(bed, &[command, &[name]].concat())).collect();
    format!("$ {} -h\n{own}\n{below}", [&["dashr"], command].concat().join(" "))
}

/// A line for each field, with its type.
fn shape(value: &Value, path: String, lines: &mut BTreeSet<String>) {
    let kind = match value {
        _ if OPAQUE.iter().any(|name| path.ends_with(&format!(".{name}"))) => "any",
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, it)| shape(it, format!("{path}.{key}"), lines));
        }
        Value::Array(items) => {
            return items.iter().for_each(|item| shape(item, format!("{path}[]"), lines));
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    lines.insert(format!("{path}: {kind}\n"));
}

/// A line for each rule of a schema. Its prose, and the `${VARIABLE}` that any key takes, are left out.
fn rules(schema: &Value, path: String, lines: &mut BTreeSet<String>) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("description", _) | (_, Value::Null) => {}
            ("$ref", _) if value == "#/definitions/variable" => {}
            ("properties" | "definitions", Value::Object(keys)) => {
                keys.iter().for_each(|(key, it)| rules(it, format!("{path}.{key}"), lines));
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(choices)) => {
                choices.iter().for_each(|choice| rules(choice, path.clone(), lines));
            }
            ("items" | "additionalProperties", Value::Object(_)) => {
                rules(value, format!("{path}.*"), lines);
            }
            _ => drop(lines.insert(format!("{path}: {keyword} {value}\n"))),
        }
    }
}
