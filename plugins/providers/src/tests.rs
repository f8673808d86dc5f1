mod catalogue;
mod endings;
mod failures;
mod fuzz;
mod images;
mod replies;
mod requests;
mod schemas;
mod written;

use dashr_sdk::llm::{Model, WireTool};
use dashr_sdk::prelude::*;

use crate::api::Api;
use crate::vendors;

fn api(vendor: &str) -> Api {
    vendors::named(vendor).unwrap().api
}

fn model(vendor: &str) -> Model {
    Model::new(vendor, "test", 100_000, 8_000)
}

/// The one tool that every request offers.
fn tool() -> WireTool {
    let properties = json!({"cell": {"type": "string"}, "x": {"type": "integer"}});
    WireTool::new("f", "Does it.", json!({"type": "object", "properties": properties}))
}
