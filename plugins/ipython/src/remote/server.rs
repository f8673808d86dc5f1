//! One Jupyter Server's REST API, and the way into a kernel's WebSocket.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dashr_sdk::prelude::*;
use dashr_sdk::{http, text};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, ClientBuilder, Method, RequestBuilder, Response, Upgraded};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::Url;
use uuid::Uuid;

use super::mask::Mask;
use crate::inventory;

const REQUEST_LIMIT: Duration = Duration::from_secs(30);
/// A gateway may have to schedule a pod, and pull its image.
pub const START_LIMIT: Duration = Duration::from_secs(300);
const MAX_BODY_BYTES: usize = 4 << 20;

pub struct Server {
    /// It holds no secret.
    pub url: Url,
    pub mask: Mask,
    has_token: bool,
    headers: HeaderMap,
    wanted_spec: Option<String>,
    ca_file: Option<Utf8PathBuf>,
    client: OnceCell<Client>,
    spec: OnceCell<String>,
}

#[derive(Deserialize)]
struct Specs {
    default: String,
    kernelspecs: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Started {
    id: String,
}

impl Server {
    pub fn new(
        url: Url,
        token: Option<&str>,
        wanted_spec: Option<String>,
        ca_file: Option<Utf8PathBuf>,
    ) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            let mut value = HeaderValue::try_from(format!("token {token}")).map_err(|_| {
                Code::Config.error("the Jupyter token holds a control character; copy it again")
            })?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        } else {
            // A server without tokens wants this pair, which a page of another site cannot send.
            headers.insert("cookie", HeaderValue::from_static("_xsrf=dashr"));
            headers.insert("x-xsrftoken", HeaderValue::from_static("dashr"));
        }
        let (mask, has_token) = (Mask::new(token), token.is_some());
        let (client, spec) = (OnceCell::new(), OnceCell::new());
        Ok(Self { url, mask, has_token, headers, wanted_spec, ca_file, client, spec })
    }

    /// The kernel spec to start. Finding it shows that the server is there and takes the token.
    pub async fn spec(&self) -> Result<&str> {
        let find = || async {
            let request = self.request(Method::GET, "api/kernelspecs").await?;
            let specs: Specs = self.read(self.send(request).await?).await?;
            let name = self.wanted_spec.clone().unwrap_or(specs.default).to_lowercase();
            if specs.kernelspecs.contains_key(&name) {
                return Ok(name);
            }
            let names: Vec<_> = specs.kernelspecs.into_keys().collect();
            let remedy = match inventory::list(&names) {
                _ if names.is_empty() => "run `pip install ipykernel` there".into(),
                names => format!("set `jupyter.kernel` to one of: {names}"),
            };
            Err(self.fault(Code::Config, &format!("has no kernel spec `{name}`; {remedy}")))
        };
        Ok(self.spec.get_or_try_init(find).await?)
    }

    pub async fn start_kernel(&self, spec: &str) -> Result<Uuid> {
        let request = self.request(Method::POST, "api/kernels").await?.timeout(START_LIMIT);
        let response = self.send(request.json(&json!({ "name": spec }))).await?;
        let Started { id } = self.read(response).await?;
        id.parse().map_err(|_| self.fault(Code::Failed, "gave a kernel an id that is no UUID"))
    }

    pub async fn delete_kernel(&self, id: Uuid) -> Result<()> {
        match self.send(self.request(Method::DELETE, &format!("api/kernels/{id}")).await?).await {
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether the server has given a kernel up. If it cannot say, it has not.
    pub async fn has_lost(&self, id: Uuid) -> bool {
        let asking = async {
            let request = self.request(Method::GET, &format!("api/kernels/{id}")).await?;
            self.read::<Value>(self.send(request).await?).await
        };
        match asking.await {
            Ok(kernel) => kernel["execution_state"] == "dead",
            Err(error) => error.code == Code::NotFound,
        }
    }

    /// A connection that speaks WebSocket. Under the same `session`, it ousts an earlier one.
    pub async fn upgrade(&self, id: Uuid, session: Uuid) -> Result<Upgraded> {
        let path = format!("api/kernels/{id}/channels?session_id={session}");
        let request = (self.request(Method::GET, &path).await?.timeout(START_LIMIT))
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", BASE64_STANDARD.encode(Uuid::new_v4()));
        self.send(request).await?.upgrade().await.map_err(|_| {
            self.fault(Code::Failed, "opened no WebSocket; let any proxy before it pass them on")
        })
    }

    /// An error about this server. What it quotes may come from there, so it is made harmless.
    pub fn fault(&self, code: Code, what: &str) -> Error {
        let mut message = format!("the Jupyter Server at {} {what}", self.url).into_bytes();
        self.mask.cover(&mut message);
        code.error(text::clip(&text::inert(&String::from_utf8_lossy(&message)), 1000))
    }

    async fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let client = self.client.get_or_try_init(|| self.build_client()).await?;
        Ok(client.request(method, format!("{}{path}", self.url)).timeout(REQUEST_LIMIT))
    }

    async fn build_client(&self) -> Result<Client> {
        let mut authorities = None;
        if let Some(path) = &self.ca_file {
            let mistake = |what: &str| {
                Code::Config.error(format!("{path} {what}; set `jupyter.ca_file` to a PEM file"))
            };
            let pem =
                std::fs::read(path).map_err(|it| mistake(&format!("is unreadable ({it})")))?;
            let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
            let found = Certificate::from_pem_bundle(pem).ok().filter(|it| !it.is_empty());
            authorities = Some(found.ok_or_else(|| mistake("holds no certificate"))?);
        }
        let adjust = |builder: ClientBuilder| {
            // A WebSocket begins as HTTP/1.1.
            let builder = builder.default_headers(self.headers.clone()).http1_only();
            authorities.into_iter().fold(builder, ClientBuilder::tls_certs_only)
        };
        http::client(&self.url, adjust).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() || status.is_informational() {
            return Ok(response);
        }
        let said = self.read::<Value>(response).await.unwrap_or_default();
        let reason = ["message", "reason"].iter().filter_map(|key| said[key].as_str());
        let reason = reason.map(str::trim).find(|it| !it.is_empty());
        let answer = format!("{status}{}", reason.map(|it| format!(": {it}")).unwrap_or_default());
        let (code, what) = match status.as_u16() {
            401 | 403 if self.has_token => (
                Code::Config,
                format!("refused the token ({answer}); set `jupyter.token` to a valid one"),
            ),
            401 | 403 => {
                (Code::Config, format!("wants a token ({answer}); set JUPYTER_TOKEN to its own"))
            }
            300..=399 => (
                Code::Config,
                format!(
                    "redirects ({answer}); check the token and `jupyter.url`. On JupyterHub that \
                     ends in /user/NAME, and that server must be running"
                ),
            ),
            404 => (Code::NotFound, format!("answered {answer}; check the path of `jupyter.url`")),
            _ => (Code::Failed, format!("answered {answer}; its log may say why")),
        };
        Err(self.fault(code, &what))
    }

    async fn read<T: DeserializeOwned>(&self, mut response: Response) -> Result<T> {
        let mut body = Vec::new();
        while body.len() < MAX_BODY_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|it| self.unreachable(it))?
        {
            body.extend(chunk);
        }
        serde_json::from_slice(&body).map_err(|_| {
            self.fault(Code::Config, "does not answer as Jupyter does; check `jupyter.url`")
        })
    }

    /// Never `TRANSIENT`, which would make the loop try its model request again.
    fn unreachable(&self, error: reqwest::Error) -> Error {
        let error = error.without_url();
        let first: &dyn std::error::Error = &error;
        let causes = std::iter::successors(Some(first), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let remedy = match cause.to_lowercase().contains("certificate") {
            true => "name its issuer's certificate in `jupyter.ca_file`",
            false => "check `jupyter.url`, any proxy, and that it is running",
        };
        self.fault(Code::Unavailable, &format!("cannot be reached ({cause}); {remedy}"))
    }
}
