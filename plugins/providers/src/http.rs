//! Sends a request, and feeds its reply to a stream.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::llm::Delta;
use dashr_sdk::prelude::*;
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use tokio::time::{Instant, timeout};

use crate::draft::Draft;
use crate::failure::{self, MAX_ERROR_BYTES};
use crate::stream::Stream;

/// How many times the limit on silence a server may send nothing but keep-alives.
const KEEP_ALIVE_FACTOR: u32 = 10;
/// Several times OpenRouter's list of models.
const MAX_JSON_BYTES: usize = 16 << 20;
const DOWNLOAD_TIME_LIMIT: Duration = Duration::from_secs(120);

pub struct Http {
    pub idle_timeout: Duration,
    clients: tokio::sync::Mutex<HashMap<url::Origin, Client>>,
}

impl Http {
    pub fn new(idle_timeout: Duration) -> Self {
        Self { idle_timeout, clients: Default::default() }
    }

    /// An error carries what the provider had counted by then.
    pub async fn exchange(
        &self,
        url: Url,
        headers: HeaderMap,
        body: Vec<u8>,
        mut stream: Stream,
        on_delta: Option<&Callback<Delta, ()>>,
    ) -> Result<Draft> {
        let request = self.client(&url).await?.post(url).headers(headers).body(body);
        let response = self.unless_silent(request.send()).await?;
        let response = accepted(response, self.idle_timeout).await?;
        let outcome = self.follow(response, &mut stream, on_delta).await;
        outcome.and_then(|()| stream.finish()).map_err(|error| stream.draft().billed(error))
    }

    /// A GET, or a POST if there is a body.
    pub async fn json(
        &self,
        url: Url,
        headers: &HeaderMap,
        body: Option<Value>,
        patience: Duration,
    ) -> Result<Value> {
        let client = self.client(&url).await?;
        let request = match body {
            Some(body) => client.post(url).json(&body),
            None => client.get(url),
        };
        json(request.headers(headers.clone()), patience).await
    }

    pub async fn client(&self, url: &Url) -> Result<Client> {
        let mut clients = self.clients.lock().await;
        if let Some(client) = clients.get(&url.origin()) {
            return Ok(client.clone());
        }
        let client = dashr_sdk::http::client(url, |builder| builder).await?;
        Ok(clients.entry(url.origin()).or_insert(client).clone())
    }

    async fn follow(
        &self,
        mut response: Response,
        stream: &mut Stream,
        on_delta: Option<&Callback<Delta, ()>>,
    ) -> Result<()> {
        let mut last_progress = Instant::now();
        while !stream.draft().is_closed {
            let bytes = match self.unless_stalled(&mut response, last_progress).await {
                Ok(Some(bytes)) => bytes,
                Err(error) if !stream.draft().is_whole => return Err(error),
                _ => return Ok(()),
            };
            let blocks = stream.draft().parts.len();
            let deltas = stream.push(bytes.as_ref())?;
            let has_progressed =
                deltas.iter().any(says_something) || stream.draft().parts.len() > blocks;
            for delta in deltas {
                if let Some(on_delta) = on_delta {
                    on_delta.call(delta).await?;
                }
            }
            if has_progressed {
                last_progress = Instant::now();
            }
        }
        // A connection is used again only if its body was read to the end.
        tokio::spawn(timeout(Duration::from_secs(1), async move {
            while let Ok(Some(_)) = response.chunk().await {}
        }));
        Ok(())
    }

    /// Servers send comments and pings while a request is queued, but not for ever.
    async fn unless_stalled(
        &self,
        response: &mut Response,
        last_progress: Instant,
    ) -> Result<Option<impl AsRef<[u8]> + use<>>> {
        let limit = self.idle_timeout * KEEP_ALIVE_FACTOR;
        let stalled = || too_slow("sent nothing but keep-alives", limit);
        let left = limit.checked_sub(last_progress.elapsed()).ok_or_else(stalled)?;
        timeout(left, self.unless_silent(response.chunk())).await.map_err(|_| stalled())?
    }

    /// A reply can take many minutes, so only silence is limited.
    async fn unless_silent<T>(&self, io: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
        let outcome = timeout(self.idle_timeout, io).await;
        outcome.map_err(|_| too_slow("was silent", self.idle_timeout))?.map_err(transport)
    }
}

pub fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// A URL with more segments, and the same query.
pub fn join(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), segments.join("/")));
    url
}

pub async fn json(request: RequestBuilder, patience: Duration) -> Result<Value> {
    let bytes = whole(request, patience, MAX_JSON_BYTES).await?;
    serde_json::from_slice(&bytes).map_err(|_| Code::Failed.error("its answer is not JSON"))
}

/// A public file, which is cut soon after `limit`. No key is sent, so it may have moved.
pub async fn download(url: Url, limit: usize) -> Result<Vec<u8>> {
    let client = dashr_sdk::http::client(&url, |it| it.redirect(redirect::Policy::limited(5)));
    whole(client.await?.get(url), DOWNLOAD_TIME_LIMIT, limit).await
}

async fn whole(request: RequestBuilder, patience: Duration, limit: usize) -> Result<Vec<u8>> {
    let response = request.timeout(patience).send().await.map_err(transport)?;
    let (mut response, mut body) = (accepted(response, patience).await?, Vec::new());
    read_into(&mut body, &mut response, limit).await.map(|()| body)
}

async fn read_into(body: &mut Vec<u8>, response: &mut Response, limit: usize) -> Result<()> {
    while body.len() <= limit
        && let Some(bytes) = response.chunk().await.map_err(transport)?
    {
        body.extend(bytes);
    }
    Ok(())
}

async fn accepted(mut response: Response, patience: Duration) -> Result<Response> {
    if response.status().is_success() {
        return Ok(response);
    }
    let mut body = Vec::new();
    // The status decides, however little of the body comes.
    drop(timeout(patience, read_into(&mut body, &mut response, MAX_ERROR_BYTES)).await);
    let (status, headers) = (response.status(), response.headers());
    if let Some(target) = headers.get("location").filter(|_| status.is_redirection()) {
        body = [b"it redirects to ", target.as_bytes()].concat();
    }
    Err(failure::of_response(Some(status.as_u16()), headers, &String::from_utf8_lossy(&body)))
}

fn says_something(delta: &Delta) -> bool {
    matches!(delta, Delta::Text(it) | Delta::Reasoning(it) | Delta::Arguments(it) if !it.trim().is_empty())
}

fn too_slow(what: &str, time: Duration) -> Error {
    let remedy = "if it is only slow, raise `providers.idle_timeout`";
    Code::Transient.error(format!("it {what} for {} s; {remedy}", time.as_secs()))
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
