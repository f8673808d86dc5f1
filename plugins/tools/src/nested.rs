//! The log's record of a call that the model did not make directly.

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Session;
use dashr_sdk::tools::{Call, NestedCall, Output, Spec};
use sha2::{Digest, Sha256};

/// The model never saw these values, so the log need not hold a large one whole.
const MAX_LOGGED_BYTES: usize = 8 * 1024;
/// Readers of JSON give up at 128 levels, and the event and its carriers add their own.
const MAX_LOGGED_DEPTH: usize = 32;

/// A call in progress. If its future is dropped, it is logged as cancelled.
pub struct Unfinished {
    session: Handle<dyn Session>,
    record: Option<NestedCall>,
}

impl Unfinished {
    pub fn new(call: &Call, spec: Option<&Spec>) -> Self {
        let record = NestedCall::new(&call.name, shorten(&call.arguments))
            .with_call_id(&call.id)
            .with_caption(spec.map(|spec| spec.caption(&call.arguments)));
        Self { session: call.agent.session.clone(), record: Some(record) }
    }

    pub async fn finish(mut self, outcome: &Result<Output>) -> Result<()> {
        let Some(record) = self.record.take() else { return Ok(()) };
        let record = match outcome {
            Ok(output) => {
                record.with_value(shorten(&output.value)).with_files(output.files.clone())
            }
            Err(error) => record.with_error(error.clone()),
        };
        self.session.log(&record).await.map(drop)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some(record), Ok(runtime)) =
            (self.record.take(), tokio::runtime::Handle::try_current())
        {
            let session = self.session.clone();
            runtime.spawn(async move { session.log(&record.with_error(Error::cancelled())).await });
        }
    }
}

fn shorten(value: &Value) -> Value {
    let json = value.to_string();
    if json.len() <= MAX_LOGGED_BYTES && !is_deeper_than(MAX_LOGGED_DEPTH, value) {
        return value.clone();
    }
    let head = &json[..json.floor_char_boundary(MAX_LOGGED_BYTES)];
    json!({ "head": head, "bytes": json.len(), "sha256": hex::encode(Sha256::digest(&json)) })
}

fn is_deeper_than(levels: usize, value: &Value) -> bool {
    let is_too_deep = |inner| levels == 0 || is_deeper_than(levels - 1, inner);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}
