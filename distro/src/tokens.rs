//! Keeps a Jupyter token that was written out in a preset from the record in a session's log.

use serde_json::Value;

const PLUGIN: &str = "jupyter";

/// A token that comes from a variable stays, as the record holds only the variable's name.
pub(crate) fn leave_out(mut record: Value) -> Value {
    clean_rows(&mut record["preset"]);
    record
}

fn clean_rows(group: &mut Value) {
    for row in group.get_mut("plugins").and_then(Value::as_array_mut).into_iter().flatten() {
        clean_rows(row);
        if row.get("plugin").unwrap_or(&row["id"]) == PLUGIN
            && let Some(config) = row.get_mut("config").and_then(Value::as_object_mut)
        {
            config.retain(|key, value| key != "token" || value.as_str().is_some_and(has_variable));
            config.get_mut("url").into_iter().for_each(clean_url);
        }
    }
}

fn clean_url(url: &mut Value) {
    match url {
        Value::Array(urls) => urls.iter_mut().for_each(clean_url),
        Value::String(text) => {
            if let Some(query) = text.find('?').filter(|start| !has_variable(&text[*start..])) {
                text.truncate(query);
            }
        }
        _ => {}
    }
}

fn has_variable(text: &str) -> bool {
    text.contains("${")
}
