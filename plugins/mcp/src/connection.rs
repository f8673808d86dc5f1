//! One connection to a server, with its process if it has one.

use std::process::Stdio;
use std::time::Duration;

use dashr_conventions::{Places, trust};
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::process::Child;
use tokio::time::timeout;

use crate::client::Client;
use crate::config::Endpoint;
use crate::failure::Stderr;
use crate::sse::Events;

pub type Service = Arc<RunningService<RoleClient, Arc<Client>>>;

/// How long a server gets to end by itself, once its input is closed.
const FAREWELL: Duration = Duration::from_millis(500);

/// Dropping it kills the server's process.
pub struct Connection {
    service: Service,
    /// The token of a sign-in that it was opened with.
    pub token: Option<String>,
    child: Option<Child>,
    stderr: Stderr,
}

impl Connection {
    /// A server that wants a sign-in, or another, gives `UNAUTHORIZED`.
    pub async fn open(
        ctx: &Context,
        endpoint: &Endpoint,
        client: &Arc<Client>,
        token: Option<&str>,
    ) -> Result<Self> {
        // The handshake goes first, as some older servers answer no probe, or die of one.
        let attempt = |mode| Self::attempt(ctx, endpoint, client.clone(), token, mode);
        let (refusal, stderr) = match attempt(ClientLifecycleMode::Initialize).await? {
            Ok(connection) => return Ok(connection),
            Err(failure) => failure,
        };
        if refusal.is_authorization_required() {
            return Err(unauthorized());
        }
        if is_refusal(endpoint, &refusal) {
            let preferred_versions = vec![ProtocolVersion::LATEST];
            if let Ok(it) = attempt(ClientLifecycleMode::Discover { preferred_versions }).await? {
                return Ok(it);
            }
        }
        Err(Code::Unavailable.error(stderr.explain(endpoint, &refusal).await))
    }

    async fn attempt(
        ctx: &Context,
        endpoint: &Endpoint,
        client: Arc<Client>,
        token: Option<&str>,
        mode: ClientLifecycleMode,
    ) -> Result<Result<Self, (ClientInitializeError, Stderr)>> {
        let (service, child, stderr) = match endpoint {
            Endpoint::Stdio(process) => {
                check_scripts(ctx, process).await?;
                let wrapped = ctx.service::<dyn Sandbox>().await?.wrap(process.clone()).await?;
                let mut command = tokio::process::Command::from(wrapped.command());
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
                // Ctrl-C at the terminal interrupts a turn, and must not reach the server.
                #[cfg(unix)]
                command.process_group(0);
                let mut child = command.kill_on_drop(true).spawn()?;
                let (Some(input), Some(output), Some(errors)) =
                    (child.stdin.take(), child.stdout.take(), child.stderr.take())
                else {
                    return Err(Code::Failed.error("its process has no pipes"));
                };
                let stderr = Stderr::of(errors);
                (client.serve_with_lifecycle((output, input), mode).await, Some(child), stderr)
            }
            Endpoint::Http { url, headers, is_sse } => {
                let (http, mut headers) = (http(url).await?, headers.clone());
                let bearer =
                    token.and_then(|it| HeaderValue::try_from(format!("Bearer {it}")).ok());
                headers.extend(bearer.map(|mut bearer| {
                    bearer.set_sensitive(true);
                    (AUTHORIZATION, bearer)
                }));
                if *is_sse {
                    let events = Events::open(http, url, headers.into_iter().collect()).await;
                    let events = events.map_err(|error| match error.kind() {
                        std::io::ErrorKind::PermissionDenied => unauthorized(),
                        _ => Code::Unavailable.error(error.to_string()),
                    })?;
                    (client.serve_with_lifecycle(events, mode).await, None, Stderr::none())
                } else {
                    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                    let transport = StreamableHttpClientTransport::with_client(
                        http,
                        config.custom_headers(headers),
                    );
                    (client.serve_with_lifecycle(transport, mode).await, None, Stderr::none())
                }
            }
        };
        Ok(match service {
            Ok(service) => Ok(Self {
                service: Arc::new(service),
                token: token.map(String::from),
                child,
                stderr,
            }),
            Err(error) => Err((error, stderr)),
        })
    }

    pub fn is_open(&self) -> bool {
        !self.service.peer().is_transport_closed()
    }

    /// What a request needs, so that requests can overlap.
    pub fn line(&self) -> (Service, Stderr) {
        (self.service.clone(), self.stderr.clone())
    }

    /// Ends it politely: a server may have work to save, or a session to free.
    pub async fn close(mut self) {
        match Arc::get_mut(&mut self.service) {
            Some(service) => drop(service.close_with_timeout(FAREWELL).await),
            None => self.service.cancellation_token().cancel(),
        }
        if let Some(child) = &mut self.child
            && timeout(FAREWELL, child.wait()).await.is_err()
        {
            drop(child.kill().await);
        }
    }
}

fn unauthorized() -> Error {
    Code::Unauthorized.error("it answered 401 Unauthorized")
}

/// A server is started again when it dies, and by then the agent may have edited its script.
async fn check_scripts(ctx: &Context, process: &Process) -> Result<()> {
    let Some(host) = ctx.optional::<dyn Host>().await? else { return Ok(()) };
    let words = [&process.program].into_iter().chain(&process.args).map(String::as_str);
    let line = shlex::try_join(words).unwrap_or_default();
    trust::check(ctx, &Places::new(&host.paths().await?), &line, None).await
}

/// Whether a server may speak only the protocol that has no handshake. Over HTTP it says so with
/// a status.
fn is_refusal(endpoint: &Endpoint, error: &ClientInitializeError) -> bool {
    matches!(error, ClientInitializeError::JsonRpcError(_))
        || matches!(endpoint, Endpoint::Http { .. })
}

async fn http(server: &reqwest::Url) -> Result<reqwest::Client> {
    // The headers hold keys, which must not follow a redirect to another host.
    let policy = reqwest::redirect::Policy::custom(|attempt| match attempt.previous() {
        [first] if first.origin() == attempt.url().origin() => attempt.follow(),
        _ => attempt.stop(),
    });
    dashr_sdk::http::client(server, |builder| builder.redirect(policy)).await
}
