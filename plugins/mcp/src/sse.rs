//! The older transport: replies come on one stream of events, whose first says where to post.

use std::io;

use futures::StreamExt;
use futures::stream::BoxStream;
use reqwest::header::{ACCEPT, HeaderMap};
use reqwest::{Client, Response, StatusCode, Url};
use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use sse_stream::{Sse, SseStream};

pub struct Events {
    client: Client,
    headers: HeaderMap,
    inbox: Url,
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
}

impl Events {
    /// A server that wants a sign-in gives `PermissionDenied`.
    pub async fn open(client: Client, url: &Url, headers: HeaderMap) -> io::Result<Self> {
        let request =
            client.get(url.clone()).headers(headers.clone()).header(ACCEPT, "text/event-stream");
        let mut events =
            SseStream::from_bytes_stream(accepted(request.send().await)?.bytes_stream()).boxed();
        while let Some(Ok(Sse { event, data, .. })) = events.next().await {
            if event.as_deref() == Some("endpoint") {
                // The headers hold keys.
                let inbox = data
                    .and_then(|it| url.join(it.trim()).ok())
                    .filter(|it| it.origin() == url.origin());
                let inbox =
                    inbox.ok_or_else(|| io::Error::other("it takes messages at another host"))?;
                return Ok(Self { client, headers, inbox, events });
            }
        }
        Err(io::Error::other("it did not say where it takes messages"))
    }
}

impl Transport<RoleClient> for Events {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let request =
            self.client.post(self.inbox.clone()).headers(self.headers.clone()).json(&message);
        async move { accepted(request.send().await).map(drop) }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        loop {
            let data = self.events.next().await?.ok()?.data;
            if let Some(message) = data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.events = futures::stream::empty().boxed();
        Ok(())
    }
}

fn accepted(response: reqwest::Result<Response>) -> io::Result<Response> {
    response.and_then(Response::error_for_status).map_err(|error| match error.status() {
        Some(StatusCode::UNAUTHORIZED) => io::ErrorKind::PermissionDenied.into(),
        _ => io::Error::other(error.without_url()),
    })
}
