//! Routes that describe themselves: a handler's types give both its parsing and its entry in the
//! OpenAPI document, so the two cannot drift apart.

mod bodies;

use axum::Router;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use dashr_sdk::prelude::*;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;

pub use self::bodies::{Download, Events, Json, LastEventId, NoContent, Outlet, Upload};
use self::bodies::{Payload, Reply};
use crate::app::App;

pub type Method = (&'static str, MethodFilter);
pub const GET: Method = ("get", MethodFilter::GET);
pub const POST: Method = ("post", MethodFilter::POST);
pub const DELETE: Method = ("delete", MethodFilter::DELETE);

const DOCUMENT: &str = "/api/openapi.json";

pub struct Api {
    app: Arc<App>,
    router: Router,
    paths: Value,
    /// The schemas of what is read, and of what is written.
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
}

/// The parameters of a route that has none.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

/// Why a request failed.
#[derive(Serialize, JsonSchema)]
struct Failure {
    /// Such as `NOT_FOUND`.
    code: String,
    /// The cause and the remedy, for a person.
    message: String,
}

impl Api {
    pub fn new(app: Arc<App>) -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        let inputs = settings.clone().for_deserialize().into_generator();
        let outputs = settings.for_serialize().into_generator();
        Self { app, router: Router::new(), paths: json!({}), inputs, outputs }
    }

    /// Adds a route. `P` holds the parameters of its path and of its query.
    pub fn route<P, B, R, F>(
        &mut self,
        (method, filter): Method,
        path: &str,
        handler: fn(Arc<App>, P, B) -> F,
        summary: &str,
    ) where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        B: Payload + 'static,
        R: Reply + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let path = format!("/api{path}");
        let mut operation = json!({ "summary": summary, "parameters": parameters::<P>(&path) });
        B::describe(&mut operation, &mut self.inputs);
        R::describe(&mut operation, &mut self.outputs);
        let content =
            json!({ "application/json": { "schema": self.outputs.subschema_for::<Failure>() } });
        operation["responses"]["4XX"] = json!({ "description": "Refused", "content": content });
        self.paths[&path][method] = operation;

        let app = self.app.clone();
        let serve = move |named: Result<RawPathParams, RawPathParamsRejection>,
                          request: Request| {
            let (app, given) = (app.clone(), read_parameters::<P>(named, request.uri().query()));
            async move {
                let reply = async { handler(app, given?, B::read(request).await?).await };
                reply.await.map_or_else(failure, IntoResponse::into_response)
            }
        };
        self.router = std::mem::take(&mut self.router).route(&path, on(filter, serve));
    }

    /// The routes, and one for their document.
    pub fn finish(mut self) -> Router {
        let mut schemas = self.inputs.take_definitions(true);
        schemas.extend(self.outputs.take_definitions(true));
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": "DASHR", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "schemas": schemas,
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            },
        });
        let unknown = || Code::NotFound.error(format!("there is no such route; see {DOCUMENT}"));
        self.router
            .route(DOCUMENT, get(move || std::future::ready(axum::Json(document.clone()))))
            .fallback(move || std::future::ready(failure(unknown())))
    }
}

pub fn failure(error: Error) -> Response {
    let status = match error.code {
        Code::InvalidArgs | Code::Config | Code::NotText | Code::Ambiguous => {
            StatusCode::BAD_REQUEST
        }
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Denied => StatusCode::FORBIDDEN,
        Code::NotFound | Code::NoMatch => StatusCode::NOT_FOUND,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Unavailable | Code::Disposed | Code::Conflict | Code::Cancelled => {
            StatusCode::CONFLICT
        }
        Code::Panic => StatusCode::INTERNAL_SERVER_ERROR,
        // The session has understood the request, and could not do it.
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    };
    (status, axum::Json(Failure { code: error.code.to_string(), message: error.message }))
        .into_response()
}

fn invalid(cause: impl ToString) -> Error {
    Code::InvalidArgs.error(cause.to_string())
}

fn read_parameters<P: DeserializeOwned>(
    named: Result<RawPathParams, RawPathParamsRejection>,
    query: Option<&str>,
) -> Result<P> {
    let named = serde_urlencoded::to_string(Vec::from_iter(&named.map_err(invalid)?));
    let all = format!("{}&{}", named.map_err(invalid)?, query.unwrap_or_default());
    serde_urlencoded::from_str(&all).map_err(|error| invalid(error).context("a parameter is wrong"))
}

fn parameters<P: JsonSchema>(path: &str) -> Vec<Value> {
    let all = dashr_sdk::schema::of_input::<P>();
    let parameter = |(name, schema): (&String, &Value)| {
        let mut schema = schema.clone();
        // An optional one is left out, and never null.
        if let Some(kind) = schema["type"].get(0).cloned() {
            schema["type"] = kind;
        }
        let place = if path.contains(&format!("{{{name}}}")) { "path" } else { "query" };
        let required = all["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
        json!({ "name": name, "in": place, "required": required, "schema": schema })
    };
    all["properties"].as_object().into_iter().flatten().map(parameter).collect()
}
