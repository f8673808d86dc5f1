//! The one way to build an HTTP client. It needs the feature `http`.
//!
//! Its types are reqwest's and follow that crate's versions, so no release promises them.

use std::net::IpAddr;
use std::time::Duration;

use dashr_wire::{Code, Result};
use reqwest::{Client, ClientBuilder, Url, redirect};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const PLAIN_PROXIES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

/// A client for the server of this URL, with the caller's own settings on top.
///
/// It follows no redirect, which could take a key to a host that the user never named. It reaches
/// loopback without the proxy.
pub async fn client(
    server: &Url,
    adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<Client> {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    drop(rustls::crypto::ring::default_provider().install_default());
    let builder = Client::builder()
        .user_agent(concat!("dashr/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none());
    let builder = adjust(if is_loopback(server) { builder.no_proxy() } else { builder });
    // Loading the system's certificates takes longer than the rest of start-up.
    let built = match speaks_tls(server) {
        true => tokio::task::spawn_blocking(|| builder.build()).await?,
        false => builder.tls_certs_only([]).build(),
    };
    built.map_err(|error| Code::Failed.error(format!("no HTTP client can be built: {error}")))
}

/// Whether a URL names this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

fn speaks_tls(server: &Url) -> bool {
    let is_secure = |name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:"));
    server.scheme() == "https" || PLAIN_PROXIES.into_iter().any(is_secure)
}
