//! Keeps the secrets that are written out in a config from the record in a session's log.
//!
//! One that comes from a variable stays, as a record holds only the variable's name.

use dashr_sdk::credentials::{is_secret_name, split_url};
use serde_json::Value;

/// Every text under this key is a secret, whatever it is called.
const HEADERS: &str = "headers";

/// A record without its secrets.
pub fn leave_out(mut record: Value) -> Value {
    each_config(&mut record["preset"], &mut |_, config| {
        *config = public(config, false, false).unwrap_or_default();
    });
    record
}

/// A record with the secrets of `current`, which is the record of the same file as it is now.
pub fn put_back(mut record: Value, mut current: Value) -> Value {
    each_config(&mut current["preset"], &mut |wanted, whole| {
        each_config(&mut record["preset"], &mut |id, kept| {
            if id == wanted {
                restore(kept, whole, false);
            }
        });
    });
    record
}

/// What may be kept or shown of a text as it is written.
pub(crate) fn public_text(text: &str, is_secret: bool) -> Option<String> {
    let has_variable = |text: &str| text.replace("$${", "").contains("${");
    match split_url(text) {
        _ if is_secret && !text.is_empty() && !has_variable(text) => None,
        (_, secrets) if secrets.iter().all(|secret| has_variable(secret)) => Some(text.to_owned()),
        (url, _) => Some(url),
    }
}

fn public(value: &Value, is_secret: bool, are_headers: bool) -> Option<Value> {
    match value {
        Value::String(text) => public_text(text, is_secret).map(Value::from),
        Value::Array(items) => items.iter().map(|it| public(it, is_secret, false)).collect(),
        Value::Object(entries) => {
            let kept = entries.iter().map(|(key, it)| Some((key, entry(key, it, are_headers)?)));
            Some(kept.flatten().collect())
        }
        other => Some(other.clone()),
    }
}

fn entry(key: &str, value: &Value, is_header: bool) -> Option<Value> {
    public(value, is_header || is_secret_name(key), key == HEADERS)
}

fn restore(kept: &mut Value, whole: &Value, are_headers: bool) {
    let (Value::Object(kept), Value::Object(whole)) = (kept, whole) else { return };
    // A secret that the file now has for another server must not go to the recorded one.
    let mut addresses = whole.iter().filter(|(key, _)| key.ends_with("url") || *key == "command");
    if addresses.any(|(key, it)| entry(key, it, are_headers).as_ref() != kept.get(key)) {
        return;
    }
    for (key, value) in whole {
        if entry(key, value, are_headers).as_ref() == kept.get(key) {
            kept.insert(key.clone(), value.clone());
        } else if let Some(inner) = kept.get_mut(key) {
            restore(inner, value, key == HEADERS);
        }
    }
}

fn each_config(group: &mut Value, visit: &mut dyn FnMut(&Value, &mut Value)) {
    for row in group.get_mut("plugins").and_then(Value::as_array_mut).into_iter().flatten() {
        each_config(row, visit);
        let id = row["id"].clone();
        row.get_mut("config").into_iter().for_each(|config| visit(&id, config));
    }
}
