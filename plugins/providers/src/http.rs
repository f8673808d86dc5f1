//! Sends a request, and feeds the events of its reply to a reader.

use std::time::Duration;

use dashr_sdk::llm::Delta;
use dashr_sdk::prelude::*;
use reqwest::header::HeaderMap;
use reqwest::{Client, Response, Url, redirect};
use tokio::sync::OnceCell;

use crate::api::{Draft, Reader};
use crate::{failure, sse};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ERROR_BYTES: usize = 64 << 10;
/// The longest reply of any model, one token an event, is about a fifth of this.
const MAX_REPLY_BYTES: usize = 256 << 20;

pub struct Http {
    idle_timeout: Duration,
    plain: OnceCell<Client>,
    secure: OnceCell<Client>,
}

/// The events of one reply, from bytes.
pub struct Stream {
    decoder: sse::Decoder,
    reader: Box<dyn Reader>,
    /// The start of the body, until it has shown itself to be a stream of events.
    opening: Option<Vec<u8>>,
    bytes: usize,
}

impl Http {
    pub fn new(idle_timeout: Duration) -> Self {
        Self { idle_timeout, plain: OnceCell::new(), secure: OnceCell::new() }
    }

    pub async fn exchange(
        &self,
        url: Url,
        headers: HeaderMap,
        body: Vec<u8>,
        mut stream: Stream,
        on_delta: Option<&Callback<Delta, ()>>,
    ) -> Result<Draft> {
        let sending = self.client(&url).await?.post(url).headers(headers).body(body).send();
        let mut response = self.unless_silent(sending).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        while !stream.reader.draft().is_closed {
            let bytes = match self.unless_silent(response.chunk()).await {
                Ok(Some(bytes)) => bytes,
                Err(error) if !stream.reader.draft().is_whole => return Err(error),
                _ => return stream.finish(),
            };
            for delta in stream.push(&bytes)? {
                if let Some(on_delta) = on_delta {
                    on_delta.call(delta).await?;
                }
            }
        }
        // A connection is used again only if its body was read to the end.
        tokio::spawn(tokio::time::timeout(Duration::from_secs(1), async move {
            while let Ok(Some(_)) = response.chunk().await {}
        }));
        stream.finish()
    }

    /// Loading the system's certificates takes longer than the rest of start-up, so it is done
    /// only when TLS will be spoken.
    async fn client(&self, url: &Url) -> Result<&Client> {
        let has_tls_proxy = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]
            .iter()
            .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")));
        let needs_tls = url.scheme() == "https" || has_tls_proxy;
        let build = || async move {
            // This fails only if a provider is installed already.
            #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
            drop(rustls::crypto::ring::default_provider().install_default());
            let builder = Client::builder()
                .user_agent(concat!("dashr/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                // A redirect would take the key to a host that the user never named.
                .redirect(redirect::Policy::none());
            let built = match needs_tls {
                true => tokio::task::spawn_blocking(|| builder.build()).await?,
                false => builder.tls_certs_only([]).build(),
            };
            built.map_err(transport)
        };
        (if needs_tls { &self.secure } else { &self.plain }).get_or_try_init(build).await
    }

    /// A queued request can take minutes, so only silence is limited.
    async fn unless_silent<T>(&self, io: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
        let Ok(outcome) = tokio::time::timeout(self.idle_timeout, io).await else {
            return Err(Code::Transient.error(format!(
                "it was silent for {} s; if it is only slow, raise `providers.idle_timeout`",
                self.idle_timeout.as_secs()
            )));
        };
        outcome.map_err(transport)
    }

    async fn refusal(&self, mut response: Response) -> Error {
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(bytes)) = self.unless_silent(response.chunk()).await
        {
            body.extend(bytes);
        }
        let (status, headers) = (response.status(), response.headers());
        if let Some(target) = headers.get("location").filter(|_| status.is_redirection()) {
            body = [b"it redirects to ", target.as_bytes()].concat();
        }
        failure::of_response(Some(status.as_u16()), headers, &String::from_utf8_lossy(&body))
    }
}

impl Stream {
    pub fn new(reader: Box<dyn Reader>) -> Self {
        Self { decoder: sse::Decoder::default(), reader, opening: Some(Vec::new()), bytes: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Delta>> {
        self.bytes += bytes.len();
        if self.bytes > MAX_REPLY_BYTES {
            return Err(Code::Failed.error("the reply has passed 256 MiB without an end"));
        }
        if let Some(opening) = self.opening.as_mut().filter(|it| it.len() < MAX_ERROR_BYTES) {
            opening.extend(bytes);
        }
        let mut deltas = Vec::new();
        for event in self.decoder.push(bytes)? {
            self.read(event, &mut deltas)?;
        }
        Ok(deltas)
    }

    pub fn finish(mut self) -> Result<Draft> {
        for event in self.decoder.finish() {
            self.read(event, &mut Vec::new())?;
        }
        let opening = String::from_utf8_lossy(self.opening.as_deref().unwrap_or_default());
        let is_framing = |line: &str| {
            let starts = [":", "event:", "data:", "id:", "retry:"];
            // A stream may be cut within a field's name.
            let fits = |start: &&str| line.starts_with(start) || start.starts_with(line);
            line.trim().is_empty() || starts.iter().any(fits)
        };
        if !opening.trim_start_matches('\u{feff}').lines().all(is_framing) {
            let error = failure::of_response(None, &HeaderMap::new(), &opening);
            return Err(error.context("it sent no stream of events, but this"));
        }
        Ok(std::mem::take(self.reader.draft()))
    }

    fn read(&mut self, event: sse::Event, deltas: &mut Vec<Delta>) -> Result<()> {
        self.opening = None;
        let draft = self.reader.draft();
        match event {
            _ if draft.is_closed => {}
            sse::Event::Error(body) => {
                return Err(failure::of_response(None, &HeaderMap::new(), &body));
            }
            sse::Event::Data(data) if data.trim() == "[DONE]" => self.reader.done(),
            sse::Event::Data(data) => {
                let event = serde_json::from_str(&data).map_err(|error| {
                    Code::Transient.error(format!("an event of the reply is not JSON ({error})"))
                })?;
                self.reader.read(&event, deltas)?;
            }
        }
        Ok(())
    }
}

fn transport(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let first: &dyn std::error::Error = &error;
    let causes = std::iter::successors(Some(first), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if cause.to_lowercase().contains("certificate") {
        let remedy = "install the issuer's certificate, or name it in SSL_CERT_FILE";
        Code::Failed.error(format!("{cause}; {remedy}"))
    } else if error.is_builder() {
        Code::Failed.error(cause)
    } else if error.is_connect() {
        let remedy = "check the URL, any proxy, and that the server is running";
        Code::Transient.error(format!("cannot connect ({cause}); {remedy}"))
    } else {
        Code::Transient.error(format!("the connection broke ({cause})"))
    }
}
