//! How a tool looks in Python. A catalog and a kernel must agree on this.

use dashr_macros::data;
use serde_json::Value;

use crate::tools::Spec;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";
/// A function of one of these names would break the code of every cell.
const BUILTINS: &str = "abs aiter all anext any ascii asyncio bin bool breakpoint bytearray bytes \
    callable chr classmethod compile complex delattr dict dir display divmod enumerate eval exec \
    exit filter float format frozenset get_ipython getattr globals hasattr hash help hex id input \
    int isinstance issubclass iter len list locals map max memoryview min next object oct open ord \
    pow print property quit range repr reversed round set setattr slice sorted staticmethod str \
    sum super tuple type vars zip";
/// Deeper shapes are only `dict` or `list`.
const MAX_DEPTH: usize = 5;

/// One argument of a function.
#[data]
#[derive(PartialEq)]
pub struct Parameter {
    /// Its name in Python.
    pub name: String,
    /// Its name in the tool's schema.
    pub key: String,
    /// Its type, as [`type_of`] writes it.
    pub annotation: String,
    /// Its default as Python source, or nothing if it is required.
    pub default: Option<String>,
    /// What it means, where its name does not say.
    #[optional]
    pub description: String,
}

/// The name of a tool's function in a cell: an identifier that is no keyword and no builtin.
///
/// ```
/// use dashr_api::{kernels::function_name, tools::Spec};
///
/// let named = |name| function_name(&Spec::new(name, "", serde_json::json!({})));
/// assert_eq!(named("mcp__docs__get-page"), "mcp__docs__get_page");
/// assert_eq!(named("open"), "open_");
/// ```
pub fn function_name(spec: &Spec) -> String {
    let name = identifier(spec.function_name.as_deref().unwrap_or(&spec.name));
    if BUILTINS.split(' ').any(|builtin| builtin == name) { name + "_" } else { name }
}

/// The Python identifier that stands for a name.
pub fn identifier(name: &str) -> String {
    let mut identifier = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    if !identifier.starts_with(|it: char| !it.is_ascii_digit()) {
        identifier.insert(0, '_');
    }
    if KEYWORDS.split(' ').any(|keyword| keyword == identifier) {
        identifier.push('_');
    }
    identifier
}

/// A tool's arguments, in their positional order.
pub fn parameters(spec: &Spec) -> Vec<Parameter> {
    let mut parameters: Vec<Parameter> = Vec::new();
    for (key, schema) in spec.parameters["properties"].as_object().into_iter().flatten() {
        let mut name = identifier(key);
        while parameters.iter().any(|earlier| earlier.name == name) {
            name.push('_');
        }
        let default = (!is_required(&spec.parameters, key)).then(|| literal(&schema["default"]));
        let parameter = Parameter::new(name, key, type_of(schema)).with_default(default);
        parameters.push(parameter.with_description(schema["description"].as_str().unwrap_or("")));
    }
    parameters
}

/// A JSON Schema as a short type. A dict shows its keys, with `?` after those that may be absent,
/// and the types of only those that have a shape of their own.
///
/// ```
/// let row = serde_json::json!({
///     "properties": {"id": {"type": "string"}, "side": {"enum": ["left", "right", null]}},
///     "required": ["id"],
/// });
/// let schema = serde_json::json!({"type": "array", "items": row});
/// assert_eq!(dashr_api::kernels::type_of(&schema), r#"[{id, side?: "left"|"right"}]"#);
/// ```
pub fn type_of(schema: &Value) -> String {
    shape(schema, MAX_DEPTH)
}

/// A JSON value as Python source.
pub fn literal(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(_) | Value::String(_) => value.to_string(),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(literal))),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| {
                format!("{}: {}", Value::from(key.as_str()), literal(value))
            };
            format!("{{{}}}", joined(fields.iter().map(field)))
        }
    }
}

fn shape(schema: &Value, depth: usize) -> String {
    let mut choices: Vec<String> = if let Some(value) = schema.get("const") {
        vec![literal(value)]
    } else if let Some(values) = schema["enum"].as_array() {
        values.iter().map(literal).collect()
    } else if let Some(options) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        options.iter().map(|option| shape(option, depth)).collect()
    } else if let Some(kinds) = schema["type"].as_array() {
        kinds.iter().map(|kind| of_kind(kind.as_str(), schema, depth)).collect()
    } else {
        vec![of_kind(schema["type"].as_str(), schema, depth)]
    };
    if choices.len() > 1 {
        choices.retain(|choice| choice != "None");
    }
    choices.dedup();
    choices.join("|")
}

fn of_kind(kind: Option<&str>, schema: &Value, depth: usize) -> String {
    let fields = schema["properties"].as_object().filter(|it| depth > 0 && !it.is_empty());
    match (kind, fields) {
        (Some("object") | None, Some(fields)) => {
            let field = |(key, field): (&String, &Value)| {
                let mark = if is_required(schema, key) { "" } else { "?" };
                match shape(field, depth - 1) {
                    shape if shape.contains(['{', '[', '"']) => format!("{key}{mark}: {shape}"),
                    _ => format!("{key}{mark}"),
                }
            };
            format!("{{{}}}", joined(fields.iter().map(field)))
        }
        (Some("array"), _) if depth > 0 && schema["items"].is_object() => {
            format!("[{}]", shape(&schema["items"], depth - 1))
        }
        (Some("array"), _) => "list".into(),
        (Some("object"), _) => "dict".into(),
        (Some("string"), _) => "str".into(),
        (Some("integer"), _) => "int".into(),
        (Some("number"), _) => "float".into(),
        (Some("boolean"), _) => "bool".into(),
        (Some("null"), _) => "None".into(),
        _ => "Any".into(),
    }
}

fn is_required(schema: &Value, key: &str) -> bool {
    schema["required"].as_array().is_some_and(|keys| keys.iter().any(|it| it == key))
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
