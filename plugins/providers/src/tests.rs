mod failures;
mod fuzz;
mod replies;
mod requests;

use dashr_sdk::llm::Model;

use crate::api::Api;
use crate::vendors;

fn api(vendor: &str) -> Api {
    vendors::ALL.iter().find(|it| it.name == vendor).unwrap().api
}

fn model(vendor: &str) -> Model {
    Model::new(vendor, "test", 100_000, 8_000)
}
