//! A function in a line or a few: its signature, its purpose, and what its arguments mean.

use dashr_sdk::kernels::{self, Parameter, function_name};
use dashr_sdk::tools::Spec;

use crate::topics;

pub fn render(specs: &[&Spec]) -> String {
    let (named, whole): (Vec<&Spec>, Vec<&Spec>) = specs.iter().partition(|it| it.name_only);
    let mut lines: Vec<_> = whole.into_iter().map(entry).collect();
    if !named.is_empty() {
        let names: Vec<_> = named.into_iter().map(function_name).collect();
        lines.push(format!("Read `help(f)` before you call these: {}", names.join(", ")));
    }
    lines.join("\n")
}

/// The same, but a tool that has a topic is only named there.
pub fn render_by_topic(specs: &[&Spec]) -> String {
    let (by_topic, whole): (Vec<&Spec>, Vec<&Spec>) =
        specs.iter().partition(|it| topics::of(&it.name).is_some());
    let line = |(topic, stands_alone): (&str, bool)| {
        let its = by_topic.iter().filter(|spec| topics::of(&spec.name) == Some(topic));
        match its.map(|spec| function_name(spec)).collect::<Vec<_>>() {
            names if names.is_empty() => stands_alone.then(|| topic.to_owned()),
            names => Some(format!("{topic}: {}", names.join(" "))),
        }
    };
    let topics: Vec<_> = topics::all().filter_map(line).collect();
    let more =
        "The rest, by topic; `help(\"agents\")` and the like give signatures and examples.\n";
    format!("{}\n{more}{}", render(&whole), topics.join("; "))
}

fn entry(spec: &Spec) -> String {
    let parameters = kernels::parameters(spec);
    let signature: Vec<_> = parameters.iter().map(parameter).collect();
    let mut entry = format!("{}({})", function_name(spec), signature.join(", "));
    match kernels::type_of(&spec.returns).as_str() {
        "Any" | "None" => {}
        shape => entry += &format!(" -> {shape}"),
    }
    entry += &format!("\n  {}", first_paragraph(&spec.description));
    for Parameter { name, description, .. } in
        parameters.iter().filter(|it| !it.description.is_empty())
    {
        entry += &format!(" {name}: {}", first_paragraph(description));
    }
    entry
}

fn parameter(parameter: &Parameter) -> String {
    let Parameter { name, annotation, default, .. } = parameter;
    let kind = if annotation == "str" { String::new() } else { format!(": {annotation}") };
    match default.as_deref() {
        None => format!("{name}{kind}"),
        Some("None" | "\"\"" | "[]") => format!("{name}?{kind}"),
        // The default says what the type is.
        Some(default) if ["bool", "int", "float"].contains(&annotation.as_str()) => {
            format!("{name}={default}")
        }
        Some(default) => format!("{name}{kind}={default}"),
    }
}

fn first_paragraph(text: &str) -> String {
    let lines = text.trim().lines().map(str::trim).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use dashr_sdk::prelude::json;

    use super::*;

    #[test]
    fn a_schema_becomes_a_signature() {
        let cases = [
            // The columns are the name, the properties, the required keys and the signature.
            ("no arguments", json!({}), json!([]), "f()"),
            ("a str has no type", json!({"a": {"type": "string"}}), json!(["a"]), "f(a)"),
            ("optional", json!({"n": {"type": ["integer", "null"]}}), json!([]), "f(n?: int)"),
            ("default", json!({"b": {"type": "boolean", "default": true}}), json!([]), "f(b=True)"),
            (
                "choices",
                json!({"m": {"oneOf": [{"const": "x"}, {"enum": ["y"]}]}}),
                json!(["m"]),
                r#"f(m: "x"|"y")"#,
            ),
            (
                "names that Python cannot take",
                json!({"from": true, "a-b": true, "a_b": true}),
                json!(["from"]),
                "f(from_: Any, a_b?: Any, a_b_?: Any)",
            ),
        ];
        for (name, properties, required, expected) in cases {
            let schema = json!({"properties": properties, "required": required});
            let spec = Spec::new("f", "Does\nit.\n\nAt length.", schema);
            assert_eq!(entry(&spec), format!("{expected}\n  Does it."), "{name}");
        }
    }
}
