//! The kinds of body that a route can take and give.

use std::convert::Infallible;
use std::marker::PhantomData;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use dashr_sdk::prelude::*;
use futures::StreamExt;
use schemars::SchemaGenerator;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::invalid;
pub use axum::Json;
pub use axum::response::NoContent;

const MAX_JSON_BYTES: u64 = 8 << 20;
const MAX_UPLOAD_BYTES: u64 = 2 << 30;
/// How many events wait for a client that is not reading.
const BACKLOG: usize = 16;

/// What a route takes beside its parameters.
pub trait Payload: Sized + Send {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator);
    fn read(request: Request) -> impl Future<Output = Result<Self>> + Send;
}

/// What a route gives.
pub trait Reply: IntoResponse + Send {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator);
}

/// The bytes of a file, which are still to come.
pub struct Upload(Body);

/// The header with which a stream of events is taken up again.
pub struct LastEventId(pub Option<u64>);

/// A file to save. Its name must need no quoting.
pub struct Download {
    pub name: String,
    pub text: String,
}

/// Server-sent events, whose data is a `T`.
pub struct Events<T>(mpsc::Receiver<Event>, PhantomData<T>);

/// Where the events of one client are put. That waits while the client is behind.
pub struct Outlet(mpsc::Sender<Event>);

impl Payload for () {
    fn describe(_: &mut Value, _: &mut SchemaGenerator) {}

    async fn read(_: Request) -> Result<Self> {
        Ok(())
    }
}

impl<T: DeserializeOwned + JsonSchema + Send> Payload for Json<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["requestBody"] = json!({
            "description": format!("At most {} MiB", MAX_JSON_BYTES >> 20),
            "required": serde_json::from_str::<T>("{}").is_err(),
            "content": { "application/json": { "schema": schemas.subschema_for::<T>() } },
        });
    }

    async fn read(request: Request) -> Result<Self> {
        let mut bytes = Vec::new();
        copy(announced(request, MAX_JSON_BYTES)?, MAX_JSON_BYTES, &mut bytes).await?;
        let text = dashr_sdk::text::decode(&bytes).map_err(invalid)?;
        let object: serde_json::Map<_, _> =
            serde_json::from_str(if text.is_empty() { "{}" } else { &text })
                .map_err(|error| invalid(error).context("the body is no JSON object"))?;
        dashr_sdk::schema::parse(&object.into()).map(Json)
    }
}

impl Payload for Upload {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        let bytes = json!({ "schema": { "type": "string", "format": "binary" } });
        operation["requestBody"] = json!({
            "description": format!("At most {} GiB", MAX_UPLOAD_BYTES >> 30),
            "content": { "application/octet-stream": bytes },
        });
    }

    async fn read(request: Request) -> Result<Self> {
        announced(request, MAX_UPLOAD_BYTES).map(Self)
    }
}

impl Upload {
    pub async fn write_to(self, file: &mut tokio::fs::File) -> Result<()> {
        copy(self.0, MAX_UPLOAD_BYTES, file).await
    }
}

impl Payload for LastEventId {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        let schema = json!({ "type": "integer", "minimum": 0 });
        if let Some(parameters) = operation["parameters"].as_array_mut() {
            parameters.push(json!({ "name": "Last-Event-ID", "in": "header", "schema": schema }));
        }
    }

    async fn read(request: Request) -> Result<Self> {
        let Some(id) = request.headers().get("last-event-id") else { return Ok(Self(None)) };
        let seq = id.to_str().ok().and_then(|it| it.parse().ok());
        Ok(Self(Some(seq.ok_or_else(|| invalid("Last-Event-ID must be an event's seq"))?)))
    }
}

impl<T: Serialize + JsonSchema + Send> Reply for Json<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let content = json!({ "application/json": { "schema": schemas.subschema_for::<T>() } });
        operation["responses"]["200"] = json!({ "description": "Done", "content": content });
    }
}

impl Reply for NoContent {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        operation["responses"]["204"] = json!({ "description": "Done" });
    }
}

impl Reply for Download {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        let content = json!({ "application/octet-stream": {} });
        operation["responses"]["200"] = json!({ "description": "A file", "content": content });
    }
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let disposition = format!("attachment; filename=\"{}\"", self.name);
        let kind = "application/octet-stream".to_owned();
        ([(CONTENT_TYPE, kind), (CONTENT_DISPOSITION, disposition)], self.text).into_response()
    }
}

impl<T> Events<T> {
    /// Runs some work until it ends or the client has gone. A failure ends the stream, and the
    /// client learns the cause when it comes back.
    pub fn of<F>(work: impl FnOnce(Outlet) -> F) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let work = work(Outlet(sender.clone()));
        tokio::spawn(async move {
            tokio::select! {
                _ = work => {}
                () = sender.closed() => {}
            }
        });
        Self(receiver, PhantomData)
    }
}

impl<T: JsonSchema + Send> Reply for Events<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let data = json!({
            "type": "string",
            "contentMediaType": "application/json",
            "contentSchema": schemas.subschema_for::<T>(),
        });
        let event =
            json!({ "type": "object", "properties": { "id": { "type": "string" }, "data": data } });
        let content = json!({ "text/event-stream": { "schema": event } });
        operation["responses"]["200"] = json!({ "description": "Events", "content": content });
    }
}

impl<T> IntoResponse for Events<T> {
    fn into_response(self) -> Response {
        let mut receiver = self.0;
        let events = futures::stream::poll_fn(move |context| receiver.poll_recv(context));
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new()).into_response()
    }
}

impl Outlet {
    pub async fn send(&self, id: Option<u64>, json: &str) -> Result<()> {
        let event = id.map_or_else(Event::default, |id| Event::default().id(id.to_string()));
        self.0.send(event.data(json)).await.map_err(|_| Error::cancelled())
    }
}

/// The body, unless its stated length is already too much.
fn announced(request: Request, limit: u64) -> Result<Body> {
    let length = request.headers().get(CONTENT_LENGTH).and_then(|it| it.to_str().ok());
    match length.and_then(|it| it.parse::<u64>().ok()) {
        Some(length) if length > limit => Err(too_large(limit)),
        _ => Ok(request.into_body()),
    }
}

async fn copy(body: Body, limit: u64, to: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
    let (mut pieces, mut length) = (body.into_data_stream(), 0);
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(invalid)?;
        length += piece.len() as u64;
        if length > limit {
            return Err(too_large(limit));
        }
        to.write_all(&piece).await?;
    }
    Ok(to.flush().await?)
}

fn too_large(limit: u64) -> Error {
    Code::TooLarge.error(format!("the body is over {} MiB; name a file instead", limit >> 20))
}
